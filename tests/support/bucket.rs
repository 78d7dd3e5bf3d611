//! A well-behaved S3 bucket on the scripted server. A script sees each request first, and may bend the answer.
//!
//! The client's probes are kept from scripts and counts. They meet only the bucket's [`Quirks`].

mod quirks;
mod response;
mod store;

pub use quirks::Quirks;
pub use response::{Content, Response};
pub use store::{Store, checksum};

use super::scripted::{Peer, Request, Scripted};
use super::tls::{Authority, Manner, https_url};
use objring::{ClientBuilder, Driver};
use std::collections::HashMap;
use std::io;
use std::ops::Deref;
use std::sync::{Arc, Condvar, Mutex};

/// The object that tests use when one is enough, and its key.
pub const OBJECT: &str = "s3://bucket/object";
pub const KEY: &str = "object";
/// The part size of downloads, and the least that an upload allows.
pub const PART: usize = 64 << 10;
pub const UPLOAD_PART: usize = 5 << 20;

pub type Script = Box<dyn Fn(&Request, &mut Peer) -> io::Result<()> + Send + Sync>;

pub struct Bucket {
    pub server: Scripted,
    driver: Driver,
    store: Arc<Store>,
    authority: Option<Authority>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    Get,
    Head,
    Put,
    Copy,
    Delete,
    DeleteMany,
    List,
    Create,
    Part,
    CopyPart,
    Complete,
    Abort,
    Tags,
    ListParts,
}

/// One request, and the means to answer it.
pub struct Turn<'a> {
    pub call: Call,
    /// How many calls of this kind came before it.
    pub nth: usize,
    pub request: &'a Request,
    pub peer: &'a mut Peer,
    pub store: &'a Store,
}

impl Bucket {
    pub fn start(driver: Driver) -> Bucket {
        Bucket::scripted(driver, |turn| turn.serve())
    }

    pub fn scripted(driver: Driver, script: impl Fn(&mut Turn) -> io::Result<()> + Send + Sync + 'static) -> Bucket {
        Bucket::secured(driver, None, script)
    }

    /// With an authority, it speaks TLS.
    pub fn secured(
        driver: Driver,
        authority: Option<Authority>,
        script: impl Fn(&mut Turn) -> io::Result<()> + Send + Sync + 'static,
    ) -> Bucket {
        let start = |answer| match &authority {
            Some(authority) => authority.serve(Manner::default(), answer),
            None => Scripted::start(answer),
        };
        let plain = Bucket::served_by(start, driver, Arc::default(), script);
        Bucket { authority, ..plain }
    }

    /// With a script that sees the probes too.
    pub fn scripted_with_probes(
        driver: Driver,
        script: impl Fn(&mut Turn) -> io::Result<()> + Send + Sync + 'static,
    ) -> Bucket {
        let store = Arc::new(Store::default());
        let served = Arc::clone(&store);
        let server = Scripted::start(move |request, peer| {
            script(&mut Turn { call: Call::of(request), nth: request.number, request, peer, store: &served })
        });
        Bucket { server, driver, store, authority: None }
    }

    /// Another node of the same store.
    pub fn node(&self, script: impl Fn(&mut Turn) -> io::Result<()> + Send + Sync + 'static) -> Bucket {
        Bucket::served_by(Scripted::start, self.driver, Arc::clone(&self.store), script)
    }

    pub fn served_by(
        start: impl FnOnce(Script) -> Scripted,
        driver: Driver,
        store: Arc<Store>,
        script: impl Fn(&mut Turn) -> io::Result<()> + Send + Sync + 'static,
    ) -> Bucket {
        let (served, counts) = (Arc::clone(&store), Mutex::new(HashMap::new()));
        let server = start(Box::new(move |request, peer| {
            let call = Call::of(request);
            if is_probe(request) {
                return Turn { call, nth: 0, request, peer, store: &served }.serve();
            }
            let nth = *counts.lock().unwrap().entry(call).and_modify(|count| *count += 1).or_insert(0);
            script(&mut Turn { call, nth, request, peer, store: &served })
        }));
        Bucket { server, driver, store, authority: None }
    }

    /// Stores version 1 of [`OBJECT`].
    pub fn holding(self, len: usize) -> Bucket {
        self.generate(KEY, 1, len as u64);
        self
    }

    pub fn with(self, quirks: Quirks) -> Bucket {
        self.set_quirks(quirks);
        self
    }

    pub fn builder(&self) -> ClientBuilder {
        self.reached_by(super::builder(&self.server.url(), self.driver).part_size(PART as u64))
    }

    /// Sets only the endpoint, and the trust in it.
    pub fn reached_by(&self, builder: ClientBuilder) -> ClientBuilder {
        match &self.authority {
            Some(authority) => builder.endpoint(https_url(&self.server)).ca_bundle(authority.bundle()),
            None => builder.endpoint(self.server.url()),
        }
    }

    pub fn client(&self) -> objring::Client {
        self.builder().build().unwrap()
    }

    pub fn requests(&self, call: Call) -> Vec<Request> {
        self.server.requests().into_iter().filter(|request| Call::of(request) == call && !is_probe(request)).collect()
    }

    pub fn probes(&self) -> Vec<Request> {
        self.server.requests().into_iter().filter(is_probe).collect()
    }

    pub fn count(&self, call: Call) -> usize {
        self.requests(call).len()
    }
}

/// A probe for RDMA is left to the script.
fn is_probe(request: &Request) -> bool {
    request.target.contains(".objring-probe-s3-")
}

impl Deref for Bucket {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl Call {
    pub fn of(request: &Request) -> Call {
        let (in_upload, copies) = (request.query("uploadId").is_some(), request.header("x-amz-copy-source").is_some());
        match (request.method.as_str(), in_upload, copies) {
            ("GET", ..) if request.query("list-type").is_some() => Call::List,
            ("GET", ..) if request.query("tagging").is_some() => Call::Tags,
            ("GET", true, _) => Call::ListParts,
            ("GET", ..) => Call::Get,
            ("HEAD", ..) => Call::Head,
            ("PUT", false, false) => Call::Put,
            ("PUT", false, true) => Call::Copy,
            ("PUT", true, false) => Call::Part,
            ("PUT", true, true) => Call::CopyPart,
            ("POST", true, _) => Call::Complete,
            ("POST", ..) if request.query("uploads").is_some() => Call::Create,
            ("POST", ..) => Call::DeleteMany,
            (_, true, _) => Call::Abort,
            _ => Call::Delete,
        }
    }
}

impl Turn<'_> {
    pub fn is(&self, call: Call, nth: usize) -> bool {
        (self.call, self.nth) == (call, nth)
    }

    pub fn key(&self) -> String {
        store::key_of(self.request.path())
    }

    /// Carries the request out, and returns the reply without sending it.
    pub fn answer(&mut self) -> io::Result<Response> {
        self.answer_ignoring(&[])
    }

    /// The same, as a server would that does not know these headers.
    pub fn answer_ignoring(&mut self, headers: &[&str]) -> io::Result<Response> {
        let mut request = self.request.clone();
        request.headers.retain(|(name, _)| !headers.contains(&name.as_str()));
        let mut response = self.store.answer(self.call, &request, self.peer.body()?);
        response.head_only = self.call == Call::Head;
        Ok(response)
    }

    /// The same, with a body that came by another way than the request.
    pub fn answer_with(&self, body: bytes::Bytes) -> Response {
        self.store.answer(self.call, self.request, body)
    }

    pub fn serve(&mut self) -> io::Result<()> {
        self.answer()?.send(self.peer)
    }

    /// Refuses without carrying the request out.
    pub fn refuse(&mut self, status: u16, code: &str) -> io::Result<()> {
        self.peer.body()?;
        Response { head_only: self.call == Call::Head, ..Response::error(status, code) }.send(self.peer)
    }

    /// Carries the request out, and closes without a word.
    pub fn lose_reply(&mut self) -> io::Result<()> {
        self.answer()?;
        self.peer.close()
    }

    /// Sends the head and half of the body, and closes.
    pub fn cut_half_way(&mut self) -> io::Result<()> {
        let response = self.answer()?;
        response.send_only(self.peer, response.body.len() / 2)?;
        self.peer.close()
    }
}

/// Holds a script's threads until the test lets them go.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    /// One for the test, and one to move into its script.
    pub fn pair() -> (Gate, Gate) {
        let gate = Gate::default();
        (gate.clone(), gate)
    }

    pub fn wait(&self) {
        drop(self.0.1.wait_while(self.0.0.lock().unwrap(), |open| !*open));
    }

    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }
}
