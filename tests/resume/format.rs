//! The files in `samples` are of format 1, which every later release must still go on from.

use crate::rig::{Rig, names};
use crate::support::bucket::{Call, Response, UPLOAD_PART};
use crate::support::run;
use crc_fast::CrcAlgorithm;
use objring::Driver;
use sha2::{Digest, Sha256};
use std::fs;
use std::os::unix::fs::MetadataExt;

/// The sample with what no test can choose, such as a port, put in.
fn fitted(sample: &str, replacements: &[(&str, String)]) -> String {
    assert_eq!(with_fresh_crcs(sample), sample);
    with_fresh_crcs(&replacements.iter().fold(sample.to_owned(), |text, (old, new)| text.replace(old, new)))
}

fn with_fresh_crcs(state: &str) -> String {
    let (first, rest) = state.split_once('\n').unwrap();
    let (mut text, mut subject) = (format!("{first}\n"), None);
    for line in rest.lines() {
        let record = line.strip_prefix(r#"{"record":"#).unwrap().rsplit_once(r#","crc32c":"#).unwrap().0;
        let crc = crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, [subject.unwrap_or(""), record].concat().as_bytes());
        subject.get_or_insert(record);
        text += &format!("{{\"record\":{record},\"crc32c\":{crc}}}\n");
    }
    text
}

fn name(words: &[&str], extension: &str) -> String {
    format!(".objring-{}.{extension}", hex::encode(&Sha256::digest(words.join("\0"))[..16]))
}

#[test]
fn a_download_goes_on_from_the_sample() {
    run(async {
        let rig = Rig::scripted(Driver::Uring, |turn| {
            let reply = match turn.request.header("range") {
                Some("bytes=5-6") => Response::new(206, ", ").with("content-range", "bytes 5-6/12"),
                _ => Response::new(200, "not the text"),
            };
            let reply = reply.with("etag", "\"v1\"").with("x-amz-version-id", 7);
            let reply = reply.with("last-modified", "Sun, 06 Nov 1994 08:49:37 GMT");
            Response { head_only: turn.call == Call::Head, ..reply }.send(turn.peer)
        });
        let endpoint = rig.bucket.server.address().to_string();
        let state = fitted(include_str!("samples/download.state"), &[("127.0.0.1:9000", endpoint)]);
        fs::write(rig.folder.path().join(name(&["file"], "state")), state).unwrap();
        fs::write(rig.folder.path().join(name(&["file"], "part")), "hello??world and more").unwrap();

        assert_eq!(rig.download().await.unwrap().report().resumed_bytes(), 10);
        assert_eq!(fs::read_to_string(rig.path()).unwrap(), "hello, world");
        rig.assert_tidy();
    });
}

/// Gives the parts that were sent, and why it started over. The file's first byte is `first`, and the sample's is 0.
async fn upload_from_the_sample(first: u8) -> (usize, Option<String>) {
    let rig = Rig::scripted(Driver::Uring, |turn| match (turn.request.query("uploadId"), turn.call) {
        (Some("first"), Call::Complete) => {
            let has_kept_part = String::from_utf8_lossy(&turn.peer.body()?).contains("kept");
            let result = "<CompleteMultipartUploadResult><ETag>whole</ETag></CompleteMultipartUploadResult>";
            if has_kept_part { turn.peer.reply(200, &[], result) } else { turn.refuse(400, "InvalidPart") }
        }
        (Some("first"), _) => turn.peer.reply(200, &[("etag", "\"new\"")], ""),
        _ => turn.serve(),
    });
    fs::write(rig.path(), [vec![first], vec![0; UPLOAD_PART + 4]].concat()).unwrap();
    let (file, path) = (fs::metadata(rig.path()).unwrap(), fs::canonicalize(rig.path()).unwrap());
    let times =
        format!("[{},{}],\"changed\":[{},{}]", file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec());
    let state = fitted(include_str!("samples/upload.state"), &[("[1,2],\"changed\":[3,4]", times)]);
    let endpoint = rig.bucket.server.address().to_string();
    fs::write(rig.folder.path().join(name(&[&endpoint, "bucket", "object", path.to_str().unwrap()], "state")), state)
        .unwrap();

    let written = rig.upload().content_type("text/plain").await.unwrap();
    assert_eq!(names(rig.folder.path()), ["file"]);
    (rig.bucket.count(Call::Part), written.report().restart_reason().map(str::to_owned))
}

#[test]
fn an_upload_goes_on_from_the_sample() {
    assert_eq!(run(upload_from_the_sample(0)), (1, None));
}

/// As after a write through a mapping, or within one tick of the file system's clock.
#[test]
fn a_change_that_the_files_times_do_not_show_is_found_by_a_parts_crc() {
    assert_eq!(run(upload_from_the_sample(1)), (2, Some("the file has changed".to_owned())));
}
