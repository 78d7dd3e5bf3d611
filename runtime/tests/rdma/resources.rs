//! Waiting costs nothing, and nothing is left behind.

use crate::guest::*;
use crate::support::{ring, settle, wait};
use objring_runtime::rdma::Device;
use objring_runtime::{Driver, RingThread, pool, yield_now};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::mpsc;
use std::task::Poll;
use std::time::Duration;
use std::{fs, thread};

/// The status of the ring's thread and of each that it started, which has its name or a helper's.
fn threads_of_the_ring() -> Vec<String> {
    let statuses = fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path().join("status"));
    let ours = |status: &String| status.starts_with("Name:\twaiting") || status.starts_with("Name:\tobjring");
    statuses.filter_map(|path| fs::read_to_string(path).ok()).filter(ours).collect()
}

in_guest!(a_waiting_ring_sleeps_and_has_no_other_thread);
fn a_waiting_ring_sleeps_and_has_no_other_thread(driver: Driver) {
    let (waiting, (sender, receiver)) = (RingThread::start("waiting", driver).unwrap(), mpsc::channel());
    let arrival = waiting.handle().spawn(move || async move {
        let device = device();
        // An earlier completion must not leave the channel readable.
        let (warm, from) = (destination(&device, PAGE), source(&device, PAGE));
        from.write(Grant::Window.give(&device, &warm, &from).await, None).await.unwrap();
        let to = destination(&device, PAGE);
        sender.send((to.listen().await.unwrap(), to.expose().await.unwrap())).unwrap();
        while_accepting(&to, to.expect_write()).await.unwrap()
    });
    let (address, remote) = receiver.recv().unwrap();
    eventually("the helpers ended", || threads_of_the_ring().len() == 1);
    let activity = || {
        let status = threads_of_the_ring().concat();
        assert!(status.contains("(sleeping)"), "{status}");
        let switches = status.lines().find(|line| line.starts_with("voluntary_ctxt_switches")).unwrap();
        (switches.to_owned(), waiting.handle().stats().busy)
    };
    let before = activity();
    thread::sleep(Duration::from_millis(500));
    assert_eq!(activity(), before);

    ring(driver).block_on(async {
        let from = source(&device(), PAGE);
        from.dial(address).await.unwrap();
        from.write(remote, Some(9)).await.unwrap();
    });
    assert_eq!(wait(arrival).unwrap().immediate, 9);
}

/// The kernel's counts of the device's objects, then our descriptors and the pool's bytes.
fn holdings() -> Vec<usize> {
    pool::release_idle();
    let summary = run("rdma resource show rxe0");
    let objects: Vec<usize> = summary.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    assert!(objects.len() >= 5, "{summary}");
    [objects, vec![fs::read_dir("/proc/self/fd").unwrap().count(), pool::bytes_in_use()]].concat()
}

async fn transfer(device: &Device, len: usize, by_dialling: bool) {
    let (to, from) = (destination(device, len), source(device, len));
    let remote = if by_dialling {
        let address = to.listen().await.unwrap();
        while_accepting(&to, from.dial(address)).await.unwrap();
        to.expose().await.unwrap()
    } else {
        Grant::Window.give(device, &to, &from).await
    };
    let arrival = to.expect_write();
    from.write(remote, Some(1)).await.unwrap();
    arrival.await.unwrap();
    to.end().await.unwrap();
}

in_guest!(transfers_dropped_at_random_leak_nothing);
fn transfers_dropped_at_random_leak_nothing(driver: Driver) {
    let device = device();
    // librdmacm keeps the device open from its first use on.
    ring(driver).block_on(transfer(&device, 1, true));
    let (before, seed) = (holdings(), fastrand::u64(..));
    println!("seed {seed}");
    let random = &mut fastrand::Rng::with_seed(seed);
    ring(driver).block_on(async {
        for _ in 0..60 {
            let mut work = pin!(transfer(&device, random.choice([1, PAGE, 200_000]).unwrap(), random.bool()));
            let mut polls_left = random.usize(1..16);
            poll_fn(|cx| {
                polls_left -= 1;
                if work.as_mut().poll(cx).is_ready() || polls_left == 0 { Poll::Ready(()) } else { Poll::Pending }
            })
            .await;
            if random.bool() {
                yield_now().await;
            }
        }
        settle().await;
    });
    eventually(&format!("the counts fell to {before:?}"), || {
        holdings().iter().zip(&before).all(|(now, was)| now <= was)
    });
}
