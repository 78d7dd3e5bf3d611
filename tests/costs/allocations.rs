//! Allocations, on the ring's thread and the caller's together.

use crate::support::on_both_drivers;
use crate::{CASES, for_each_call, make_calls, on_the_ring, warm_client};
use objring::Driver;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

on_both_drivers!(a_small_call_allocates_a_fixed_few_times);

/// For each of the cases. Lower these when a change saves one.
const ALLOCATIONS: [usize; 4] = [12, 13, 15, 16];
const BYTES_MAX: [usize; 4] = [5900, 6200, 7300, 7500];

thread_local! {
    /// This thread's allocations, and their bytes.
    static ALLOCATED: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

struct Counting;

// SAFETY: it only counts, and leaves the work to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set((ALLOCATED.get().0 + 1, ALLOCATED.get().1 + layout.size()));
        // SAFETY: as the caller promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

async fn a_small_call_allocates_a_fixed_few_times(driver: Driver) {
    let (_server, client) = warm_client(driver).await;
    let take = async || [on_the_ring(&client, || ALLOCATED.take()).await, ALLOCATED.take()];
    let (mut allocations, mut bytes) = (Vec::new(), Vec::new());
    for case in CASES {
        take().await;
        make_calls(&client, case).await;
        let [ring, caller] = take().await;
        allocations.push(for_each_call(ring.0 + caller.0));
        bytes.push(for_each_call(ring.1 + caller.1));
    }
    assert_eq!(allocations, ALLOCATIONS, "of {bytes:?} bytes");
    assert!(bytes.iter().zip(BYTES_MAX).all(|(bytes, most)| *bytes <= most), "{bytes:?} bytes");
}
