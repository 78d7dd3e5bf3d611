//! examples/service.rs.

use crate::program::{Listening, isolated};
use crate::support::content::{assert_same, object};
use crate::support::{self, MIB};
use objring::Driver;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

#[test]
fn the_service_answers_with_objects() {
    let (server, bytes) = (Listening::server(Driver::Auto), object(1, 9 * MIB));
    let client = support::builder(&server.url, Driver::Auto).build().unwrap();
    support::run(client.put("s3://test/a b", bytes.clone()).into_future()).unwrap();

    let program = Path::new(env!("CARGO_BIN_EXE_objring")).with_file_name("examples/service");
    assert!(program.exists(), "run `cargo build --examples` first; a plain `cargo test` does so");
    let service =
        Listening::start(isolated(program).env("AWS_ENDPOINT_URL", &server.url).args(["test", "127.0.0.1:0"]));
    let fetch = |path: &str| {
        let (mut socket, mut reply) = (TcpStream::connect(&service.url["http://".len()..]).unwrap(), Vec::new());
        write!(socket, "GET {path} HTTP/1.1\r\nHost: service\r\n\r\n").unwrap();
        socket.read_to_end(&mut reply).unwrap();
        reply
    };
    let found = fetch("/a%20b");
    assert!(found.starts_with(b"HTTP/1.1 200 "));
    assert_same(&found[found.len() - bytes.len()..], &bytes);
    assert!(fetch("/missing").starts_with(b"HTTP/1.1 404 "));
}
