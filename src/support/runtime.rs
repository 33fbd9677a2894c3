//! The process's one tokio runtime. It starts on first use.

use std::{sync::LazyLock, time::Duration};

use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;

/// Futures run on the thread that blocks on them, so one worker suffices to drive I/O and timers.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("tapscope-task")
        .enable_all()
        .build()
        .expect("the operating system must be able to start a thread")
});

/// Runs `future` to completion on the calling thread, which must not be the UI thread.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// Runs `work` on the runtime's blocking pool.
pub fn spawn_blocking(work: impl FnOnce() + Send + 'static) {
    RUNTIME.spawn_blocking(work);
}

/// Blocks for `duration`, or until `cancellation` is cancelled.
pub fn sleep(duration: Duration, cancellation: &CancellationToken) {
    block_on(cancellation.run_until_cancelled(async { tokio::time::sleep(duration).await }));
}

/// Runs `future` on the runtime's worker thread, which it must not block.
pub fn spawn(future: impl Future<Output = ()> + Send + 'static) {
    RUNTIME.spawn(future);
}
