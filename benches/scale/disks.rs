//! Two ways to make a disk slow.

use std::fs::File;
use std::io::{BufRead, BufReader, Lines, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::common::MIB;
use crate::common::server::{Server, scratch_folder};

/// Owns the mount. It thaws by itself, so however the benchmark ends, nothing stays frozen.
const KEEPER: &str = r#"
set -e
truncate --size 2G image
mkfs.ext4 -q image
mkdir mount
mount -o loop image mount
echo mounted
while read -r seconds; do
    fsfreeze --freeze mount
    sleep "$seconds" || true
    fsfreeze --unfreeze mount
    echo thawed
done
"#;

/// A file system on a loop device, in a mount namespace that takes both with it when it ends.
pub struct FreezableDisk {
    keeper: Child,
    replies: Lines<BufReader<ChildStdout>>,
    folder: TempDir,
}

impl FreezableDisk {
    /// `None` without the right to mount.
    pub fn mount() -> Option<Self> {
        let folder = scratch_folder();
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-c", KEEPER]).current_dir(&folder);
        // In a group of its own, so that Ctrl-C does not reach it between freezing and thawing.
        let mut keeper =
            command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
        let replies = BufReader::new(keeper.stdout.take()?).lines();
        let mut disk = Self { keeper, replies, folder };
        disk.says("mounted").then_some(disk)
    }

    pub fn launch_ottla(&self, args: &[&str]) -> Server {
        let enter = ["nsenter", "--mount", "--target", &self.keeper.id().to_string()];
        Server::ottla_under(&enter, Some(&self.folder.path().join("mount")), args)
    }

    /// Every write waits until this returns.
    pub fn freeze_for(&mut self, time: Duration) {
        let orders = self.keeper.stdin.as_mut().expect("a piped stdin");
        writeln!(orders, "{}", time.as_secs_f64()).expect("ask for a freeze");
        assert!(self.says("thawed"), "fsfreeze failed");
    }

    fn says(&mut self, expected: &str) -> bool {
        self.replies.next().is_some_and(|line| line.is_ok_and(|line| line == expected))
    }
}

impl Drop for FreezableDisk {
    fn drop(&mut self) {
        // Closes its stdin first, which ends it.
        let _ = self.keeper.wait();
    }
}

/// Keeps the real disk busy by overwriting and syncing 256 MiB.
pub fn saturate_for(time: Duration) {
    let (folder, start, block) = (scratch_folder(), Instant::now(), vec![0x5a; MIB]);
    let write = |name: usize| {
        let file = File::create(folder.path().join(name.to_string())).expect("create a file");
        while start.elapsed() < time {
            (0..64).for_each(|index| file.write_all_at(&block, (index * MIB) as u64).expect("write a block"));
            file.sync_data().expect("sync a file");
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|name| drop(scope.spawn(move || write(name)))));
}
