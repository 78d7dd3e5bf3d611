//! Makes a connection along a route: TCP, then a proxy's tunnel and TLS where they apply.

use super::http::{Connection, Slot};
use super::stream::Stream;
use crate::endpoint::proxy::Proxy;
use crate::endpoint::route::Route;
use crate::endpoint::tls::Handshake;
use crate::endpoint::{Network, PathLease};
use crate::protocol::http::{Method, RequestWriter};
use crate::protocol::s3::address::Origin;
use crate::report::Trace;
use crate::{Error, ErrorKind, Result};
use objring_runtime::timeout;
use std::io;
use std::time::{Duration, Instant};

pub(super) async fn connect(
    route: &Route,
    slot: Slot,
    network: &Network,
    path: Option<&PathLease>,
    trace: &Trace,
) -> Result<Box<Connection>> {
    let limit = network.settings.connect_timeout;
    let late = |step: &str| {
        Error::new(ErrorKind::TimedOut, format!("{step} {} took over {limit:?}", route.origin)).transient()
    };
    let candidates = trace.timed(|time| &mut time.dns, timeout(limit, route.addresses())).await;
    let candidates = candidates.map_err(|_| late("looking up"))??;
    let options = path.map(PathLease::socket_options).unwrap_or_default();
    let (socket, peer) = trace.timed(|time| &mut time.connect, route.reach(&candidates, options, limit)).await?;

    route.is_congested(socket.round_trip());

    // Spread out, so that connections made together are not all replaced together.
    let retire_at = Instant::now() + network.settings.connection_max_age.mul_f64(0.75 + fastrand::f64() / 4.0);
    let mut connection = Box::new(Connection::new(Stream::plain(socket), peer, route.pool_key(path), retire_at, slot));
    path.into_iter().for_each(|path| path.count_handshake(network.tls.is_some()));
    let Some(config) = &network.tls else { return Ok(connection) };
    if let Some(proxy) = &route.proxy {
        trace.timed(|time| &mut time.connect, open_tunnel(proxy, &mut connection, &route.origin, limit)).await?;
    }
    let handshake = connection.stream.handshake(Handshake::new(config, &route.origin.host)?);
    let shaken = trace.timed(|time| &mut time.tls, timeout(limit, handshake)).await;
    shaken.map_err(|_| late("the TLS handshake with"))?.map_err(|cause| {
        // A bad certificate stays bad, unlike a connection that was cut.
        let lasting = cause.kind() == io::ErrorKind::InvalidData;
        let error = Error::caused(ErrorKind::Tls, format!("the TLS handshake with {} failed", route.origin), cause);
        if lasting { error } else { error.transient() }
    })?;
    Ok(connection)
}

async fn open_tunnel(proxy: &Proxy, connection: &mut Connection, target: &Origin, limit: Duration) -> Result<()> {
    let target = target.to_string();
    let mut request = RequestWriter::new(Method::Connect, &[&target]);
    request.header("host", &[&target]);
    proxy.authorization.iter().for_each(|value| request.header("proxy-authorization", &[value]));
    connection.output.push_back(request.finish(0));
    let answer = connection.exchange(Method::Connect, limit).await;
    let status = answer
        .map_err(|cause| {
            let what = format!("the proxy {} opened no tunnel to {target}", proxy.origin);
            let (transient, error) = (cause.is_transient(), Error::caused(cause.kind(), what, cause));
            if transient { error.transient() } else { error }
        })?
        .status;
    if status < 300 && connection.input.unread().is_empty() {
        return Ok(());
    }
    let message = format!("the proxy {} refused a tunnel to {target}", proxy.origin);
    let error = Error::new(ErrorKind::Proxy, message).answered(status, None, None);
    Err(if matches!(status, 502..=504) { error.transient() } else { error })
}
