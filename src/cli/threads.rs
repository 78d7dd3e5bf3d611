//! Threads for the program's own work. Where the system refuses one, tokio's pool panics or waits for ever.

use crate::failure::{Failure, Outcome};
use objring_runtime::{TaskError, start_thread};
use std::io;
use std::sync::mpsc;
use std::time::Duration;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

const START_PATIENCE: Duration = Duration::from_secs(5);

/// Runs calls that block, in order. It ends after it has been dropped, and nobody waits for that.
pub struct Helper {
    /// Each caller awaits its call before it makes another.
    jobs: mpsc::Sender<Box<dyn FnOnce() + Send>>,
}

impl Helper {
    pub fn start(name: &str) -> Outcome<Helper> {
        let (jobs, queue) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        match start_thread(name, move || queue.into_iter().for_each(|job| job())) {
            Ok(_) => Ok(Helper { jobs }),
            Err(error) => Err(Failure::failed(format!("cannot start a thread: {error}"))),
        }
    }

    /// The call begins at once, and goes on if the future is dropped.
    pub fn run<T, F>(&self, call: F) -> impl Future<Output = T> + Unpin + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> T + Send + 'static,
    {
        let (done, result) = oneshot::channel();
        let _ = self.jobs.send(Box::new(move || drop(done.send(call()))));
        Box::pin(async { result.await.expect("no call panics") })
    }
}

/// A runtime all of whose workers have started. Tokio says nothing if it gets too few.
pub fn runtime_with_workers(count: usize) -> Outcome<Runtime> {
    let (started, starts) = mpsc::channel();
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(count).enable_all().on_thread_start(move || started.send(()).unwrap_or(()));
    match builder.build() {
        Ok(runtime) if (0..count).all(|_| starts.recv_timeout(START_PATIENCE).is_ok()) => return Ok(runtime),
        Ok(runtime) => runtime.shutdown_background(),
        Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error.into()),
        Err(_) => {}
    }
    Err(Failure::failed(format!("cannot start a thread: {}", TaskError::NoThread)))
}
