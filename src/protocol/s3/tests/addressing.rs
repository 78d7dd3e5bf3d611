//! S3 URLs, endpoints, and the host and path that they give.

use crate::protocol::s3::address::{Addressing, Endpoint, check_region};
use crate::{ErrorKind, Location};

const AWS: Endpoint = Endpoint::Aws { fips: false, dual_stack: false };

fn url(endpoint: &Endpoint, bucket: &str, region: &str, addressing: Addressing) -> String {
    let address = endpoint.address(bucket, region, addressing);
    format!("{}://{}{}", address.origin.scheme(), address.authority, address.path("key"))
}

#[test]
fn endpoints_are_taken_as_users_type_them() {
    for (typed, connects_to, expected) in [
        ("http://localhost:9000", "localhost:9000", "http://localhost:9000/bucket/key"),
        (" HTTP://LocalHost:9000/\n", "localhost:9000", "http://localhost:9000/bucket/key"),
        ("http://minio_1:80", "minio_1:80", "http://minio_1/bucket/key"),
        ("https://store.example", "store.example:443", "https://store.example/bucket/key"),
        ("https://store.example:80", "store.example:80", "https://store.example:80/bucket/key"),
        ("https://store.example:8443/Base/v1//", "store.example:8443", "https://store.example:8443/Base/v1/bucket/key"),
        ("http://store/é/a%20b/{c}", "store:80", "http://store/%C3%A9/a%20b/%7Bc%7D/bucket/key"),
        ("http://store/a\u{85}/", "store:80", "http://store/a%C2%85/bucket/key"),
        ("http://0:9000", "0:9000", "http://0:9000/bucket/key"),
        ("http://[::1]:9000", "[::1]:9000", "http://[::1]:9000/bucket/key"),
        ("http://[FD00::80]", "[fd00::80]:80", "http://[fd00::80]/bucket/key"),
        (
            "https://storage.googleapis.com",
            "bucket.storage.googleapis.com:443",
            "https://bucket.storage.googleapis.com/key",
        ),
        (
            "http://s3-1.r.elb.amazonaws.com",
            "s3-1.r.elb.amazonaws.com:80",
            "http://s3-1.r.elb.amazonaws.com/bucket/key",
        ),
        ("http://ec2-1.r.amazonaws.com", "ec2-1.r.amazonaws.com:80", "http://ec2-1.r.amazonaws.com/bucket/key"),
        ("http://s3-r.amazonaws.com", "bucket.s3-r.amazonaws.com:80", "http://bucket.s3-r.amazonaws.com/key"),
        ("https://notamazonaws.com", "notamazonaws.com:443", "https://notamazonaws.com/bucket/key"),
    ] {
        let endpoint = Endpoint::parse(typed).unwrap();
        assert_eq!(endpoint.address("bucket", "auto", Addressing::Auto).origin.to_string(), connects_to);
        assert_eq!(url(&endpoint, "bucket", "auto", Addressing::Auto), expected);
    }
}

#[test]
fn bad_endpoints_are_refused_without_showing_a_password() {
    let hosts = [
        "",
        ":9000",
        "h:",
        "h:65536",
        "h:x",
        "h:+80",
        "::1",
        "[::1",
        "[]",
        "[h]",
        "a b",
        "h?a",
        "h/#a",
        "me:hunter2@h",
    ];
    let urls = hosts.map(|host| format!("http://{host}"));
    for typed in urls.iter().map(String::as_str).chain(["", "localhost:9000", "s3://bucket", "me:hunter2@h"]) {
        let error = Endpoint::parse(typed).expect_err(typed);
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(!error.to_string().contains("hunter2"));
    }
}

#[test]
fn aws_hosts_follow_the_region_and_the_settings() {
    for (fips, dual_stack, region, host) in [
        (false, false, "us-east-1", "s3.us-east-1.amazonaws.com"),
        (false, true, "eu-west-1", "s3.dualstack.eu-west-1.amazonaws.com"),
        (true, true, "us-gov-west-1", "s3-fips.dualstack.us-gov-west-1.amazonaws.com"),
        (false, false, "cn-north-1", "s3.cn-north-1.amazonaws.com.cn"),
        (false, false, "eusc-de-east-1", "s3.eusc-de-east-1.amazonaws.eu"),
        (false, false, "us-isob-east-1", "s3.us-isob-east-1.sc2s.sgov.gov"),
    ] {
        let endpoint = Endpoint::Aws { fips, dual_stack };
        assert_eq!(url(&endpoint, "bucket", region, Addressing::Auto), format!("https://bucket.{host}/key"));
        assert_eq!(url(&endpoint, "bucket", region, Addressing::Path), format!("https://{host}/bucket/key"));
    }
}

#[test]
fn a_bucket_goes_in_the_host_only_where_it_can() {
    for bucket in ["my.bucket", "Legacy", "under_score", &"b".repeat(64)] {
        assert_eq!(url(&AWS, bucket, "r", Addressing::VirtualHost), format!("https://s3.r.amazonaws.com/{bucket}/key"));
    }
    let hosted = |typed, bucket| url(&Endpoint::parse(typed).unwrap(), bucket, "r", Addressing::VirtualHost);
    assert_eq!(hosted("http://store:9000", "my.bucket"), "http://my.bucket.store:9000/key");
    assert_eq!(hosted("http://127.0.0.1", "bucket"), "http://127.0.0.1/bucket/key");
    assert_eq!(hosted("http://[::1]", "bucket"), "http://[::1]/bucket/key");
}

#[test]
fn a_key_is_encoded_once_and_never_normalised() {
    let [hosted, in_path] = [Addressing::Auto, Addressing::Path].map(|style| AWS.address("bucket", "r", style));
    assert_eq!([hosted.path(""), in_path.path("")], ["/", "/bucket"]);
    for (key, path) in [
        ("/x/../y//", "//x/../y//"),
        ("1 +%20", "/1%20%2B%2520"),
        ("q?=&#*", "/q%3F%3D%26%23%2A"),
        ("ü\n-_.~", "/%C3%BC%0A-_.~"),
    ] {
        assert_eq!([hosted.path(key), in_path.path(key)], [path.to_owned(), format!("/bucket{path}")]);
    }
}

#[test]
fn a_region_cannot_change_the_host() {
    assert_eq!(check_region(" eu-west-1\n").unwrap(), "eu-west-1");
    for region in ["", "other.example/", "a:1", "a\r\nb", &"r".repeat(64)] {
        assert!(check_region(region).is_err(), "{region}");
    }
}

#[test]
fn an_s3_url_keeps_its_key_as_typed() {
    for (url, key) in [("s3://b.1", ""), ("S3://b.1/", ""), ("s3://b.1//a/../%20+ ?x#y ", "/a/../%20+ ?x#y ")] {
        let location: Location = url.parse().unwrap();
        assert_eq!((location.bucket(), location.key()), ("b.1", key));
        assert_eq!(location.to_string(), format!("s3://b.1/{key}"));
    }
    for url in
        ["", "b/key", "s3:/b/key", "s3://", "s3:///key", "s3://../key", "s3://b c/key", "s3://b:9000/key", "s3:/é"]
    {
        assert_eq!(url.parse::<Location>().unwrap_err().kind(), ErrorKind::InvalidInput, "{url}");
    }
    assert!(Location::new("b", &"é".repeat(512)).is_ok());
    assert_eq!(Location::new("b", &"é".repeat(513)).unwrap_err().kind(), ErrorKind::LimitExceeded);
}
