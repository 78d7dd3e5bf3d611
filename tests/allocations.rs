//! Pins how often a small GET allocates in steady state. It counts, and does not time.

mod support;

use objring::server::Server;
use objring::{Buffer, Client, Driver, Location};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use support::{builder, credentials, on_both_drivers};

on_both_drivers!(a_small_get_allocates_a_fixed_few_times);

/// Lower these when a change saves one.
const ALLOCATIONS_PER_GET: usize = 15;
const BYTES_PER_GET_MAX: usize = 6400;
const REQUESTS: usize = 500;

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

async fn a_small_get_allocates_a_fixed_few_times(driver: Driver) {
    let server = Server::builder().credentials(credentials()).start().unwrap();
    let client = builder(&server.endpoint_url(), driver).threads(1).build().unwrap();
    let object = Location::new("test", "small").unwrap();
    client.put(&object, vec![7; 4096]).await.unwrap();

    let own = client.clone();
    let mut costs = client.rings().next().unwrap().spawn(|| cost_of_each_get(own, object)).await.unwrap();
    // The median leaves out the first requests, and those that meet a new second or the client's housekeeping.
    costs.sort_unstable();
    let (allocations, bytes) = costs[REQUESTS / 2];
    assert_eq!(allocations, ALLOCATIONS_PER_GET, "of {bytes} bytes");
    assert!(bytes <= BYTES_PER_GET_MAX, "{bytes} bytes");
    assert_eq!(costs[REQUESTS * 9 / 10].0, allocations);
}

/// On the ring's thread, so that the count covers both the caller's side and the transfer's.
async fn cost_of_each_get(client: Client, object: Location) -> Vec<(usize, usize)> {
    let (mut buffer, mut costs) = (Buffer::new(4096), Vec::with_capacity(REQUESTS));
    for _ in 0..REQUESTS {
        ALLOCATED.set((0, 0));
        let filled = client.get(&object).fill(buffer).await.unwrap();
        assert!(filled.report().verified().is_some() && filled.bytes() == [7; 4096]);
        buffer = filled.into_buffer();
        costs.push(ALLOCATED.get());
    }
    costs
}
