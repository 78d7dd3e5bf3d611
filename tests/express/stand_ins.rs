//! The servers that several groups of tests need.

use crate::signature;
use crate::support::scripted::{Peer, Request, Scripted};
use crate::support::tls::{Authority, Manner};
use crate::support::{KEY_ID, SECRET, builder, credentials};
use jiff::Timestamp;
use objring::server::{Server, ServerBuilder};
use objring::{Client, ClientBuilder, Driver, Error, ErrorKind};
use std::io;
use std::time::Duration;

pub const BUCKET: &str = "logs--usw2-az1--x-s3";
pub const OBJECT: (&str, &str) = (BUCKET, "key");
pub const TOKEN: &str = "x-amz-s3session-token";
pub const FIVE_MINUTES: Duration = Duration::from_secs(300);

/// The built-in server, with [`BUCKET`] in it.
pub async fn built_in(server: ServerBuilder, driver: Driver) -> (Server, Client) {
    let server = server.credentials(credentials()).driver(driver).record_requests().start().unwrap();
    let client = builder(&server.endpoint_url(), driver).build().unwrap();
    client.create_bucket((BUCKET, "")).await.unwrap();
    (server, client)
}

pub fn is_create_session(request: &Request) -> bool {
    request.query("session").is_some()
}

pub fn sessions_asked(server: &Scripted) -> usize {
    server.requests().iter().filter(|request| is_create_session(request)).count()
}

/// The key id, secret and token are named after the request's number.
pub fn session_document(request: &Request, ends: Timestamp) -> String {
    let number = request.number;
    let keys = format!("<AccessKeyId>id-{number}</AccessKeyId><SecretAccessKey>secret-{number}</SecretAccessKey>");
    let rest = format!("<SessionToken>token-{number}</SessionToken><Expiration>{ends}</Expiration>");
    format!("<CreateSessionResult><Credentials>{keys}{rest}</Credentials></CreateSessionResult>")
}

pub fn grant(request: &Request, peer: &mut Peer, life: Duration) -> io::Result<()> {
    peer.reply(200, &[], session_document(request, Timestamp::now().checked_add(life).unwrap()))
}

/// Gives a success to any request that is rightly signed, with the usual keys or those of a session.
pub fn verifying(request: &Request, peer: &mut Peer) -> io::Result<()> {
    let (id, secret) = match request.header(TOKEN) {
        Some(token) => (token.replace("token", "id"), token.replace("token", "secret")),
        None => (KEY_ID.to_owned(), SECRET.to_owned()),
    };
    if signature::key_id(request) != id || !signature::is_valid(request, &secret) {
        return peer.refuse(403, "SignatureDoesNotMatch");
    }
    let has = |name| request.query(name).is_some();
    let document = match request.method.as_str() {
        "GET" if has("session") => return grant(request, peer, FIVE_MINUTES),
        "GET" if has("list-type") => "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>",
        "GET" if has("tagging") => return peer.refuse(501, "NotImplemented"),
        "GET" => "hello",
        "HEAD" => return peer.send("HTTP/1.1 200 OK\r\nETag: \"1\"\r\nContent-Length: 5\r\n\r\n"),
        "POST" if has("uploads") => {
            "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>"
        }
        "POST" if has("delete") => "<DeleteResult><Deleted><Key>key</Key></Deleted></DeleteResult>",
        "POST" => "<CompleteMultipartUploadResult><ETag>\"1\"</ETag></CompleteMultipartUploadResult>",
        "PUT" if request.header("x-amz-copy-source").is_some() => "<CopyObjectResult><ETag>1</ETag></CopyObjectResult>",
        _ => "",
    };
    peer.reply(200, &[("ETag", "\"1\"")], document)
}

/// Stands in for AWS: a TLS server with certificates for its names.
pub struct Cloud {
    authority: Authority,
    pub server: Scripted,
}

impl Cloud {
    pub fn start(script: impl Fn(&Request, &mut Peer) -> io::Result<()> + Send + Sync + 'static) -> Cloud {
        let names = &[
            "*.s3.us-west-2.amazonaws.com",
            "*.s3express-usw2-az1.us-west-2.amazonaws.com",
            "s3express-control.us-west-2.amazonaws.com",
            "*.s3-accesspoint.eu-west-1.amazonaws.com",
            "*.mrap.accesspoint.s3-global.amazonaws.com",
        ];
        let authority = Authority::generate();
        Cloud { server: authority.serve(Manner { names, ..Manner::default() }, script), authority }
    }

    pub fn builder(&self, driver: Driver) -> ClientBuilder {
        let (address, builder) = (self.server.address(), Client::builder().region("us-west-2").driver(driver));
        let builder = builder.credentials(credentials()).hedging(false).ca_bundle(self.authority.bundle());
        builder.resolver(move |_, _| Ok(vec![address]))
    }
}

pub fn last(server: &Scripted) -> Request {
    server.requests().pop().expect("the server saw no request")
}

/// The host and the target.
pub fn url(request: &Request) -> String {
    format!("{}{}", request.header("host").unwrap(), request.target)
}

#[track_caller]
pub fn assert_error(error: &Error, kind: ErrorKind, text: &str) {
    assert!(error.kind() == kind && error.to_string().contains(text), "wanted {kind:?} with '{text}', got {error:?}");
}
