//! Forked children, and the limits of a user who is not root.

use crate::guest::*;
use crate::support::{in_child, random_bytes, ring};
use objring_runtime::{Driver, pool};

const MIB: usize = 1 << 20;

in_guest!(a_child_leaves_the_leases_of_its_parent_alone);
fn a_child_leaves_the_leases_of_its_parent_alone(driver: Driver) {
    let (device, parent) = (device(), ring(driver));
    let (to, from) = parent.block_on(async { (destination(&device, PAGE), source(&device, PAGE)) });
    let remote = parent.block_on(Grant::Window.give(&device, &to, &from));
    let (to, from) = in_child((to, from), |(to, from)| {
        drop(to);
        ring(driver).block_on(async {
            drop(from);
            let refusal = destination(&device, PAGE).expose().await.unwrap_err().to_string();
            assert!(refusal.contains("belongs to the parent"), "{refusal}");
            let own = open("rxe0").unwrap();
            let (to, from) = (destination(&own, 1), source(&own, 1));
            from.write(Grant::Window.give(&own, &to, &from).await, None).await.unwrap();
        });
    });
    parent.block_on(from.write(remote, None)).unwrap();
    assert!(*parent.block_on(contents(to)) == random_bytes(PAGE));
}

/// Root may lock any amount, so this runs `test` in a child that has given that up.
fn with_lockable_bytes(limit: usize, driver: Driver, test: impl Future<Output = ()>) {
    const NOBODY: u32 = 65534;
    pool::release_idle();
    in_child((), |()| {
        let limit = libc::rlimit { rlim_cur: limit as _, rlim_max: limit as _ };
        // SAFETY: `limit` outlives the call, and both calls change only this child.
        unsafe { assert_eq!((libc::setrlimit(libc::RLIMIT_MEMLOCK, &raw const limit), libc::setuid(NOBODY)), (0, 0)) };
        ring(driver).block_on(test);
    });
}

in_guest!(memory_that_cannot_be_locked_names_the_limit);
fn memory_that_cannot_be_locked_names_the_limit(driver: Driver) {
    with_lockable_bytes(MIB, driver, async {
        let lease = destination(&device(), 2 * MIB);
        for error in [lease.register().await.unwrap_err(), lease.expose().await.unwrap_err()] {
            assert!(error.to_string().contains("`ulimit -l` (RLIMIT_MEMLOCK)"), "{error}");
        }
        assert!(is_blank(&contents(lease).await));
    });
}

in_guest!(idle_blocks_give_way_under_the_limit);
fn idle_blocks_give_way_under_the_limit(driver: Driver) {
    with_lockable_bytes(4 * MIB, driver, async {
        for len in [3 * MIB, 2 * MIB] {
            let lease = destination(&device(), len);
            assert_eq!(lease.register().await.unwrap().len, len as u64);
            lease.end().await.unwrap();
        }
    });
}
