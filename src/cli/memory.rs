//! Gives freed memory back to the system.
//!
//! glibc's allocator has an arena for each of several threads. It reuses freed memory only within one arena, and
//! returns only what lies at an arena's end. The broker's work moves between threads, so each arena would grow to its
//! own peak and stay there. So the arenas are kept few, and a thread asks for their free pages every few seconds.
//! Both concern the whole process, so the program does this and the library does not.

use std::time::Duration;
use std::{io, thread};

use crate::clock::Clock;
use crate::platform;

/// glibc's own limit is eight for each core. With a single one, the threads that serve would wait for each other.
const MAX_ARENAS: i32 = 4;
/// The largest block that comes from an arena, and the most that stays free at an arena's end, where a release does
/// not reach. glibc would raise both after one large request, up to 32 and 64 MiB. Usual requests are well below this.
const MAX_KEPT_BYTES: i32 = 4 << 20;
const MIN_PAUSE: Duration = Duration::from_secs(2);
const MAX_PAUSE: Duration = Duration::from_secs(10);
/// A release locks one arena after another, so it may take only one part in this many of the time.
const SHARE_OF_TIME: u32 = 200;

/// Limits the freed memory that the allocator keeps. It must be called before the first thread is started.
pub(super) fn limit_what_is_kept() {
    platform::limit_allocator(MAX_ARENAS, MAX_KEPT_BYTES);
}

/// Starts the thread that returns free pages to the system, which runs until the process ends.
pub(super) fn keep_releasing() -> io::Result<()> {
    let release_for_ever = || {
        let (mut pause, clock) = (MIN_PAUSE, Clock::system());
        loop {
            thread::sleep(pause);
            let started = clock.real_instant();
            platform::release_free_memory();
            pause = (clock.real_elapsed(started) * SHARE_OF_TIME).clamp(MIN_PAUSE, MAX_PAUSE);
        }
    };
    thread::Builder::new().name("ottla-memory".into()).spawn(release_for_ever).map(drop)
}
