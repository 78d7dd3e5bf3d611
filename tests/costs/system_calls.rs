//! System calls, on the ring's thread and the caller's together. A seccomp filter shows each to a thread that counts it.

use crate::support::on_both_drivers;
use crate::{CASES, Call, Caller, for_each_call, make_calls, on_the_ring, warm_client};
use objring::Driver;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};

on_both_drivers!(a_small_call_makes_no_system_call_of_its_own_but_for_epolls);

/// By which a loop waits, or one thread wakes another. Calls share them as soon as several are under way.
const WAITS: &[i64] = &[
    libc::SYS_io_uring_enter,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_epoll_wait,
    libc::SYS_read,
    libc::SYS_write,
    libc::SYS_futex,
];

/// By number. A lock would do no good: its holder's own system calls wait for the counter.
type Counts = Arc<[AtomicUsize; 1024]>;

/// Counts this thread's system calls from now on.
fn watch(counts: Counts) {
    let listener = Arc::new(AtomicI32::new(-1));
    // The counter is started first, or it would inherit the filter.
    let given = Arc::clone(&listener);
    std::thread::spawn(move || {
        while given.load(SeqCst) < 0 {
            std::thread::yield_now();
        }
        while count_one(given.load(SeqCst), &counts) {}
    });
    let code = (libc::BPF_RET | libc::BPF_K) as u16;
    let mut notify_of_all = libc::sock_filter { code, jt: 0, jf: 0, k: libc::SECCOMP_RET_USER_NOTIF };
    let program = libc::sock_fprog { len: 1, filter: &raw mut notify_of_all };
    // SAFETY: the program outlives the call, and the filter binds only this thread.
    let descriptor = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    };
    assert!(descriptor >= 0, "{}", std::io::Error::last_os_error());
    listener.store(descriptor as i32, SeqCst);
}

/// Returns false once the thread has ended.
fn count_one(listener: i32, counts: &Counts) -> bool {
    let mut ready = libc::pollfd { fd: listener, events: libc::POLLIN, revents: 0 };
    // SAFETY: zeros are a valid notification, and each call gets the structure that it asks for.
    unsafe {
        let mut call: libc::seccomp_notif = std::mem::zeroed();
        libc::poll(&raw mut ready, 1, -1);
        if ready.revents & libc::POLLIN != 0
            && libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) == 0
        {
            counts[call.data.nr as usize].fetch_add(1, SeqCst);
            let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
            let mut answer = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
            libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut answer);
        }
    }
    ready.revents & libc::POLLHUP == 0
}

async fn a_small_call_makes_no_system_call_of_its_own_but_for_epolls(driver: Driver) {
    let ((_server, client), counts) = (warm_client(driver).await, Arc::new([const { AtomicUsize::new(0) }; 1024]));
    let of_the_ring = Arc::clone(&counts);
    on_the_ring(&client, || watch(of_the_ring)).await;
    watch(Arc::clone(&counts));
    let take = || (0..).zip(counts.iter().map(|count| count.swap(0, SeqCst))).collect::<Vec<(i64, usize)>>();
    for (call, caller) in CASES {
        take();
        make_calls(&client, (call, caller)).await;
        let (waits, own): (Vec<_>, Vec<_>) = take().into_iter().partition(|(number, _)| WAITS.contains(number));
        let each = |(number, count)| (number, for_each_call(count));
        let own: BTreeMap<i64, usize> = own.into_iter().map(each).filter(|(_, count)| *count > 0).collect();
        let send = if let Call::Get = call { libc::SYS_sendto } else { libc::SYS_sendmsg };
        let for_epoll = [(send, 1), (libc::SYS_recvfrom, 2), (libc::SYS_epoll_ctl, 1)];
        assert_eq!(own, for_epoll.into_iter().filter(|_| driver == Driver::Epoll).collect(), "{call:?}, {caller:?}");
        let waits: usize = waits.iter().map(|wait| wait.1).sum();
        let most = if let Caller::Ring = caller { 2 } else { 8 };
        assert!((1..=most).contains(&for_each_call(waits)), "{call:?}, {caller:?}: {waits}");
    }
}
