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

impl LinkStats {
    /// The sum of the paths that share a NIC or an endpoint, which is set aside only if all of them are.
    pub(super) fn sum<'a>(name: &str, paths: impl Iterator<Item = &'a LinkStats>) -> LinkStats {
        paths.fold(LinkStats { name: name.to_owned(), set_aside: true, ..LinkStats::default() }, |sum, path| {
            LinkStats {
                bytes_received: sum.bytes_received + path.bytes_received,
                bytes_sent: sum.bytes_sent + path.bytes_sent,
                requests: sum.requests + path.requests,
                failures: sum.failures + path.failures,
                set_aside: sum.set_aside && path.set_aside,
                ..sum
            }
        })
    }
}
