//! `objring presign` and botocore, on generated config files and variables. compare.py does the work.

use std::path::Path;
use std::process::Command;

/// `OBJRING_SEED` gives other configs, and `OBJRING_ROUNDS` another number of them.
#[test]
#[ignore = "needs botocore: run scripts/fetch-botocore"]
fn botocore_finds_the_same_identity_region_and_endpoint() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let number = |name: &str, usual: &str| std::env::var(name).unwrap_or_else(|_| usual.to_owned());
    let mut command = Command::new(root.join("target/botocore/bin/python"));
    command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true").env("PYTHONUTF8", "1");
    command.arg("-B").arg(root.join("tests/botocore/compare.py")).arg(env!("CARGO_BIN_EXE_objring"));
    command.args([number("OBJRING_SEED", "1"), number("OBJRING_ROUNDS", "250")]);
    assert!(command.status().expect("run scripts/fetch-botocore first").success());
}
