//! The server that a test runs against, and a prefix there that is the test's own.

use crate::support;
use objring::server::Server;
use objring::{Client, ClientBuilder, Driver, ListEntry, Location};
use std::process::{Command, Output};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    BuiltIn,
    Minio,
    MinioTls,
    SeaweedFs,
    Garage,
    Minio2024,
    Ceph,
    Rclone,
}

pub struct Site {
    pub kind: Kind,
    pub client: Client,
    pub endpoint: String,
    /// Also a legal bucket name.
    pub name: String,
    driver: Driver,
    _built_in: Option<Server>,
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run this under scripts/with-servers"))
}

impl Site {
    pub fn new(kind: Kind, driver: Driver) -> Site {
        let start = || Server::builder().credentials(support::credentials()).driver(driver).start().unwrap();
        let built_in = (kind == Kind::BuiltIn).then(start);
        let endpoint = match kind {
            Kind::BuiltIn => built_in.as_ref().unwrap().endpoint_url(),
            Kind::Minio => variable("OBJRING_MINIO"),
            Kind::MinioTls => variable("OBJRING_MINIO_TLS"),
            Kind::SeaweedFs => variable("OBJRING_SEAWEEDFS"),
            Kind::Garage => variable("OBJRING_GARAGE"),
            Kind::Minio2024 => variable("OBJRING_MINIO_2024"),
            Kind::Ceph => variable("OBJRING_CEPH"),
            Kind::Rclone => variable("OBJRING_RCLONE"),
        };
        let client = builder(kind, &endpoint, driver).build().unwrap();
        Site { kind, client, endpoint, name: format!("t{:016x}", fastrand::u64(..)), driver, _built_in: built_in }
    }

    pub fn builder(&self) -> ClientBuilder {
        builder(self.kind, &self.endpoint, self.driver)
    }

    pub fn at(&self, key: &str) -> Location {
        Location::new("test", &format!("{}/{key}", self.name)).unwrap()
    }

    /// An entry's key without the test's prefix.
    pub fn relative(&self, entry: &ListEntry) -> String {
        entry.key()[self.name.len() + 1..].to_owned()
    }

    pub async fn keys(&self, list: objring::List) -> Vec<String> {
        let (mut entries, mut keys) = (list.stream(), Vec::new());
        while let Some(entry) = entries.next().await {
            keys.push(self.relative(&entry.unwrap()));
        }
        keys
    }

    /// Runs curl, as a client that shares nothing with ours, and returns the body of a successful reply.
    pub fn curl(&self, arguments: &[&str]) -> Vec<u8> {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--show-error", "--fail-with-body", "--noproxy", "*"]).args(arguments);
        if self.kind == Kind::MinioTls {
            curl.args(["--cacert", &variable("OBJRING_MINIO_CA")]);
        }
        let Output { status, stdout, stderr } = curl.output().expect("curl is needed");
        assert!(status.success(), "{} {}", String::from_utf8_lossy(&stderr), String::from_utf8_lossy(&stdout));
        stdout
    }

    /// A GET that curl signs by itself.
    pub fn signed_curl(&self, path: &str) -> Vec<u8> {
        let (user, url) = (format!("{}:{}", support::KEY_ID, support::SECRET), format!("{}/{path}", self.endpoint));
        self.curl(&[
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "-u",
            &user,
            "-H",
            "x-amz-content-sha256: UNSIGNED-PAYLOAD",
            &url,
        ])
    }
}

fn builder(kind: Kind, endpoint: &str, driver: Driver) -> ClientBuilder {
    let builder = support::builder(endpoint, driver).concurrency(16);
    if kind == Kind::MinioTls { builder.ca_bundle(variable("OBJRING_MINIO_CA")) } else { builder }
}
