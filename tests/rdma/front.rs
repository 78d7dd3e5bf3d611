//! The built-in server behind a script, which can hold, alter or answer any request.

use crate::setup::Setup;
use crate::support::bucket::Response;
use crate::support::scripted::{Peer, Request, Scripted};
use crate::wire::{self, DIAL_TOKEN, PREPARE, READY};
use bytes::Bytes;
use objring::server::Server;
use std::io;
use std::net::SocketAddr;

pub struct Front {
    scripted: Scripted,
    pub server: Server,
}

/// One request on its way.
pub struct Passing<'a> {
    pub request: Request,
    pub peer: &'a mut Peer,
    pub server: SocketAddr,
}

impl Front {
    pub fn start(setup: Setup) -> Front {
        Front::scripted(setup, |passing| passing.pass())
    }

    pub fn scripted(setup: Setup, script: impl Fn(&mut Passing) -> io::Result<()> + Send + Sync + 'static) -> Front {
        let server = setup.open_server().start().unwrap();
        let address = server.address();
        let scripted = Scripted::start(move |request, peer| {
            script(&mut Passing { request: request.clone(), peer, server: address })
        });
        Front { scripted, server }
    }

    pub fn url(&self) -> String {
        self.scripted.url()
    }

    pub fn requests(&self) -> Vec<Request> {
        self.scripted.requests()
    }

    pub fn requests_to(&self, path: &str) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.path() == path).collect()
    }

    /// Stores an object behind the script's back.
    pub fn store(&self, key: &str, bytes: &[u8]) {
        store(self.server.address(), key, bytes);
    }

    pub fn stored(&self, key: &str) -> Bytes {
        wire::ask(self.server.address(), &format!("GET /test/{key}"), &Vec::new(), b"").body.bytes()
    }
}

impl Passing<'_> {
    /// Has the server carry the request out, and returns its reply unsent.
    pub fn forward(&mut self) -> io::Result<Response> {
        let Request { method, target, headers, .. } = &self.request;
        wire::try_ask(self.server, &format!("{method} {target}"), headers, &self.peer.body()?)
    }

    /// Sends a forwarded reply, which has its own Content-Length.
    pub fn send(&mut self, reply: &Response) -> io::Result<()> {
        self.peer.send([reply.head(&[]).as_bytes(), &reply.body.bytes()].concat())
    }

    pub fn pass(&mut self) -> io::Result<()> {
        let reply = self.forward()?;
        self.send(&reply)
    }

    pub fn remove(&mut self, header: &str) {
        self.request.headers.retain(|(name, _)| name != header);
    }

    pub fn is(&self, path: &str) -> bool {
        self.request.path() == path
    }

    /// Whether the NIC moves bytes before this request is answered.
    pub fn moves_bytes(&self) -> bool {
        self.is(READY) || self.request.header(DIAL_TOKEN).is_some()
    }
}

pub fn store(server: SocketAddr, key: &str, bytes: &[u8]) {
    assert_eq!(wire::ask(server, &format!("PUT /test/{key}"), &Vec::new(), bytes).status, 200);
}

/// The length of the RDMA transfer that `request` opens.
pub fn offered_len(request: &Request) -> Option<usize> {
    match request.path() {
        PREPARE => request.header("x-amz-rdma-size")?.parse().ok(),
        _ => Some(wire::read_dial_token(request.header(DIAL_TOKEN)?).1.len as usize),
    }
}
