//! Settings and keys from the AWS config files.

use crate::child::{NAMED_PROFILE, RESOLVE_TO, Sandbox, UPLOAD};
use crate::signature;
use crate::stand_ins::{Cloud, hello, last_url};
use crate::support::on_both_drivers;
use crate::support::scripted::Scripted;
use crate::support::tls::{Authority, Manner, https_url};
use crate::variables::checksums;
use objring::Driver;

const CONFIG: &str = "\
[default]
region = default-region

[profile work]
region = work-region
endpoint_url = http://work.test
s3 =
  max_concurrent_requests = 20
  addressing_style = virtual
";
const KEYS: &str = "\
[default]
aws_access_key_id = FROM_DEFAULT
aws_secret_access_key = hush-default

[work]
aws_access_key_id = FROM_WORK
aws_secret_access_key = hush-work
aws_session_token = hush-token
";

on_both_drivers!(
    variables_come_before_the_profile,
    a_profile_named_in_code_beats_keys_in_variables,
    the_services_section_comes_before_the_profiles_endpoint,
    a_profile_sets_the_aws_host_the_roots_and_the_attempts,
    files_are_read_as_people_save_them,
    files_are_read_as_people_type_them,
    a_missing_services_section_is_an_error_where_it_would_be_used,
    switches_are_read_as_the_aws_cli_reads_them,
    the_bundle_may_be_under_the_home_folder,
    a_profile_turns_checksums_off,
    variables_move_the_files,
    a_missing_profile_is_named,
    a_broken_file_is_named_and_not_quoted,
);

async fn with_files(driver: Driver) -> Sandbox {
    let sandbox = Sandbox::enter(driver).await;
    sandbox.write(".aws/config", CONFIG);
    sandbox.write(".aws/credentials", KEYS);
    sandbox
}

async fn variables_come_before_the_profile(driver: Driver) {
    let sandbox = with_files(driver).await;
    assert_eq!(signature::region(&sandbox.run().signs_as("FROM_DEFAULT", "hush-default")), "default-region");

    let work = || sandbox.run().set("AWS_PROFILE", "work").unset("AWS_ENDPOINT_URL_S3");
    let request = work().signs_as("FROM_WORK", "hush-work");
    assert_eq!((signature::region(&request), request.header("host")), ("work-region", Some("bucket.work.test")));
    assert_eq!(request.header("x-amz-security-token"), Some("hush-token"));

    let run = work().with_keys().set("AWS_DEFAULT_REGION", "other").set("AWS_ENDPOINT_URL", "http://other.test");
    let request = run.signs_as("FROM_VARIABLES", "hush-variables");
    assert_eq!((signature::region(&request), request.header("host")), ("other", Some("bucket.other.test")));
}

async fn a_profile_named_in_code_beats_keys_in_variables(driver: Driver) {
    let sandbox = with_files(driver).await;
    let run = || sandbox.run().with_keys().set("AWS_PROFILE", "default").set(NAMED_PROFILE, "work");
    run().signs_as("FROM_WORK", "hush-work");
    sandbox.write(".aws/credentials", "");
    run().fails_with(&["no credentials", "rules out keys in variables", ".aws/config has no keys"]);
}

async fn the_services_section_comes_before_the_profiles_endpoint(driver: Driver) {
    let sandbox = with_files(driver).await;
    let services = "[services local]\ns3 =\n  endpoint_url = http://service.test\n";
    sandbox.write(".aws/config", format!("[default]\nendpoint_url = http://all.test\nservices = local\n{services}"));
    assert_eq!(sandbox.run().unset("AWS_ENDPOINT_URL_S3").request().header("host"), Some("service.test"));
}

async fn a_profile_sets_the_aws_host_the_roots_and_the_attempts(driver: Driver) {
    let (sandbox, cloud) = (with_files(driver).await, Cloud::start(hello));
    let switches = "ignore_configured_endpoint_urls = true\nuse_fips_endpoint = true\nuse_dualstack_endpoint = True";
    let bundle = cloud.authority.bundle().display();
    sandbox.write(".aws/config", format!("[default]\n{switches}\nca_bundle = {bundle}\nmax_attempts = 2\n"));
    let run = || sandbox.run().set(RESOLVE_TO, cloud.server.address().to_string());
    run().succeeds();
    assert_eq!(last_url(&cloud.server), "bucket.s3-fips.dualstack.us-east-1.amazonaws.com/key");
    run().set("AWS_USE_FIPS_ENDPOINT", "false").succeeds();
    assert_eq!(last_url(&cloud.server), "bucket.s3.dualstack.us-east-1.amazonaws.com/key");

    let failing = Scripted::start(|_, peer| peer.refuse(500, "InternalError"));
    let run = run().set("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "false").set("AWS_ENDPOINT_URL_S3", failing.url());
    run.fails_with(&["2 attempts"]);
}

async fn files_are_read_as_people_save_them(driver: Driver) {
    let sandbox = Sandbox::enter(driver).await;
    let savings: [fn(&str) -> Vec<u8>; 7] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| {
            text.replace("aws_", "AWS_").replace("region =", "Region =").replace("addressing_", "Addressing_").into()
        },
        |text| text.replace(" = ", "=").replace("\n  ", "\n\t").trim_end().into(),
        |text| format!("# caf\u{e9}\n\n{}", text.replace('\n', " \t\n")).into(),
        |text| text.replace('\n', "\r").into(),
        |text| [b"# caf\xe9\n", text.as_bytes()].concat(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for save in savings {
        sandbox.write(".aws/config", save(CONFIG));
        sandbox.write(".aws/credentials", save(KEYS));
        let run = sandbox.run().set("AWS_PROFILE", "work").unset("AWS_ENDPOINT_URL_S3");
        let request = run.signs_as("FROM_WORK", "hush-work");
        assert_eq!((signature::region(&request), request.header("host")), ("work-region", Some("bucket.work.test")));
    }
}

async fn files_are_read_as_people_type_them(driver: Driver) {
    let sandbox = Sandbox::enter(driver).await;
    sandbox.write(".aws/credentials", "[My Laptop]\naws_access_key_id: LAPTOP\naws_secret_access_key: hush #1 ;2=\n");
    for config in [
        "[profile 'My Laptop']\nregion = here\nendpoint_url = http://own.test\n",
        "[profile \"My Laptop\"] # at home\nregion: here\nendpoint_url: http://own.test\n",
        "[profile My\\ Laptop]\n    region = here\n    s3 =\n        a = b\n    endpoint_url = http://own.test\n",
        "[profile 'My Laptop']\nregion = here\n[DEFAULT]\nregion = elsewhere\nendpoint_url = http://own.test\n",
    ] {
        sandbox.write(".aws/config", config);
        let run = sandbox.run().set("AWS_PROFILE", "My Laptop").unset("AWS_ENDPOINT_URL_S3");
        let request = run.signs_as("LAPTOP", "hush #1 ;2=");
        assert_eq!((signature::region(&request), request.header("host")), ("here", Some("own.test")), "{config}");
    }
}

async fn a_missing_services_section_is_an_error_where_it_would_be_used(driver: Driver) {
    let sandbox = with_files(driver).await;
    for (section, fault) in [
        ("[services locale]\ns3 =\n  endpoint_url = http://own.test", "names [services local], which is missing"),
        ("[services local]\ns3 = endpoint_url = http://own.test", "on indented lines"),
    ] {
        sandbox.write(".aws/config", format!("[default]\nservices = local\n{section}\n"));
        sandbox.run().unset("AWS_ENDPOINT_URL_S3").fails_with(&["InvalidInput", ".aws/config", fault]);
        sandbox.run().request();
    }
}

async fn switches_are_read_as_the_aws_cli_reads_them(driver: Driver) {
    let (sandbox, cloud) = (with_files(driver).await, Cloud::start(hello));
    for (settings, service) in [
        ("use_fips_endpoint = no\nuse_dualstack_endpoint = 1", "s3"),
        ("use_dualstack_endpoint = false\ns3 =\n  use_dualstack_endpoint = true", "s3.dualstack"),
        ("region = fips-us-east-1", "s3-fips"),
    ] {
        sandbox.write(".aws/config", format!("[default]\n{settings}\n"));
        let run = sandbox.run().unset("AWS_ENDPOINT_URL_S3").set("AWS_CA_BUNDLE", cloud.authority.bundle());
        run.set(RESOLVE_TO, cloud.server.address().to_string()).succeeds();
        assert_eq!(last_url(&cloud.server), format!("bucket.{service}.us-east-1.amazonaws.com/key"));
    }
}

async fn the_bundle_may_be_under_the_home_folder(driver: Driver) {
    let (sandbox, authority, other) = (with_files(driver).await, Authority::generate(), Authority::generate());
    let server = authority.serve(Manner::default(), hello);
    sandbox.write("ca.pem", std::fs::read(authority.bundle()).unwrap());
    sandbox.write(".aws/config", "[default]\nca_bundle = ~/ca.pem\n");
    sandbox.run().set("AWS_ENDPOINT_URL_S3", https_url(&server)).set("REQUESTS_CA_BUNDLE", other.bundle()).succeeds();
}

async fn a_profile_turns_checksums_off(driver: Driver) {
    let sandbox = with_files(driver).await;
    let keys = "request_checksum_calculation = when_required\nresponse_checksum_validation = when_required";
    sandbox.write(".aws/config", format!("[default]\n{keys}\n"));
    assert_eq!(checksums(&sandbox.run().set(UPLOAD, "1").requests()), (false, false));
    let run = sandbox.run().set(UPLOAD, "1").set("AWS_RESPONSE_CHECKSUM_VALIDATION", "when_supported");
    assert_eq!(checksums(&run.requests()), (false, true));
}

async fn variables_move_the_files(driver: Driver) {
    let sandbox = with_files(driver).await;
    sandbox.write("moved", "[default]\nregion = moved\n");
    let keys = sandbox.write("keys", KEYS.replace("FROM_DEFAULT", "MOVED"));
    let run = sandbox.run().set("AWS_CONFIG_FILE", "~/moved").set("AWS_SHARED_CREDENTIALS_FILE", keys);
    assert_eq!(signature::region(&run.signs_as("MOVED", "hush-default")), "moved");

    let run = sandbox.run().set("AWS_CONFIG_FILE", "${HOME}/moved").set("AWS_SHARED_CREDENTIALS_FILE", "~/.aws");
    assert_eq!(signature::region(&run.with_keys().request()), "moved");

    let empty = ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_PROFILE", "AWS_ACCESS_KEY_ID"];
    let run = empty.iter().fold(sandbox.run(), |run, name| run.set(name, ""));
    assert_eq!(signature::region(&run.signs_as("FROM_DEFAULT", "hush-default")), "default-region");
}

async fn a_missing_profile_is_named(driver: Driver) {
    let sandbox = with_files(driver).await;
    for name in ["AWS_PROFILE", NAMED_PROFILE] {
        let parts = ["InvalidInput", "no [profile wrok] in", ".aws/config", ".aws/credentials"];
        sandbox.run().with_keys().set(name, "wrok").fails_with(&parts);
    }
}

async fn a_broken_file_is_named_and_not_quoted(driver: Driver) {
    let sandbox = Sandbox::enter(driver).await;
    let cases: [(&[u8], &[&str]); 16] = [
        (b"[default]\nfoo = x\n  [hush]\nregion = a\n", &["line 3", "'['"]),
        (b"[default]\naws_secret_access_key hush\n", &["line 2", "'='"]),
        (b"aws_secret_access_key = hush\n", &["line 1"]),
        (b"[default]\n\naws_secret_access_key = hush\xe9\n", &["line 3", "UTF-8"]),
        (b"[default]\n[work]\n# again\n[default]\nregion = a\n", &["line 4", "repeats"]),
        (b"[default]\naws_secret_access_key = hush\nAWS_secret_access_key = hush", &["line 3", "repeats"]),
        (b"[other]\ns3 =\n  a = b\n  hush: c\n", &["line 4", "'='"]),
        (b"[default]\nuse_fips_endpoint = true # always\n", &["use_fips_endpoint is 'true # always'"]),
        (b"[default]\nrequest_checksum_calculation = never\n", &["request_checksum_calculation is 'never'"]),
        (b"[default]\nregion = a\n aws_secret_access_key = hush\n", &["after region", "indented"]),
        (
            b"[default]\naws_access_key_id = A\naws_secret_access_key = hush\n a = b\n",
            &["after aws_secret", "indented"],
        ),
        (b"[default]\naws_access_key_id = A\naws_secret_key = hush\n", &["missing aws_secret_access_key"]),
        (b"[default]\naws_access_key_id =\naws_secret_access_key = hush\n", &["is empty"]),
        (b"[default]\naws_access_key_id = caf\xc3\xa9\naws_secret_access_key = hush\n", &["printable ASCII"]),
        (b"[default]\ns3 =\n addressing_style = dns\n", &["addressing_style is 'dns'"]),
        (b"[default]\nmax_attempts = many\n", &["max_attempts is 'many'"]),
    ];
    for (contents, parts) in cases {
        sandbox.write(".aws/credentials", contents);
        sandbox.run().fails_with(&[parts, &[".aws/credentials"]].concat());
    }
}
