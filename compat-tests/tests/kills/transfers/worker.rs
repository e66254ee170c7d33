//! A worker process, and the supervisor that starts it again whenever it ends.

use std::fs::{self, File};
use std::process::{Child, Stdio};

use compat_tests::TransferWorker;
use tempfile::TempDir;

pub struct Worker {
    program: TransferWorker,
    /// Its transactional id and its static member id.
    name: String,
    address: String,
    logs: TempDir,
    child: Option<Child>,
    starts: u32,
    /// How often it ended on an error from its client.
    pub gave_up: u32,
}

impl Worker {
    pub fn start(program: TransferWorker, name: &str, address: &str) -> Self {
        let (name, address, logs) = (name.into(), address.into(), TempDir::new().unwrap());
        let mut worker = Self { program, name, address, logs, child: None, starts: 0, gave_up: 0 };
        worker.kill_and_restart();
        worker
    }

    pub fn kill_and_restart(&mut self) {
        self.kill();
        self.starts += 1;
        let log = |name| File::options().create(true).append(true).open(self.logs.path().join(name)).unwrap();
        let mut command = self.program.command();
        command.args([&self.address, &self.name, &format!("{}-{}", self.name, self.starts)]);
        command.stdin(Stdio::piped()).stdout(log("stdout")).stderr(log("stderr"));
        self.child = Some(command.spawn().expect("run a worker"));
    }

    pub fn restart_if_ended(&mut self) {
        if let Some(status) = self.child.as_mut().unwrap().try_wait().unwrap() {
            println!(
                "{} ended with {status}: {}",
                self.name,
                self.log("stderr").lines().last().unwrap_or("")
            );
            self.gave_up += 1;
            self.kill_and_restart();
        }
    }

    /// The transactions whose commit the broker acknowledged.
    pub fn committed(&self) -> Vec<String> {
        let log = self.log("stdout");
        log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(String::from).collect()
    }

    fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            // Both fail only if the process has already been reaped.
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    fn log(&self, name: &str) -> String {
        fs::read_to_string(self.logs.path().join(name)).unwrap_or_default()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log("stderr");
            let lines: Vec<&str> = log.lines().collect();
            let end = lines[lines.len().saturating_sub(25)..].join("\n");
            eprintln!("--- the end of the log of {}\n{end}", self.name);
        }
    }
}
