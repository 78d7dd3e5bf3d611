//! However a lease ends, its memory comes back only when no peer can reach it.

use crate::guest::*;
use crate::support::{MOMENT, begin, operations, random_bytes, ring, settle, wait};
use objring_runtime::rdma::{Device, Lease, Memory, Remote};
use objring_runtime::{Buffer, Driver, Loan, timeout};

const LEN: usize = 200_000;

/// A lease of lent memory, after a first write has shown that the way to it is open.
async fn opened(device: &Device, grant: Grant) -> (Lease, Loan, Lease, Remote) {
    let (stand_in, loan) = blank(LEN).lend();
    let (to, from) = (Lease::new(device, Memory::Writable(stand_in)), source(device, PAGE));
    let remote = grant.give(device, &to, &from).await;
    from.write(remote, None).await.unwrap();
    (to, loan, from, Remote { len: PAGE as u64, ..remote })
}

/// Reuses the buffer, and writes to where it was: from the old peer, and over a new connection.
async fn assert_out_of_reach(device: &Device, mut buffer: Buffer, from: &Lease, remote: Remote) {
    assert!(buffer[..PAGE] == random_bytes(PAGE));
    buffer.fill(UNTOUCHED);
    assert_write_goes_nowhere(from, remote).await;
    assert_refused(write_as_stranger(device, remote).await);
    assert!(is_blank(&buffer));
}

in_guest!(async after_the_end);
async fn after_the_end() {
    let device = device();
    for grant in Grant::BOTH {
        let (to, _loan, from, remote) = opened(&device, grant).await;
        assert_out_of_reach(&device, contents(to).await, &from, remote).await;
    }
}

in_guest!(async after_a_drop);
async fn after_a_drop() {
    let device = device();
    for grant in Grant::BOTH {
        let (to, mut loan, from, remote) = opened(&device, grant).await;
        assert!(timeout(MOMENT, &mut loan).await.is_err(), "the buffer came back while it was open");
        drop(to);
        assert_out_of_reach(&device, loan.await.unwrap(), &from, remote).await;
    }
}

in_guest!(async after_an_end_that_nobody_waited_for);
async fn after_an_end_that_nobody_waited_for() {
    let device = device();
    let (to, loan, from, remote) = opened(&device, Grant::Region).await;
    drop(begin(to.end()));
    assert_out_of_reach(&device, loan.await.unwrap(), &from, remote).await;
}

in_guest!(after_its_ring_has_stopped);
fn after_its_ring_has_stopped(driver: Driver) {
    let (device, survivor) = (device(), ring(driver));
    let leave_to_a_task = |lease: Lease| objring_runtime::spawn(async move { lease.failure().await }).detach();
    let fates: [(Grant, fn(Lease)); 3] =
        [(Grant::Window, std::mem::forget), (Grant::Region, std::mem::forget), (Grant::Window, leave_to_a_task)];
    for (grant, abandon) in fates {
        let (doomed, (stand_in, mut loan)) = (ring(driver), blank(LEN).lend());
        let to = doomed.block_on(async { Lease::new(&device, Memory::Writable(stand_in)) });
        let from = survivor.block_on(async { source(&device, PAGE) });
        let numbers = (doomed.block_on(to.open_queue_pair()), survivor.block_on(from.open_queue_pair()));
        doomed.block_on(to.connect(peer(&device, numbers.1.unwrap(), 1), 1)).unwrap();
        survivor.block_on(from.connect(peer(&device, numbers.0.unwrap(), 1), 1)).unwrap();
        let remote = doomed.block_on(async {
            let remote = if grant == Grant::Window { to.expose_to_peer().await } else { to.expose().await };
            abandon(to);
            assert!(timeout(MOMENT, &mut loan).await.is_err(), "the buffer came back while it was open");
            Remote { len: PAGE as u64, ..remote.unwrap() }
        });
        survivor.block_on(from.write(remote, None)).unwrap();
        drop(doomed);
        survivor.block_on(assert_out_of_reach(&device, wait(loan).unwrap(), &from, remote));
    }
}

in_guest!(async the_table_holds_a_lease_until_it_is_revoked);
async fn the_table_holds_a_lease_until_it_is_revoked() {
    let lease = destination(&device(), PAGE);
    assert_eq!(operations().await, 1);
    lease.open_queue_pair().await.unwrap();
    let arrival = lease.expect_write();
    // The lease, the receive, and the polls of completions and of events.
    assert_eq!(operations().await, 4);
    drop(arrival);
    assert_eq!(operations().await, 3);
    lease.end().await.unwrap();
    settle().await;
}
