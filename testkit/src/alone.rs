//! For a test that needs a process to itself.

use std::process::Command;

const MARK: &str = "TESTKIT_IS_ALONE";

/// Runs the calling test again in a new process, in which `body` is what it does. `launcher` is a command
/// such as `env` or `unshare`, which runs its last arguments.
pub fn in_own_process(launcher: &[&str], body: impl FnOnce()) {
    if std::env::var_os(MARK).is_some() {
        return body();
    }
    let test = std::thread::current().name().expect("a test's thread has the test's name").to_owned();
    let output = Command::new(launcher[0])
        .args(&launcher[1..])
        .arg(std::env::current_exe().expect("find the test binary"))
        .args(["--exact", &test])
        .env(MARK, "1")
        .output()
        .unwrap_or_else(|error| panic!("cannot run {}: {error}", launcher[0]));
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && stdout.contains(" 1 passed"), "under {launcher:?}:\n{stdout}{stderr}");
}
