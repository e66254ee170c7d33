//! A benchmark's command line, and the description of the machine that it runs on.

use std::fs;
use std::process::exit;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub struct Options {
    pub is_quick: bool,
    filters: Vec<String>,
}

impl Options {
    /// Ends the process unless there is something to measure. `workloads` are the names to filter.
    pub fn read(workloads: &[&str]) -> Self {
        let (flags, filters): (Vec<_>, Vec<_>) =
            std::env::args().skip(1).partition(|arg| arg.starts_with('-'));
        // `cargo test --all-targets` runs benchmarks too, without this flag.
        if !flags.iter().any(|flag| flag == "--bench") {
            exit(0);
        }
        if !cfg!(target_os = "linux") {
            eprintln!("The benchmarks read CPU time and memory from /proc, so they need Linux.");
            exit(2);
        }
        let options = Self { is_quick: flags.iter().any(|flag| flag == "--quick"), filters };
        if flags.iter().any(|flag| flag != "--bench" && flag != "--quick") {
            eprintln!("Arguments: [--quick] [FILTER]...\nWorkloads: {}", workloads.join(", "));
            exit(2);
        }
        if !workloads.iter().any(|name| options.selects(name)) {
            // Not a failure: a bare `cargo bench FILTER` gives the filter to every benchmark.
            eprintln!("No workload matches. There are: {}", workloads.join(", "));
            exit(0);
        }
        // For thousands of connections. Servers inherit it, as a JVM would raise its own.
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
            .expect("raise the limit on open files");
        options
    }

    pub fn selects(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    pub fn pick<T>(&self, full: T, quick: T) -> T {
        if self.is_quick { quick } else { full }
    }

    /// Call it before the load begins, for the load average to be that of other programs.
    pub fn describe_run(&self) -> String {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let field = |path, name| {
            Some(read(path).lines().find(|line| line.starts_with(name))?.split_once(':')?.1.trim().to_owned())
        };
        let memory_kib =
            field("/proc/meminfo", "MemTotal").and_then(|total| total.strip_suffix(" kB")?.parse().ok());
        format!(
            "{} run{} on {} cores of {}, {:.0} GiB of memory, Linux {}, data on {}. Load average at the start: {}.",
            self.pick("A full", "A quick"),
            if cfg!(debug_assertions) { " of a debug build" } else { "" },
            std::thread::available_parallelism().map_or(1, usize::from),
            field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.into()),
            memory_kib.unwrap_or(0.0) / super::MIB as f64,
            read("/proc/sys/kernel/osrelease").trim(),
            file_system(&read("/proc/mounts")).unwrap_or("an unknown file system"),
            read("/proc/loadavg").split(' ').next().unwrap_or_default(),
        )
    }
}

fn file_system(mounts: &str) -> Option<&str> {
    let scratch = std::path::Path::new(super::server::SCRATCH);
    let mounts = mounts.lines().filter_map(|line| Some((line.split(' ').nth(1)?, line.split(' ').nth(2)?)));
    mounts
        .filter(|(point, _)| scratch.starts_with(point))
        .max_by_key(|(point, _)| point.len())
        .map(|(_, kind)| kind)
}
