//! The settings of a client that choose its NICs and RDMA.

use super::builder::ClientBuilder;
use super::rdma::{RdmaDialect, TransportChoice};

impl ClientBuilder {
    /// The interfaces that carry data: `eth1,eth2`, or with CPUs for each, `eth1:8-21,112-125;eth2:60-73`.
    ///
    /// Each gets at least one ring thread, pinned to those CPUs or else to the NIC's NUMA node. Requests spread over
    /// the NICs by what each delivers, and go around one that fails. Name lookups and credentials use none of this.
    pub fn nics(mut self, list: impl Into<String>) -> ClientBuilder {
        self.nics.list = Some(list.into());
        self
    }

    /// Sets [`connections`](Self::connections) to this many for each ring thread.
    pub fn sockets_per_thread(mut self, count: usize) -> ClientBuilder {
        self.nics.sockets_per_thread = Some(count);
        self
    }

    /// The most bytes that one send or receive moves, from 4 KiB to 1 GiB. By default there is no limit.
    pub fn chunk_size(mut self, bytes: u64) -> ClientBuilder {
        self.nics.chunk_size = Some(bytes);
        self
    }

    /// A rate limit on each direction, over all NICs and transports together. It is at least 256 KiB a second.
    ///
    /// With [`share_with`](Self::share_with), it is this client's own limit, within any that the other was built with.
    pub fn max_bandwidth(mut self, bytes_per_second: u64) -> ClientBuilder {
        self.nics.max_bandwidth = Some(bytes_per_second);
        self
    }

    /// Whether bytes go by RDMA. The default uses it where it can.
    pub fn transport(mut self, choice: TransportChoice) -> ClientBuilder {
        self.rdma.transport = choice;
        self
    }

    /// The RDMA dialect. Naming one also allows RDMA, which is not encrypted, beside an `https` endpoint.
    pub fn rdma_dialect(mut self, dialect: RdmaDialect) -> ClientBuilder {
        self.rdma.dialect = dialect;
        self
    }

    /// The RDMA device, such as `mlx5_0` or `mlx5_0:2`, or several with commas between them, over the active ones
    /// of which transfers spread. The default is `HIPOBJ_NIC_HINT`, then the devices of the [`nics`](Self::nics),
    /// then the one on the route to the endpoint, and then the first active one. A GPU's memory takes the nearest.
    pub fn rdma_device(mut self, name: impl Into<String>) -> ClientBuilder {
        self.rdma.device.hint = Some(name.into());
        self
    }

    /// The GID to send from. The default is RoCE v2 with an IPv4 address, if there is one.
    pub fn rdma_gid_index(mut self, index: u8) -> ClientBuilder {
        self.rdma.device.gid_index = Some(index);
        self
    }

    /// The traffic class of RoCE packets. The default is 0.
    pub fn rdma_traffic_class(mut self, class: u8) -> ClientBuilder {
        self.rdma.device.traffic_class = class;
        self
    }

    /// The service level, from the default of 0 to 15.
    pub fn rdma_service_level(mut self, level: u8) -> ClientBuilder {
        self.rdma.device.service_level = level;
        self
    }

    /// The DC key, which the server must be configured with too. The default is cuObject's, `0xffeeddcc`.
    pub fn rdma_dc_key(mut self, key: u64) -> ClientBuilder {
        self.rdma.device.dc_key = key;
        self
    }

    /// Under [`TransportChoice::Auto`], objects and ranges below this size go over TCP. The default is 1 MiB.
    pub fn rdma_min_size(mut self, bytes: u64) -> ClientBuilder {
        self.rdma.min_bytes = Some(bytes);
        self
    }

    /// Whether an object of one part goes by RDMA in a single PUT, which saves two requests. Off by default.
    ///
    /// Turn it on only if every server behind the endpoint knows tokens: any other stores an empty object.
    pub fn rdma_single_put(mut self, allowed: bool) -> ClientBuilder {
        self.rdma.single_puts = allowed;
        self
    }
}
