//! Leases on the guest's Soft-RoCE device, and the commands that change its network.

use crate::support::random_bytes;
use objring_runtime::rdma::{Device, DeviceSettings, Lease, Memory, Peer, Remote};
use objring_runtime::{Buffer, timeout};
use std::future::poll_fn;
use std::pin::pin;
use std::process::Command;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::Poll;
use std::time::{Duration, Instant};
use std::{env, io, thread};

/// Like `on_both_drivers`, for tests that need the guest. They take turns, since some count what the process holds.
macro_rules! in_guest {
    (async $name:ident) => {
        in_guest!($name, |driver| crate::support::ring(driver).block_on(super::$name()));
    };
    ($name:ident) => {
        in_guest!($name, super::$name);
    };
    ($name:ident, $test:expr) => {
        mod $name {
            in_guest!(@on uring, Uring, $test);
            in_guest!(@on epoll, Epoll, $test);
        }
    };
    (@on $name:ident, $driver:ident, $test:expr) => {
        #[test]
        #[ignore = "needs an RDMA device: run under scripts/rdma-vm"]
        fn $name() {
            let _alone = crate::support::alone();
            crate::support::watch(|| ($test)(objring_runtime::Driver::$driver));
        }
    };
}

/// What every destination holds at first.
pub const UNTOUCHED: u8 = 0xee;
pub const PAGE: usize = 4096;
/// Soft-RoCE gives no completion for a write to a queue pair that is gone.
const SILENCE: Duration = Duration::from_millis(300);

pub fn open(hint: &str) -> io::Result<Device> {
    Device::open(&DeviceSettings { hint: Some(hint.to_owned()), ..DeviceSettings::default() })
}

pub fn device() -> Device {
    open("rxe0").unwrap()
}

pub fn blank(len: usize) -> Buffer {
    let mut buffer = Buffer::new(len);
    buffer.fill(UNTOUCHED);
    buffer
}

pub fn is_blank(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == UNTOUCHED)
}

pub fn destination(device: &Device, len: usize) -> Lease {
    Lease::new(device, Memory::Writable(blank(len)))
}

/// A lease of `random_bytes(len)`.
pub fn source(device: &Device, len: usize) -> Lease {
    Lease::new(device, Memory::Readable(random_bytes(len).into()))
}

pub async fn contents(lease: Lease) -> Buffer {
    match lease.end().await.unwrap() {
        Memory::Writable(buffer) => buffer,
        _ => panic!("a destination came back as another kind of memory"),
    }
}

pub fn peer(device: &Device, queue_pair: u32, first_packet: u32) -> Peer {
    Peer { queue_pair, first_packet, gid: device.gid(), lid: device.lid() }
}

/// Each end starts from a sequence number of its own, and one of them wraps.
pub async fn connect(device: &Device, one: &Lease, other: &Lease) {
    let numbers = (one.open_queue_pair().await.unwrap(), other.open_queue_pair().await.unwrap());
    one.connect(peer(device, numbers.1, 0xff_fffe), 77).await.unwrap();
    other.connect(peer(device, numbers.0, 77), 0xff_fffe).await.unwrap();
}

/// The two ways to open memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grant {
    Window,
    Region,
}

impl Grant {
    pub const BOTH: [Grant; 2] = [Grant::Window, Grant::Region];

    /// Connects the two, and opens the memory of `owner`.
    pub async fn give(self, device: &Device, owner: &Lease, visitor: &Lease) -> Remote {
        connect(device, owner, visitor).await;
        match self {
            Grant::Window => owner.expose_to_peer().await.unwrap(),
            Grant::Region => owner.expose().await.unwrap(),
        }
    }
}

/// Writes through a new connection whose queue pair allows writes, so that only the key can stand in the way.
pub async fn write_as_stranger(device: &Device, to: Remote) -> io::Result<()> {
    let (door, writer) = (destination(device, 1), source(device, to.len as usize));
    connect(device, &door, &writer).await;
    writer.write(to, None).await
}

/// As [`write_as_stranger`], for a read.
pub async fn read_as_stranger(device: &Device, from: Remote) -> io::Result<Buffer> {
    let (door, reader) = (source(device, 1), destination(device, from.len as usize));
    connect(device, &door, &reader).await;
    reader.read(from).await?;
    Ok(contents(reader).await)
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(outcome: io::Result<T>) {
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains("remote access error") || error.contains("remote invalid request"), "{error}");
}

pub async fn assert_write_goes_nowhere(writer: &Lease, to: Remote) {
    assert!(!matches!(timeout(SILENCE, writer.write(to, None)).await, Ok(Ok(()))), "the write was acknowledged");
}

/// Runs `work` while `listener` accepts.
pub async fn while_accepting<T>(listener: &Lease, work: impl Future<Output = T>) -> T {
    let (mut failure, mut work) = (pin!(listener.failure()), pin!(work));
    poll_fn(|cx| match failure.as_mut().poll(cx) {
        Poll::Ready(error) => panic!("the listener failed: {error}"),
        Poll::Pending => work.as_mut().poll(cx),
    })
    .await
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened that {what}");
        thread::sleep(Duration::from_millis(50));
    }
}

pub fn run(line: &str) -> String {
    assert!(env::var_os("RDMA_VM_ADDR").is_some(), "only the guest's network may be changed");
    let words: Vec<&str> = line.split(' ').collect();
    let output = Command::new(words[0]).args(&words[1..]).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A second device, on a link of its own. It is left down, since a device that is open cannot be deleted.
pub struct Spare {
    pub name: String,
    pub link: String,
    pub ip: std::net::Ipv4Addr,
}

impl Spare {
    /// It has only its link-local GID at first.
    pub fn add() -> Spare {
        static COUNT: AtomicU8 = AtomicU8::new(1);
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        let link = format!("s{}x{number}", std::process::id());
        let spare = Spare { name: format!("rxe_{link}"), link, ip: [10, 78, number, 1].into() };
        run(&format!("ip link add {} up type dummy", spare.link));
        run(&format!("rdma link add {} type rxe netdev {}", spare.name, spare.link));
        eventually("the spare device came up", || open(&spare.name).is_ok());
        spare
    }

    /// Gives it an address, and waits until that is the GID that is chosen.
    pub fn prefer(&self, ip: std::net::Ipv6Addr) -> Device {
        run(&format!("ip address add {} dev {}", ip.to_canonical(), self.link));
        eventually(&format!("{ip} was chosen"), || open(&self.name).unwrap().gid() == ip.octets());
        open(&self.name).unwrap()
    }

    pub fn take_down(&self) {
        run(&format!("ip link set {} down", self.link));
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        self.take_down();
    }
}
