//! Seccomp filters, which imitate a kernel or a file system that refuses something.
#![allow(dead_code)]

use objring::runtime::Handle;
use seccompiler::{BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition};
use seccompiler::{SeccompFilter, SeccompRule};

pub struct Refusal(BpfProgram);

impl Refusal {
    pub fn of(calls: &[i64], errno: i32) -> Refusal {
        Refusal::new(calls.iter().map(|&call| (call, Vec::new())), errno)
    }

    /// Only where the argument at `index` has `value` in the bits of `mask`.
    pub fn when(call: i64, index: u8, mask: u32, value: u32, errno: i32) -> Refusal {
        let comparison = SeccompCmpOp::MaskedEq(mask.into());
        let condition = SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value.into()).unwrap();
        Refusal::new([(call, vec![SeccompRule::new(vec![condition]).unwrap()])], errno)
    }

    pub fn of_unnamed_files() -> Refusal {
        Refusal::when(libc::SYS_openat, 2, libc::O_TMPFILE as u32, libc::O_TMPFILE as u32, libc::EOPNOTSUPP)
    }

    fn new(rules: impl IntoIterator<Item = (i64, Vec<SeccompRule>)>, errno: i32) -> Refusal {
        let (refuse, architecture) = (SeccompAction::Errno(errno as u32), std::env::consts::ARCH.try_into().unwrap());
        let filter = SeccompFilter::new(rules.into_iter().collect(), SeccompAction::Allow, refuse, architecture);
        Refusal(filter.unwrap().try_into().unwrap())
    }

    /// Binds this thread, and those that it starts. It allocates nothing.
    pub fn apply(&self) -> std::io::Result<()> {
        seccompiler::apply_filter(&self.0).map_err(|_| std::io::Error::last_os_error())
    }
}

/// Ends a ring's loop, by refusing it a turn that does not wait. It can still wait for its operations to end.
pub async fn kill_ring(ring: &Handle) {
    let not_waiting = |(call, index)| Refusal::when(call, index, u32::MAX, 0, libc::EIO);
    kill_by(ring, [(libc::SYS_io_uring_enter, 2), (libc::SYS_epoll_pwait, 3)].map(not_waiting).into()).await;
}

/// Ends a ring's loop, and leaves its operations with the kernel.
pub async fn kill_ring_undrained(ring: &Handle) {
    kill_by(ring, vec![Refusal::of(&[libc::SYS_io_uring_enter, libc::SYS_epoll_pwait], libc::EIO)]).await;
}

async fn kill_by(ring: &Handle, refusals: Vec<Refusal>) {
    let task = ring.spawn(async move || {
        refusals.iter().for_each(|refusal| refusal.apply().unwrap());
        loop {
            objring::runtime::yield_now().await;
        }
    });
    assert!(task.await.is_err());
}
