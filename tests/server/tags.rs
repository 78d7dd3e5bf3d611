//! Tags.

use crate::harness::{Peer, on_both_drivers, wait_until};
use crate::multipart::{complete, upload_part};

fn tags_of(peer: &mut Peer, key: &str) -> String {
    let answer = peer.get(&format!("{key}?tagging")).ok();
    let text = answer.text().replace("<Value/>", "<Value></Value>");
    let pairs =
        text.split("<Key>").skip(1).map(|tag| tag.split("</Value>").next().unwrap().replace("</Key><Value>", "="));
    pairs.collect::<Vec<_>>().join(",")
}

#[test]
fn tags_are_set_replaced_and_deleted() {
    on_both_drivers(|server, peer| {
        let etag = peer
            .send("PUT /test/key", &["x-amz-tagging: z=a+b%26c&empty"], "body")
            .ok()
            .header("etag")
            .unwrap()
            .to_owned();
        assert_eq!(tags_of(peer, "key"), "empty=,z=a b&amp;c");
        assert_eq!(peer.get("key").header("x-amz-tagging-count"), Some("2"));
        let document = "<Tagging><TagSet><Tag><Key>new</Key><Value> 1 </Value></Tag></TagSet></Tagging>";
        peer.send("PUT /test/key?tagging", &[], document).ok();
        assert_eq!((tags_of(peer, "key"), peer.get("key").header("etag")), ("new= 1 ".to_owned(), Some(&*etag)));
        for (line, body) in
            [("DELETE /test/key?tagging", ""), ("PUT /test/key?tagging", "<Tagging><TagSet/></Tagging>")]
        {
            peer.send("PUT /test/key?tagging", &[], document).ok();
            peer.send(line, &[], body).ok();
            assert_eq!((tags_of(peer, "key"), peer.get("key").header("x-amz-tagging-count")), (String::new(), None));
        }
        peer.ask("DELETE /test/key", &[]).ok();
        assert_eq!(peer.send("PUT /test/key?tagging", &[], document).error(), "404 NoSuchKey");
        wait_until(|| server.stored_bytes() == 0);
    });
}

#[test]
fn uploads_and_copies_carry_tags() {
    on_both_drivers(|_, peer| {
        let upload = peer.create_upload("key", &["x-amz-tagging: from=upload"]);
        let part = upload_part(peer, &upload, 1, b"part");
        complete(peer, &upload, &[], &[&part]).ok();
        let (source, new) = ("x-amz-copy-source: test/key", "x-amz-tagging: from=copy");
        peer.ask("PUT /test/kept", &[source, new]).ok();
        peer.ask("PUT /test/replaced", &[source, new, "x-amz-tagging-directive: REPLACE"]).ok();
        peer.put("key", "overwritten");
        assert_eq!(["kept", "replaced", "key"].map(|key| tags_of(peer, key)), ["from=upload", "from=copy", ""]);
    });
}

#[test]
fn bad_tags_are_refused_and_change_nothing() {
    on_both_drivers(|_, peer| {
        peer.send("PUT /test/key", &["x-amz-tagging: a=1"], "old").ok();
        let eleven: String = (0..11).map(|number| format!("{number}=v&")).collect();
        for tags in [&*eleven, "a=1&a=2", "=1", "a=%0A", "a=%FF", &"k".repeat(129), &format!("a={}", "v".repeat(257))] {
            assert_eq!(peer.send("PUT /test/key", &[&format!("x-amz-tagging: {tags}")], "new").status, 400, "{tags}");
        }
        assert_eq!(peer.send("PUT /test/key?tagging", &[], "<Tagging>").error(), "400 MalformedXML");
        assert_eq!([peer.get("key").text(), tags_of(peer, "key")], ["old", "a=1"]);
    });
}
