//! A `/sys` of the test's own making, for the calling thread and what it starts. It needs root.

use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Sysfs(());

impl Sysfs {
    pub fn replace() -> Sysfs {
        // SAFETY: it takes no pointer, and the descriptor table stays shared.
        assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNS) }, 0, "{}", std::io::Error::last_os_error());
        for arguments in ["--make-rprivate /", "-t tmpfs tmpfs /sys"] {
            assert!(Command::new("mount").args(arguments.split(' ')).status().unwrap().success());
        }
        Sysfs(())
    }

    pub fn write(&self, file: impl AsRef<Path>, value: impl ToString) {
        std::fs::write(with_its_folder(file), value.to_string() + "\n").unwrap();
    }

    /// Makes `entry`, such as `class/net/eth1`, a PCI function on `node`. `chain` has its bridges, then itself.
    pub fn plug(&self, entry: &str, chain: &str, node: u32) {
        let function = format!("/sys/devices/pci0000:0{node}/{chain}");
        self.write(format!("{function}/numa_node"), node);
        std::os::unix::fs::symlink(function, with_its_folder(entry)).unwrap();
    }
}

fn with_its_folder(file: impl AsRef<Path>) -> PathBuf {
    let file = Path::new("/sys").join(file);
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    file
}
