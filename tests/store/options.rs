//! Every option of object_store's S3 builder is honoured, or refused by its name.

use crate::support::bucket::{Bucket, Call, KEY};
use crate::support::on_both_drivers;
use crate::support::scripted::Scripted;
use crate::{builder, failure};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AwsCredential;
use object_store::path::Path;
use object_store::signer::{Method, Signer};
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, StaticCredentialProvider, TagSet};
use objring::store::{AmazonS3, AmazonS3Builder};
use objring::{Client, Driver};
use std::sync::Arc;
use std::time::Duration;

on_both_drivers!(
    what_cannot_be_honoured_is_refused_by_name,
    a_wrong_value_is_named,
    urls_and_endpoints_lead_to_the_same_hosts,
    options_reach_the_requests_that_need_them,
    a_customer_key_goes_on_reads_writes_and_both_sides_of_a_copy,
    features_can_be_switched_off,
    keys_come_from_a_provider_or_not_at_all,
    timeouts_retries_and_a_proxy_apply,
);

const NOWHERE: &str = "http://127.0.0.1:1";

fn configured(builder: AmazonS3Builder, options: &[(&str, &str)]) -> object_store::Result<AmazonS3> {
    options.iter().fold(builder, |builder, (name, value)| builder.with_config(name.parse().unwrap(), *value)).build()
}

fn on(bucket: &Bucket, driver: Driver, options: &[(&str, &str)]) -> AmazonS3 {
    configured(builder(&bucket.server.url(), "bucket", driver), options).unwrap()
}

async fn what_cannot_be_honoured_is_refused_by_name(driver: Driver) {
    let keyless = || builder(NOWHERE, "bucket", driver).with_access_key_id("").with_secret_access_key("");
    for (name, value) in [
        ("allow_invalid_certificates", "true"),
        ("checksum_algorithm", "sha256"),
        ("container_authorization_token_file", "/hush"),
        ("container_credentials_full_uri", NOWHERE),
        ("container_credentials_relative_uri", "/hush"),
        ("copy_if_not_exists", "header: hush: *"),
        ("disable_system_certificates", "true"),
        ("endpoint_url_sts", NOWHERE),
        ("http2_keep_alive_interval", "5s"),
        ("http2_keep_alive_timeout", "5s"),
        ("http2_keep_alive_while_idle", "true"),
        ("http2_max_frame_size", "16384"),
        ("http2_only", "true"),
        ("imdsv1_fallback", "true"),
        ("metadata_endpoint", NOWHERE),
        ("pool_idle_timeout", "5s"),
        ("pool_max_idle_per_host", "5"),
        ("proxy_ca_certificate", "hush"),
        ("randomize_addresses", "false"),
        ("role_arn", "hush"),
        ("role_session_name", "hush"),
        ("sse_kms_key_id", "hush"),
        ("virtual_hosted_style_request", "true"),
        ("web_identity_token_file", "/hush"),
    ] {
        let error = failure(configured(keyless(), &[(name, value)]));
        let text = error.to_string();
        assert!(matches!(error, Error::NotSupported { .. }) && text.contains(name) && !text.contains("hush"), "{text}");
    }
    let as_they_are =
        [("http1_only", "TRUE"), ("s3_express", "off"), ("randomize_addresses", "1"), ("role_arn", "unused")];
    configured(builder(NOWHERE, "bucket", driver), &as_they_are).unwrap();
}

async fn a_wrong_value_is_named(driver: Driver) {
    for (name, value, said) in [
        ("allow_http", "false", "AWS_ALLOW_HTTP"),
        ("skip_signature", "maybe", "skip_signature is 'maybe'"),
        ("timeout", "soon", "timeout is 'soon'"),
        ("user_agent", "a\r\nx-injected: b", "user_agent"),
        ("secret_access_key", "", "only one of"),
        ("server_side_encryption", "sse-c", "32 bytes"),
        ("s3_express", "true", "needs a directory bucket"),
        ("bucket", "", "no bucket"),
        ("bucket", "a/b", "not a bucket name"),
    ] {
        let text = failure(configured(builder(NOWHERE, "bucket", driver), &[(name, value)])).to_string();
        assert!(text.contains(said), "{text}");
    }
    let builder = builder(NOWHERE, "bucket", driver).with_url("https://me:hush@example.com/bucket");
    assert!(!format!("{builder:?}").contains(crate::support::SECRET));
    assert!(!failure(builder.build()).to_string().contains("hush"));
}

#[test]
fn the_default_region_is_read_back_until_a_region_is_set() {
    let region = "region".parse().unwrap();
    let builder = AmazonS3Builder::new().with_config("default_region".parse().unwrap(), "default");
    assert_eq!(builder.get_config_value(&region).as_deref(), Some("default"));
    assert_eq!(builder.with_region("set").get_config_value(&region).as_deref(), Some("set"));
}

/// Presigning shows the host, and sends nothing.
async fn urls_and_endpoints_lead_to_the_same_hosts(driver: Driver) {
    let hosted = [("endpoint", "https://b.store.test/"), ("virtual_hosted_style_request", "true")];
    let dual_stack_in = |region| [("region", region), ("use_dualstack_endpoint", "true")];
    let express = [("s3_express", "true"), ("virtual_hosted_style_request", "false")];
    let cases: [(_, &[_], _); 15] = [
        (" S3://b/ignored/\n", &[("default_region", "r")], "b.s3.r.amazonaws.com"),
        ("s3a://b", &[("region", "r"), ("default_region", "other")], "b.s3.r.amazonaws.com"),
        ("s3://b", &[("virtual_hosted_style_request", "false")], "s3.us-east-1.amazonaws.com/b"),
        ("https://s3.r.amazonaws.com/b", &[], "b.s3.r.amazonaws.com"),
        ("https://b.s3.amazonaws.com", &[], "b.s3.us-east-1.amazonaws.com"),
        ("https://a.b.s3.r.amazonaws.com/x", &[], "s3.r.amazonaws.com/a.b"),
        ("https://b.s3.dualstack.r.amazonaws.com", &[], "b.s3.dualstack.r.amazonaws.com"),
        ("https://me.r2.cloudflarestorage.com/b", &[], "me.r2.cloudflarestorage.com/b"),
        ("s3://b", &dual_stack_in("cn-north-1"), "b.s3.dualstack.cn-north-1.amazonaws.com.cn"),
        ("s3://b", &dual_stack_in("aws-global"), "b.s3.dualstack.us-east-1.amazonaws.com"),
        ("s3://b", &dual_stack_in("fips-us-east-2"), "b.s3-fips.dualstack.us-east-2.amazonaws.com"),
        ("s3://b--use1-az4--x-s3", &express, "b--use1-az4--x-s3.s3express-use1-az4.us-east-1.amazonaws.com"),
        (
            "s3://b--use1-az4--x-s3",
            &dual_stack_in("r"),
            "b--use1-az4--x-s3.s3express-use1-az4.dualstack.r.amazonaws.com",
        ),
        ("s3://b", &hosted, "b.store.test"),
        ("s3://b", &[("endpoint", "https://all.test"), ("aws_endpoint_url_s3", "https://s3.test")], "s3.test/b"),
    ];
    for (url, options, expected) in cases {
        let builder = AmazonS3Builder::new().with_client(Client::builder().driver(driver)).with_skip_signature(true);
        let store = configured(builder.with_url(url), options).unwrap();
        let signed = store.signed_url(Method::GET, &"key".into(), Duration::from_secs(9)).await.unwrap();
        assert_eq!(signed.as_str(), format!("https://{expected}/key"));
    }
}

async fn use_every_call(store: &AmazonS3) {
    let (path, copy, mut tags) = (Path::from(KEY), Path::from("copy"), TagSet::default());
    tags.push("a b", "c&d");
    store.put_opts(&path, "bytes".into(), tags.into()).await.unwrap();
    store.put_multipart(&copy).await.unwrap().complete().await.unwrap();
    store.copy(&path, &copy).await.unwrap();
    store.get(&copy).await.unwrap();
    let listed = store.list(None).map_ok(|meta| meta.location).boxed();
    assert_eq!(store.delete_stream(listed).try_collect::<Vec<_>>().await.unwrap(), [copy, path]);
}

/// The calls, in their order, that carried `header` with this value.
fn carriers(bucket: &Bucket, header: &str, value: &str) -> Vec<Call> {
    use Call::*;
    let carried = |call: &Call| bucket.requests(*call).iter().any(|request| request.header(header) == Some(value));
    [Put, Create, Part, Complete, Head, Copy, Get, List, DeleteMany].into_iter().filter(carried).collect()
}

async fn options_reach_the_requests_that_need_them(driver: Driver) {
    let bucket = Bucket::start(driver);
    let options = [
        ("user_agent", "mine/1"),
        ("aws_request_payer", "requester"),
        ("token", "temporary"),
        ("default_content_type", "text/mine"),
        ("server_side_encryption", "AWS:KMS"),
        ("sse_kms_key_id", "key"),
        ("sse_bucket_key_enabled", "yes"),
        ("unsigned_payload", "false"),
        ("checksum_algorithm", "CRC64NVME"),
    ];
    use_every_call(&on(&bucket, driver, &options)).await;
    for (header, value) in
        [("user-agent", "mine/1"), ("x-amz-request-payer", "requester"), ("x-amz-security-token", "temporary")]
    {
        let lacking: Vec<_> =
            bucket.server.requests().into_iter().filter(|one| one.header(header) != Some(value)).collect();
        assert!(lacking.is_empty(), "{lacking:?}");
    }
    for (suffix, value) in [("", "aws:kms"), ("-aws-kms-key-id", "key"), ("-bucket-key-enabled", "true")] {
        let header = format!("x-amz-server-side-encryption{suffix}");
        assert_eq!(carriers(&bucket, &header, value), [Call::Put, Call::Create, Call::Copy]);
    }
    assert_eq!(carriers(&bucket, "content-type", "text/mine"), [Call::Put, Call::Create]);
    assert_eq!(carriers(&bucket, "x-amz-tagging", "a+b=c%26d"), [Call::Put]);
    assert_eq!(carriers(&bucket, "x-amz-content-sha256", "UNSIGNED-PAYLOAD"), []);
}

async fn a_customer_key_goes_on_reads_writes_and_both_sides_of_a_copy(driver: Driver) {
    use Call::*;
    let (bucket, key) = (Bucket::start(driver), "A".repeat(43) + "=");
    use_every_call(&builder(&bucket.server.url(), "bucket", driver).with_ssec_encryption(&key).build().unwrap()).await;
    let sent = carriers(&bucket, "x-amz-server-side-encryption-customer-key", &key);
    assert_eq!(sent, [Put, Create, Part, Complete, Head, Copy, Get]);
    assert_eq!(carriers(&bucket, "x-amz-copy-source-server-side-encryption-customer-key", &key), [Copy]);
}

async fn features_can_be_switched_off(driver: Driver) {
    let bucket = Bucket::start(driver);
    let options = [("disable_tagging", "true"), ("disable_bulk_delete", "true"), ("conditional_put", "disabled")];
    let store = on(&bucket, driver, &options);
    use_every_call(&store).await;
    assert_eq!(bucket.requests(Call::Put)[0].header("x-amz-tagging"), None);
    assert_eq!((bucket.count(Call::Delete), bucket.count(Call::DeleteMany)), (2, 0));
    let created = store.put_opts(&KEY.into(), "bytes".into(), PutMode::Create.into()).await;
    assert!(matches!(failure(created), Error::NotImplemented { .. }));

    let many = stream::iter(["a", "b"]).map(|key| Ok(key.into())).boxed();
    on(&bucket, driver, &[]).delete_stream(many).try_collect::<Vec<_>>().await.unwrap();
    assert_eq!(bucket.count(Call::DeleteMany), 1);
}

async fn keys_come_from_a_provider_or_not_at_all(driver: Driver) {
    let bucket = Bucket::start(driver).holding(10);
    let keys = AwsCredential { key_id: "PROVIDED".into(), secret_key: "secret".into(), token: None };
    let provided =
        builder(&bucket.server.url(), "bucket", driver).with_credentials(Arc::new(StaticCredentialProvider::new(keys)));
    provided.clone().build().unwrap().head(&KEY.into()).await.unwrap();
    provided.with_skip_signature(true).build().unwrap().head(&KEY.into()).await.unwrap();
    let heads = bucket.requests(Call::Head);
    assert!(heads[0].header("authorization").unwrap().contains("Credential=PROVIDED/"));
    assert_eq!(heads[1].header("authorization"), None);
}

async fn timeouts_retries_and_a_proxy_apply(driver: Driver) {
    let (silent, path) = (Scripted::start(|_, peer| peer.stay_silent()), Path::from(KEY));
    let twice =
        builder(&silent.url(), "bucket", driver).with_retry(RetryConfig { max_retries: 1, ..Default::default() });
    for name in ["timeout", "read_timeout"] {
        let text = failure(configured(twice.clone(), &[(name, "50ms")]).unwrap().head(&path).await).to_string();
        assert!(text.contains("2 attempts"), "{text}");
    }
    twice.with_retry(RetryConfig { max_retries: usize::MAX, ..Default::default() }).build().unwrap();

    let proxy = Scripted::start(|_, peer| peer.reply(200, &[], ""));
    let proxied = builder(NOWHERE, "bucket", driver).with_proxy_url(proxy.url());
    proxied.clone().build().unwrap().head(&path).await.unwrap();
    assert_eq!(proxy.requests()[0].target, format!("{NOWHERE}/bucket/object"));
    let direct = proxied.with_endpoint(proxy.url()).with_proxy_excludes("127.0.0.1");
    direct.build().unwrap().head(&path).await.unwrap();
    assert_eq!(proxy.requests()[1].target, "/bucket/object");
}
