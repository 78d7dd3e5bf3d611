//! boto3 and rclone, as they come. Each has an empty home, and only the variables given here.

use crate::harness::random_bytes;
use objring::Credentials;
use objring::server::Server;
use std::path::{Path, PathBuf};
use std::process::Command;

fn command(program: &Path, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("HOME", home).env("AWS_EC2_METADATA_DISABLED", "true");
    command.env("AWS_ACCESS_KEY_ID", "key").env("AWS_SECRET_ACCESS_KEY", "secret");
    command
}

/// `scenario` is a function of with_boto3.py.
fn run_boto3(scenario: &str) -> Server {
    let server = Server::builder().credentials(Credentials::new("key", "secret")).record_requests().start().unwrap();
    let (root, home) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
    let mut python = command(&root.join("target/botocore/bin/python"), home.path());
    python.arg("-B").arg(root.join("tests/server/with_boto3.py")).args([scenario, &server.endpoint_url()]);
    assert!(python.status().expect("run scripts/fetch-botocore first").success(), "{:#?}", server.requests());
    server
}

#[test]
#[ignore = "needs boto3: run scripts/fetch-botocore"]
fn boto3_uses_a_directory_bucket() {
    let requests = run_boto3("directory_bucket").requests();
    assert_eq!(requests.iter().filter(|request| request.target().ends_with("?session")).count(), 1);
    assert!(requests.iter().filter(|request| request.header("x-amz-s3session-token").is_some()).count() > 20);
}

#[test]
#[ignore = "needs boto3: run scripts/fetch-botocore"]
fn boto3_uses_versions_tags_and_the_first_listing() {
    assert_eq!(run_boto3("ordinary_bucket").stored_bytes(), 0);
}

#[test]
#[ignore = "needs rclone: run scripts/s3-server install"]
fn rclone_accepts_the_etag_of_a_multipart_upload() {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let cache = || variable("XDG_CACHE_HOME").unwrap_or_else(|| variable("HOME").unwrap().join(".cache"));
    let rclone = variable("S3_SERVERS").unwrap_or_else(|| cache().join("s3-servers")).join("bin/rclone");
    let (server, home) = (
        Server::builder().credentials(Credentials::new("key", "secret")).start().unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let body = random_bytes(11 << 20);
    std::fs::write(home.path().join("large"), &body).unwrap();
    // They differ in the version of ListObjects that they use.
    for provider in ["Minio", "Other"] {
        let remote = format!(":s3:test/{provider}");
        for arguments in [["copyto", "large", &remote], ["copyto", &remote, provider], ["lsf", "-R", ":s3:test"]] {
            let mut run = command(&rclone, home.path());
            run.current_dir(home.path()).args(arguments).args(["--config=", "-vv", "--retries=1", "--s3-env-auth"]);
            run.args(["--s3-provider", provider, "--s3-endpoint", &server.endpoint_url()]);
            let output = run.args(["--s3-upload-cutoff=5M", "--s3-use-multipart-etag=true"]).output().unwrap();
            let log = String::from_utf8_lossy(&output.stderr);
            let compared_the_etag = log.lines().any(|line| line.contains("upload Etag") && line.ends_with("-3 OK"));
            assert!(output.status.success() && compared_the_etag == (arguments[1] == "large"), "{log}");
        }
        assert!(std::fs::read(home.path().join(provider)).unwrap() == body);
    }
}
