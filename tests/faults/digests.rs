//! Which digest guards an upload, on servers that verify, ignore, parrot or refuse a CRC.

use crate::prelude::*;
use crate::support::relay::Relay;
use crate::uploads::ORIGINS;

on_both_drivers!(
    damage_is_never_stored_whatever_the_server_makes_of_a_crc,
    only_a_server_that_repeats_a_crc_is_probed_and_only_once,
    large_uploads_that_start_together_wait_for_the_verdict,
    the_md5_comes_back_when_a_reply_confirms_nothing,
    a_server_that_refuses_checksums_is_remembered,
    another_400_does_not_turn_checksums_off,
    one_stray_400_does_not_end_the_verifying_of_downloads,
    aws_gets_no_md5_and_no_probe,
    checksums_can_be_turned_off,
    a_head_that_may_not_ask_for_the_checksum_does_without,
);

const EVERY_CALL: &[Call] = &[Call::Get, Call::Head, Call::Put, Call::Create, Call::Part, Call::Complete];

fn with_md5(bucket: &Bucket, call: Call) -> Vec<bool> {
    bucket.requests(call).iter().map(|request| request.header("content-md5").is_some()).collect()
}

async fn damage_is_never_stored_whatever_the_server_makes_of_a_crc(driver: Driver) {
    let servers = [
        Quirks::default(),
        Quirks { ignores_crc: true, ..Quirks::default() },
        Quirks { parrots_crc: true, ..Quirks::default() },
        Quirks { parrots_crc: true, forbids_dot_files: true, ..Quirks::default() },
    ];
    for quirks in servers {
        let bucket = Bucket::start(driver).with(quirks);
        let relay = Relay::start(&bucket.server.url());
        let client = bucket.builder().endpoint(&relay.url).build().unwrap();
        for (origin, len) in ORIGINS.into_iter().zip([SMALL, MULTIPART, SMALL]) {
            relay.damage_uploads(1);
            assert_eq!(origin.put(&client, object(1, len), &[]).await.unwrap().report().retries(), 1, "{quirks:?}");
            assert_same(&bucket.bytes(KEY), &object(1, len));
        }
        assert_eq!(bucket.keys(), [KEY], "{quirks:?}");
    }
}

async fn only_a_server_that_repeats_a_crc_is_probed_and_only_once(driver: Driver) {
    for ignores_crc in [false, true] {
        let bucket = Bucket::start(driver).with(Quirks { ignores_crc, ..Quirks::default() });
        let client = bucket.client();
        client.put(OBJECT, "x").await.unwrap();
        assert!(bucket.probes().is_empty(), "a single upload has nothing to gain");
        for len in [SMALL, SMALL, MULTIPART] {
            client.put(OBJECT, vec![1; len]).await.unwrap();
        }
        assert_eq!(with_md5(&bucket, Call::Put), [true, ignores_crc, ignores_crc]);
        assert_eq!(
            (with_md5(&bucket, Call::Part), bucket.probes().len()),
            (vec![ignores_crc; 2], usize::from(!ignores_crc))
        );

        client.put("s3://other/key", "x").await.unwrap();
        assert!(with_md5(&bucket, Call::Put)[3], "another bucket may be on another server");
    }
}

async fn large_uploads_that_start_together_wait_for_the_verdict(driver: Driver) {
    let md5_count = async |ignores_crc| {
        let bucket = Bucket::start(driver).with(Quirks { ignores_crc, ..Quirks::default() });
        let client = bucket.client();
        let puts = (0..8).map(|_| client.put(OBJECT, vec![1; 256 << 10]).into_future());
        futures_util::future::try_join_all(puts).await.unwrap();
        with_md5(&bucket, Call::Put).into_iter().filter(|&has_md5| has_md5).count()
    };
    assert_eq!(md5_count(true).await, 8);
    // Their patience is short, and a busy machine may outlast it.
    for _ in 0..50 {
        if md5_count(false).await == 1 {
            return;
        }
    }
    panic!("more than the first carry an MD5");
}

async fn the_md5_comes_back_when_a_reply_confirms_nothing(driver: Driver) {
    let bucket = Bucket::start(driver);
    let relay = Relay::start(&bucket.server.url());
    let client = bucket.builder().endpoint(&relay.url).build().unwrap();
    for _ in 0..2 {
        client.put(OBJECT, "x").await.unwrap();
    }
    bucket.set_quirks(Quirks { ignores_crc: true, ..Quirks::default() });
    for _ in 0..2 {
        relay.damage_uploads(1);
        client.put(OBJECT, object(1, SMALL)).await.unwrap();
        assert_same(&bucket.bytes(KEY), &object(1, SMALL));
    }
}

async fn a_server_that_refuses_checksums_is_remembered(driver: Driver) {
    for refuses_checksums_on in [EVERY_CALL, &[Call::Create], &[Call::Put, Call::Part, Call::Complete]] {
        let bucket =
            Bucket::start(driver).with(Quirks { refuses_checksums_on, ignores_crc: true, ..Quirks::default() });
        let client = bucket.client();
        let round = async || {
            let mut attempts = Vec::new();
            for len in [SMALL, MULTIPART] {
                attempts.push(client.put(OBJECT, object(1, len)).await.unwrap().report().attempts());
                assert_same(&bucket.bytes(KEY), &object(1, len));
            }
            attempts.push(client.get(OBJECT).range(..10).await.unwrap().report().attempts());
            attempts
        };
        assert_ne!(round().await, [1, 4, 1]);
        // A read is believed only the second time.
        round().await;
        assert_eq!(round().await, [1, 4, 1], "{refuses_checksums_on:?}");
        assert!([Call::Put, Call::Part].iter().all(|&call| !with_md5(&bucket, call).contains(&false)));
        assert_eq!(bucket.open_uploads(), 0);
    }
}

async fn another_400_does_not_turn_checksums_off(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.request.header("x-bad") {
        Some(_) => turn.refuse(400, "InvalidArgument"),
        None => turn.serve(),
    });
    let client = bucket.client();
    for len in [SMALL, MULTIPART] {
        failure(client.put(OBJECT, vec![1; len]).header("x-bad", "1").await, ErrorKind::Service);
        assert!(client.put(OBJECT, vec![1; len]).await.unwrap().report().verified().is_some());
        failure(client.get(OBJECT).header("x-bad", "1").await, ErrorKind::Service);
        assert!(client.get(OBJECT).await.unwrap().report().verified().is_some());
    }
}

async fn one_stray_400_does_not_end_the_verifying_of_downloads(driver: Driver) {
    let bucket =
        Bucket::scripted(driver, |turn| if turn.nth == 0 { turn.peer.reply(400, &[], "") } else { turn.serve() });
    let bucket = bucket.holding(SMALL);
    let client = bucket.client();
    client.get(OBJECT).await.unwrap();
    assert!(client.get(OBJECT).await.unwrap().report().verified().is_some());
}

async fn aws_gets_no_md5_and_no_probe(driver: Driver) {
    let bucket = Bucket::start(driver);
    let address = bucket.server.address();
    let builder = bucket.builder().endpoint("http://s3.us-east-1.amazonaws.com").addressing(objring::Addressing::Path);
    let client = builder.resolver(move |_, _| Ok(vec![address])).build().unwrap();
    client.put("s3://bucket/a//b", "x").if_none_match("*").await.unwrap();
    client.put(OBJECT, vec![1; MULTIPART]).if_none_match("*").await.unwrap();
    assert_eq!((with_md5(&bucket, Call::Put), with_md5(&bucket, Call::Part)), (vec![false], vec![false; 2]));
    assert_eq!(bucket.server.requests().len(), 5);
}

async fn checksums_can_be_turned_off(driver: Driver) {
    let bucket = Bucket::start(driver);
    bucket.builder().upload_checksums(false).build().unwrap().put(OBJECT, "x").await.unwrap();
    let headers = &bucket.requests(Call::Put)[0].headers;
    assert!(!headers.iter().any(|(name, _)| name.contains("checksum") || name.contains("md5")), "{headers:?}");
}

/// As under SSE-KMS, for a caller without `kms:Decrypt`.
async fn a_head_that_may_not_ask_for_the_checksum_does_without(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.request.header("x-amz-checksum-mode") {
        Some(_) if turn.key() == KEY => turn.refuse(403, "AccessDenied"),
        _ => turn.serve(),
    });
    let bucket = bucket.holding(SMALL);
    bucket.generate("plain", 1, 10);
    let client = bucket.client();
    assert_eq!(client.head(OBJECT).await.unwrap().size(), Some(SMALL as u64));
    assert!(client.head("s3://bucket/plain").await.unwrap().checksum().is_some());
}
