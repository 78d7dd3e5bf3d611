//! The built-in server's dialects, seen from raw requests and leases.

use crate::front::store;
use crate::setup::{Setup, device};
use crate::support::bucket::{Response, checksum};
use crate::support::content::{assert_same, object};
use crate::support::{self, eventually};
use crate::wire::{self, CANCEL, CHECKSUM, DIAL_TOKEN, Headers, PREPARE, READY, TOKEN, ask, field, headers};
use bytes::Bytes;
use crc_fast::CrcAlgorithm::Crc64Nvme;
use futures_util::future::{Either, select};
use objring::Buffer;
use objring::runtime::unblock;
use objring_runtime::rdma::{Lease, Memory};
use std::net::SocketAddr;
use std::pin::pin;

with_a_device!([rc_v2]:
    a_session_moves_a_range_and_checks_its_cookie,
    a_write_that_is_short_or_has_another_cookie_stores_nothing,
    a_bad_prepare_is_refused,
    sessions_are_bounded_and_count_against_storage,
);
with_a_device!([rc_v3]: a_dialled_put_is_checked_against_its_checksum);
with_a_device!([rc_v2, rc_v3]: another_dialect_stores_nothing);

const LEN: usize = 20_000;
const COOKIE: u32 = 0x0102_0304;
const FIRST_PACKET: u32 = 0xabc;
const SESSIONS_MAX: usize = 256;

/// Later headers replace earlier ones.
fn control(server: SocketAddr, path: &str, pairs: &[(&str, &str)]) -> Response {
    let mut all = headers(&[("x-amz-rdma-protocol", "hipobj-rc-v2"), ("x-amz-rdma-cookie", "01020304")]);
    for (name, value) in pairs {
        let name = format!("x-amz-rdma-{name}");
        all.retain(|(earlier, _)| *earlier != name);
        all.push((name, value.to_string()));
    }
    ask(server, &format!("POST {path}"), &all, b"")
}

fn prepare(server: SocketAddr, queue_pair: u32, changes: &[(&str, &str)]) -> Response {
    let (token, len) = (wire::queue_pair_token(&device(), queue_pair), LEN.to_string());
    let usual = [("token", &*token), ("psn", "000abc"), ("op", "GET"), ("target", "/test/object"), ("size", &len)];
    control(server, PREPARE, &[&usual, changes].concat())
}

struct Session {
    server: SocketAddr,
    lease: Lease,
    queue_pair: u32,
    prepared: Headers,
}

impl Session {
    async fn open(server: SocketAddr, memory: Memory, changes: &[(&str, &str)]) -> Session {
        let lease = Lease::new(&device(), memory);
        let queue_pair = lease.open_queue_pair().await.unwrap();
        let prepared = prepare(server, queue_pair, changes).headers;
        let token = field(&prepared, "x-amz-rdma-reply").strip_prefix("200:").unwrap();
        lease.connect(wire::peer(token, &prepared), FIRST_PACKET).await.unwrap();
        Session { server, lease, queue_pair, prepared }
    }

    fn ready(&self, changes: &[(&str, &str)]) -> Response {
        let (id, queue_pair) = (field(&self.prepared, "x-amz-rdma-session"), format!("{:016x}", self.queue_pair));
        let usual = [("session", id), ("qpn", &queue_pair), ("mr-addr", "0"), ("mr-rkey", "0")];
        control(self.server, READY, &[&usual, changes].concat())
    }
}

fn stored(server: SocketAddr) -> Bytes {
    ask(server, "GET /test/object", &Vec::new(), b"").body.bytes()
}

async fn a_session_moves_a_range_and_checks_its_cookie(setup: Setup) {
    let (server, content) = (setup.open_server().threads(2).start().unwrap(), object(1, 2 * LEN));
    store(server.address(), "object", &content);
    setup.on_a_ring(async {
        let session = Session::open(server.address(), Memory::Writable(Buffer::new(LEN)), &[("offset", "7")]).await;
        let window = session.lease.expose().await.unwrap();
        let (address, key) = (format!("{:x}", window.address), format!("{:x}", window.key));
        let arrival = session.lease.expect_write();
        assert_eq!(session.ready(&[("cookie", "01020305")]).status, 403);
        assert_eq!(session.ready(&[("session", &"0".repeat(32))]).status, 404);

        let done = session.ready(&[("mr-addr", &address), ("mr-rkey", &key)]).headers;
        let (expected, head) = (&content[7..][..LEN], ask(server.address(), "HEAD /test/object", &Vec::new(), b""));
        assert_eq!(field(&done, "x-amz-rdma-bytes-transferred"), LEN.to_string());
        assert_eq!(field(&done, "x-amz-rdma-checksum"), format!("CRC64NVME {}", checksum(Crc64Nvme, expected)));
        assert_eq!(field(&done, "x-amz-rdma-etag"), field(&head.headers, "etag"));
        assert_eq!(arrival.await.unwrap().immediate, COOKIE);
        assert_eq!(session.ready(&[]).status, 404, "a session serves once");
        let Memory::Writable(buffer) = session.lease.end().await.unwrap() else { panic!("it was writable") };
        assert_same(&buffer, expected);
    });
}

async fn a_write_that_is_short_or_has_another_cookie_stores_nothing(setup: Setup) {
    let server = setup.open_server().start().unwrap();
    store(server.address(), "object", b"old");
    setup.on_a_ring(async {
        for (len, cookie, status) in [(LEN - 1, COOKIE, 502), (LEN, COOKIE + 1, 502), (LEN, COOKIE, 200)] {
            let session = Session::open(server.address(), Memory::Readable(object(2, len)), &[("op", "PUT")]).await;
            session.lease.write(wire::named_memory(&session.prepared, LEN), Some(cookie)).await.unwrap();
            assert_eq!(stored(server.address()), "old", "only READY stores");
            assert_eq!(session.ready(&[]).status, status);
        }
    });
    assert_same(&stored(server.address()), &object(2, LEN));
}

async fn a_bad_prepare_is_refused(setup: Setup) {
    let server = setup.open_server().start().unwrap();
    store(server.address(), "object", &object(1, LEN));
    let before = server.stored_bytes();
    let cases: [(&[(&str, &str)], u16); 14] = [
        (&[("protocol", "hipobj-rc-v9")], 400),
        (&[("token", "01")], 400),
        (&[("cookie", "00000000")], 400),
        (&[("psn", "1000000")], 400),
        (&[("op", "DELETE")], 400),
        (&[("size", "0")], 400),
        (&[("size", "2147483648")], 413),
        (&[("offset", "1")], 416),
        (&[("offset", "18446744073709551615")], 416),
        (&[("target", "/test/missing")], 404),
        (&[("target", "/test?list-type=2")], 400),
        (&[("target", "/test/object?acl")], 501),
        (&[("op", "PUT"), ("offset", "1")], 400),
        (&[("op", "PUT"), ("target", "/test/object?partNumber=1&uploadId=none")], 404),
    ];
    for (changes, status) in cases {
        assert_eq!(prepare(server.address(), 77, changes).status, status, "{changes:?}");
    }
    assert_eq!(server.stored_bytes(), before);

    let checking = setup.server();
    assert_eq!(prepare(checking.address(), 77, &[("op", "PUT")]).status, 403);
    let now = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string();
    let credential = format!("{}/{}/us-east-1/s3/aws4_request", support::KEY_ID, &now[..8]);
    let signed = "host;x-amz-content-sha256;x-amz-date";
    let claim = format!("AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders={signed}, Signature=00");
    let pairs = [("authorization", &*claim), ("x-amz-date", &now), ("x-amz-content-sha256", "UNSIGNED-PAYLOAD")];
    let unsigned = headers(&[&pairs[..], &[("x-amz-rdma-op", "PUT")]].concat());
    let refusal = ask(checking.address(), &format!("POST {PREPARE}"), &unsigned, b"").body.bytes();
    assert!(String::from_utf8_lossy(&refusal).contains("x-amz-rdma-op is not signed"), "{refusal:?}");
}

async fn sessions_are_bounded_and_count_against_storage(setup: Setup) {
    let server = setup.open_server().storage_limit(1 << 20).start().unwrap();
    let put = |size| prepare(server.address(), 77, &[("op", "PUT"), ("size", size)]);
    let cancel = |prepared: &Response| {
        control(server.address(), CANCEL, &[("session", field(&prepared.headers, "x-amz-rdma-session"))]).status
    };
    let large = put("600000");
    assert_eq!((large.status, put("600000").status), (200, 507));
    assert_eq!([cancel(&large), cancel(&large)], [204, 204]);
    eventually("the cancelled session's memory is freed", || server.stored_bytes() == 0).await;

    assert!((0..SESSIONS_MAX).all(|_| put("1").status == 200));
    assert_eq!(put("1").status, 503);
    // Expiry takes half a minute, so one driver shows it.
    if setup.driver == objring::Driver::Uring {
        tokio::time::sleep(std::time::Duration::from_secs(15)).await;
        eventually("the sessions expire", || server.stored_bytes() == 0).await;
        assert_eq!(put("1").status, 200);
    }
}

async fn a_dialled_put_is_checked_against_its_checksum(setup: Setup) {
    let (server, content) = (setup.open_server().start().unwrap(), object(2, LEN));
    let address = server.address();
    store(address, "object", b"old");
    let send = async |line: &'static str, summed: &[u8]| {
        let lease = Lease::new(&device(), Memory::Readable(content.clone()));
        let token = wire::dial_token(lease.listen().await.unwrap(), lease.expose().await.unwrap());
        let fields = headers(&[(DIAL_TOKEN, &token), (CHECKSUM, &checksum(Crc64Nvme, summed))]);
        match select(unblock(move || ask(address, line, &fields, b"")), pin!(lease.failure())).await {
            Either::Left((reply, _)) => reply.unwrap(),
            Either::Right((error, _)) => panic!("{error}"),
        }
    };
    setup.on_a_ring(async {
        assert_eq!(send("GET /test/object", b"").await.status, 400, "the token is longer than the object");
        assert_eq!(send("PUT /test/object", b"").await.status, 400);
        assert_eq!(stored(address), "old");
        let reply = send("PUT /test/object", &content).await;
        assert_eq!(field(&reply.headers, "x-amz-rc-rdma-reply"), format!("200:{LEN:016x}"));
    });
    assert_same(&stored(address), &content);
}

async fn another_dialect_stores_nothing(setup: Setup) {
    let server = setup.open_server().start().unwrap();
    store(server.address(), "object", b"old");
    for token in [TOKEN, DIAL_TOKEN] {
        let status = ask(server.address(), "PUT /test/object", &headers(&[(token, "00")]), b"").status;
        assert_eq!(status, if (token, setup.name) == (DIAL_TOKEN, "rc-v3") { 400 } else { 501 });
    }
    assert_eq!(stored(server.address()), "old");
}
