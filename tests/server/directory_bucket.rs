//! Directory buckets. Their signatures are tested in `signatures`.

use crate::harness::{Peer, content_md5, crc64, on_both_drivers, on_both_drivers_with, wait_until};
use crate::multipart::{complete, upload_part};
use objring::server::Server;
use std::cell::RefCell;
use std::time::{Duration, SystemTime};

const AT: &str = "/fast--use1-az4--x-s3";

fn in_a_directory_bucket(test: impl Fn(&mut Peer)) {
    on_both_drivers(|_, peer| {
        peer.ask(&format!("PUT {AT}"), &[]).ok();
        test(peer);
    });
}

fn create_upload(peer: &mut Peer, key: &str) -> String {
    format!("{AT}/{key}?uploadId={}", peer.ask(&format!("POST {AT}/{key}?uploads"), &[]).elements("UploadId")[0])
}

#[test]
fn a_token_is_good_until_the_time_that_came_with_it() {
    on_both_drivers_with(Server::builder().session_lifetime(Duration::from_millis(200)), |_, peer| {
        peer.ask(&format!("PUT {AT}"), &[]).ok();
        let session = peer.ask(&format!("GET {AT}?session"), &[]).ok();
        let expiry: jiff::Timestamp = session.elements("Expiration")[0].parse().unwrap();
        let expiry = SystemTime::UNIX_EPOCH + Duration::from_millis(expiry.as_millisecond() as u64);
        let (token, peer) =
            (format!("x-amz-s3session-token: {}", session.elements("SessionToken")[0]), RefCell::new(peer));
        wait_until(|| {
            let (sent, outcome) =
                (SystemTime::now(), peer.borrow_mut().ask(&format!("GET {AT}/key"), &[&token]).error());
            match &*outcome {
                "400 ExpiredToken" => assert!(SystemTime::now() >= expiry),
                other => assert!(other == "404 NoSuchKey" && sent < expiry, "{other}"),
            }
            outcome == "400 ExpiredToken"
        });
    });
    assert!(Server::builder().session_lifetime(Duration::MAX).start().is_err());
}

#[test]
fn a_listing_has_every_entry_once_and_in_no_order() {
    in_a_directory_bucket(|peer| {
        let keys: Vec<_> = (10..40).map(|number| format!("top/{number}")).collect();
        for key in keys.iter().map(String::as_str).chain(["top/sub/1", "top/sub/2", "other"]) {
            peer.ask(&format!("PUT {AT}/{key}"), &[]).ok();
        }
        let (mut listed, mut folders, mut token) = (Vec::new(), Vec::new(), Some(String::new()));
        while let Some(query) = token {
            let page = peer.ask(&format!("GET {AT}?list-type=2&prefix=top/&delimiter=/&max-keys=7{query}"), &[]).ok();
            assert!(page.elements("StorageClass").iter().all(|class| class == "EXPRESS_ONEZONE") && listed.len() < 40);
            listed.extend(page.elements("Key"));
            folders.extend(page.elements("CommonPrefixes"));
            peer.ask(&format!("DELETE {AT}/{}", listed.last().unwrap()), &[]).ok();
            token = page
                .elements("NextContinuationToken")
                .pop()
                .map(|it| format!("&continuation-token={}", it.replace('+', "%2B")));
        }
        assert!(!listed.is_sorted());
        listed.sort();
        assert_eq!((listed, folders), (keys, vec!["<Prefix>top/sub/</Prefix>".to_owned()]));
    });
}

#[test]
fn what_aws_lacks_there_is_refused() {
    in_a_directory_bucket(|peer| {
        let (md5, upload) = (content_md5(b""), create_upload(peer, "key"));
        for (line, header, status) in [
            ("GET @?list-type=2&prefix=a", None, 400),
            ("GET @?list-type=2&delimiter=-", None, 400),
            ("GET @?list-type=2&start-after=a", None, 501),
            ("GET @?uploads&prefix=a", None, 400),
            ("GET @?uploads&upload-id-marker=a", None, 501),
            ("GET @", None, 501),
            ("GET @?versions", None, 501),
            ("GET @/key?tagging", None, 501),
            ("PUT @/key", Some("x-amz-tagging: a=b"), 501),
            ("PUT @/key", Some("x-amz-storage-class: STANDARD"), 400),
            ("PUT @/key", Some(&*md5), 501),
            (&format!("PUT {upload}&partNumber=1"), Some(&md5), 501),
            ("DELETE @", None, 409),
        ] {
            assert_eq!(peer.ask(&line.replace('@', AT), header.as_slice()).status, status, "{line} {header:?}");
        }
        let [one, two] = [1, 2].map(|number| upload_part(peer, &upload, number, b"part"));
        assert_eq!(complete(peer, &upload, &[], &[&two]).error(), "400 InvalidPartOrder");
        complete(peer, &upload, &[], &[&one]).ok();
    });
}

#[test]
fn uploads_are_paged_by_one_opaque_marker() {
    in_a_directory_bucket(|peer| {
        let uploads = [(); 2].map(|()| create_upload(peer, "key"));
        let first = peer.ask(&format!("GET {AT}?uploads&max-uploads=1"), &[]);
        assert!(first.elements("NextUploadIdMarker").is_empty());
        let second = peer.ask(&format!("GET {AT}?uploads&key-marker={}", first.elements("NextKeyMarker")[0]), &[]);
        assert_eq!(
            [first, second].map(|page| format!("{AT}/key?uploadId={}", page.elements("UploadId").concat())),
            uploads
        );
    });
}

#[test]
fn an_append_must_start_at_the_end() {
    in_a_directory_bucket(|peer| {
        let mut append = |offset: &str, more: &[&str], body: &str| {
            peer.send(
                &format!("PUT {AT}/log"),
                &[&[&*format!("x-amz-write-offset-bytes: {offset}")], more].concat(),
                body,
            )
        };
        assert_eq!(append("3", &[], "two").error(), "404 NoSuchKey");
        append("0", &["x-amz-meta-kind: log"], "one").ok();
        assert_eq!(["0", "2", "4"].map(|offset| append(offset, &[], "two").error()), ["400 InvalidWriteOffset"; 3]);
        assert_eq!([append("3", &[], "").status, append("x", &[], "two").status], [400, 400]);
        assert_eq!(append("3", &["x-amz-meta-kind: new"], "two").error(), "400 InvalidRequest");
        assert_eq!(append("3", &["if-match: \"other\""], "two").status, 412);
        assert_eq!(append("3", &[], "two").ok().header("x-amz-object-size"), Some("6"));
        let whole = peer.ask(&format!("GET {AT}/log"), &["x-amz-checksum-mode: ENABLED"]);
        assert_eq!((&*whole.text(), whole.header("x-amz-meta-kind")), ("onetwo", Some("log")));
        assert_eq!(whole.header("x-amz-checksum-crc64nvme"), Some(&*crc64(b"onetwo")));
    });
}

#[test]
fn a_rename_moves_the_object_if_its_conditions_hold() {
    in_a_directory_bucket(|peer| {
        peer.send(&format!("PUT {AT}/a%20b"), &[], "moved").ok();
        peer.send(&format!("PUT {AT}/new"), &[], "replaced").ok();
        let mut rename = |source: &str, header: &str| {
            peer.ask(&format!("PUT {AT}/new?renameObject"), &[&format!("x-amz-rename-source: {source}"), header]).status
        };
        assert_eq!(rename("a%20b", "if-none-match: *"), 412);
        assert_eq!(rename("a%20b", "x-amz-rename-source-if-match: \"other\""), 412);
        assert_eq!([(); 2].map(|()| rename("a%20b", "x-amz-client-token: 1")), [200, 200]);
        assert_eq!([rename("a%20b", "x-amz-client-token: 2"), rename("", "x-amz-client-token: 3")], [404, 400]);
        assert_eq!(rename(&format!("{AT}/new"), "x-amz-client-token: 4"), 200);
        assert_eq!(peer.ask(&format!("GET {AT}?list-type=2"), &[]).elements("Key"), ["new"]);
        assert_eq!(peer.ask(&format!("GET {AT}/new"), &[]).text(), "moved");
    });
}
