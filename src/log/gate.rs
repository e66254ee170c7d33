//! Decides where disk work runs, so that a slow disk never stalls requests that need no disk.
//!
//! Appends and warm reads take microseconds, and handing them to another thread would cost more than
//! they do. So they run on the runtime's own threads, but never on all of them at once. The rest, and
//! work that is always slow, gives up its place in the runtime first.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::{block_in_place, yield_now};

const SLOW_THREADS: usize = 16;
/// Each may hold a whole decompressed batch.
const HEAVY_THREADS: u32 = 2;
const WATCH_INTERVAL: Duration = Duration::from_millis(10);

pub(crate) struct DiskGate {
    max_inline: usize,
    /// Quick work that found the runtime's threads taken. It must not queue behind syncs.
    overflow: Semaphore,
    slow: Semaphore,
    heavy: Semaphore,
    watch: Arc<Watch>,
    watchdog: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Watch {
    inline: AtomicUsize,
    /// Set by inline work, and cleared by the watchdog, which sleeps for good when it stays clear.
    is_busy: AtomicBool,
    is_asleep: AtomicBool,
    is_stopping: AtomicBool,
}

impl DiskGate {
    /// The runtime needs more than `max_inline` worker threads.
    pub fn new(runtime: Handle, max_inline: usize) -> std::io::Result<Self> {
        let watch = Arc::<Watch>::default();
        let watched = watch.clone();
        let watchdog =
            thread::Builder::new().name("ottla-watchdog".into()).spawn(move || watched.run(&runtime))?;
        Ok(Self {
            max_inline,
            overflow: Semaphore::new(SLOW_THREADS),
            slow: Semaphore::new(SLOW_THREADS),
            heavy: Semaphore::new(HEAVY_THREADS as usize),
            watch,
            watchdog: Some(watchdog),
        })
    }

    /// For work that normally stays in the page cache, and for taking any lock that is held across it.
    pub async fn quick<T>(&self, work: impl FnOnce() -> T) -> T {
        let inline = Inline(&self.watch.inline);
        if inline.0.fetch_add(1, SeqCst) >= self.max_inline {
            drop(inline);
            return aside(&self.overflow, 1, work).await;
        }
        if !self.watch.is_busy.load(SeqCst) {
            self.watch.is_busy.store(true, SeqCst);
        }
        if self.watch.is_asleep.load(SeqCst) && self.watch.is_asleep.swap(false, SeqCst) {
            self.watchdog.iter().for_each(|watchdog| watchdog.thread().unpark());
        }
        work()
    }

    /// For work that waits for the device.
    pub async fn slow<T>(&self, work: impl FnOnce() -> T) -> T {
        aside(&self.slow, 1, work).await
    }

    /// For work that may need much memory.
    pub async fn heavy<T>(&self, work: impl FnOnce() -> T) -> T {
        aside(&self.heavy, 1, work).await
    }

    /// For work that may need so much memory that no other heavy work can run beside it.
    pub async fn heaviest<T>(&self, work: impl FnOnce() -> T) -> T {
        aside(&self.heavy, HEAVY_THREADS, work).await
    }
}

async fn aside<T>(threads: &Semaphore, share: u32, work: impl FnOnce() -> T) -> T {
    let thread = threads.acquire_many(share).await;
    let done = block_in_place(work);
    drop(thread);
    // The runtime may have stopped meanwhile, and a timer would then panic. It polls no task that yields.
    yield_now().await;
    done
}

struct Inline<'a>(&'a AtomicUsize);

impl Drop for Inline<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Watch {
    /// A stuck worker may be the one that was to poll the sockets next, while the others sleep. Spawning
    /// a task wakes one of them, which then takes over the polling.
    fn run(&self, runtime: &Handle) {
        while !self.is_stopping.load(SeqCst) {
            let was_busy = self.is_busy.swap(false, SeqCst);
            let is_inside = self.inline.load(SeqCst) > 0;
            if is_inside {
                runtime.spawn(async {});
            }
            if was_busy || is_inside {
                thread::park_timeout(WATCH_INTERVAL);
                continue;
            }
            self.is_asleep.store(true, SeqCst);
            if self.inline.load(SeqCst) == 0 {
                thread::park();
            }
        }
    }
}

impl Drop for DiskGate {
    fn drop(&mut self) {
        self.watch.is_stopping.store(true, SeqCst);
        if let Some(watchdog) = self.watchdog.take() {
            watchdog.thread().unpark();
            let _ = watchdog.join();
        }
    }
}
