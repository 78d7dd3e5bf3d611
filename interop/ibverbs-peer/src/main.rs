//! Exchanges data between objring's leases and queue pairs that share none of their code. `scripts/rdma-interop` runs it.

mod initiator;
mod target;

use objring_runtime::rdma::{Device, DeviceSettings, Lease, Memory};
use objring_runtime::{Buffer, Driver, Ring};
use std::time::{Duration, Instant};

/// Around one packet, and many packets.
const SIZES: [usize; 5] = [1, 4095, 4096, 4097, (1 << 20) + 3];
/// Its bytes differ, so the wrong byte order shows.
const IMMEDIATE: u32 = 0x1a2b_3c4d;
/// The sequence number of objring's first packet. The peers start from zero.
const FIRST_PACKET: u32 = 0x0a_1b2c;

fn main() {
    let device = Device::open(&DeviceSettings::default()).expect("an RDMA device");
    for driver in [Driver::Uring, Driver::Epoll] {
        Ring::new(driver).expect("a ring").block_on(async {
            for len in SIZES {
                target::takes_our_write(&device, &random_bytes(len)).await;
                target::serves_our_read(&device, &random_bytes(len)).await;
                initiator::writes_into_our_window(&device, &random_bytes(len)).await;
                initiator::reads_from_our_window(&device, &random_bytes(len)).await;
                println!("{driver}: {len} bytes written and read by each side");
            }
        });
    }
}

fn random_bytes(len: usize) -> Vec<u8> {
    std::iter::repeat_with(|| fastrand::u8(1..)).take(len).collect()
}

fn source(device: &Device, bytes: &[u8]) -> Lease {
    Lease::new(device, Memory::Readable(bytes.to_vec().into()))
}

fn destination(device: &Device, len: usize) -> Lease {
    Lease::new(device, Memory::Writable(Buffer::new(len)))
}

async fn assert_holds(lease: Lease, bytes: &[u8]) {
    let Memory::Writable(buffer) = lease.end().await.unwrap() else { panic!("it was a destination") };
    assert!(*buffer == *bytes, "objring received other bytes");
}

/// The `ibverbs` crate has no completion channel.
fn poll_until<T>(mut poll: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        if let Some(completion) = poll() {
            return completion;
        }
        assert!(Instant::now() < deadline, "the peer got no completion");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The peers use the same device, through contexts of their own.
fn open_context(device: &Device) -> (ibverbs::Context, u32) {
    let devices = ibverbs::devices().unwrap();
    let named = devices.iter().find(|found| found.name().unwrap().to_bytes() == device.name().as_bytes());
    let context = named.unwrap().open().unwrap();
    let entry = context.gid_table().iter().rfind(|entry| entry.gid == gid(device).into());
    let index = entry.expect("objring's GID is in the table").gid_index;
    (context, index)
}

fn gid(device: &Device) -> ibverbs_sys::ibv_gid {
    ibverbs_sys::ibv_gid { raw: device.gid() }
}
