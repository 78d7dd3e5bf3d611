//! The checks of an endpoint, against servers on loopback.

use crate::harness::{Findings, Host, examine};
use crate::program::Listening;
use crate::support::bucket::{Bucket, Call, OBJECT};
use crate::support::scripted::{Scripted, error_document};
use crate::support::tls::{Authority, Manner, https_url};
use crate::support::{builder, on_both_drivers};
use objring::Driver;
use std::time::{Duration, SystemTime};
use tokio::net::TcpSocket;

on_both_drivers!(
    a_sound_endpoint_passes_and_is_only_read,
    a_folder_is_examined_by_an_object_in_it,
    each_fault_of_the_credentials_is_named,
    each_refusal_has_its_remedy,
    a_server_that_cannot_be_reached_is_named,
    one_dead_node_of_several_is_named,
    certificates_are_checked,
    a_skewed_clock_is_named,
    #[ignore = "needs user namespaces"]
    a_name_that_does_not_resolve_is_named,
);

#[track_caller]
fn visit(driver: Driver, url: &str, arguments: &str) -> Findings {
    Host::new().examine(&format!("--driver {driver} --endpoint-url {url} {arguments}"))
}

/// Bound and not listening, so that no other test can take the port.
fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

async fn a_sound_endpoint_passes_and_is_only_read(driver: Driver) {
    let bucket = Bucket::start(driver).holding(1 << 20);
    let url = bucket.server.url().replace("127.0.0.1", "localhost");
    let findings = visit(driver, &url, OBJECT);
    findings.passed().has("dns", "ok", &["localhost: ", "127.0.0.1"]).has("connection", "ok", &[&url]);
    findings.has("tls", "ok", &["plain HTTP"]).has("credentials", "ok", &["accepted"]);
    findings.has("object", "ok", &[OBJECT, "read 4096 bytes"]).has("dialect", "lack", &["cannot load libibverbs"]);
    visit(driver, &url, &format!("{OBJECT} --transport tcp")).passed().has("dialect", "ok", &["not tried"]);
    visit(driver, &url, &format!("{OBJECT} --transport rdma")).has("dialect", "fail", &["cannot use RDMA"]);
    assert_eq!(bucket.count(Call::Get), bucket.server.requests().len());
}

async fn a_folder_is_examined_by_an_object_in_it(driver: Driver) {
    let server = Listening::server(driver);
    let findings = visit(driver, &server.url, "s3://test");
    findings.passed().has("credentials", "ok", &[]).has("object", "warn", &["lists nothing to read"]);
    findings.has("dialect", "lack", &["nothing to read"]);

    let client = builder(&server.url, driver).build().unwrap();
    client.put("s3://test/folder/empty", "").await.unwrap();
    client.put("s3://test/folder/full", "bytes").await.unwrap();
    for target in ["s3://test", "s3://test/", "s3://test/folder/", "s3://test/folder"] {
        let findings = visit(driver, &server.url, target);
        findings.passed().has("object", "ok", &["s3://test/folder/full: read 5 bytes"]).has("clock", "ok", &["within"]);
    }
    visit(driver, &server.url, "s3://test/folder/empty").passed().has("dialect", "lack", &["the object is empty"]);
    for missing in ["s3://test/missing", "s3://missing/"] {
        let findings = visit(driver, &server.url, missing);
        findings.failed(1, "object").has("object", "fail", &["NoSuch", "objring ls"]).has("credentials", "ok", &[]);
    }
}

async fn each_fault_of_the_credentials_is_named(driver: Driver) {
    const ID: &str = "AWS_ACCESS_KEY_ID";
    const SECRET: &str = "AWS_SECRET_ACCESS_KEY";
    let (host, server) = (Host::new(), Listening::server(driver));
    let doctor = || host.doctor(&format!("s3://test/key --driver {driver} --endpoint-url {}", server.url));
    for (findings, words) in [
        (examine(doctor().env(ID, "unknown")), ["InvalidAccessKeyId", "use a key id"]),
        (examine(doctor().env(SECRET, "wrong")), ["SignatureDoesNotMatch", "check the secret key"]),
        (examine(doctor().env_remove(SECRET)), ["only one of", "--no-sign-request"]),
        (examine(doctor().env_remove(ID).env_remove(SECRET)), ["no credentials", "--profile"]),
        (examine(doctor().arg("--no-sign-request")), ["AccessDenied", "s3:GetObject"]),
    ] {
        findings.failed(1, "credentials").has("credentials", "fail", &words).has("connection", "ok", &[]);
    }
}

async fn each_refusal_has_its_remedy(driver: Driver) {
    for (status, code, check, remedy) in [
        (400, "ExpiredToken", "credentials", "renew"),
        (403, "RequestTimeTooSkewed", "clock", "chrony"),
        (503, "SlowDown", "object", "overloaded"),
        (405, "MethodNotAllowed", "object", "name the S3 service"),
    ] {
        let server = Scripted::start(move |_, peer| peer.refuse(status, code));
        visit(driver, &server.url(), OBJECT).failed(1, check).has(check, "fail", &[code, remedy]);
    }
}

async fn a_server_that_cannot_be_reached_is_named(driver: Driver) {
    let (_closed, url) = closed_port();
    let findings = visit(driver, &url, OBJECT);
    findings.failed(1, "connection").has("connection", "fail", &["Connection refused", "firewall"]);
    assert!(findings.of("credentials").is_empty() && findings.of("tls").is_empty(), "{findings:#?}");

    let other_service = Scripted::start(|_, peer| peer.send("SSH-2.0-OpenSSH_9.2\r\n\r\n"));
    visit(driver, &other_service.url(), OBJECT).failed(1, "connection").has("connection", "fail", &["S3 service's"]);

    let (host, proxy) = (Host::new(), Scripted::start(|_, peer| peer.reply(407, &[], "")));
    let mut doctor = host.doctor(&format!("{OBJECT} --driver {driver} --endpoint-url {url}"));
    examine(doctor.env("http_proxy", proxy.url())).failed(1, "connection").has("connection", "fail", &["no_proxy"]);
}

async fn one_dead_node_of_several_is_named(driver: Driver) {
    let (bucket, (_closed, dead)) = (Bucket::start(driver).holding(100), closed_port());
    let live = bucket.server.url();
    for urls in [format!("{dead},{live}"), format!("{live},{dead}")] {
        let findings = visit(driver, &urls, OBJECT);
        findings.failed(1, "path").has("path", "fail", &[&dead, "Connection refused"]).has("path", "ok", &[&live]);
        findings.has("object", "ok", &["read 100 bytes"]);
    }
}

async fn certificates_are_checked(driver: Driver) {
    let (authority, stranger) = (Authority::generate(), Authority::generate());
    let serve = |names| authority.serve(Manner { names, ..Manner::default() }, |_, peer| peer.reply(200, &[], "bytes"));
    let trusting = |authority: &Authority| format!("{OBJECT} --ca-bundle {}", authority.bundle().display());
    let (server, misnamed) = (serve(&["127.0.0.1"]), serve(&["elsewhere.example"]));
    visit(driver, &https_url(&server), &trusting(&authority)).passed().has("tls", "ok", &["is trusted"]);
    for (server, trusted, cause) in
        [(&server, &stranger, "UnknownIssuer"), (&misnamed, &authority, "not valid for name")]
    {
        let findings = visit(driver, &https_url(server), &trusting(trusted));
        findings.failed(1, "tls").has("tls", "fail", &[cause, "--ca-bundle"]);
    }
}

async fn a_skewed_clock_is_named(driver: Driver) {
    const HOUR: Duration = Duration::from_secs(3600);
    for (time, direction) in [(SystemTime::now() + HOUR, "s behind the"), (SystemTime::now() - HOUR, "s ahead of the")]
    {
        // The client corrects itself after the first refusal, which must not hide the skew.
        let server = Scripted::start(move |request, peer| {
            let date = [("Date", &*httpdate::fmt_http_date(time))];
            match request.number {
                0 => peer.reply(403, &date, error_document("RequestTimeTooSkewed")),
                _ => peer.reply(200, &date, "bytes"),
            }
        });
        let findings = visit(driver, &server.url(), OBJECT);
        let line = findings.passed().has("clock", "warn", &[direction, "chrony"]).of("clock")[0];
        let seconds: u64 = line["detail"].as_str().unwrap().split(' ').next().unwrap().parse().unwrap();
        assert!(seconds.abs_diff(HOUR.as_secs()) < 600, "{line}");
    }
    let dateless = Scripted::start(|_, peer| peer.reply(200, &[], "bytes"));
    visit(driver, &dateless.url(), OBJECT).passed().has("clock", "warn", &["sends no date"]);
}

async fn a_name_that_does_not_resolve_is_named(driver: Driver) {
    // In a network namespace of its own, the question reaches no name server.
    let findings =
        Host::new().after("true").examine(&format!("{OBJECT} --driver {driver} --endpoint-url http://store.invalid"));
    findings.failed(1, "dns").has("dns", "fail", &["store.invalid", "resolv.conf"]);
}
