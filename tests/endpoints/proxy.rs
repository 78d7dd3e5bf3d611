//! Proxies that are set in code.

use crate::signature;
use crate::stand_ins::{DeadPort, OBJECT, assert_error, assert_hello, everything_to, tunnelling_proxy, verifying};
use crate::support::scripted::Scripted;
use crate::support::tls::{Authority, Manner};
use crate::support::{builder, on_both_drivers};
use objring::{ClientBuilder, Driver, ErrorKind};

/// `user:p@ss`
const BASIC: &str = "Basic dXNlcjpwQHNz";

on_both_drivers!(
    plain_requests_have_an_absolute_target_and_are_signed_for_the_origin,
    tls_goes_through_one_tunnel,
    a_407_is_a_proxy_error_and_is_not_retried,
    an_unreachable_proxy_is_named,
    bypassed_hosts_never_reach_the_proxy,
    an_ipv6_address_is_bypassed_with_or_without_brackets,
    an_unusable_url_is_refused_without_its_password,
);

/// A client that can look up no name, as behind a corporate proxy.
fn through(proxy: &Scripted, endpoint: &str, driver: Driver) -> ClientBuilder {
    let builder = builder(endpoint, driver).resolver(|host, _| Err(std::io::Error::other(format!("no {host} here"))));
    builder.proxy(format!("http://user:p%40ss@{}", proxy.address()), "")
}

async fn plain_requests_have_an_absolute_target_and_are_signed_for_the_origin(driver: Driver) {
    let proxy = Scripted::start(verifying);
    assert_hello(&through(&proxy, "http://store.test:9000", driver).build().unwrap()).await;
    let request = &proxy.requests()[0];
    assert_eq!(request.target, "http://store.test:9000/bucket/key");
    assert_eq!((request.header("host"), request.header("proxy-authorization")), (Some("store.test:9000"), Some(BASIC)));
    assert!(!signature::signed_headers(request).contains(&"proxy-authorization"));
}

async fn tls_goes_through_one_tunnel(driver: Driver) {
    let authority = Authority::generate();
    let server = authority.serve(Manner { names: &["store.test"], ..Manner::default() }, verifying);
    let proxy = tunnelling_proxy(server.address());
    let client = through(&proxy, "https://store.test", driver).ca_bundle(authority.bundle()).build().unwrap();
    assert_hello(&client).await;
    assert_hello(&client).await;
    let [connect] = &proxy.requests()[..] else { panic!("{:?}", proxy.requests()) };
    assert_eq!((connect.method.as_str(), connect.target.as_str()), ("CONNECT", "store.test:443"));
    assert_eq!((connect.header("proxy-authorization"), connect.header("authorization")), (Some(BASIC), None));
    let inner = &server.requests()[0];
    assert_eq!((inner.target.as_str(), inner.header("proxy-authorization")), ("/bucket/key", None));
}

async fn a_407_is_a_proxy_error_and_is_not_retried(driver: Driver) {
    let authority = Authority::generate();
    for endpoint in ["http://store.test", "https://store.test"] {
        let proxy = Scripted::start(|_, peer| peer.reply(407, &[("Proxy-Authenticate", "Basic")], "<html>no</html>"));
        let client = through(&proxy, endpoint, driver).ca_bundle(authority.bundle()).build().unwrap();
        let error = client.get(OBJECT).await.unwrap_err();
        assert_error(&error, ErrorKind::Proxy, "the proxy");
        assert_eq!((error.status(), proxy.requests().len()), (Some(407), 1));
    }
}

async fn an_unreachable_proxy_is_named(driver: Driver) {
    let (dead, server) = (DeadPort::refusing(), Scripted::start(verifying));
    let client = builder(&server.url(), driver).proxy(dead.address.to_string(), "").max_attempts(1).build().unwrap();
    assert_error(&client.get(OBJECT).await.unwrap_err(), ErrorKind::Connect, &format!("the proxy {}", dead.address));
    assert_eq!(server.connections_accepted(), 0);
}

async fn bypassed_hosts_never_reach_the_proxy(driver: Driver) {
    let cases = [
        ("s3.store.test", "other.test, STORE.test", true),
        ("s3.store.test", ".store.test", true),
        ("s3.store.test", "ore.test", false),
        ("s3.store.test", "*", true),
        ("127.0.0.1", "127.0.0.1", true),
        ("127.0.0.1", "127.0.0.0/8", true),
        ("127.0.0.1", "*", true),
        ("127.0.0.1", "127.0.0.2", false),
        ("127.0.0.1", "127.0.0.1:PORT", true),
        ("127.0.0.1", "127.0.0.1:1", false),
        ("s3.store.test", "store.test:1, .store.test:PORT", true),
        ("s3.store.test", "store.test:1, other.test:PORT", false),
    ];
    for (host, no_proxy, bypassed) in cases {
        let (server, proxy) = (Scripted::start(verifying), Scripted::start(verifying));
        let builder = builder(&format!("http://{host}:{}", server.address().port()), driver);
        let no_proxy = no_proxy.replace("PORT", &server.address().port().to_string());
        let builder = builder.resolver(everything_to(server.address())).proxy(proxy.url(), &no_proxy);
        assert_hello(&builder.build().unwrap()).await;
        assert_eq!(proxy.connections_accepted(), usize::from(!bypassed), "{host} with {no_proxy}");
    }
}

async fn an_ipv6_address_is_bypassed_with_or_without_brackets(driver: Driver) {
    if std::net::TcpListener::bind("[::1]:0").is_err() {
        return println!("skipped: this host has no IPv6 loopback");
    }
    let server = Scripted::start_on("[::1]:0", |socket| Box::new(socket), verifying);
    for (no_proxy, bypassed) in
        [("::1", true), ("[::1]", true), (&server.address().to_string(), true), ("[::1]:1", false)]
    {
        let proxy = Scripted::start(verifying);
        let client = builder(&server.url(), driver).proxy(proxy.url(), no_proxy).build().unwrap();
        assert_hello(&client).await;
        assert_eq!(proxy.connections_accepted(), usize::from(!bypassed), "{no_proxy}");
    }
}

async fn an_unusable_url_is_refused_without_its_password(driver: Driver) {
    for url in
        ["socks5://u:hush@127.0.0.1", "https://u:hush@127.0.0.1", "http://u:hush@127.0.0.1:99999", "u:hush @", ""]
    {
        let error = builder("http://127.0.0.1", driver).proxy(url, "").build().unwrap_err();
        assert_error(&error, ErrorKind::InvalidInput, "the proxy's URL");
        assert!(!error.to_string().contains("hush"));
    }
}
