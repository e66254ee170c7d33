//! Running one of Kafka's tools, and reading what it prints.

use std::fs;
use std::process::{Child, Command, ExitStatus};

use compat_tests::Broker;
use tempfile::TempDir;
use testkit::{repository_root, wait_for};

/// A tool lives for a second or two, so the optimising compiler would only slow it down.
const JAVA_OPTIONS: &str = "-Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData";

pub struct Tool {
    command: Command,
    input: String,
}

impl Tool {
    /// `class` is below `org.apache.kafka.tools`.
    pub fn offline(class: &str) -> Self {
        Self { command: Self::java(format!("org.apache.kafka.tools.{class}")), input: String::new() }
    }

    /// A class or a source file, with Kafka's jars.
    pub fn java(program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(repository_root().join("scripts/kafka"));
        command.env("KAFKA_JAVA_OPTS", JAVA_OPTIONS).arg("run").arg(program);
        command
    }

    pub fn at(broker: &Broker, class: &str) -> Self {
        Self::offline(class).args("--bootstrap-server").arg(broker.address())
    }

    /// Arguments with spaces between them.
    pub fn args(mut self, line: &str) -> Self {
        self.command.args(line.split_whitespace());
        self
    }

    pub fn arg(mut self, argument: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn input(self, input: &str) -> Self {
        Self { input: input.into(), ..self }
    }

    pub fn spawn(mut self) -> Running {
        let folder = TempDir::new().expect("make a temporary folder");
        let create = |name| fs::File::create(folder.path().join(name)).expect("create a file for output");
        fs::write(folder.path().join("stdin"), &self.input).expect("write the input");
        let stdin = fs::File::open(folder.path().join("stdin")).expect("open the input");
        let child = self.command.stdin(stdin).stdout(create("stdout")).stderr(create("stderr")).spawn();
        Running { child: child.expect("run scripts/kafka"), folder }
    }

    /// What the tool prints on stdout.
    #[track_caller]
    pub fn succeeds(self) -> String {
        self.spawn().succeeds()
    }

    /// What the tool prints on stdout and stderr.
    #[track_caller]
    pub fn fails(self) -> String {
        let mut running = self.spawn();
        let status = running.wait();
        let output = running.read("stdout") + &running.read("stderr");
        assert!(!status.success(), "the tool should have failed:\n{output}");
        output
    }
}

/// A tool's process, killed on drop.
pub struct Running {
    child: Child,
    folder: TempDir,
}

impl Running {
    #[track_caller]
    pub fn succeeds(mut self) -> String {
        let status = self.wait();
        let (stdout, stderr) = (self.read("stdout"), self.read("stderr"));
        // Several tools print an exception and still exit with 0.
        let threw = stdout.contains("Exception") || stderr.contains("Exception");
        assert!(status.success() && !threw, "the tool ended with {status}:\n{stdout}{stderr}");
        stdout
    }

    fn wait(&mut self) -> ExitStatus {
        wait_for("the tool to exit", || self.child.try_wait().expect("wait for the tool"))
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).expect("read the tool's output")
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail only if the process has already been reaped.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The named columns of a printed table, one string a row, sorted.
#[track_caller]
pub fn columns(table: &str, names: &[&str]) -> Vec<String> {
    let mut rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let header = rows.find(|row| names.iter().all(|name| row.contains(name)));
    let header = header.unwrap_or_else(|| panic!("no table with {names:?} in:\n{table}"));
    let index = |name| header.iter().position(|title| title == name).expect("a title in the header");
    let pick = |row: Vec<&str>| names.iter().map(|name| row[index(name)]).collect::<Vec<_>>().join(" ");
    let mut picked: Vec<String> = rows.filter(|row| !row.is_empty()).map(pick).collect();
    picked.sort();
    picked
}

/// The word after each `label`, in output such as `Partition: 0  Leader: 1`.
pub fn values<'a>(output: &'a str, label: &str) -> Vec<&'a str> {
    let words: Vec<&str> = output.split_whitespace().collect();
    words.windows(2).filter(|pair| pair[0] == label).map(|pair| pair[1]).collect()
}

#[track_caller]
pub fn assert_says(output: &str, text: &str) {
    assert!(output.contains(text), "expected {text:?} in:\n{output}");
}
