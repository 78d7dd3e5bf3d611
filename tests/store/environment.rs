//! `from_env`, in a child process that has only the variables given here.

use crate::support::bucket::{Bucket, Call, KEY};
use crate::support::on_both_drivers;
use crate::support::scripted::Scripted;
use object_store::ObjectStoreExt;
use objring::store::AmazonS3Builder;
use objring::{Client, Driver};
use std::process::Command;

on_both_drivers!(the_variables_are_those_of_object_store);

const IN_CHILD: &str = "TEST_IN_CHILD";

async fn the_variables_are_those_of_object_store(driver: Driver) {
    if std::env::var_os(IN_CHILD).is_some() {
        let builder = AmazonS3Builder::from_env().with_client(Client::builder().driver(driver));
        let size = async { builder.build()?.head(&KEY.into()).await.map(|meta| meta.size) };
        return println!("outcome: {:?}", size.await.map_err(|error| error.to_string()));
    }
    let (bucket, home) = (Bucket::start(driver).holding(10), tempfile::tempdir().unwrap());
    let profile = home.path().join("credentials");
    std::fs::write(&profile, "[default]\naws_access_key_id = FROM_FILE\naws_secret_access_key = secret\n").unwrap();
    let run = |variables: &[(&str, &str)]| {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args([
            "--exact",
            "--nocapture",
            &format!("environment::the_variables_are_those_of_object_store::{driver}"),
        ]);
        child.env_clear().env(IN_CHILD, "1").env("AWS_EC2_METADATA_DISABLED", "true").env("HOME", home.path());
        child.env("AWS_SHARED_CREDENTIALS_FILE", &profile).env("AWS_ENDPOINT", bucket.server.url());
        child.envs([("AWS_BUCKET", "bucket"), ("AWS_ALLOW_HTTP", "True"), ("AWS_REGION", ""), ("AWS_OTHER", "x")]);
        String::from_utf8(child.envs(variables.iter().copied()).output().unwrap().stdout).unwrap()
    };
    let signer = || bucket.requests(Call::Head).pop().unwrap().header("authorization").unwrap().to_owned();

    let keys =
        [("AWS_ACCESS_KEY_ID", "FROM_VARIABLES"), ("AWS_SECRET_ACCESS_KEY", "secret"), ("AWS_DEFAULT_REGION", "far")];
    assert!(run(&keys).contains("outcome: Ok(10)"));
    assert!(signer().contains("Credential=FROM_VARIABLES/") && signer().contains("/far/s3/"));

    let document =
        r#"{"AccessKeyId":"FROM_CONTAINER","SecretAccessKey":"s","Token":"t","Expiration":"2999-01-01T00:00:00Z"}"#;
    let container = Scripted::start(move |_, peer| peer.reply(200, &[], document));
    assert!(run(&[("AWS_CONTAINER_CREDENTIALS_FULL_URI", &container.url())]).contains("outcome: Ok(10)"));
    assert!(signer().contains("Credential=FROM_CONTAINER/"), "the file is not one of object_store's sources");

    // The token must not go to the S3 endpoint. The proxy keeps the request for AWS on this machine.
    let (proxy, token) = (Scripted::start(|_, peer| peer.reply(403, &[], "")), profile.to_str().unwrap());
    let role = [("AWS_ROLE_ARN", "arn:aws:iam::1:role/r"), ("AWS_WEB_IDENTITY_TOKEN_FILE", token)];
    let (s3, proxy_url, before) = (bucket.server.url(), proxy.url(), bucket.server.requests().len());
    let said = run(&[role[0], role[1], ("AWS_ENDPOINT_URL", &s3), ("https_proxy", &proxy_url)]);
    assert_eq!(bucket.server.requests().len(), before, "{said}");
    assert_eq!(proxy.requests()[0].target, "sts.us-east-1.amazonaws.com:443");

    let ignored = [("AWS_ENDPOINT_URL_STS", s3.as_str()), ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true")];
    let said = run(&[role[0], role[1], ignored[0], ignored[1], ("https_proxy", &proxy_url)]);
    assert_eq!(bucket.server.requests().len(), before, "{said}");

    let said = run(&[keys[0], keys[1], ("AWS_RESPONSE_CHECKSUM_VALIDATION", "never")]);
    assert!(said.contains("AWS_RESPONSE_CHECKSUM_VALIDATION is 'never'"), "{said}");
    assert!(run(&[]).contains("no keys were given"));
    assert!(
        run(&[("AWS_HTTP2_ONLY", "true"), keys[0], keys[1]])
            .contains("cannot honour the option http2_only (AWS_HTTP2_ONLY)")
    );
}
