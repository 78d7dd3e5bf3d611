//! The doubles are as unforgiving as the other tests suppose.

use crate::gpu::{Double, Vendor};
use std::os::fd::AsRawFd;

/// Asks the kernel to read the byte, which fails where a load would fault.
fn host_can_read(address: usize) -> bool {
    let (_reader, writer) = std::io::pipe().unwrap();
    // SAFETY: the kernel checks the address.
    unsafe { libc::write(writer.as_raw_fd(), address as *const _, 1) == 1 }
}

#[test]
fn the_host_cannot_touch_device_memory_unless_it_is_pinnable() {
    for double in Vendor::BOTH.map(Double::new) {
        let device = double.device(0);
        let hidden = device.alloc(1000);
        device.poke(hidden + 1, b"kept");
        assert_eq!(device.peek(hidden + 1, 4), b"kept");
        assert!(!host_can_read(hidden));
        double.set("pinnable", 1);
        assert!(host_can_read(device.alloc(1000)));
    }
}

#[test]
fn a_stuck_stream_copies_nothing_until_it_is_released() {
    for double in Vendor::BOTH.map(Double::new) {
        let device = double.device(0);
        let (address, stream) = (device.alloc(4), device.stream());
        double.set("stuck", 1);
        device.copy_later(stream, address, device.pinned(b"late"));
        assert_eq!((device.peek(address, 4), double.seen("copies_pending")), (vec![0; 4], 1));
        double.set("stuck", 0);
        device.synchronize(stream);
        assert_eq!((device.peek(address, 4), double.seen("bytes_to_device")), (b"late".to_vec(), 4));
    }
}

#[test]
fn misuse_is_counted() {
    for double in Vendor::BOTH.map(Double::new) {
        double.set("devices", 2);
        let (device, other) = (double.device(0), double.device(1));
        let (address, stream, pinned) = (device.alloc(99), device.stream(), device.pinned(&[1; 99]));
        let counted = |counter: &str, misuse: &(dyn Fn() + Sync)| {
            let ring = std::thread::Builder::new().name("objring-12".into());
            let _refused = std::thread::scope(|scope| ring.spawn_scoped(scope, misuse).unwrap().join());
            assert!(double.seen(counter) > 0, "{counter}");
            double.set(counter, 0).set("ring_calls", 0);
        };
        let gate = device.gate(stream);
        counted("ring_calls", &|| _ = device.alloc(1));
        counted("unpinned_copies", &|| device.copy_later(stream, address, &[2; 99]));
        counted("stray_copies", &|| device.copy_later(stream, address + 1, pinned));
        counted("context_errors", &|| other.copy_later(0, address, pinned));
        counted("early_releases", &|| device.free(address));
        counted("bad_handles", &|| device.free(address + 1));
        drop(gate);
    }
}
