//! `ClientOptions` and `RetryConfig`, as lance and others pass them.

use crate::support::{self, on_both_drivers};
use crate::{builder, failure};
use futures_util::TryStreamExt;
use http::{HeaderMap, HeaderValue};
use object_store::client::{DnsFuture, DnsResolver};
use object_store::signer::{Method, Signer};
use object_store::{
    Attribute, Attributes, BackoffConfig, ClientOptions, Error, ObjectStore, ObjectStoreExt, RetryConfig,
};
use objring::Driver;
use objring::server::{ScriptedFault, Server};
use objring::store::AmazonS3Builder;
use std::sync::Arc;
use std::time::Duration;

on_both_drivers!(
    headers_and_content_types_reach_the_server,
    defaults_and_hints_change_nothing,
    what_would_matter_is_refused,
    a_timeout_ends_a_silent_attempt,
    retries_end_at_their_count_or_their_time,
    a_signed_url_accepts_the_charges_once,
);

fn start(driver: Driver) -> (Server, AmazonS3Builder) {
    let server =
        Server::builder().credentials(support::credentials()).driver(driver).record_requests().start().unwrap();
    let builder = builder(&server.endpoint_url(), "test", driver);
    (server, builder)
}

async fn headers_and_content_types_reach_the_server(driver: Driver) {
    let ((server, builder), mut headers) = (start(driver), HeaderMap::new());
    headers.append("x-team", HeaderValue::from_static("a"));
    headers.append("x-team", HeaderValue::from_static("b"));
    let options = ClientOptions::new()
        .with_allow_http(true)
        .with_user_agent(HeaderValue::from_static("lance/1"))
        .with_default_headers(headers)
        .with_default_content_type("text/default")
        .with_content_type_for_suffix("json", "application/json");
    let store = builder.with_allow_http(false).with_client_options(options).build().unwrap();

    let stated = Attributes::from_iter([(Attribute::ContentType, "text/stated")]);
    store.put_opts(&"stated.json".into(), "{}".into(), stated.into()).await.unwrap();
    store.put(&"whole.json".into(), "{}".into()).await.unwrap();
    store.put(&"other.bin".into(), "{}".into()).await.unwrap();
    store.put_multipart(&"parts.json".into()).await.unwrap().complete().await.unwrap();
    store.copy(&"whole.json".into(), &"copy".into()).await.unwrap();
    let mut types = Vec::new();
    for object in store.list(None).try_collect::<Vec<_>>().await.unwrap() {
        types.push(
            store.get(&object.location).await.unwrap().attributes.get(&Attribute::ContentType).unwrap().to_string(),
        );
        store.delete(&object.location).await.unwrap();
    }
    assert_eq!(types, ["application/json", "text/default", "application/json", "text/stated", "application/json"]);
    for request in server.requests() {
        assert_eq!(
            [request.header("user-agent"), request.header("x-team")],
            [Some("lance/1"), Some("a,b")],
            "{request:?}"
        );
    }
}

async fn defaults_and_hints_change_nothing(driver: Driver) {
    let (_server, builder) = start(driver);
    let hints = ClientOptions::new()
        .with_timeout_disabled()
        .with_allow_http2()
        .with_pool_idle_timeout(Duration::from_secs(1))
        .with_pool_max_idle_per_host(1)
        .with_http2_keep_alive_interval(Duration::from_secs(1))
        .with_http2_keep_alive_while_idle();
    for options in [ClientOptions::new(), hints] {
        let builder = builder.clone().with_client_options(options);
        assert_eq!(builder.get_config_value(&"timeout".parse().unwrap()), None);
        builder.build().unwrap().put(&"key".into(), "bytes".into()).await.unwrap();
    }
}

async fn what_would_matter_is_refused(driver: Driver) {
    #[derive(Debug)]
    struct NoAddresses;
    impl DnsResolver for NoAddresses {
        fn resolve(&self, _: &str) -> DnsFuture {
            Box::pin(async { Ok(Vec::new()) })
        }
    }
    let refused = |options| failure(builder("http://127.0.0.1:1", "test", driver).with_client_options(options).build());
    for (options, name) in [
        (ClientOptions::new().with_allow_invalid_certificates(true), "allow_invalid_certificates"),
        (ClientOptions::new().with_no_system_certificates(true), "disable_system_certificates"),
        (ClientOptions::new().with_proxy_ca_certificate("pem"), "proxy_ca_certificate"),
        (ClientOptions::new().with_http2_only(), "http2_only"),
        (ClientOptions::new().with_dns_resolver(Arc::new(NoAddresses)), "DNS resolver"),
    ] {
        let error = refused(options);
        assert!(matches!(error, Error::NotSupported { .. }) && error.to_string().contains(name), "{error}");
    }
    let host = HeaderMap::from_iter([(http::header::HOST, HeaderValue::from_static("other"))]);
    let text = refused(ClientOptions::new().with_default_headers(host)).to_string();
    assert!(text.contains("default headers") && text.contains("host"), "{text}");
}

async fn a_timeout_ends_a_silent_attempt(driver: Driver) {
    let (server, builder) = start(driver);
    server.inject(ScriptedFault::delay(Duration::from_secs(10)).always()).unwrap();
    let store = builder
        .with_client_options(ClientOptions::new().with_timeout(Duration::from_millis(50)))
        .with_retry(RetryConfig { max_retries: 1, ..RetryConfig::default() });
    let text = failure(store.build().unwrap().head(&"key".into()).await).to_string();
    assert!(text.contains("2 attempts"), "{text}");
}

async fn retries_end_at_their_count_or_their_time(driver: Driver) {
    let (server, builder) = start(driver);
    let backoff = BackoffConfig { base: 3.0, ..BackoffConfig::default() };
    for (max_retries, retry_timeout, attempts) in [(2, Duration::MAX, 3), (5, Duration::ZERO, 1)] {
        let failing = server.inject(ScriptedFault::error(500, "InternalError").always()).unwrap();
        let store = builder.clone().with_retry(RetryConfig { backoff: backoff.clone(), max_retries, retry_timeout });
        failure(store.build().unwrap().head(&"key".into()).await);
        assert_eq!(failing.hits(), attempts);
        server.clear_faults();
    }
}

async fn a_signed_url_accepts_the_charges_once(driver: Driver) {
    let store = builder("http://127.0.0.1:1", "test", driver).with_request_payer(true).build().unwrap();
    let url = store.signed_url(Method::GET, &"key".into(), Duration::from_secs(9)).await.unwrap();
    assert_eq!(url.as_str().matches("x-amz-request-payer=requester").count(), 1, "{url}");
}
