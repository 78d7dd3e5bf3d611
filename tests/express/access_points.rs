//! ARNs in place of buckets, and SigV4a.

use crate::signature;
use crate::stand_ins::{Cloud, assert_error, last, url, verifying};
use crate::support::scripted::Scripted;
use crate::support::{builder, on_both_drivers};
use objring::{Credentials, Driver, ErrorKind, Location};

const POINT: &str = "arn:aws:s3:eu-west-1:123456789012:accesspoint/reports";
const MULTI_REGION: &str = "arn:aws:s3::123456789012:accesspoint/mfzwi23gnjvgw.mrap";

on_both_drivers!(
    an_access_point_has_its_own_host_and_region,
    a_multi_region_access_point_is_signed_for_all_regions,
    sigv4a_agrees_with_aws_sigv4_for_many_keys,
    a_custom_endpoint_is_never_left,
);

#[test]
fn an_arn_stands_in_place_of_a_bucket() {
    for arn in [POINT, MULTI_REGION, &POINT.replace('/', ":")] {
        for (rest, key) in [("", ""), ("/", ""), ("/a:b/c", "a:b/c"), ("//accesspoint/", "/accesspoint/")] {
            let location: Location = format!("s3://{arn}{rest}").parse().unwrap();
            assert_eq!((location.bucket(), location.key()), (arn, key));
            assert_eq!(location, Location::new(arn, key).unwrap());
            assert_eq!(location, location.to_string().parse().unwrap());
        }
    }
    assert_eq!("s3://arn:ceph/key".parse::<Location>().unwrap().bucket(), "arn:ceph", "Ceph's tenant:bucket");
}

#[test]
fn any_other_arn_is_refused() {
    for (arn, reason) in [
        ("arn:aws:s3-outposts:eu-west-1:123456789012:outpost/op-1/accesspoint/a", "not supported"),
        ("arn:aws:s3-object-lambda:eu-west-1:123456789012:accesspoint/a", "not supported"),
        ("arn:aws:s3express:us-west-2:123456789012:bucket/a--usw2-az1--x-s3", "ends in --x-s3"),
        ("arn:aws:s3:::bucket", "accesspoint/NAME"),
        ("arn:aws:s3", "accesspoint/NAME"),
        ("arn:aws:s3:eu-west-1:123456789012:accesspoint/", "accesspoint/NAME"),
        ("arn:aws:s3:eu-west-1::accesspoint/a", "accesspoint/NAME"),
        ("arn:aws:s3:other.test#:123456789012:accesspoint/a", "accesspoint/NAME"),
        ("arn:aws:s3:eu-west-1:123456789012:accesspoint/a.b", "accesspoint/NAME"),
        ("arn:aws:s3::123456789012:accesspoint/a\r\nb", "accesspoint/NAME"),
    ] {
        assert_error(&Location::new(arn, "key").unwrap_err(), ErrorKind::InvalidInput, reason);
        assert_error(&format!("s3://{arn}/key").parse::<Location>().unwrap_err(), ErrorKind::InvalidInput, reason);
    }
}

async fn an_access_point_has_its_own_host_and_region(driver: Driver) {
    let cloud = Cloud::start(|request, peer| match request.path() {
        "/moved" => peer.reply(301, &[("x-amz-bucket-region", "us-east-1")], ""),
        _ => verifying(request, peer),
    });
    let client = cloud.builder(driver).build().unwrap();
    assert_eq!(client.get((POINT, "moved")).await.unwrap_err().status(), Some(301));
    client.get(format!("s3://{POINT}/a/b")).await.unwrap();
    let request = last(&cloud.server);
    assert_eq!(url(&request), "reports-123456789012.s3-accesspoint.eu-west-1.amazonaws.com/a/b");
    assert_eq!((&*signature::scope(&request), request.number), ("eu-west-1/s3", 1));

    client.copy((POINT, "a b"), "s3://bucket/copy").await.unwrap();
    let source = format!("{}/object/a%20b", POINT.replace(':', "%3A"));
    assert_eq!(last(&cloud.server).header("x-amz-copy-source"), Some(&*source));

    let in_china = "s3://arn:aws-cn:s3:cn-north-1:123456789012:accesspoint/reports/key";
    assert_error(&client.get(in_china).await.unwrap_err(), ErrorKind::InvalidInput, "partition aws-cn");
}

async fn a_multi_region_access_point_is_signed_for_all_regions(driver: Driver) {
    let cloud = Cloud::start(verifying);
    let client = cloud.builder(driver).build().unwrap();
    client.put((MULTI_REGION, "a b"), "hello").await.unwrap();
    let request = last(&cloud.server);
    assert_eq!(url(&request), "mfzwi23gnjvgw.mrap.accesspoint.s3-global.amazonaws.com/a%20b");
    assert_eq!((&*signature::scope(&request), request.header("x-amz-region-set")), ("s3", Some("*")));
    assert!(!signature::is_valid(&request, "another secret"));
}

async fn sigv4a_agrees_with_aws_sigv4_for_many_keys(driver: Driver) {
    const PIECES: &[&str] = &["a", "Z", "/", "/../", " ", "+", "%2F", "=", "&", "?", "~", "*", "é"];
    let server = Scripted::start(|_, peer| peer.reply(200, &[], ""));
    let first = builder(&server.url(), driver).build().unwrap();
    for seed in 0..200 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut text = || (0..random.usize(1..8)).map(|_| *random.choice(PIECES).unwrap()).collect::<String>();
        let (secret, object) = (format!("s{}t", text()), (MULTI_REGION, text()));
        let keys = Credentials::new(format!("KEY{seed}"), &secret).session_token(["", "to/ken+="][seed as usize % 2]);
        let tenant = objring::Client::builder().endpoint(server.url()).share_with(&first).probe_server(false);
        let client = tenant.credentials(keys).build().unwrap();

        client.get(object.clone()).version(text()).header("x-amz-expected-bucket-owner", "1").await.unwrap();
        assert!(signature::is_valid(&last(&server), &secret), "seed {seed}");
        let presigned = signature::presigned(&client.presign(object).query("response-x", text()).await.unwrap());
        assert!(signature::is_valid(&presigned, &secret), "seed {seed}");
        assert_eq!(presigned.query("X-Amz-Region-Set"), Some("%2A"));
    }
}

async fn a_custom_endpoint_is_never_left(driver: Driver) {
    let server = Scripted::start(verifying);
    let address = server.address();
    let in_path = |arn: &str| format!("{address}/{}/key", arn.replace(':', "%3A").replace('/', "%2F"));
    for (endpoint, arn, expected) in [
        ("http://store.test", POINT, "reports-123456789012.store.test/key".to_owned()),
        ("http://store.test", MULTI_REGION, "mfzwi23gnjvgw.mrap.store.test/key".to_owned()),
        (&server.url(), POINT, in_path(POINT)),
        (&server.url(), MULTI_REGION, in_path(MULTI_REGION)),
    ] {
        let client = builder(endpoint, driver).resolver(move |_, _| Ok(vec![address])).build().unwrap();
        client.get((arn, "key")).await.unwrap();
        assert_eq!(url(&last(&server)), expected);
    }
}
