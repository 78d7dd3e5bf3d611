//! The way to one origin: its addresses, its proxy and its TLS.

use super::PathLease;
use super::proxy::Proxy;
use super::refreshed::{Loaded, Refreshed};
use crate::protocol::s3::address::Origin;
use crate::protocol::s3::wire::Recipient;
use crate::{Error, ErrorKind, Result};
use objring_runtime::{SocketOptions, TcpStream, timeout};
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

const ADDRESSES_MAX: usize = 64;
/// Addresses that refuse at once cost nothing, so only the silent ones are counted.
const SILENT_ADDRESSES_PER_ATTEMPT: usize = 4;
/// A round trip that is this much over twice the shortest has stood in a queue.
pub(crate) const QUEUE_DELAY_MIN: Duration = Duration::from_millis(70);
/// The way to a server can change, and so the shortest round trip is believed only for this long.
const SHORTEST_TRIP_LIFETIME: Duration = Duration::from_secs(300);

pub(crate) type Resolver = Arc<dyn Fn(&str, u16) -> io::Result<Vec<SocketAddr>> + Send + Sync>;

/// Connections are alike if they have the same route, NIC and size of buffers.
pub(crate) type PoolKey = (u64, usize, Option<usize>);

pub(crate) struct Route {
    /// Unique in the process, so that clients which trust or reach a server differently never share a connection.
    id: u64,
    pub(crate) origin: Origin,
    pub(crate) proxy: Option<Proxy>,
    addresses: Refreshed<Vec<Candidate>>,
    next_address: AtomicUsize,
    shortest_trip: Mutex<Option<(Duration, Instant)>>,
}

pub(crate) struct Candidate {
    address: SocketAddr,
    failed: AtomicBool,
}

impl Route {
    pub(crate) fn new(origin: Origin, proxy: Option<Proxy>, resolver: Resolver, refresh: Duration) -> Route {
        static ROUTES: AtomicU64 = AtomicU64::new(0);
        let first_hop = proxy.as_ref().map_or(&origin, |proxy| &proxy.origin).clone();
        let addresses = Refreshed::new(ErrorKind::Connect, move || resolve(&first_hop, &resolver, refresh));
        let (next_address, shortest_trip) = (AtomicUsize::new(0), Mutex::default());
        Route { id: ROUTES.fetch_add(1, Ordering::Relaxed), origin, proxy, addresses, next_address, shortest_trip }
    }

    pub(crate) fn pool_key(&self, path: Option<&PathLease>) -> PoolKey {
        (self.id, path.map_or(0, PathLease::nic), path.and_then(|path| path.socket_options().buffer_bytes))
    }

    pub(crate) fn recipient(&self) -> Recipient<'_> {
        match &self.proxy {
            Some(proxy) if !self.origin.tls => Recipient::Proxy { authorization: proxy.authorization.as_deref() },
            _ => Recipient::Origin,
        }
    }

    /// Keeps the addresses current while old connections carry the load, so that their successors go to new ones.
    pub(crate) fn keep_fresh(&self, now: Instant) {
        self.addresses.keep_fresh(now);
    }

    /// Notes a socket's round trip, and returns whether it shows a queue on the way.
    pub(crate) fn is_congested(&self, round_trip: Duration) -> bool {
        let mut shortest = self.shortest_trip.lock().unwrap_or_else(PoisonError::into_inner);
        shortest.take_if(|(trip, since)| round_trip <= *trip || since.elapsed() > SHORTEST_TRIP_LIFETIME);
        round_trip > 2 * shortest.get_or_insert_with(|| (round_trip, Instant::now())).0 + QUEUE_DELAY_MIN
    }

    pub(crate) async fn addresses(&self) -> Result<Arc<Vec<Candidate>>> {
        self.addresses.get().await
    }

    /// Takes the addresses in turn, and those that failed last time only after the others.
    pub(crate) async fn reach(
        &self,
        candidates: &[Candidate],
        options: SocketOptions<'_>,
        limit: Duration,
    ) -> Result<(TcpStream, SocketAddr)> {
        let (mut order, failed): (Vec<&Candidate>, Vec<&Candidate>) =
            candidates.iter().partition(|candidate| !candidate.failed.load(Ordering::Relaxed));
        let first = self.next_address.fetch_add(1, Ordering::Relaxed);
        let sound = order.len();
        order.extend(failed);
        let preferred = if sound == 0 { order.len() } else { sound };
        order[..preferred].rotate_left(first % preferred);

        let (mut failure, mut silent) = (None, 0);
        for candidate in order {
            let result = timeout(limit, options.connect(candidate.address)).await;
            candidate.failed.store(!matches!(result, Ok(Ok(_))), Ordering::Relaxed);
            silent += usize::from(result.is_err());
            let mut whom = match &self.proxy {
                Some(proxy) => format!("the proxy {}", proxy.origin),
                None => self.origin.to_string(),
            };
            whom.extend(options.interface.into_iter().flat_map(|interface| [" through ", interface.name()]));
            failure = Some(match result {
                Ok(Ok(socket)) => return Ok((socket, candidate.address)),
                Ok(Err(cause)) => Error::caused(ErrorKind::Connect, format!("cannot connect to {whom}"), cause),
                Err(_) => Error::new(ErrorKind::TimedOut, format!("connecting to {whom} took over {limit:?}")),
            });
            if silent == SILENT_ADDRESSES_PER_ATTEMPT {
                break;
            }
        }
        Err(failure.expect("a lookup gives at least one address").transient())
    }
}

fn resolve(origin: &Origin, resolver: &Resolver, refresh: Duration) -> Result<Loaded<Vec<Candidate>>> {
    let candidate = |address: SocketAddr| Candidate { address, failed: AtomicBool::new(false) };
    if let Ok(literal) = origin.host.parse() {
        let value = vec![candidate(SocketAddr::new(literal, origin.port))];
        return Ok(Loaded { value, refresh_at: None, expires_at: None });
    }
    let found = resolver(&origin.host, origin.port)
        .and_then(|found| if found.is_empty() { Err(io::Error::other("it has no address")) } else { Ok(found) })
        .map_err(|cause| {
            Error::caused(ErrorKind::Connect, format!("cannot look up {}", origin.host), cause).transient()
        })?;
    let (value, now) = (found.into_iter().take(ADDRESSES_MAX).map(candidate).collect(), Instant::now());
    // Old addresses outlive a short failure of the name service, but not a long idle spell.
    Ok(Loaded { value, refresh_at: Some(now + refresh), expires_at: Some(now + refresh * 10) })
}
