//! Without a device or a library, opening one gives the reason.

use crate::guest::open;
use crate::support::skip;
use objring_runtime::rdma::{Device, DeviceSettings};
use std::io::ErrorKind;
use std::process::Command;
use std::{env, fs};

#[test]
fn without_a_device() {
    if fs::read_dir("/sys/class/infiniband").is_ok_and(|mut devices| devices.next().is_some()) {
        return skip("this machine has an RDMA device");
    }
    let error = Device::open(&DeviceSettings::default()).unwrap_err();
    if error.kind() == ErrorKind::Unsupported {
        return skip(&error.to_string());
    }
    assert_eq!(error.to_string(), "there is no RDMA device");
    assert_eq!(open("mlx5_0").unwrap_err().to_string(), "no RDMA device matches 'mlx5_0': there is none");
}

/// Runs itself again with an empty file ahead of the real library.
#[test]
fn without_a_library() {
    const AGAIN: &str = "OBJRING_TEST_BROKEN_LIBRARY";
    if let Ok(library) = env::var(AGAIN) {
        for error in [Device::open(&DeviceSettings::default()).unwrap_err(), open("mlx5_0").unwrap_err()] {
            assert!(error.to_string().contains(&format!("cannot load libibverbs.so.1: {library}")), "{error}");
        }
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("libibverbs.so.1");
    fs::write(&library, "").unwrap();
    let mut again = Command::new(env::current_exe().unwrap());
    again.args(["--exact", "absent::without_a_library"]).env(AGAIN, library).env("LD_LIBRARY_PATH", folder.path());
    let report = String::from_utf8(again.output().unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
}
