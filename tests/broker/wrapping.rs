//! `ottla run`.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdout, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use testkit::Client;

use crate::harness::files::entries;
use crate::harness::program::{Shell, let_children_hear_hangups};
use crate::harness::{BINARY, start};

/// A shell runs a trap only between commands.
const PATIENT_LOOP: &str = "n=0; while [ $((n += 1)) -lt 9000 ]; do /bin/sleep 0.01; done";

/// Runs a script that prints a line when it is ready.
fn wrap(shell: &Shell, options: &str, script: &str) -> (Child, String, BufReader<ChildStdout>) {
    let mut command = shell.command(&format!("run {options} -- /bin/sh -c"));
    let mut child = command.arg(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdout, mut line) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    stdout.read_line(&mut line).unwrap();
    (child, line.trim().into(), stdout)
}

fn assert_nothing_is_left(shell: &Shell) {
    assert_eq!(entries(&shell.path("")), [shell.path("tmp")]);
    assert!(entries(&shell.path("tmp")).is_empty());
}

#[test]
fn the_command_gets_a_broker_and_keeps_its_input_output_and_status() {
    let mut shell = Shell::new();
    shell
        .export("OTTLA_DATA_DIR", "kept")
        .export("OTTLA_LISTEN", "192.0.2.1:1")
        .export("OTTLA_ADVERTISE", "else.invalid:1");
    let script = r#"echo "$KAFKA_BOOTSTRAP_SERVERS"; read line; echo "got $line"; exit 7"#;
    let (mut child, address, mut stdout) = wrap(&shell, "--topic orders:3", script);
    let mut client = Client::connect(&address);
    assert_eq!((client.partition_count("orders"), crate::harness::advertised(&mut client)), (Ok(3), address));

    child.stdin.take().unwrap().write_all(b"input\n").unwrap();
    let mut rest = String::new();
    stdout.read_to_string(&mut rest).unwrap();
    assert_eq!((child.wait().unwrap().code(), rest.as_str()), (Some(7), "got input\n"));
    assert!(client.is_closed_by_broker());
    assert_nothing_is_left(&shell);
}

#[test]
fn a_signal_goes_to_the_command_and_the_broker_serves_its_clean_up() {
    let_children_hear_hangups();
    for (name, signal) in
        [("TERM", Signal::TERM), ("INT", Signal::INT), ("HUP", Signal::HUP), ("USR1", Signal::USR1)]
    {
        let shell = Shell::new();
        let ping = format!(r#"{} ping --bootstrap-server "$KAFKA_BOOTSTRAP_SERVERS""#, BINARY);
        let script = format!("trap '{ping} && exit 42; exit 1' {name}; echo ready; {PATIENT_LOOP}");
        let (mut child, _, _stdout) = wrap(&shell, "", &script);
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(42), "{name}");
        assert_nothing_is_left(&shell);
    }
}

#[test]
fn a_command_that_is_killed_or_cannot_start_has_the_status_that_a_shell_gives() {
    let shell = Shell::new();
    assert_eq!(wrap(&shell, "", "kill -9 $$").0.wait().unwrap().code(), Some(137));
    assert_eq!(wrap(&shell, "", "kill -INT $$").0.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    for (command, code) in [("no-such-command", 127), ("/dev/null", 126)] {
        let output = shell.command(&format!("run {command} --flag")).output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(code), &b""[..]));
        assert!(
            String::from_utf8_lossy(&output.stderr).starts_with(&format!("ottla: cannot run {command:?}"))
        );
    }
    assert!(shell.refusal("run --set num.partitions=x -- /bin/echo ran").contains("num.partitions"));
    assert_nothing_is_left(&shell);
}

#[test]
fn the_command_keeps_its_limit_on_open_files() {
    let script = format!("ulimit -Sn 200; {} run -- /bin/sh -c 'ulimit -Sn'", BINARY);
    assert_eq!(std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout, b"200\n");
}

#[test]
fn a_tool_under_it_speaks_to_its_broker_and_not_to_the_one_that_the_shell_names() {
    let developers = start("--topic orders,precious");
    let mut shell = Shell::new();
    shell.export("OTTLA_BOOTSTRAP_SERVER", developers.address());
    // If the variable were not read, the file would keep the tool from the default address.
    fs::write(shell.path("client.properties"), format!("bootstrap.servers={}", developers.address()))
        .unwrap();

    let tool = format!("{BINARY} topics list --command-config client.properties");
    let output = shell.command(&format!("run --topic passing -- {tool}")).output().unwrap();

    assert_eq!(String::from_utf8_lossy(&output.stdout), "passing\n");
}

#[test]
fn its_help_names_its_own_defaults() {
    let help = |args: &str| {
        let text = String::from_utf8(Shell::new().command(args).output().unwrap().stdout).unwrap();
        Vec::from_iter(text.split_whitespace()).join(" ")
    };
    let (of_run, of_broker) = (help("run --help"), help("--help"));

    for (own, usual) in [
        ("a free port on 127.0.0.1", "localhost:9092"),
        ("a free port", "Kafka's port plus 100"),
        ("a temporary folder, removed at exit", "./ottla-data"),
        ("warn", "info"),
    ] {
        let (own, usual) = (format!("[default: {own}]"), format!("[default: {usual}]"));
        assert!(of_run.contains(&own) && !of_run.contains(&usual), "{of_run}");
        assert!(of_broker.contains(&usual), "{of_broker}");
    }
}

#[test]
fn under_nohup_the_command_ignores_a_hangup_too() {
    let shell = Shell::new();
    let script = format!("kill -HUP $PPID $$; {BINARY} ping --bootstrap-server $KAFKA_BOOTSTRAP_SERVERS");

    let output = shell.command_under_nohup("run -- /bin/sh -c").arg(script).output().unwrap();

    assert!(output.status.success() && output.stdout.starts_with(b"Cluster ID"), "{output:?}");
}

#[cfg(all(target_os = "linux", not(ottla_portable)))]
#[test]
fn killing_it_kills_the_command_and_the_next_run_removes_its_folder() {
    let shell = Shell::new();
    let script = format!("trap '' TERM HUP; echo ready; {PATIENT_LOOP}; echo survived");
    let (mut child, _, mut stdout) = wrap(&shell, "", &script);

    child.kill().unwrap();
    child.wait().unwrap();

    let mut rest = String::new();
    stdout.read_to_string(&mut rest).unwrap();
    assert_eq!(rest, "");
    assert_eq!(entries(&shell.path("tmp")).len(), 1);
    assert!(shell.command("run -- /bin/sh -c :").status().unwrap().success());
    assert_nothing_is_left(&shell);
}
