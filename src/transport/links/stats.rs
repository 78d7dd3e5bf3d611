//! The counters of a link, as a snapshot shows them.

/// What went over one NIC, one RDMA device or one endpoint.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LinkStats {
    /// The interface, the RDMA device and port, or the endpoint's host and port.
    pub name: String,
    /// The CPUs of a NIC's ring threads, such as `8-21,112-125`. It is empty for the other kinds.
    pub cpus: String,
    /// Bytes that arrived. Over TCP they are counted as they move, with heads and TLS records.
    pub bytes_received: u64,
    /// Bytes that left, counted in the same way.
    pub bytes_sent: u64,
    /// Attempts that have begun on it.
    pub requests: u64,
    /// Those among them that failed in a way that the link may have caused.
    pub failures: u64,
    /// Whether it has failed, and gets only a trial now and then until one succeeds.
    pub set_aside: bool,
}
