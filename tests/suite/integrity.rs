//! Bytes that are damaged between a real server and the client.

use crate::site::{Kind, Site};
use crate::support::MIB;
use crate::support::content::{assert_same, object};
use crate::support::relay::Relay;
use objring::{ChecksumAlgorithm, ErrorKind};

pub async fn small_and_large_downloads_are_verified_and_a_flipped_byte_fails(site: Site) {
    // The large object is damaged on a connection that carries a ranged part, or the first part of all.
    for (len, flip_at) in [(4096, 3000), (100 * MIB, 3 * MIB)] {
        let (at, bytes) = (site.at(&format!("checked-{len}")), object(9, len));
        site.client.put(&at, bytes.clone()).await.unwrap();
        let read = site.client.get(&at).await.unwrap();
        assert_same(read.bytes(), &bytes);
        assert_eq!(read.report().verified(), Some(ChecksumAlgorithm::Crc64Nvme));

        let client = site.builder().endpoint(Relay::flipping_a_reply(&site.endpoint, flip_at).url).build().unwrap();
        assert_eq!(client.get(&at).await.unwrap_err().kind(), ErrorKind::ChecksumMismatch);
        assert_same(client.get(&at).await.expect("the relay flips only once").bytes(), &bytes);
    }
}

pub async fn a_damaged_upload_is_sent_again_or_fails(site: Site) {
    let relay = Relay::start(&site.endpoint);
    let builder = || site.builder().endpoint(&relay.url).part_size(5 << 20);
    let (client, hasty) = (builder().build().unwrap(), builder().max_attempts(2).build().unwrap());
    // By the last of them the client has learnt what it can of the server.
    for (index, len) in [4096, 5 * MIB + 2000, 70_000].into_iter().enumerate() {
        let (at, bytes) = (site.at(&format!("mended-{index}")), object(index as u64, len));
        relay.damage_uploads(2);
        assert_eq!(client.put(&at, bytes.clone()).await.unwrap().report().retries(), 2);
        assert_same(site.client.get(&at).await.unwrap().bytes(), &bytes);

        relay.damage_uploads(usize::MAX);
        assert_eq!(hasty.put(site.at("spoilt"), bytes).await.unwrap_err().kind(), ErrorKind::ChecksumMismatch);
    }
    assert_eq!(site.keys(site.client.list(site.at(""))).await, ["mended-0", "mended-1", "mended-2"]);
}

pub async fn the_md5_is_dropped_where_the_crc_is_verified(site: Site) {
    let relay = Relay::start(&site.endpoint);
    let client = site.builder().endpoint(&relay.url).part_size(5 << 20).build().unwrap();
    for _ in 0..2 {
        client.put(site.at("small"), "bytes").await.unwrap();
    }
    relay.take_heads();
    client.put(site.at("small"), "bytes").await.unwrap();
    client.put(site.at("large"), object(1, 5 * MIB + 1)).await.unwrap();
    let puts = relay.take_heads().into_iter().filter(|head| head.starts_with("put"));
    let needs_md5 = !matches!(site.kind, Kind::BuiltIn | Kind::Minio | Kind::Garage);
    assert_eq!(puts.map(|head| head.contains("content-md5:")).collect::<Vec<_>>(), [needs_md5; 3]);
    assert_eq!(site.keys(client.list(site.at(""))).await, ["large", "small"]);
}
