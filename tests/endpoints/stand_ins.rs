//! The loopback servers that several groups of tests need.

use crate::signature;
use crate::support::scripted::{Peer, Request, Scripted};
use crate::support::tls::{Authority, Manner};
use crate::support::{SECRET, credentials};
use objring::{Client, ClientBuilder, Driver, Error, ErrorKind};
use rustix::net::{AddressFamily, SocketType};
use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};

pub const OBJECT: &str = "s3://bucket/key";

/// Answers anything with a five-byte object.
pub fn hello(request: &Request, peer: &mut Peer) -> io::Result<()> {
    let headers = [("ETag", "\"1\""), ("x-amz-request-id", "REQ-OK")];
    peer.reply(200, &headers, if request.method == "GET" { "hello" } else { "" })
}

/// As [`hello`], for a request that is signed with the usual secret.
pub fn verifying(request: &Request, peer: &mut Peer) -> io::Result<()> {
    if !signature::is_valid(request, SECRET) {
        return peer.refuse(403, "SignatureDoesNotMatch");
    }
    let document = match (request.method.as_str(), request.query("uploadId")) {
        ("POST", None) => "<InitiateMultipartUploadResult><UploadId>a+b/c=</UploadId></InitiateMultipartUploadResult>",
        ("POST", Some(_)) => "<CompleteMultipartUploadResult><ETag>\"1\"</ETag></CompleteMultipartUploadResult>",
        ("PUT", _) if request.header("x-amz-copy-source").is_some() => {
            "<CopyObjectResult><ETag>\"1\"</ETag></CopyObjectResult>"
        }
        _ => return hello(request, peer),
    };
    peer.reply(200, &[], document)
}

pub async fn assert_hello(client: &Client) {
    assert_eq!(client.get(OBJECT).await.unwrap().bytes(), "hello");
}

#[track_caller]
pub fn assert_error(error: &Error, kind: ErrorKind, text: &str) {
    assert!(error.kind() == kind && error.to_string().contains(text), "wanted {kind:?} with '{text}', got {error:?}");
}

/// A resolver that sends every name to one address.
pub fn everything_to(address: SocketAddr) -> impl Fn(&str, u16) -> io::Result<Vec<SocketAddr>> {
    move |_, _| Ok(vec![address])
}

/// Stands in for AWS: a TLS server with certificates for its names.
pub struct Cloud {
    pub authority: Authority,
    pub server: Scripted,
}

impl Cloud {
    pub fn start(script: impl Fn(&Request, &mut Peer) -> io::Result<()> + Send + Sync + 'static) -> Cloud {
        let names = &[
            "s3.us-east-1.amazonaws.com",
            "*.s3.us-east-1.amazonaws.com",
            "*.s3.eu-west-1.amazonaws.com",
            "*.s3.cn-north-1.amazonaws.com.cn",
            "*.s3-fips.us-east-1.amazonaws.com",
            "*.s3.dualstack.us-east-1.amazonaws.com",
            "*.s3-fips.dualstack.us-east-1.amazonaws.com",
            "*.storage.googleapis.com",
        ];
        let authority = Authority::generate();
        Cloud { server: authority.serve(Manner { names, ..Manner::default() }, script), authority }
    }

    pub fn builder(&self, driver: Driver) -> ClientBuilder {
        let builder = Client::builder().credentials(credentials()).driver(driver).ca_bundle(self.authority.bundle());
        builder.resolver(everything_to(self.server.address()))
    }
}

/// The host and the target of the last request.
pub fn last_url(server: &Scripted) -> String {
    let request = server.requests().pop().expect("the server saw no request");
    format!("{}{}", request.header("host").unwrap(), request.target)
}

/// A proxy that leads every tunnel to `upstream`, and answers other requests itself.
pub fn tunnelling_proxy(upstream: SocketAddr) -> Scripted {
    Scripted::start(move |request, peer| {
        if request.method != "CONNECT" {
            return hello(request, peer);
        }
        let far = TcpStream::connect(upstream)?;
        // A length on a 2xx to CONNECT announces no body.
        peer.send("HTTP/1.1 200 Connection established\r\nContent-Length: 7\r\n\r\n")?;
        let relay = |mut from: &TcpStream, mut to: &TcpStream| {
            let _ = io::copy(&mut from, &mut to);
            let _ = to.shutdown(Shutdown::Both);
        };
        std::thread::scope(|threads| {
            threads.spawn(|| relay(&far, &peer.socket));
            relay(&peer.socket, &far);
        });
        peer.close()
    })
}

/// A loopback port that is held, so that no other test gets it, and that serves nobody.
pub struct DeadPort {
    pub address: SocketAddr,
    socket: TcpListener,
    _queued: Option<TcpStream>,
}

impl DeadPort {
    pub fn refusing() -> DeadPort {
        let flags = rustix::net::SocketFlags::CLOEXEC;
        let socket = rustix::net::socket_with(AddressFamily::INET, SocketType::STREAM, flags, None).unwrap();
        rustix::net::bind(&socket, &SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
        let socket = TcpListener::from(socket);
        DeadPort { address: socket.local_addr().unwrap(), socket, _queued: None }
    }

    /// With its queue of one full, the kernel ignores further attempts to connect.
    pub fn silent() -> DeadPort {
        let port = DeadPort::refusing();
        rustix::net::listen(&port.socket, 0).unwrap();
        DeadPort { _queued: Some(TcpStream::connect(port.address).unwrap()), ..port }
    }
}
