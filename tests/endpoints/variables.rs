//! Settings from environment variables.

use crate::child::{CHECKSUMS_IN_CODE, RESOLVE_TO, Sandbox, UPLOAD};
use crate::signature;
use crate::stand_ins::{Cloud, hello, last_url, tunnelling_proxy};
use crate::support::on_both_drivers;
use crate::support::scripted::{Request, Scripted};
use crate::support::tls::{Authority, Manner, https_url};
use objring::Driver;

on_both_drivers!(
    keys_region_and_endpoint_are_read,
    empty_variables_count_as_unset,
    a_wrong_value_names_its_variable,
    fips_and_dual_stack_change_the_host,
    roots_come_from_the_system_or_from_a_bundle,
    proxies_are_read_in_both_letter_cases,
    no_proxy_is_read_in_both_letter_cases,
    an_unusable_proxy_is_not_bypassed,
    a_socks_proxy_beside_an_http_proxy_is_left_to_others,
    the_older_name_of_the_token_comes_first,
    a_secret_alone_is_no_identity,
    a_name_that_is_no_region_is_not_signed_for,
    checksums_are_turned_off_unless_code_turns_them_on,
    the_bundle_of_pythons_requests_comes_last,
);

async fn keys_region_and_endpoint_are_read(driver: Driver) {
    let sandbox = Sandbox::enter(driver).await;
    let run =
        || sandbox.run().with_keys().set("AWS_DEFAULT_REGION", "second").set("AWS_ENDPOINT_URL", "http://all.test");
    let first = run().set("AWS_REGION", "first\r").set("AWS_SESSION_TOKEN", "hush-token\n");
    let request = first.signs_as("FROM_VARIABLES", "hush-variables");
    assert_eq!((signature::region(&request), request.header("x-amz-security-token")), ("first", Some("hush-token")));
    assert_eq!(request.header("host").unwrap(), sandbox.s3.address().to_string());
    let request = run().unset("AWS_ENDPOINT_URL_S3").request();
    assert_eq!((signature::region(&request), request.header("host")), ("second", Some("all.test")));
}

async fn empty_variables_count_as_unset(driver: Driver) {
    let sandbox = Sandbox::enter(driver).await;
    let names = "REGION PROFILE SESSION_TOKEN ENDPOINT_URL_S3 CA_BUNDLE MAX_ATTEMPTS USE_FIPS_ENDPOINT";
    let run = names.split(' ').fold(sandbox.run().with_keys(), |run, name| run.set(&format!("AWS_{name}"), ""));
    let request = run.set("AWS_ENDPOINT_URL", sandbox.s3.url()).set("http_proxy", "").request();
    assert_eq!((signature::region(&request), request.header("x-amz-security-token")), ("us-east-1", None));
}

async fn a_wrong_value_names_its_variable(driver: Driver) {
    let sandbox = Sandbox::enter(driver).await;
    for (name, value) in [
        ("AWS_MAX_ATTEMPTS", "many"),
        ("AWS_REQUEST_CHECKSUM_CALCULATION", "never"),
        ("AWS_RESPONSE_CHECKSUM_VALIDATION", "false"),
        ("AWS_SECRET_ACCESS_KEY", ""),
    ] {
        sandbox.run().with_keys().set(name, value).fails_with(&[name]);
    }
}

async fn fips_and_dual_stack_change_the_host(driver: Driver) {
    let (sandbox, cloud) = (Sandbox::enter(driver).await, Cloud::start(hello));
    for (fips, dual_stack, service) in [("True", "false", "s3-fips"), ("", "TRUE", "s3.dualstack")] {
        let run = sandbox.run().with_keys().set("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true");
        let run =
            run.set(RESOLVE_TO, cloud.server.address().to_string()).set("AWS_CA_BUNDLE", cloud.authority.bundle());
        run.set("AWS_USE_FIPS_ENDPOINT", fips).set("AWS_USE_DUALSTACK_ENDPOINT", dual_stack).succeeds();
        assert_eq!(last_url(&cloud.server), format!("bucket.{service}.us-east-1.amazonaws.com/key"));
    }
}

async fn roots_come_from_the_system_or_from_a_bundle(driver: Driver) {
    let (sandbox, authority, other) = (Sandbox::enter(driver).await, Authority::generate(), Authority::generate());
    let server = authority.serve(Manner::default(), hello);
    let run = || sandbox.run().with_keys().set("AWS_ENDPOINT_URL_S3", https_url(&server));
    run().set("SSL_CERT_FILE", authority.bundle()).succeeds();
    run().set("SSL_CERT_FILE", other.bundle()).fails_with(&["UnknownIssuer"]);
    run().set("SSL_CERT_FILE", authority.bundle()).set("AWS_CA_BUNDLE", other.bundle()).fails_with(&["UnknownIssuer"]);
}

async fn proxies_are_read_in_both_letter_cases(driver: Driver) {
    let (sandbox, authority) = (Sandbox::enter(driver).await, Authority::generate());
    let secure = authority.serve(Manner::default(), hello);
    let (http, https) = (sandbox.s3.url(), https_url(&secure));
    let cases = [
        ("http_proxy", "HTTP_PROXY", &http, 1),
        ("HTTP_PROXY", "http_proxy", &http, 1),
        ("https_proxy", "HTTPS_PROXY", &https, 1),
        ("HTTPS_PROXY", "https_proxy", &https, 1),
        ("all_proxy", "ALL_PROXY", &https, 1),
        ("ALL_PROXY", "all_proxy", &http, 1),
        ("HTTPS_PROXY", "https_proxy", &http, 0),
        ("HTTP_PROXY", "http_proxy", &https, 0),
    ];
    for (name, empty, endpoint, proxied) in cases {
        let proxy = tunnelling_proxy(secure.address());
        let run =
            sandbox.run().with_keys().set("AWS_ENDPOINT_URL_S3", endpoint).set("AWS_CA_BUNDLE", authority.bundle());
        run.set(name, proxy.address().to_string()).set(empty, "").succeeds();
        assert_eq!(proxy.requests().len(), proxied, "{name} for {endpoint}");
    }
}

async fn no_proxy_is_read_in_both_letter_cases(driver: Driver) {
    let (sandbox, proxy) = (Sandbox::enter(driver).await, Scripted::start(hello));
    for (name, value) in [("NO_PROXY", "a.test,127.0.0.1"), ("no_proxy", "127.0.0.1"), ("REQUEST_METHOD", "GET")] {
        sandbox.run().with_keys().set("HTTP_PROXY", proxy.url()).set(name, value).request();
    }
    assert_eq!(proxy.connections_accepted(), 0);
}

async fn an_unusable_proxy_is_not_bypassed(driver: Driver) {
    let sandbox = Sandbox::enter(driver).await;
    for url in ["socks5://u:hush@127.0.0.1:1", "http://u:hush @127.0.0.1:1"] {
        sandbox.run().with_keys().set("ALL_PROXY", url).fails_with(&["Proxy", "the proxy's URL"]);
    }
    assert_eq!(sandbox.s3.connections_accepted(), 0);
}

async fn a_socks_proxy_beside_an_http_proxy_is_left_to_others(driver: Driver) {
    let (sandbox, proxy) = (Sandbox::enter(driver).await, Scripted::start(hello));
    let run = || sandbox.run().with_keys().set("all_proxy", "socks5://127.0.0.1:1");
    run().set("https_proxy", proxy.url()).request();
    run().set("http_proxy", format!("//{}", proxy.address())).succeeds();
    assert_eq!(proxy.requests().len(), 1);
}

async fn the_older_name_of_the_token_comes_first(driver: Driver) {
    let sandbox = Sandbox::enter(driver).await;
    let run = sandbox.run().with_keys().set("AWS_SECURITY_TOKEN", "hush-older").set("AWS_SESSION_TOKEN", "hush-newer");
    assert_eq!(run.request().header("x-amz-security-token"), Some("hush-older"));
}

async fn a_secret_alone_is_no_identity(driver: Driver) {
    Sandbox::enter(driver).await.run().with_keys().unset("AWS_ACCESS_KEY_ID").fails_with(&["no credentials"]);
}

async fn a_name_that_is_no_region_is_not_signed_for(driver: Driver) {
    let sandbox = Sandbox::enter(driver).await;
    for (name, region) in [("aws-global", "us-east-1"), ("us-gov-west-1-fips", "us-gov-west-1")] {
        assert_eq!(signature::region(&sandbox.run().with_keys().set("AWS_REGION", name).request()), region);
    }
}

/// Whether an upload carried a CRC, and whether a download asked for one.
pub fn checksums(requests: &[Request]) -> (bool, bool) {
    let sent = |method: &str, header: &str| {
        let request = requests.iter().find(|request| request.method == method && request.path() == "/bucket/key");
        request.unwrap().header(header).is_some()
    };
    (sent("PUT", "x-amz-checksum-crc64nvme"), sent("GET", "x-amz-checksum-mode"))
}

async fn checksums_are_turned_off_unless_code_turns_them_on(driver: Driver) {
    let sandbox = Sandbox::enter(driver).await;
    let (uploads, downloads) = ("AWS_REQUEST_CHECKSUM_CALCULATION", "AWS_RESPONSE_CHECKSUM_VALIDATION");
    let run = |name: &str| sandbox.run().with_keys().set(UPLOAD, "1").set(name, "WHEN_REQUIRED");
    assert_eq!(checksums(&run(uploads).requests()), (false, true));
    assert_eq!(checksums(&run(downloads).requests()), (true, false));
    let overruled = run(uploads).set(downloads, "when_required").set(CHECKSUMS_IN_CODE, "1");
    assert_eq!(checksums(&overruled.requests()), (true, true));
}

async fn the_bundle_of_pythons_requests_comes_last(driver: Driver) {
    let (sandbox, authority, other) = (Sandbox::enter(driver).await, Authority::generate(), Authority::generate());
    let server = authority.serve(Manner::default(), hello);
    let run = || {
        let run = sandbox.run().with_keys().set("AWS_ENDPOINT_URL_S3", https_url(&server));
        run.set("REQUESTS_CA_BUNDLE", authority.bundle())
    };
    run().succeeds();
    run().set("AWS_CA_BUNDLE", other.bundle()).fails_with(&["UnknownIssuer"]);
}
