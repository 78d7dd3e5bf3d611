//! A dialect and a driver, the two ends that use them, and what the device itself says.

use crate::support;
use objring::runtime::Ring;
use objring::server::{RdmaMode, Server, ServerBuilder};
use objring::{Client, ClientBuilder, Driver, RdmaDialect, Report, Transport, TransportChoice};
use objring_runtime::rdma::{Device, DeviceSettings};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

pub const OBJECT: &str = "s3://test/object";
/// Under `auto`, the clients here send smaller objects over TCP.
pub const RDMA_MIN_BYTES: usize = 4096;
pub const PACKET_MAX_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub driver: Driver,
    pub mode: RdmaMode,
    pub dialect: RdmaDialect,
    pub transport: Transport,
    /// As the command line has it.
    pub name: &'static str,
}

impl Setup {
    pub fn rc_v2(driver: Driver) -> Setup {
        let (mode, dialect, transport) = (RdmaMode::RcV2, RdmaDialect::RcV2, Transport::RdmaRcV2);
        Setup { driver, mode, dialect, transport, name: "rc-v2" }
    }

    pub fn rc_v3(driver: Driver) -> Setup {
        let (mode, dialect, transport) = (RdmaMode::RcV3, RdmaDialect::RcV3, Transport::RdmaRcV3);
        Setup { driver, mode, dialect, transport, name: "rc-v3" }
    }

    /// It checks no signatures, so that a test can alter requests.
    pub fn open_server(self) -> ServerBuilder {
        Server::builder().driver(self.driver).rdma(self.mode)
    }

    pub fn server(self) -> Server {
        self.open_server().credentials(support::credentials()).start().unwrap()
    }

    pub fn builder(self, url: &str, choice: TransportChoice) -> ClientBuilder {
        let builder = support::builder(url, self.driver).transport(choice).rdma_dialect(self.dialect);
        // An emulated machine is slow.
        let builder = builder.stall_timeout(Duration::from_secs(60));
        if choice == TransportChoice::Auto { builder.rdma_min_size(RDMA_MIN_BYTES as u64) } else { builder }
    }

    pub fn client(self, url: &str, choice: TransportChoice) -> Client {
        self.builder(url, choice).build().unwrap()
    }

    /// Runs `test` on a ring of its own, where it can hold leases.
    pub fn on_a_ring<T>(self, test: impl Future<Output = T>) -> T {
        let limited = objring::runtime::timeout(Duration::from_secs(120), test);
        tokio::task::block_in_place(|| Ring::new(self.driver).unwrap().block_on(limited)).expect("the test hangs")
    }

    #[track_caller]
    pub fn assert_carried(self, report: &Report, len: usize) {
        let carried = (report.transport(), report.rdma_bytes(), report.tcp_bytes());
        assert_eq!(carried, (self.transport, len as u64, 0), "{report:?}");
    }
}

/// Checks that TCP carried everything, for a reason that mentions `reason`.
#[track_caller]
pub fn assert_fell_back(report: &Report, len: usize, reason: &str) {
    let carried = (report.transport(), report.rdma_bytes(), report.tcp_bytes());
    assert_eq!(carried, (Transport::Tcp, 0, len as u64), "{report:?}");
    assert!(report.fallback_reason().is_some_and(|given| given.contains(reason)), "{report:?}");
}

/// The device's counters and listeners are the whole machine's.
pub fn run_alone(test: impl Future<Output = ()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    support::run(test);
}

pub fn device() -> Device {
    Device::open(&DeviceSettings::default()).unwrap()
}

pub async fn packets_received() -> usize {
    // The kernel keeps a reading for 10 ms.
    tokio::time::sleep(Duration::from_millis(30)).await;
    let counter = std::fs::read_to_string("/sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_pkts").unwrap();
    counter.trim().parse().unwrap()
}

/// How many RDMA-CM listeners the kernel knows.
pub fn listeners() -> usize {
    let output = Command::new("rdma").args(["resource", "show", "cm_id"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().matches("LISTEN").count()
}
