//! Where the servers differ. docs/compatibility.md is the same list, so a change here belongs there too.

use crate::site::{Kind, Site};
use crate::support::MIB;
use crate::support::content::{assert_same, object};
use futures_util::TryStreamExt;
use objring::{ChecksumAlgorithm, ErrorKind};

pub async fn checksums_are_verified_where_the_server_has_them(site: Site) {
    let verified = |len| match site.kind {
        Kind::Minio2024 | Kind::SeaweedFs | Kind::Ceph => None,
        // It keeps the header of a PUT as it would any other.
        Kind::Rclone if len > 8 * MIB => None,
        _ => Some(ChecksumAlgorithm::Crc64Nvme),
    };
    for len in [4096, 17 * MIB] {
        let (client, at) = (&site.client, site.at(&format!("summed-{len}")));
        client.put(&at, object(1, len)).await.unwrap();
        assert_eq!(client.get(&at).await.unwrap().report().verified(), verified(len), "{len} bytes");
        assert_eq!(client.get(&at).range(1..).await.unwrap().report().verified(), None);
    }
    let as_range = site.client.get(site.at(&format!("summed-{}", 17 * MIB))).range(..17 << 20).await.unwrap();
    assert_eq!(as_range.report().verified(), verified(17 * MIB));
}

pub async fn a_copy_in_parts_keeps_the_tags(site: Site) {
    let (client, source) = (&site.client, site.at("tagged"));
    let tagged = client.put(&source, object(1, 5 * MIB)).header("x-amz-tagging", "note=two%20words&team=a").await;
    if matches!(site.kind, Kind::Garage | Kind::Rclone) {
        // They have no tags to lose.
        return assert!(tagged.is_err() || client.head(&source).await.unwrap().header("x-amz-tagging-count").is_none());
    }
    client.copy(&source, site.at("kept")).multipart().await.unwrap();
    client.copy(&source, site.at("replaced")).multipart().header("x-amz-tagging", "new=1").await.unwrap();
    let tags = |key| String::from_utf8(site.signed_curl(&format!("test/{}?tagging=", site.at(key).key()))).unwrap();
    assert!(["<Value>two words<", "<Key>team<"].iter().all(|tag| tags("kept").contains(tag)), "{}", tags("kept"));
    assert!(tags("replaced").contains("<Key>new<") && !tags("replaced").contains("team"));
}

pub async fn a_versioned_download_outlives_an_overwrite(site: Site) {
    let client = site.builder().part_size(1 << 20).memory_limit(2 << 20).build().unwrap();
    let (at, old) = ((&site.name, "replaced"), object(1, 6 * MIB));
    client.create_bucket((&site.name, "")).header("x-amz-bucket-object-lock-enabled", "true").await.unwrap();
    site.client.put(at, old.clone()).if_none_match("*").await.unwrap();
    let versions = String::from_utf8(site.signed_curl(&format!("{}?versions=", site.name))).unwrap();
    assert!(!versions.contains("objring-probe"), "{versions}");

    let reader = client.get(at).reader().await.unwrap();
    site.client.put(at, object(2, 6 * MIB)).await.unwrap();
    assert_same(&reader.try_collect::<Vec<_>>().await.unwrap().concat(), &old);
}

pub async fn two_spaces_in_metadata_are_signed_as_one(site: Site) {
    let written = site.client.put(site.at("spaced"), "").metadata("note", "two  spaces").await;
    if site.kind == Kind::Garage {
        // It signs the value as it stands, and so refuses the AWS CLI too.
        return assert_eq!(written.unwrap_err().kind(), ErrorKind::AccessDenied);
    }
    written.unwrap();
    assert_eq!(site.client.head(site.at("spaced")).await.unwrap().metadata()["note"], "two  spaces");
}

pub async fn a_wrong_region_is_corrected(site: Site) {
    site.client.put(site.at("here"), "found").await.unwrap();
    let lost = || site.builder().region("eu-north-1").build().unwrap();
    assert_eq!(lost().head(site.at("here")).await.unwrap().size(), Some(5));

    let client = lost();
    let first = client.get(site.at("here")).await.unwrap();
    // Only Garage has a region of its own; the others take any.
    assert_eq!(first.report().retries(), u32::from(site.kind == Kind::Garage));
    assert_eq!(client.get(site.at("here")).await.unwrap().report().retries(), 0);
}

pub async fn versions_are_read_copied_and_deleted(site: Site) {
    let (client, at) = (&site.client, (&site.name, "versioned"));
    // Object lock turns versioning on.
    client.create_bucket((&site.name, "")).header("x-amz-bucket-object-lock-enabled", "true").await.unwrap();
    let old = client.put(at, object(1, 9 * MIB)).await.unwrap().version_id().unwrap().to_owned();
    client.put(at, "new").await.unwrap();

    assert_eq!(client.get(at).await.unwrap().bytes(), "new");
    assert_same(client.get(at).version(&old).await.unwrap().bytes(), &object(1, 9 * MIB));
    assert_eq!(client.head(at).version(&old).await.unwrap().version_id(), Some(&*old));
    client.copy(at, site.at("restored")).source_version(&old).await.unwrap();
    assert_eq!(client.head(site.at("restored")).await.unwrap().size(), Some(9 << 20));
    client.delete(at).version(&old).await.unwrap();
    assert_eq!(client.get(at).version(&old).await.unwrap_err().kind(), ErrorKind::NotFound);
}

pub async fn a_customer_key_encrypts_every_part(site: Site) {
    let (client, key) = (&site.client, [7; 32]);
    for len in [1000, 17 * MIB] {
        let (at, bytes) = (site.at(&format!("secret-{len}")), object(1, len));
        client.put(&at, bytes.clone()).customer_key(&key).await.unwrap();
        assert_same(client.get(&at).customer_key(&key).await.unwrap().bytes(), &bytes);
        assert_eq!(client.get(&at).await.unwrap_err().status(), Some(400));
        assert_eq!(client.get(&at).customer_key(&[8; 32]).await.unwrap_err().kind(), ErrorKind::AccessDenied);
    }
}

/// The test's user has the empty tenant.
pub async fn a_bucket_is_named_with_its_tenant(site: Site) {
    let (client, key) = (&site.client, |name| site.at(name).key().to_owned());
    client.put(format!("s3://:test/{}", key("first")), "bytes").await.unwrap();
    client.copy((":test", key("first")), (":test", key("second"))).await.unwrap();
    assert_eq!(client.get(site.at("second")).await.unwrap().bytes(), "bytes");
    assert_eq!(client.get(("other:test", key("first"))).await.unwrap_err().code(), Some("NoSuchBucket"));
}
