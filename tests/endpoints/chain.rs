//! The sources of the AWS credential chain, each against a stand-in on loopback.

use crate::child::{BUILD_ONLY, NAMED_PROFILE, Sandbox, UPLOAD};
use crate::signature;
use crate::stand_ins::{DeadPort, hello, tunnelling_proxy};
use crate::support::on_both_drivers;
use crate::support::scripted::{Peer, Request, Scripted};
use crate::support::tls::{Authority, Manner, https_url};
use objring::Driver;
use std::io;

const ROLE: &str = "arn:aws:iam::123456789012:role/reader";
const BASE: &str = "[profile base]\naws_access_key_id = BASE\naws_secret_access_key = hush-base\n";
const EXPIRY: &str = "2999-01-01T00:00:00Z";

on_both_drivers!(
    sources_come_in_the_order_of_the_aws_cli,
    roles_are_chained_but_not_in_a_circle,
    sts_and_single_sign_on_follow_the_rules_for_endpoints,
    a_role_is_assumed_at_the_first_request,
    a_broken_role_does_not_lead_to_another_identity,
    sts_honours_the_proxy_and_the_bundle,
    a_rotated_web_identity_token_is_read_again,
    single_sign_on_uses_the_cached_token,
    a_container_is_asked_without_the_proxy,
    instance_metadata_is_asked_without_the_proxy,
    the_instance_names_the_region_if_nothing_else_does,
    #[cfg(feature = "cli")]
    the_instances_region_is_that_of_a_new_bucket_and_a_presigned_url,
    no_credentials_is_one_line_with_the_causes,
);

fn role_profile(source: &str) -> String {
    format!("{BASE}[default]\nregion = eu-west-1\nrole_arn = {ROLE}\nexternal_id = outside\n{source}\n")
}

/// Gives the role to the key `BASE` or `FROM_METADATA`, and for a token that ends in a name, keys of that name.
fn sts(request: &Request, peer: &mut Peer) -> io::Result<()> {
    let form = String::from_utf8(peer.body()?.into()).unwrap();
    let field = |name: &str| form.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    let key_id = match field("WebIdentityToken") {
        Some(token) => token.trim_start_matches("hush-"),
        None if matches!(signature::key_id(request), "BASE" | "FROM_METADATA") && field("ExternalId").is_some() => {
            "ROLE"
        }
        None => {
            let error = "<Error><Code>AccessDenied</Code><Message>not this role</Message></Error>";
            return peer.reply(403, &[], format!("<ErrorResponse>{error}</ErrorResponse>"));
        }
    };
    let (action, secrets) = (field("Action").unwrap(), "<SecretAccessKey>hush-sts</SecretAccessKey>");
    let keys = format!("<AccessKeyId>{key_id}</AccessKeyId>{secrets}<SessionToken>hush-token</SessionToken>");
    let result = format!("<Credentials>{keys}<Expiration>{EXPIRY}</Expiration></Credentials>");
    peer.reply(200, &[], format!("<{action}Response><{action}Result>{result}</{action}Result></{action}Response>"))
}

fn metadata_keys() -> String {
    let keys = r#""AccessKeyId": "FROM_METADATA", "SecretAccessKey": "hush-metadata", "Token": "hush-token""#;
    format!(r#"{{"Code": "Success", {keys}, "Expiration": "{EXPIRY}"}}"#)
}

fn instance(request: &Request, peer: &mut Peer) -> io::Result<()> {
    match request.path() {
        "/latest/api/token" => peer.reply(200, &[("x-aws-ec2-metadata-token-ttl-seconds", "21600")], "hush-session"),
        "/latest/meta-data/iam/security-credentials/" => peer.reply(200, &[], "reader"),
        "/latest/meta-data/placement/availability-zone/" => peer.reply(200, &[], "us-west-2-lax-1a"),
        _ => peer.reply(200, &[], metadata_keys()),
    }
}

async fn sources_come_in_the_order_of_the_aws_cli(driver: Driver) {
    let (sandbox, sts, container) = (Sandbox::enter(driver).await, Scripted::start(sts), Scripted::start(instance));
    let run = || {
        sandbox.run().set("AWS_ENDPOINT_URL_STS", sts.url()).set("AWS_CONTAINER_CREDENTIALS_FULL_URI", container.url())
    };
    let keys = |id: &str| format!("aws_access_key_id = {id}\naws_secret_access_key = hush\n");
    run().signs_as("FROM_METADATA", "hush-metadata");
    sandbox.write(".boto", format!("[Credentials]\n{}", keys("BOTO")));
    run().signs_as("BOTO", "hush");
    let older = sandbox.write("ec2", "AWSAccessKeyId=EC2\nAWSSecretKey=hush\n");
    let run = || run().set("AWS_CREDENTIAL_FILE", &older);
    run().signs_as("EC2", "hush");
    let config = format!("[default]\n{}", keys("CONFIG"));
    sandbox.write(".aws/config", &config);
    run().signs_as("CONFIG", "hush");
    let process = r#"credential_process = echo '{"Version": 1, "AccessKeyId": "PROCESS", "SecretAccessKey": "hush"}'"#;
    sandbox.write(".aws/config", config + process);
    run().signs_as("PROCESS", "hush");
    sandbox.write(".aws/credentials", format!("[default]\n{}", keys("CREDENTIALS")));
    run().signs_as("CREDENTIALS", "hush");
    let run = || run().set("AWS_WEB_IDENTITY_TOKEN_FILE", sandbox.write("token", "hush-WEB"));
    run().fails_with(&["has no role", "AWS_ROLE_ARN"]);
    let run = || run().set("AWS_ROLE_ARN", ROLE);
    run().signs_as("WEB", "hush-sts");
    run().set(NAMED_PROFILE, "default").signs_as("CREDENTIALS", "hush");
    sandbox.write(".aws/config", role_profile("source_profile = base"));
    run().signs_as("ROLE", "hush-sts");
    run().with_keys().signs_as("FROM_VARIABLES", "hush-variables");
}

async fn roles_are_chained_but_not_in_a_circle(driver: Driver) {
    let (sandbox, sts) = (Sandbox::enter(driver).await, Scripted::start(sts));
    let run = || sandbox.run().set("AWS_ENDPOINT_URL_STS", sts.url());
    let middle = format!("source_profile = 'middle'\n[profile \"'middle'\"]\nrole_arn = {ROLE}\n");
    let token = sandbox.write("token", "hush-BASE");
    sandbox.write(".aws/config", role_profile(&format!("{middle}web_identity_token_file = {}", token.display())));
    run().signs_as("ROLE", "hush-sts");
    assert_eq!(sts.requests().len(), 2);
    sandbox.write(".aws/config", role_profile(&format!("{middle}source_profile = default")));
    run().fails_with(&["the profile 'default'", "in a circle"]);
}

async fn sts_and_single_sign_on_follow_the_rules_for_endpoints(driver: Driver) {
    let (sandbox, sts) = (Sandbox::enter(driver).await, Scripted::start(sts));
    // The proxy keeps the requests for AWS on this machine.
    let proxy = Scripted::start(|_, peer| peer.reply(403, &[], ""));
    let run = || sandbox.run().unset("AWS_ENDPOINT_URL_STS").set("https_proxy", proxy.url());
    let token = sandbox.write("token", "hush-WEB");
    let web = || run().set("AWS_WEB_IDENTITY_TOKEN_FILE", &token).set("AWS_ROLE_ARN", ROLE);
    let services = format!("services = own\n[services own]\nsts =\n  endpoint_url = {}\n", sts.url());
    sandbox.write(".aws/config", format!("[default]\nuse_fips_endpoint = true\n{services}"));
    web().signs_as("WEB", "hush-sts");

    let sign_on = "sso_start_url = portal\nsso_region = eu-north-1\nsso_account_id = 1\nsso_role_name = r";
    sandbox.write(".aws/config", format!("{}[profile sso]\n{sign_on}\n", role_profile("source_profile = base")));
    cache_sign_on_token(&sandbox, "portal");
    let cases = [
        (run(), "sts.eu-west-1.amazonaws.com:443"),
        (web().set("AWS_PROFILE", "base"), "sts.us-east-1.amazonaws.com:443"),
        (
            run().set("AWS_PROFILE", "sso").set("AWS_REGION", "fips-us-east-1"),
            "portal.sso.eu-north-1.amazonaws.com:443",
        ),
    ];
    for (run, host) in cases {
        let run = run.set("AWS_ENDPOINT_URL", sts.url()).set("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true");
        run.fails_with(&["no credentials"]);
        assert_eq!((proxy.requests().pop().unwrap().target.as_str(), sts.requests().len()), (host, 1));
    }
}

fn cache_sign_on_token(sandbox: &Sandbox, name: &str) {
    use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
    let cache = format!(".aws/sso/cache/{}.json", hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, name.as_bytes())));
    sandbox.write(&cache, format!(r#"{{"accessToken": "hush-bearer", "expiresAt": "{EXPIRY}"}}"#));
}

async fn a_role_is_assumed_at_the_first_request(driver: Driver) {
    let (sandbox, sts) = (Sandbox::enter(driver).await, Scripted::start(sts));
    sandbox.write(".aws/config", role_profile("source_profile = base"));
    let run = || sandbox.run().set("AWS_ENDPOINT_URL_STS", sts.url());
    run().set(BUILD_ONLY, "1").succeeds();
    assert_eq!(sts.connections_accepted() + sandbox.s3.connections_accepted(), 0);
    assert_eq!(run().signs_as("ROLE", "hush-sts").header("x-amz-security-token"), Some("hush-token"));
    assert_eq!((sts.requests().len(), signature::region(&sts.requests()[0])), (1, "eu-west-1"));
}

async fn a_broken_role_does_not_lead_to_another_identity(driver: Driver) {
    let (sandbox, sts) = (Sandbox::enter(driver).await, Scripted::start(sts));
    let container = Scripted::start(|_, peer| peer.reply(200, &[], metadata_keys()));
    let run = || {
        sandbox.run().set("AWS_ENDPOINT_URL_STS", sts.url()).set("AWS_CONTAINER_CREDENTIALS_FULL_URI", container.url())
    };
    sandbox.write(".aws/config", role_profile("source_profile = gone"));
    run().fails_with(&["the profile 'default'", "gone"]);
    sandbox.write(".aws/config", role_profile("source_profile = base").replace("BASE", "STRANGER"));
    run().fails_with(&["the profile 'default'", "AccessDenied", "not this role"]);
    assert_eq!(container.connections_accepted(), 0);
}

async fn sts_honours_the_proxy_and_the_bundle(driver: Driver) {
    let (sandbox, authority, other) = (Sandbox::enter(driver).await, Authority::generate(), Authority::generate());
    let sts = authority.serve(Manner::default(), sts);
    let proxy = tunnelling_proxy(sts.address());
    sandbox.write(".aws/config", role_profile("source_profile = base"));
    let run = || {
        let run = sandbox.run().set("AWS_ENDPOINT_URL_STS", https_url(&sts)).set("AWS_CA_BUNDLE", authority.bundle());
        run.set("https_proxy", format!("u:hush@{}", proxy.address()))
    };
    run().set("NO_PROXY", "127.0.0.1").signs_as("ROLE", "hush-sts");
    assert_eq!(proxy.connections_accepted(), 0);
    run().signs_as("ROLE", "hush-sts");
    let connect = &proxy.requests()[0];
    assert_eq!(connect.target, sts.address().to_string());
    assert_eq!(connect.header("proxy-authorization"), Some("Basic dTpodXNo"));
    run().set("AWS_CA_BUNDLE", other.bundle()).set("NO_PROXY", "*").fails_with(&["no credentials", "UnknownIssuer"]);
}

async fn a_rotated_web_identity_token_is_read_again(driver: Driver) {
    let (sandbox, sts) = (Sandbox::enter(driver).await, Scripted::start(sts));
    let token = sandbox.write("token", "hush-FIRST");
    let rotated = token.clone();
    let s3 = Scripted::start(move |request, peer| match signature::key_id(request) {
        "FIRST" => std::fs::write(&rotated, "hush-SECOND").and_then(|()| peer.refuse(400, "ExpiredToken")),
        _ => hello(request, peer),
    });
    let run = sandbox.run().set("AWS_ENDPOINT_URL_STS", sts.url()).set("AWS_ENDPOINT_URL_S3", s3.url());
    run.set("AWS_ROLE_ARN", ROLE).set("AWS_ROLE_SESSION_NAME", "").set("AWS_WEB_IDENTITY_TOKEN_FILE", token).succeeds();
    assert_eq!(s3.requests().iter().map(signature::key_id).collect::<Vec<_>>(), ["FIRST", "SECOND"]);
}

async fn single_sign_on_uses_the_cached_token(driver: Driver) {
    let sandbox = Sandbox::enter(driver).await;
    let portal = Scripted::start(|request, peer| {
        assert_eq!(request.header("x-amz-sso_bearer_token"), Some("hush-bearer"));
        let keys = r#""accessKeyId": "FROM_SSO", "secretAccessKey": "hush-sso", "sessionToken": "hush-token""#;
        peer.reply(200, &[], format!(r#"{{"roleCredentials": {{{keys}, "expiration": 32472144000000}}}}"#))
    });
    let session = format!("[sso-session office]\nsso_region = us-east-1\nsso_start_url = {}\n", portal.url());
    let profile = "[default]\nsso_session = office\nsso_account_id = 1\nsso_role_name = r\n";
    sandbox.write(".aws/config", profile);
    sandbox.run().fails_with(&["[sso-session office], which does not exist"]);
    sandbox.write(".aws/config", session + profile);
    sandbox.run().fails_with(&["the profile 'default'", "aws sso login"]);
    cache_sign_on_token(&sandbox, "office");
    sandbox.run().set("AWS_ENDPOINT_URL_SSO", portal.url()).signs_as("FROM_SSO", "hush-sso");
}

async fn a_container_is_asked_without_the_proxy(driver: Driver) {
    let (sandbox, proxy) = (Sandbox::enter(driver).await, Scripted::start(hello));
    let container = Scripted::start(|_, peer| peer.reply(200, &[], metadata_keys()));
    let token = sandbox.write("token", "hush-pod");
    let run = || {
        let run = sandbox.run().set("AWS_CONTAINER_CREDENTIALS_FULL_URI", container.url() + "/keys");
        run.set("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &token).set("ALL_PROXY", proxy.url())
    };
    run().set("AWS_WEB_IDENTITY_TOKEN_FILE", "").set("AWS_ROLE_ARN", "").succeeds();
    let ([asked], [proxied]) = (&container.requests()[..], &proxy.requests()[..]) else { panic!("one request each") };
    assert_eq!((asked.target.as_str(), asked.header("authorization")), ("/keys", Some("hush-pod")));
    assert_eq!(signature::key_id(proxied), "FROM_METADATA");
    run().set("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "").fails_with(&["AUTHORIZATION_TOKEN_FILE is empty"]);
}

async fn instance_metadata_is_asked_without_the_proxy(driver: Driver) {
    let sandbox = Sandbox::enter(driver).await;
    let proxy = Scripted::start(
        |request, peer| if request.method == "POST" { sts(request, peer) } else { hello(request, peer) },
    );
    let metadata = Scripted::start(instance);
    let run = || {
        let run = sandbox.run().set("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.url()).set("ALL_PROXY", proxy.url());
        run.unset("AWS_EC2_METADATA_DISABLED")
    };
    run().set(BUILD_ONLY, "1").succeeds();
    assert_eq!(metadata.connections_accepted(), 0);
    run().succeeds();
    let dead = DeadPort::refusing();
    let unreachable = run().set("AWS_EC2_METADATA_SERVICE_ENDPOINT", format!("http://{}", dead.address));
    unreachable.fails_with(&["no credentials", "instance metadata", "refused"]);
    sandbox.write(".aws/config", role_profile("credential_source = Ec2InstanceMetadata"));
    run().succeeds();

    let proxied = proxy.requests();
    let signers: Vec<_> = proxied.iter().map(|sent| (signature::key_id(sent), signature::region(sent))).collect();
    assert_eq!(signers, [("FROM_METADATA", "us-west-2"), ("FROM_METADATA", "eu-west-1"), ("ROLE", "eu-west-1")]);
}

async fn the_instance_names_the_region_if_nothing_else_does(driver: Driver) {
    let (sandbox, metadata) = (Sandbox::enter(driver).await, Scripted::start(instance));
    let disabled = || sandbox.run().with_keys().set("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.url());
    let run = || disabled().unset("AWS_EC2_METADATA_DISABLED");
    assert_eq!(signature::region(&disabled().request()), "us-east-1");
    assert_eq!(signature::region(&run().set("AWS_REGION", "stated").request()), "stated");
    assert_eq!(metadata.connections_accepted(), 0);
    assert_eq!(signature::region(&run().set(UPLOAD, "1").requests()[0]), "us-west-2");
    assert_eq!(metadata.requests().iter().filter(|request| request.method == "GET").count(), 1);
    let dead = DeadPort::silent();
    let unanswered = run().set("AWS_EC2_METADATA_SERVICE_ENDPOINT", format!("http://{}", dead.address));
    assert_eq!(signature::region(&unanswered.request()), "us-east-1");
}

#[cfg(feature = "cli")]
async fn the_instances_region_is_that_of_a_new_bucket_and_a_presigned_url(driver: Driver) {
    let (sandbox, metadata) = (Sandbox::enter(driver).await, Scripted::start(instance));
    let s3 = Scripted::start(|_, peer| match String::from_utf8_lossy(&peer.body()?).contains(">us-west-2<") {
        true => peer.reply(200, &[], ""),
        false => peer.refuse(403, "AccessDenied"),
    });
    let run = |arguments: &str| {
        let mut program = sandbox.program(driver, &format!("{arguments} --endpoint-url {}", s3.url()));
        program.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.url()).env_remove("AWS_EC2_METADATA_DISABLED");
        program.output().unwrap()
    };
    assert!(run("mb s3://bucket").status.success());
    assert!(String::from_utf8(run("presign s3://bucket/key").stdout).unwrap().contains("%2Fus-west-2%2F"));
}

async fn no_credentials_is_one_line_with_the_causes(driver: Driver) {
    let sandbox = Sandbox::enter(driver).await;
    let causes = ["no credentials", "AWS_ACCESS_KEY_ID", "'default' has no keys", "AWS_EC2_METADATA_DISABLED"];
    sandbox.run().fails_with(&causes);
    assert_eq!(sandbox.s3.connections_accepted(), 0);
}
