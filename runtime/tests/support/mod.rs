//! What the test binaries share.
#![allow(dead_code, reason = "each binary uses a part")]

use objring_runtime::{Buffer, Driver, Handle, Ring, TcpListener, TcpStream, sleep, yield_now};
use socket2::SockRef;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Wake, Waker};
use std::thread;
use std::time::Duration;

/// Makes the tests `name::uring` and `name::epoll` from `fn name(Driver)`, or from `async fn name()`.
macro_rules! on_both_drivers {
    (async $name:ident) => {
        on_both_drivers!($name, |driver| crate::support::ring(driver).block_on(super::$name()));
    };
    ($name:ident) => {
        on_both_drivers!($name, super::$name);
    };
    ($name:ident, $test:expr) => {
        mod $name {
            #[test]
            fn uring() {
                if crate::support::has_uring() {
                    crate::support::watch(|| ($test)(objring_runtime::Driver::Uring));
                }
            }

            #[test]
            fn epoll() {
                crate::support::watch(|| ($test)(objring_runtime::Driver::Epoll));
            }
        }
    };
}

pub const LOOPBACK: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
pub const MOMENT: Duration = Duration::from_millis(20);
pub const NEVER: Duration = Duration::from_secs(3600);
const HANG_LIMIT: Duration = Duration::from_secs(60);

/// Runs `test` on a thread of its own, so that a hang is a failure.
pub fn watch(test: impl FnOnce() + Send + 'static) {
    let (running, ended) = mpsc::channel::<()>();
    let thread = thread::spawn(move || {
        let _running = running;
        test();
    });
    assert!(ended.recv_timeout(HANG_LIMIT) != Err(RecvTimeoutError::Timeout), "the test hung");
    thread.join().unwrap_or_else(|panic| resume_unwind(panic));
}

/// Keeps out the other tests that call this.
pub fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Asks the kernel directly, so that a fault in our own set-up cannot pass for a refusal.
pub fn has_uring() -> bool {
    // The probe opens a descriptor, which another test might count.
    let _alone = alone();
    io_uring::IoUring::new(2).inspect_err(|error| skip(&format!("no io_uring: {error}"))).is_ok()
}

/// Writes past the harness, which would hide the output of a test that passes.
pub fn skip(reason: &str) {
    let _ = writeln!(io::stderr(), "skipped {}: {reason}", thread::current().name().unwrap_or("a test"));
}

/// Gives `state` to `child` in a forked process, and returns the parent's copy once the child has succeeded.
pub fn in_child<T>(state: T, child: impl FnOnce(T)) -> T {
    // SAFETY: the child relies only on the allocator, which libc keeps usable, and never returns from here.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        // SAFETY: takes no pointer. The signal ends a child that hangs.
        unsafe { libc::alarm(30) };
        let failed = catch_unwind(AssertUnwindSafe(|| child(state))).is_err();
        // SAFETY: ends the child without running the test harness's exit code.
        unsafe { libc::_exit(failed.into()) };
    }
    assert!(pid > 0, "fork failed");
    let mut status = 0;
    // SAFETY: `status` is valid for the write.
    while unsafe { libc::waitpid(pid, &raw mut status, 0) } != pid {
        assert_eq!(std::io::Error::last_os_error().kind(), std::io::ErrorKind::Interrupted);
    }
    assert_eq!(status, 0, "the child failed");
    state
}

pub fn ring(driver: Driver) -> Ring {
    Ring::new(driver).unwrap()
}

/// A minimal foreign executor.
pub fn wait<F: Future>(future: F) -> F::Output {
    let thread = thread::current();
    let waker = waker(move || thread.unpark());
    let mut future = std::pin::pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            std::task::Poll::Ready(output) => return output,
            std::task::Poll::Pending => thread::park(),
        }
    }
}

pub fn waker(on_wake: impl Fn() + Send + Sync + 'static) -> Waker {
    struct Calls<F>(F);
    impl<F: Fn()> Wake for Calls<F> {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }
    Waker::from(Arc::new(Calls(on_wake)))
}

/// Polls `future` once, which starts its operation or timer.
pub fn begin<F: Future>(future: F) -> Pin<Box<F>> {
    begin_with(future, Waker::noop())
}

pub fn begin_with<F: Future>(future: F, waker: &Waker) -> Pin<Box<F>> {
    let mut future = Box::pin(future);
    assert!(future.as_mut().poll(&mut Context::from_waker(waker)).is_pending());
    future
}

/// The size of the current ring's table.
pub async fn operations() -> usize {
    yield_now().await;
    Handle::current().unwrap().stats().operations
}

/// Waits for the current ring's table to empty.
pub async fn settle() {
    for _ in 0..5000 {
        if operations().await == 0 {
            return;
        }
        sleep(Duration::from_millis(1)).await;
    }
    panic!("{} operations never ended", operations().await);
}

pub async fn pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind(LOOPBACK).unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    // A dropped connect may still reach the kernel, and by then this listener may have the port it aimed at.
    loop {
        let server = listener.accept().await.unwrap();
        if SockRef::from(&server).peer_addr().ok() == Some(SockRef::from(&client).local_addr().unwrap()) {
            return (client, server);
        }
        eprintln!("STRAY");
    }
}

/// The bytes of one receive.
pub async fn receive(stream: &TcpStream, most: usize) -> io::Result<Vec<u8>> {
    let (buffer, count) = stream.receive(Buffer::new(most), 0..most).await;
    Ok(buffer[..count?].to_vec())
}

pub fn random_bytes(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

/// Runs a closure when it is dropped.
pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
