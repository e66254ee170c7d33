//! Decides on which thread blocking work runs, so that a slow disk never stalls requests that need no disk.
//!
//! Appends and warm reads take microseconds, and handing them to another thread would cost more than they do. So
//! they run on the runtime's own threads, but never on all of them at once. The rest, and work that is always
//! slow, gives up its place in the runtime first.
//!
//! Two rules keep one client's work from stalling another's:
//!
//! - **Waiting holds no thread.** A caller first waits for its turn at the partition, shard or journal, on an
//!   asynchronous lock, and only then enters the gate. A crowd behind one slow file therefore takes few threads.
//! - **Small work does not queue behind large.** Each kind of work has threads of its own, and so has each size
//!   of batch that is decompressed.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::block_in_place;
use tokio::task::coop::unconstrained;

use crate::record::MAX_INFLATED_BYTES;

/// How many threads each of reads, writes and syncs may take.
const DISK_THREADS: usize = 32;
const COMPUTE_THREADS: usize = 2;
/// For each size class: the most that a batch may decompress to, and how many such batches may be in memory at once.
const SIZE_CLASSES: [(usize, usize); 4] =
    [(256 << 10, 4), (4 << 20, 2), (32 << 20, 1), (MAX_INFLATED_BYTES, 1)];
const WATCH_INTERVAL: Duration = Duration::from_millis(10);

/// Runs blocking work, and limits how many threads each kind of work takes.
pub(crate) struct DiskGate {
    /// This is unset during start-up and in simulations, where all work runs on the caller's thread.
    runtime: OnceLock<AttachedRuntime>,
    reads: Semaphore,
    writes: Semaphore,
    syncs: Semaphore,
    computations: Semaphore,
    /// Batches that are being produced and batches that are being read have classes of their own, since only the
    /// latter can wait for the disk.
    inflations: [[(usize, Semaphore); SIZE_CLASSES.len()]; 2],
}

/// Where a batch that is to be decompressed comes from.
#[derive(Clone, Copy)]
pub(crate) enum BatchSource {
    Request,
    Log,
}

#[derive(Clone)]
struct AttachedRuntime {
    max_inline: usize,
    activity: Arc<Activity>,
    watchdog: Thread,
}

#[derive(Default)]
struct Activity {
    /// How many of the runtime's threads are doing disk work.
    inline: AtomicUsize,
    /// Inline work sets this and the watchdog clears it. If it stays clear, the watchdog parks until it is woken.
    is_busy: AtomicBool,
    is_asleep: AtomicBool,
    is_stopping: AtomicBool,
}

/// Keeps the sockets polled while a thread of the runtime is stuck in the disk. It stops when it is dropped.
pub(crate) struct Watchdog {
    activity: Arc<Activity>,
    thread: Option<JoinHandle<()>>,
}

impl Default for DiskGate {
    fn default() -> Self {
        Self {
            runtime: OnceLock::new(),
            reads: Semaphore::new(DISK_THREADS),
            writes: Semaphore::new(DISK_THREADS),
            syncs: Semaphore::new(DISK_THREADS),
            computations: Semaphore::new(COMPUTE_THREADS),
            inflations: [(); 2]
                .map(|()| SIZE_CLASSES.map(|(bytes, threads)| (bytes, Semaphore::new(threads)))),
        }
    }
}

impl DiskGate {
    /// Attaches the runtime whose tasks call the gate from now on. It needs more than `max_inline` worker threads.
    pub fn attach(&self, runtime: Handle, max_inline: usize) -> io::Result<Watchdog> {
        let activity = Arc::<Activity>::default();
        let watched = activity.clone();
        let thread =
            thread::Builder::new().name("ottla-watchdog".into()).spawn(move || watched.watch(&runtime))?;
        let attached =
            AttachedRuntime { max_inline, activity: activity.clone(), watchdog: thread.thread().clone() };
        assert!(self.runtime.set(attached).is_ok(), "a gate serves one runtime");
        Ok(Watchdog { activity, thread: Some(thread) })
    }

    /// Attaches the runtime that `other` is attached to. The two then share the threads that may do disk work.
    pub fn attach_beside(&self, other: &Self) {
        if let Some(attached) = other.runtime.get() {
            self.runtime.get_or_init(|| attached.clone());
        }
    }

    /// Runs a read that the page cache normally serves.
    pub async fn read<T>(&self, work: impl FnOnce() -> T) -> T {
        self.inline_or_offload(&self.reads, work).await
    }

    /// Runs a read of records. A cold one would keep a thread of the runtime from its sockets for milliseconds.
    pub async fn read_records<T>(&self, is_cold: bool, work: impl FnOnce() -> T) -> T {
        if is_cold { self.offload(&self.reads, work).await } else { self.read(work).await }
    }

    /// Runs a write that the page cache normally absorbs.
    pub async fn write<T>(&self, work: impl FnOnce() -> T) -> T {
        self.inline_or_offload(&self.writes, work).await
    }

    /// Runs work that waits for the device.
    pub async fn sync<T>(&self, work: impl FnOnce() -> T) -> T {
        self.offload(&self.syncs, work).await
    }

    /// Runs a few milliseconds of work on the processor. Longer work must come in slices, so that others get turns.
    pub async fn compute<T>(&self, work: impl FnOnce() -> T) -> T {
        self.offload(&self.computations, work).await
    }

    /// Runs work on a batch of at least `least_bytes`, whose real size shows only as it is decompressed.
    ///
    /// `work` is given a limit for that size. While its result `is_too_large`, it runs again in the next class.
    pub async fn inflate<T>(
        &self,
        source: BatchSource,
        least_bytes: usize,
        mut work: impl FnMut(usize) -> T,
        is_too_large: impl Fn(&T) -> bool,
    ) -> T {
        let [smaller @ .., (max_bytes, largest)] = &self.inflations[source as usize];
        for (limit, threads) in smaller {
            if *limit >= least_bytes {
                let result = self.offload(threads, || work(*limit)).await;
                if !is_too_large(&result) {
                    return result;
                }
            }
        }
        self.offload(largest, || work(*max_bytes)).await
    }

    /// Runs any work that blocks. The caller must bound how much runs at once, by holding a lock or a permit, or by
    /// being a background task.
    pub async fn blocking<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.runtime.get().is_none() {
            return work();
        }
        let result = block_in_place(work);
        // The runtime may have stopped meanwhile, and a timer would then panic. A stopped runtime never resumes a task
        // that yields, so yielding here prevents that.
        self.yield_now().await;
        result
    }

    /// Waits for async work from code that blocks. If a runtime is attached, that code must be inside [`Self::blocking`].
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        if self.runtime.get().is_some() { Handle::current().block_on(work) } else { complete_now(work) }
    }

    /// Runs a task that must go on even if its caller is cancelled.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if self.runtime.get().is_some() {
            tokio::spawn(task);
        } else {
            complete_now(task);
        }
    }

    /// Lets other tasks run first.
    ///
    /// Tokio's own `yield_now` keeps the task on this thread until the thread is idle, so the task would wait out
    /// any disk work that the thread takes up next. A task that wakes itself can move to another thread.
    pub async fn yield_now(&self) {
        let mut may_go_on = self.runtime.get().is_none();
        poll_fn(|context| {
            if may_go_on {
                return Poll::Ready(());
            }
            may_go_on = true;
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }

    /// Waits for one of `threads`, and runs the work on a thread that has left the runtime.
    async fn offload<T>(&self, threads: &Semaphore, work: impl FnOnce() -> T) -> T {
        let permit = threads.acquire().await;
        self.blocking(|| {
            let _permit = permit;
            work()
        })
        .await
    }

    /// Runs the work on this runtime thread, unless `max_inline` of them are already doing disk work.
    async fn inline_or_offload<T>(&self, threads: &Semaphore, work: impl FnOnce() -> T) -> T {
        let Some(AttachedRuntime { max_inline, activity, watchdog }) = self.runtime.get() else {
            return work();
        };
        let inline = InlineGuard(&activity.inline);
        if inline.0.fetch_add(1, SeqCst) >= *max_inline {
            drop(inline);
            return self.offload(threads, work).await;
        }
        if !activity.is_busy.load(SeqCst) {
            activity.is_busy.store(true, SeqCst);
        }
        if activity.is_asleep.load(SeqCst) && activity.is_asleep.swap(false, SeqCst) {
            watchdog.unpark();
        }
        work()
    }
}

/// Runs asynchronous broker code while its gate has no runtime. There is then one caller, so nothing has to wait.
pub(crate) fn complete_now<T>(work: impl Future<Output = T>) -> T {
    // An embedding program may call from a task of its own runtime, whose budget must not make us yield.
    match pin!(unconstrained(work)).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => panic!("without a runtime, there is nobody to wait for"),
    }
}

/// Lowers the count of threads that are doing inline work when it is dropped.
struct InlineGuard<'a>(&'a AtomicUsize);

impl Drop for InlineGuard<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Activity {
    /// A stuck worker may be the one that was to poll the sockets next, while the others sleep. Spawning
    /// a task wakes one of them, which then takes over the polling.
    fn watch(&self, runtime: &Handle) {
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

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.activity.is_stopping.store(true, SeqCst);
        if let Some(watchdog) = self.thread.take() {
            watchdog.thread().unpark();
            let _ = watchdog.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_cold_read_leaves_even_the_only_thread_of_the_runtime_to_other_tasks() {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
        let gate = DiskGate::default();
        let _watchdog = gate.attach(runtime.handle().clone(), 1).unwrap();
        let wait_for_another_task = || {
            let (ran, has_run) = mpsc::channel();
            tokio::spawn(async move { ran.send(()) });
            has_run.recv_timeout(Duration::from_secs(30))
        };

        let read = runtime.spawn(async move { gate.read_records(true, wait_for_another_task).await });

        assert_eq!(runtime.block_on(read).unwrap(), Ok(()));
    }

    #[test]
    fn a_small_batch_does_not_queue_behind_large_ones() {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
        let gate = Arc::new(DiskGate::default());
        let _watchdog = gate.attach(runtime.handle().clone(), 1).unwrap();
        let (began, has_begun) = mpsc::channel();
        let releases = Vec::from_iter((0..20).map(|_| {
            let (gate, began, (release, released)) = (gate.clone(), began.clone(), mpsc::channel::<()>());
            let fits = move |limit| {
                if limit == MAX_INFLATED_BYTES {
                    let _ = (began.send(()), released.recv());
                }
                limit == MAX_INFLATED_BYTES
            };
            runtime.spawn(async move { gate.inflate(BatchSource::Request, 1, fits, |fits| !fits).await });
            release
        }));
        has_begun.recv().unwrap();

        let (done, is_done) = mpsc::channel();
        runtime.spawn(async move {
            done.send(gate.inflate(BatchSource::Request, 1, |limit| limit, |_| false).await)
        });

        assert_eq!(is_done.recv_timeout(Duration::from_secs(30)), Ok(SIZE_CLASSES[0].0));
        assert!(has_begun.try_recv().is_err(), "two of the largest batches were in memory at once");
        drop(releases);
    }
}
