//! A client's RDMA settings.

use super::environment::variable;
use crate::endpoint::{Nic, Resolver};
use crate::engine::connection::{Devices, RdmaSender, Sender};
use crate::engine::job::{Rdma, RdmaState};
use crate::protocol::rdma::dialect::Dialect;
use crate::protocol::s3::address::Endpoint;
use crate::{Error, ErrorKind, Result};
use objring_runtime::rdma::{Device, DeviceSettings};
use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// Other S3-over-RDMA clients switch at this size.
const DEFAULT_MIN_BYTES: u64 = 1 << 20;
const SERVICE_LEVEL_MAX: u8 = 15;
/// Building a client waits no longer for the address that tells which device to use.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);

/// How an object's bytes are to travel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TransportChoice {
    /// By RDMA where the host, the endpoint and the call allow it. Otherwise over TCP, and the report says why.
    #[default]
    Auto,
    /// Over TCP or TLS. No RDMA library is opened.
    Tcp,
    /// By RDMA, or not at all.
    Rdma,
}

/// The form of S3 over RDMA to speak.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RdmaDialect {
    /// DC or rc-v2, whichever the endpoint speaks.
    #[default]
    Auto,
    /// cuObject's descriptor, which production servers speak. It needs an mlx5 NIC.
    Dc,
    /// `hipobj-rc-v2`.
    RcV2,
    /// `hipobj-rc-v3`, in which the server dials back. It is experimental.
    RcV3,
    /// hipObject's first token. It moves no data on a conforming RC device.
    V1,
}

#[derive(Clone, Default)]
pub(super) struct RdmaSettings {
    pub(super) transport: TransportChoice,
    pub(super) dialect: RdmaDialect,
    pub(super) device: DeviceSettings,
    pub(super) min_bytes: Option<u64>,
    pub(super) single_puts: bool,
}

impl RdmaSettings {
    /// Opens the libraries and the device, unless RDMA is ruled out already.
    pub(super) fn open(
        &self,
        endpoint: &Endpoint,
        sender: &Arc<Sender>,
        nics: &[Nic],
        read_environment: bool,
    ) -> Result<RdmaState> {
        if self.transport == TransportChoice::Tcp {
            return Ok(RdmaState::Unwanted);
        }
        if self.device.service_level > SERVICE_LEVEL_MAX {
            return Err(Error::invalid(format!("the RDMA service level must be from 0 to {SERVICE_LEVEL_MAX}")));
        }
        let hint = self.device.hint.clone().or_else(|| variable("HIPOBJ_NIC_HINT").filter(|_| read_environment));
        let (demanded, settings) =
            (self.transport == TransportChoice::Rdma, DeviceSettings { hint, ..self.device.clone() });
        if endpoint.is_encrypted() && !demanded && self.dialect == RdmaDialect::Auto {
            return Ok(RdmaState::Unavailable(
                "RDMA is not encrypted, so beside TLS it must be asked for by name".into(),
            ));
        }
        let devices = match Device::open_towards(&settings, || locate(endpoint, sender.resolver())) {
            Ok(devices) => devices,
            Err(cause) if demanded || settings.hint.is_some() || settings.gid_index.is_some() => {
                return Err(Error::caused(ErrorKind::Rdma, "cannot use RDMA", cause));
            }
            Err(cause) => return Ok(RdmaState::Unavailable(cause.to_string().into())),
        };
        let dialects = match self.dialect {
            RdmaDialect::Auto => vec![Dialect::Dc, Dialect::RcV2],
            RdmaDialect::Dc => vec![Dialect::Dc],
            RdmaDialect::RcV2 => vec![Dialect::RcV2],
            RdmaDialect::RcV3 => vec![Dialect::RcV3],
            RdmaDialect::V1 => vec![Dialect::V1],
        };
        let sender = RdmaSender::new(Arc::clone(sender), narrow(devices, settings.hint.is_some(), nics));
        let min_bytes = self.min_bytes.unwrap_or(DEFAULT_MIN_BYTES);
        Ok(RdmaState::Ready(Box::new(Rdma::new(sender, dialects, demanded, min_bytes, self.single_puts))))
    }
}

/// An address of the endpoint, if one can be had soon.
fn locate(endpoint: &Endpoint, resolver: &Resolver) -> Option<SocketAddr> {
    let Endpoint::Custom { origin, .. } = endpoint else { return None };
    if let Ok(literal) = origin.host.parse() {
        return Some(SocketAddr::new(literal, origin.port));
    }
    let (origin, resolver, (found, waiting)) = (origin.clone(), Arc::clone(resolver), mpsc::sync_channel(1));
    let look_up = move || drop(found.send(resolver(&origin.host, origin.port)));
    std::thread::Builder::new().name("objring-lookup".to_owned()).spawn(look_up).ok()?;
    waiting.recv_timeout(LOOKUP_TIMEOUT).ok()?.ok()?.first().copied()
}

/// Where no device is `named`, naming the NICs that some are on chooses those.
fn narrow(devices: Vec<Device>, named: bool, nics: &[Nic]) -> Devices {
    let on_a_nic = |device: &Device| nics.iter().any(|nic| nic.interface.index() == device.interface_index());
    match !named && devices.iter().any(on_a_nic) {
        true => Devices::new(devices.into_iter().filter(on_a_nic).collect(), true),
        false => Devices::new(devices, named),
    }
}
