//! The kernel's version, and whether it lets this process have an io_uring.

use super::finding::{Finding, Need};
use objring_runtime::{Driver, Ring, UringRefusal};

const OLDEST: [u32; 2] = [5, 15];
/// The first with `DEFER_TASKRUN`.
const FASTEST: [u32; 2] = [6, 1];

const ALLOW_THE_CALLS: &str = "allow io_uring_setup, io_uring_enter and io_uring_register in the container's profile, \
    as examples/cluster/seccomp.json does";
const CLEAR_THE_SYSCTL: &str =
    "run `sysctl kernel.io_uring_disabled=0` on the host, or set it to 1 and join the group kernel.io_uring_group";

pub fn version() -> Finding {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let numbers: Vec<u32> = release.split(['.', '-', '+']).map_while(|number| number.parse().ok()).collect();
    if numbers[..] < OLDEST[..] {
        Finding::warn("kernel", format!("Linux {release} is older than 5.15"), "move to Linux 5.15, or better 6.1")
    } else if numbers[..] < FASTEST[..] {
        Finding::ok("kernel", format!("Linux {release}; from 6.1 on, io_uring takes less CPU"))
    } else {
        Finding::ok("kernel", format!("Linux {release}"))
    }
}

pub fn uring() -> Finding {
    let Err(error) = Ring::new(Driver::Uring) else { return Finding::ok("io_uring", "available") };
    let refusal = UringRefusal::behind(&error);
    let remedy = match refusal {
        UringRefusal::Sysctl => CLEAR_THE_SYSCTL.to_owned(),
        UringRefusal::Seccomp => ALLOW_THE_CALLS.to_owned(),
        UringRefusal::SeccompAndSysctl => format!("{ALLOW_THE_CALLS}; and {CLEAR_THE_SYSCTL}"),
        UringRefusal::NotBuilt => "boot a kernel that has CONFIG_IO_URING".to_owned(),
        UringRefusal::Memlock => "raise `ulimit -l`: each ring thread locks about 100 KiB".to_owned(),
        UringRefusal::TooOld => "move to Linux 5.15, or better 6.1".to_owned(),
        UringRefusal::Other => "look for a denial by SELinux or AppArmor in the kernel's log".to_owned(),
    };
    let cause = if refusal == UringRefusal::Other { error.to_string() } else { refusal.to_string() };
    Finding::lack("io_uring", Need::Uring, format!("{cause}, which leaves epoll"), remedy)
}

/// Either way is sound, and only a connection's own trial shows whether its NIC can.
pub fn zero_copy(driver: Driver) -> Finding {
    let detail = match Ring::new(driver).is_ok_and(|ring| ring.handle().driver().has_zero_copy()) {
        true => "large sends use it where the NIC can, within the memlock limit; loopback always copies",
        false => "sends are copied, since it needs io_uring and Linux 6.1",
    };
    Finding::ok("zero-copy", detail)
}
