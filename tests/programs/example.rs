//! examples/service.

use crate::program::{Listening, example, isolated};
use crate::support::bucket::{Bucket, Call, Gate, KEY};
use crate::support::content::{assert_same, object};
use crate::support::{MIB, eventually, run};
use objring::Driver;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

fn start(bucket: &Bucket) -> Listening {
    let mut command = isolated(example("service"));
    Listening::start(command.env("AWS_ENDPOINT_URL", bucket.server.url()).args(["bucket", "127.0.0.1:0"]))
}

fn connect(service: &Listening) -> std::io::Result<TcpStream> {
    TcpStream::connect(&service.url["http://".len()..])
}

/// Announces a body of `len` bytes, and sends `body`.
fn send(service: &Listening, line: &str, len: usize, body: &[u8]) -> TcpStream {
    let mut socket = connect(service).unwrap();
    write!(socket, "{line} HTTP/1.1\r\nHost: service\r\nConnection: close\r\nContent-Length: {len}\r\n\r\n").unwrap();
    socket.write_all(body).unwrap();
    socket
}

fn reply(mut socket: TcpStream) -> Vec<u8> {
    let mut reply = Vec::new();
    socket.read_to_end(&mut reply).unwrap();
    reply
}

#[test]
fn the_service_moves_objects_and_counts_them() {
    let (bucket, bytes) = (Bucket::start(Driver::Auto), object(1, 9 * MIB));
    let service = start(&bucket);
    assert!(reply(send(&service, "PUT /objects/a%20b/c", bytes.len(), &bytes)).starts_with(b"HTTP/1.1 201 "));
    assert_same(&bucket.bytes("a b/c"), &bytes);
    let found = reply(send(&service, "GET /objects/a%20b/c", 0, b""));
    assert!(found.starts_with(b"HTTP/1.1 200 "));
    assert_same(&found[found.len() - bytes.len()..], &bytes);
    assert!(reply(send(&service, "GET /objects/missing", 0, b"")).starts_with(b"HTTP/1.1 404 "));

    let metrics = || String::from_utf8(reply(send(&service, "GET /metrics", 0, b""))).unwrap();
    run(eventually("the download is counted", || metrics().contains("objring_call_duration_seconds_count 3")));
    let page = metrics();
    let value = |name: &str| {
        let sample = page.lines().find_map(|line| line.strip_prefix(&format!("objring_{name} ")));
        sample.expect(&page).parse::<f64>().unwrap()
    };
    assert_eq!([value("sent_bytes_total"), value("received_bytes_total")], [bytes.len() as f64; 2]);
    assert_eq!([value("calls_total"), value("failed_calls_total")], [3.0, 1.0]);
    assert_eq!(
        [value("call_duration_seconds_count"), value("call_duration_seconds_bucket{le=\"67.108864\"}")],
        [3.0; 2]
    );
    assert!(value("call_duration_seconds_sum") > 0.0 && page.contains("# TYPE objring_window gauge\n"));
}

fn ask_for(service: &Listening, range: &str) -> TcpStream {
    let mut socket = connect(service).unwrap();
    write!(socket, "GET /objects/{KEY} HTTP/1.1\r\nHost: service\r\nConnection: close\r\nRange: {range}\r\n\r\n")
        .unwrap();
    socket
}

#[test]
fn the_service_serves_ranges() {
    let bucket = Bucket::start(Driver::Auto).holding(1000);
    let service = start(&bucket);
    for (range, status, bytes) in [
        ("bytes=10-19", "206 ", 10..20),
        ("Bytes=990-", "206 ", 990..1000),
        ("bytes=-5", "206 ", 995..1000),
        ("bytes=1-2,5-6", "200 ", 0..1000),
        ("bytes=9-3", "200 ", 0..1000),
        ("bytes=1000-", "416 ", 0..0),
    ] {
        let reply = reply(ask_for(&service, range));
        let (head, body) = reply.split_at(reply.len() - bytes.len());
        let (head, stated) =
            (str::from_utf8(head).unwrap(), format!("bytes {}-{}/1000", bytes.start, bytes.end.max(1) - 1));
        assert!(head[9..].starts_with(status) && head.ends_with("\r\n\r\n"), "{head}");
        assert_eq!(head.contains(&stated), status == "206 ", "{head}");
        assert_same(body, &object(1, 1000)[bytes]);
    }
}

#[test]
#[ignore = "slow"]
fn a_thousand_slow_visitors_fit_the_memory_limit() {
    const STEP: usize = 16 << 10;
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let (server, whole) = (Listening::server(Driver::Auto), object(1, 64 * MIB));
    let client = crate::support::builder(&server.url, Driver::Auto).build().unwrap();
    run(client.put(("test", KEY), whole.clone()).into_future()).unwrap();
    let service = Listening::start(
        isolated(example("service")).env("AWS_ENDPOINT_URL", &server.url).args(["test", "127.0.0.1:0"]),
    );

    let visit = |nth: usize| (nth * 999, BufReader::new(ask_for(&service, &format!("bytes={}-", nth * 999))));
    let mut visitors: Vec<_> = (0..1000).map(visit).collect();
    for (_, visitor) in &mut visitors {
        let head: Vec<String> = visitor.lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        assert!(head[0].starts_with("HTTP/1.1 206 "), "{head:?}");
    }
    for _ in 0..20 {
        for (offset, visitor) in &mut visitors {
            let mut read = [0; STEP];
            visitor.read_exact(&mut read).unwrap();
            assert_same(&read, &whole[*offset..][..STEP]);
            *offset += STEP;
        }
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    let (offset, mut eager) = visitors.pop().unwrap();
    let mut rest = Vec::new();
    eager.read_to_end(&mut rest).unwrap();
    assert_same(&rest, &whole[offset..]);

    let status = std::fs::read_to_string(format!("/proc/{}/status", service.process.id())).unwrap();
    let peak: usize = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).unwrap().parse().unwrap();
    println!("the service peaked at {} MiB", peak >> 10);
    assert!(peak >> 10 <= 256, "{peak} KiB");
}

#[test]
fn a_signal_lets_a_request_finish() {
    let (gate, held) = Gate::pair();
    let bucket = Bucket::scripted(Driver::Auto, move |turn| {
        held.wait();
        turn.serve()
    });
    let bucket = bucket.holding(1000);
    let mut service = start(&bucket);
    let visitor = send(&service, &format!("GET /objects/{KEY}"), 0, b"");
    run(eventually("the request arrives", || bucket.count(Call::Get) == 1));
    service.signal(Signal::TERM);
    run(eventually("the port closes", || connect(&service).is_err()));
    gate.open();
    assert!(reply(visitor).ends_with(&object(1, 1000)));
    assert!(service.process.wait().unwrap().success());
}

#[test]
fn an_upload_that_outlasts_the_service_is_aborted() {
    let bucket = Bucket::start(Driver::Auto);
    let mut service = start(&bucket);
    let _visitor = send(&service, "PUT /objects/endless", 99 * MIB, &object(1, 9 * MIB));
    run(eventually("a part arrives", || bucket.count(Call::Part) == 1));
    service.signal(Signal::INT);
    run(eventually("the port closes", || connect(&service).is_err()));
    service.signal(Signal::INT);
    assert!(service.process.wait().unwrap().success());
    assert_eq!((bucket.count(Call::Abort), bucket.open_uploads(), bucket.keys().len()), (1, 0, 0));
}
