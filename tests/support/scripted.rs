//! A loopback HTTP server that does whatever a test's script says. It shares no code with objring.

use bytes::Bytes;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

/// Called on its connection's thread for each request head. An error closes the connection.
type Script = dyn Fn(&Request, &mut Peer) -> io::Result<()> + Send + Sync;

pub struct Scripted {
    address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    requests: Mutex<Vec<Request>>,
    accepted: AtomicUsize,
    open: AtomicUsize,
    stopped: AtomicBool,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// As sent: path and query, still encoded.
    pub target: String,
    /// With lower-case names.
    pub headers: Vec<(String, String)>,
    /// Counted from 0: over the whole server, the connection that it came on, and over that connection.
    pub number: usize,
    pub connection: usize,
    pub number_on_connection: usize,
}

/// The server's end of a connection.
pub struct Peer {
    reader: BufReader<Box<dyn Duplex>>,
    pub socket: TcpStream,
    unread_body: u64,
}

pub trait Duplex: Read + Write + Send {}
impl<T: Read + Write + Send> Duplex for T {}

impl Scripted {
    pub fn start(script: impl Fn(&Request, &mut Peer) -> io::Result<()> + Send + Sync + 'static) -> Scripted {
        Scripted::start_on("127.0.0.1:0", |socket| Box::new(socket), script)
    }

    /// `wrap` can put TLS around each accepted socket.
    pub fn start_on(
        address: &str,
        wrap: impl Fn(TcpStream) -> Box<dyn Duplex> + Send + 'static,
        script: impl Fn(&Request, &mut Peer) -> io::Result<()> + Send + Sync + 'static,
    ) -> Scripted {
        let listener = TcpListener::bind(address).unwrap();
        let server = Scripted { address: listener.local_addr().unwrap(), shared: Arc::default() };
        let (shared, script): (_, Arc<Script>) = (Arc::clone(&server.shared), Arc::new(script));
        thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !shared.stopped.load(SeqCst)) {
                let _ = socket.set_nodelay(true);
                let peer = Peer { reader: BufReader::new(wrap(socket.try_clone().unwrap())), socket, unread_body: 0 };
                let (shared, script, connection) =
                    (Arc::clone(&shared), Arc::clone(&script), shared.accepted.fetch_add(1, SeqCst));
                shared.open.fetch_add(1, SeqCst);
                thread::spawn(move || {
                    let _ = serve(peer, connection, &shared, &*script);
                    shared.open.fetch_sub(1, SeqCst);
                });
            }
        });
        server
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }

    pub fn connections_accepted(&self) -> usize {
        self.shared.accepted.load(SeqCst)
    }

    pub fn connections_open(&self) -> usize {
        self.shared.open.load(SeqCst)
    }
}

impl Drop for Scripted {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(mut peer: Peer, connection: usize, shared: &Shared, script: &Script) -> io::Result<()> {
    for number_on_connection in 0.. {
        let mut lines = Vec::new();
        loop {
            match (&mut peer.reader).lines().next().ok_or(io::ErrorKind::UnexpectedEof)?? {
                line if line.is_empty() => break,
                line => lines.push(line),
            }
        }
        let mut words = lines.first().ok_or(io::ErrorKind::InvalidData)?.split(' ').map(str::to_owned);
        let (method, target) = words.next().zip(words.next()).ok_or(io::ErrorKind::InvalidData)?;
        let fields = lines[1..].iter().filter_map(|line| line.split_once(':'));
        let headers = fields.map(|(name, value)| (name.to_ascii_lowercase(), value.trim().to_owned())).collect();
        let mut log = shared.requests.lock().unwrap();
        let request = Request { method, target, headers, number: log.len(), connection, number_on_connection };
        log.push(request.clone());
        drop(log);
        peer.unread_body = request.header("content-length").map_or(0, |len| len.parse().unwrap());
        script(&request, &mut peer)?;
        peer.copy_body(&mut io::sink())?;
    }
    Ok(())
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    /// A query parameter, still encoded.
    pub fn query(&self, name: &str) -> Option<&str> {
        let pairs = self.target.split_once('?')?.1.split('&');
        pairs.map(|pair| pair.split_once('=').unwrap_or((pair, ""))).find(|pair| pair.0 == name).map(|pair| pair.1)
    }
}

impl Peer {
    pub fn body(&mut self) -> io::Result<Bytes> {
        let mut body = Vec::new();
        self.copy_body(&mut body).map(|()| body.into())
    }

    /// Reads what is left of the request's body into `sink`.
    pub fn copy_body(&mut self, sink: &mut impl Write) -> io::Result<()> {
        let len = std::mem::take(&mut self.unread_body);
        let copied = io::copy(&mut (&mut self.reader).take(len), sink)?;
        if copied == len { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.reader.get_mut().write_all(bytes.as_ref())?;
        self.reader.get_mut().flush()
    }

    /// Reads the request's body, and sends a whole reply with a Content-Length in one write.
    pub fn reply(&mut self, status: u16, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> io::Result<()> {
        self.copy_body(&mut io::sink())?;
        let len = body.as_ref().len().to_string();
        let head = head(status, &[headers, &[("Content-Length", &len)]].concat());
        self.send([head.as_bytes(), body.as_ref()].concat())
    }

    /// Replies with an S3 error document, and the request id `REQ-1`.
    pub fn refuse(&mut self, status: u16, code: &str) -> io::Result<()> {
        self.reply(status, &[("x-amz-request-id", "REQ-1")], error_document(code))
    }

    /// Says nothing until the client gives up.
    pub fn stay_silent(&mut self) -> io::Result<()> {
        io::copy(&mut self.reader, &mut io::sink())?;
        self.close()
    }

    /// Return this from a script to close in good order.
    pub fn close(&mut self) -> io::Result<()> {
        self.socket.shutdown(Shutdown::Write)?;
        Err(io::ErrorKind::ConnectionAborted.into())
    }

    /// Return this from a script to close with a reset.
    pub fn reset(&mut self) -> io::Result<()> {
        rustix::net::sockopt::set_socket_linger(&self.socket, Some(std::time::Duration::ZERO))?;
        Err(io::ErrorKind::ConnectionReset.into())
    }
}

pub fn head(status: u16, headers: &[(&str, &str)]) -> String {
    let fields: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    format!("HTTP/1.1 {status} Scripted\r\n{fields}\r\n")
}

pub fn error_document(code: &str) -> String {
    format!("<?xml version=\"1.0\"?><Error><Code>{code}</Code><Message>as scripted</Message></Error>")
}
