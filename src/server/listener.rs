//! Accepts connections, and deals them out to the rings.

use super::connection;
use super::host::Host;
use super::quota::Quota;
use objring_runtime::{Handle, RingThread, TcpListener, sleep};
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

const CONNECTIONS_MAX: u64 = 65_536;
/// Each takes one connection for each turn of the loop, and a busy loop turns slowly.
const ACCEPTS_IN_FLIGHT: usize = 32;
/// The rest while descriptors or places have run out. New connections wait in the kernel's backlog.
const PAUSE: Duration = Duration::from_millis(100);

struct Listener {
    socket: TcpListener,
    rings: Vec<Handle>,
    accepted: AtomicUsize,
    places: Arc<Quota>,
    host: Arc<Host>,
}

/// Serves `socket` until the rings stop.
pub fn start(socket: TcpListener, rings: &[RingThread], host: Arc<Host>) {
    let rings = rings.iter().map(|ring| ring.handle().clone()).collect();
    let (accepted, places) = (AtomicUsize::new(0), Quota::new(CONNECTIONS_MAX));
    let listener = Arc::new(Listener { socket, rings, accepted, places, host });
    for _ in 0..ACCEPTS_IN_FLIGHT {
        let shared = Arc::clone(&listener);
        listener.rings[0].spawn(move || shared.accept_for_ever()).detach();
    }
}

impl Listener {
    async fn accept_for_ever(self: Arc<Listener>) {
        loop {
            let Some(place) = self.places.reserve(1) else {
                sleep(PAUSE).await;
                continue;
            };
            match self.socket.accept().await {
                Ok(stream) => {
                    let ring = &self.rings[self.accepted.fetch_add(1, Ordering::Relaxed) % self.rings.len()];
                    let host = Arc::clone(&self.host);
                    let serve = move || async move {
                        connection::serve(stream, &host).await;
                        drop(place);
                    };
                    ring.spawn(serve).detach();
                }
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::debug!(%error, "the server cannot accept a connection");
                    sleep(PAUSE).await;
                }
            }
        }
    }
}
