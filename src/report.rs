//! What happened during a call, and where its time went.

use crate::Error;
use crate::protocol::s3::checksum::ChecksumAlgorithm;
use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

const RETRY_REASONS_MAX: usize = 16;

/// How a call went. Every result has one.
#[derive(Clone, Default)]
pub struct Report(pub(crate) Box<Record>);

/// Boxed, as a result is moved a dozen times on its way to the caller.
#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
    pub(crate) bytes: u64,
    pub(crate) resumed_bytes: u64,
    pub(crate) restart_reason: Option<&'static str>,
    pub(crate) copied_bytes: u64,
    /// That of the HTTP requests.
    pub(crate) transport: Transport,
    pub(crate) rdma: Option<Transport>,
    pub(crate) rdma_bytes: u64,
    pub(crate) gpu_direct: Option<GpuPath>,
    pub(crate) staged_bytes: u64,
    pub(crate) fallback_reason: Option<Arc<str>>,
    pub(crate) attempts: u32,
    pub(crate) retries: u32,
    pub(crate) hedges: u32,
    pub(crate) retry_reasons: Vec<String>,
    /// Why a request is being retried, until it gets somewhere.
    pub(crate) last_failure: Option<Error>,
    pub(crate) verified: Option<ChecksumAlgorithm>,
    pub(crate) peer: Option<SocketAddr>,
    pub(crate) request_id: Option<String>,
    pub(crate) timings: Timings,
}

/// How the bytes travelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// Plain HTTP.
    #[default]
    Tcp,
    /// HTTPS.
    Tls,
    /// RDMA, with cuObject's DC descriptor.
    RdmaDc,
    /// RDMA, in `hipobj-rc-v2`.
    RdmaRcV2,
    /// RDMA, in `hipobj-rc-v3`.
    RdmaRcV3,
    /// RDMA, with hipObject's first token.
    RdmaV1,
}

/// How bytes get between the network and a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GpuPath {
    /// Directly: the NIC reaches the GPU's memory as a dma-buf.
    DmaBuf,
    /// Directly: the NIC reaches it as a plain memory region, through the vendor's peer-memory module.
    Region,
    /// Through pinned host memory, and a copy.
    Staged,
}

/// Where a call's time went. Phases are summed over its requests, so with parallel parts they can pass `total`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Timings {
    /// From the first poll to the result.
    pub total: Duration,
    /// Waiting for a turn under the limits on concurrency, connections and open files.
    pub admission: Duration,
    /// Waiting for room under the memory limit.
    pub memory: Duration,
    /// Waiting for the credential provider.
    pub credentials: Duration,
    /// Looking up names.
    pub dns: Duration,
    /// Connecting, through a proxy if there is one.
    pub connect: Duration,
    /// TLS handshakes.
    pub tls: Duration,
    /// From starting to send a request, its body included, to the head of its reply.
    pub first_byte: Duration,
    /// Receiving bodies.
    pub body: Duration,
    /// Sleeping between attempts.
    pub backoff: Duration,
    /// Reading or writing a local file.
    pub disk: Duration,
    /// Waiting for a GPU: for staging memory, copies, a registration or the caller's stream.
    pub gpu: Duration,
    /// Waiting for the caller to take a reader's bytes, or to give a writer more.
    pub caller: Duration,
}

impl Report {
    /// The object bytes that the call moved.
    pub fn bytes(&self) -> u64 {
        self.0.bytes
    }

    /// The bytes that an earlier run had moved, and this one kept. They are not among [`Report::bytes`].
    pub fn resumed_bytes(&self) -> u64 {
        self.0.resumed_bytes
    }

    /// Why a call that was to resume an earlier run started over.
    pub fn restart_reason(&self) -> Option<&str> {
        self.0.restart_reason
    }

    /// The received body bytes that were copied in user space on their way to the destination.
    ///
    /// Over plain HTTP these are only the bytes that arrived with a head or with chunk framing. Under TLS it is
    /// all of them. An upload by RDMA counts the bytes of a payload in several pieces, which it has to join.
    pub fn copied_bytes(&self) -> u64 {
        self.0.copied_bytes
    }

    /// How the bytes travelled: the RDMA dialect if it carried any of them, and otherwise TCP or TLS.
    pub fn transport(&self) -> Transport {
        self.0.rdma.unwrap_or(self.0.transport)
    }

    /// Whether the HTTP requests went over TLS. Bytes that RDMA carried did not, either way.
    pub fn used_tls(&self) -> bool {
        self.0.transport == Transport::Tls
    }

    /// The bytes that RDMA carried.
    pub fn rdma_bytes(&self) -> u64 {
        self.0.rdma_bytes
    }

    /// The bytes that TCP or TLS carried.
    pub fn tcp_bytes(&self) -> u64 {
        self.0.bytes.saturating_sub(self.0.rdma_bytes)
    }

    /// How the bytes got to or from a GPU: staged if any of them were. `None` if the call moved none of a GPU's.
    pub fn gpu_path(&self) -> Option<GpuPath> {
        if self.0.staged_bytes > 0 { Some(GpuPath::Staged) } else { self.0.gpu_direct }
    }

    /// The bytes that went through a GPU's staging memory.
    pub fn staged_bytes(&self) -> u64 {
        self.0.staged_bytes
    }

    /// Why bytes went over TCP although RDMA was allowed. With several reasons, this is the first.
    pub fn fallback_reason(&self) -> Option<&str> {
        self.0.fallback_reason.as_deref()
    }

    /// The requests that were tried, over all parts and retries.
    pub fn attempts(&self) -> u32 {
        self.0.attempts
    }

    /// How many of the attempts were retries.
    pub fn retries(&self) -> u32 {
        self.0.retries
    }

    /// How many of the attempts were hedges: requests that were sent because another was slow.
    pub fn hedges(&self) -> u32 {
        self.0.hedges
    }

    /// Why each of the first 16 retries was needed.
    pub fn retry_reasons(&self) -> &[String] {
        &self.0.retry_reasons
    }

    /// The checksum on which the bytes here and the server's object agree. `None` means that none was compared.
    pub fn verified(&self) -> Option<ChecksumAlgorithm> {
        self.0.verified
    }

    /// The address that the last reply came from.
    pub fn peer(&self) -> Option<SocketAddr> {
        self.0.peer
    }

    /// The server's id for the last request.
    pub fn request_id(&self) -> Option<&str> {
        self.0.request_id.as_deref()
    }

    /// Where the time went.
    pub fn timings(&self) -> &Timings {
        &self.0.timings
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Timings {
    /// Who kept the call waiting, in a word. A wait on our side explains more than the server's share does.
    pub(crate) fn limited_by(&self) -> &'static str {
        let suspects = [
            ("caller", self.caller),
            ("pool", self.admission),
            ("memory", self.memory),
            ("credentials", self.credentials),
            ("retries", self.backoff),
            ("disk", self.disk),
            ("gpu", self.gpu),
        ];
        match suspects.into_iter().max_by_key(|(_, time)| *time) {
            Some((name, time)) if time > self.total / 3 => name,
            _ if self.dns + self.connect + self.tls > self.first_byte + self.body => "connecting",
            _ => "server",
        }
    }
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Transport::Tcp => "tcp",
            Transport::Tls => "tls",
            Transport::RdmaDc => "rdma-dc",
            Transport::RdmaRcV2 => "rdma-rc-v2",
            Transport::RdmaRcV3 => "rdma-rc-v3",
            Transport::RdmaV1 => "rdma-v1",
        })
    }
}

impl fmt::Display for GpuPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            GpuPath::DmaBuf => "dma-buf",
            GpuPath::Region => "region",
            GpuPath::Staged => "staged",
        })
    }
}

/// A report that the parts of a call, on any thread, are still adding to.
#[derive(Default)]
pub(crate) struct Trace(Mutex<Option<Report>>);

impl Trace {
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Record) -> T) -> T {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_default().0)
    }

    pub(crate) fn take(&self) -> Report {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take().unwrap_or_default()
    }

    /// Adds the time since `start` to a phase.
    pub(crate) fn spent(&self, phase: fn(&mut Timings) -> &mut Duration, start: Instant) {
        let elapsed = start.elapsed();
        self.update(|report| *phase(&mut report.timings) += elapsed);
    }

    /// Runs `work`, and adds its time to a phase even if it is cut short.
    pub(crate) async fn timed<T>(&self, phase: fn(&mut Timings) -> &mut Duration, work: impl Future<Output = T>) -> T {
        struct Stopwatch<'a>(&'a Trace, fn(&mut Timings) -> &mut Duration, Instant);
        impl Drop for Stopwatch<'_> {
            fn drop(&mut self) {
                self.0.spent(self.1, self.2);
            }
        }
        let _stopwatch = Stopwatch(self, phase, Instant::now());
        work.await
    }

    pub(crate) fn fell_back(&self, reason: Arc<str>) {
        self.update(|report| {
            report.fallback_reason.get_or_insert(reason);
        });
    }

    pub(crate) fn retried(&self, reason: &Error) {
        self.update(|report| {
            report.last_failure = Some(reason.clone());
            report.retries += 1;
            if report.retry_reasons.len() < RETRY_REASONS_MAX {
                report.retry_reasons.push(reason.to_string());
            }
        });
    }
}
