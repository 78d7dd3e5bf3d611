//! The `objring` program and botocore, on generated config files, variables and bucket names. Scripts do the work.
//!
//! `OBJRING_SEED` gives other cases, and `OBJRING_ROUNDS` another number of them.

use std::path::Path;
use std::process::Command;

#[test]
#[ignore = "needs botocore: run scripts/fetch-botocore"]
fn botocore_finds_the_same_identity_region_and_endpoint() {
    compare("compare.py", "250");
}

#[test]
#[ignore = "needs botocore: run scripts/fetch-botocore"]
fn botocore_finds_the_same_hosts_and_scopes_for_directory_buckets_and_access_points() {
    compare("buckets.py", "120");
}

fn compare(script: &str, rounds: &str) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let number = |name: &str, usual: &str| std::env::var(name).unwrap_or_else(|_| usual.to_owned());
    let mut command = Command::new(root.join("target/botocore/bin/python"));
    command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true").env("PYTHONUTF8", "1");
    command.arg("-B").arg(root.join("tests/botocore").join(script)).arg(env!("CARGO_BIN_EXE_objring"));
    command.args([number("OBJRING_SEED", "1"), number("OBJRING_ROUNDS", rounds)]);
    assert!(command.status().expect("run scripts/fetch-botocore first").success());
}
