//! Finding a library and a device, and saying why there is none.

use crate::prelude::*;
use objring::{Gpu, GpuVendor};

const NO_DEVICE: i32 = 100;

#[test]
fn each_device_has_its_name_and_address() {
    for double in Vendor::BOTH.map(Double::new) {
        double.set("devices", 3);
        assert_eq!(double.settings().count().unwrap(), 3);
        let gpu = double.settings().open(2).unwrap();
        assert_eq!((gpu.index(), gpu.vendor()), (2, double.vendor.pick(GpuVendor::Cuda, GpuVendor::Hip)));
        assert_eq!(gpu.name(), double.vendor.pick("CUDA test double 2", "HIP test double 2"));
        assert_eq!(gpu.pci_address(), "0000:3a:00.0", "as sysfs spells it");
    }
}

#[test]
fn a_device_that_is_not_there_is_named() {
    for double in Vendor::BOTH.map(Double::new) {
        for index in [1, 1 << 32, usize::MAX] {
            let error = double.settings().open(index).unwrap_err();
            assert!(error.to_string().contains(&index.to_string()), "{error}");
        }
    }
}

#[test]
fn a_library_with_no_device_gives_its_code() {
    for double in Vendor::BOTH.map(Double::new) {
        double.set("devices", 0);
        let error = double.settings().open(0).unwrap_err().to_string();
        assert!(error.contains(double.vendor.pick("CUDA_ERROR_NO_DEVICE", "hipErrorNoDevice")), "{error}");
        assert!(error.contains(&NO_DEVICE.to_string()), "{error}");
    }
}

#[test]
fn a_file_that_is_no_library_is_named() {
    let text = tempfile::NamedTempFile::new().unwrap();
    for path in [text.path(), "/nonexistent/lib gpu.so".as_ref()] {
        for vendor in [GpuVendor::Cuda, GpuVendor::Hip] {
            let error = Gpu::builder().library(vendor, path).open(0).unwrap_err();
            assert!(error.code().is_none() && error.to_string().contains(path.to_str().unwrap()), "{error}");
        }
    }
}

#[test]
fn a_missing_symbol_is_named() {
    for (vendor, symbol) in [(Vendor::Cuda, "cuStreamAddCallback"), (Vendor::Hip, "hipHostRegister")] {
        let double = Double::without(vendor, &[symbol]);
        let error = double.settings().open(0).unwrap_err();
        assert!(error.to_string().contains(symbol), "{error}");
        assert_eq!(double.seen("init.calls"), 0);
    }
}

#[test]
fn an_older_library_without_dma_buf_works() {
    let doubles = [
        Double::without(Vendor::Cuda, &["cuMemGetHandleForAddressRange"]),
        Double::without(Vendor::Hip, &["hipThreadExchangeStreamCaptureMode", "hsa_amd_portable_export_dmabuf"]),
    ];
    for double in doubles {
        let card = Card::open(&double, 0);
        let written = crate::support::run(async { card.gpu.alloc(3).await?.write("old".into()).await });
        assert_eq!(card.peek(&written.unwrap()), b"old");
    }
}

#[test]
fn settings_out_of_range_are_named() {
    let double = Double::new(Vendor::Hip);
    for (settings, name) in [
        (double.settings().staging_size(0), "staging"),
        (double.settings().staging_size(usize::MAX), "staging"),
        (double.settings().copy_timeout(Duration::ZERO), "timeout"),
    ] {
        assert!(settings.open(0).unwrap_err().to_string().contains(name));
    }
    // SAFETY: HIP has no contexts, so this one is never used.
    let error = unsafe { double.settings().open_context(std::ptr::null_mut(), ()) }.unwrap_err();
    assert!(error.to_string().contains("CUDA"), "{error}");
}

#[test]
fn a_gpu_that_is_opened_twice_is_pinned_once() {
    for double in Vendor::BOTH.map(Double::new) {
        let _both = [double.settings().open(0).unwrap(), double.settings().open(0).unwrap()];
        assert_eq!(double.seen("pinned_bytes"), 64 << 20);
    }
}

#[test]
fn a_call_that_fails_while_opening_gives_its_code_and_leaks_nothing() {
    for vendor in Vendor::BOTH {
        for call in ["init", "count", "device", "name", "pci", "stream_create", "pin", vendor.pick("retain", "enter")] {
            let double = Double::new(vendor);
            double.fail(call, 999);
            let error = double.settings().open(0).map(drop).expect_err(call);
            assert!(error.code() == Some(999) && error.to_string().contains("999"), "{call}: {error}");
            assert_eq!(
                [double.seen("contexts"), double.seen("streams"), double.seen("pinned_bytes")],
                [0; 3],
                "{call}"
            );
        }
    }
}

#[test]
#[ignore = "needs Debian's libamdhip64-5, and no AMD GPU"]
fn the_real_hip_library_reports_no_device() {
    let error = Gpu::builder().library(GpuVendor::Hip, "libamdhip64.so.5").open(0).unwrap_err().to_string();
    // Only the library knows these names, so it was loaded, had every symbol, and answered.
    assert!(error.contains("hipErrorNoDevice") || error.contains("hipErrorInvalidDevice"), "{error}");
}
