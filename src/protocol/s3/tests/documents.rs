//! The XML of listings and bulk deletes.

use super::at;
use crate::protocol::s3::delete;
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::list::{Listing, Page};
use crate::{ErrorKind, Result};
use std::time::{Duration, UNIX_EPOCH};

fn listing(prefix: &str) -> Listing {
    Listing { prefix: at(prefix), delimiter: None, start_after: None, page_size: None, headers: Headers::default() }
}

fn page(prefix: &str, inner: &str) -> Result<Page> {
    listing(prefix).parse(format!("<ListBucketResult xmlns=\"any\">{inner}</ListBucketResult>").as_bytes())
}

fn object(key: &str) -> String {
    format!("<Contents>\n  <Key>{key}</Key>\n  <Size>1</Size>\n</Contents>")
}

/// Keys as a document has them, and as they are.
const AWKWARD_KEYS: &[(&str, &str)] = &[
    (" both ends ", " both ends "),
    ("   ", "   "),
    ("\ttab and line\n", "\ttab and line\n"),
    ("&amp; &lt;b&gt; &quot;&apos; ", "& <b> \"' "),
    (" &amp; &amp; ", " & & "),
    ("&amp;amp;", "&amp;"),
    ("&#13;&#xE9;&#x1F600;", "\ré😀"),
    ("<![CDATA[ <raw> ]]>", " <raw> "),
    ("a+b%20c", "a+b%20c"),
    ("next\u{85}line\u{2028}", "next\u{85}line\u{2028}"),
    ("007", "007"),
];

#[test]
fn listed_keys_are_neither_trimmed_nor_altered() {
    for (written, key) in AWKWARD_KEYS {
        let page = page("", &format!("{}<CommonPrefixes><Prefix>{written}</Prefix></CommonPrefixes>", object(written)));
        let entries = page.unwrap().entries;
        assert_eq!(Vec::from_iter(entries.iter().map(|it| (it.key(), it.is_prefix()))), [(*key, false), (*key, true)]);
    }
}

#[test]
fn keys_are_decoded_only_if_the_reply_says_so() {
    let encoded = |key| page("", &format!("{}<EncodingType>url</EncodingType>", object(key)));
    assert_eq!(encoded("+a%20%2B%2541%01%C3%A9+").unwrap().entries[0].key(), " a +%41\u{1}é ");
    assert_eq!(encoded("%FF").err().unwrap().kind(), ErrorKind::Protocol);
}

#[test]
fn entries_are_merged_in_key_order_with_their_details() {
    let full = "<Contents><Owner><ID>me</ID></Owner><Key>a</Key><Size>53687091200000</Size><ETag>&#34;e&#34;</ETag>\
        <LastModified>1970-01-02T00:00:00.250Z</LastModified><StorageClass>GLACIER</StorageClass></Contents>";
    let inner = format!("{}<CommonPrefixes><Prefix>b/</Prefix></CommonPrefixes><Unknown/>{full}", object("c"));
    let entries = page("", &inner).unwrap().entries;
    assert_eq!(Vec::from_iter(entries.iter().map(|entry| entry.key())), ["a", "b/", "c"]);
    let first = &entries[0];
    assert_eq!(
        (first.size(), first.etag(), first.storage_class()),
        (53_687_091_200_000, Some("\"e\""), Some("GLACIER"))
    );
    assert_eq!(first.last_modified(), Some(UNIX_EPOCH + Duration::from_millis(86_400_250)));
    assert_eq!((entries[2].etag(), entries[2].last_modified()), (None, None));
}

#[test]
fn a_truncated_page_needs_a_token_even_if_it_is_empty() {
    let next = |truncated: bool, token: &str| {
        let inner = format!("<IsTruncated>{truncated}</IsTruncated>{token}<EncodingType>url</EncodingType>");
        page("", &inner).map(|page| page.next).map_err(|error| error.kind())
    };
    let token = "<NextContinuationToken>a+%2F=</NextContinuationToken>";
    assert_eq!(next(true, token), Ok(Some("a+%2F=".into())));
    assert_eq!(next(false, token), Ok(None));
    assert_eq!(next(true, ""), Err(ErrorKind::Protocol));
    assert_eq!(next(true, "<NextContinuationToken/>"), Err(ErrorKind::Protocol));
}

#[test]
fn a_key_outside_the_prefix_fails_the_page() {
    assert_eq!(page("logs/", &object("logs/1")).unwrap().entries.len(), 1);
    assert_eq!(page("logs/", &object("logs.old")).err().unwrap().kind(), ErrorKind::Protocol);
}

#[test]
fn a_listing_that_is_cut_anywhere_is_retried() {
    let document =
        format!("<?xml version=\"1.0\"?>\n<ListBucketResult>{}{}</ListBucketResult>", object("a"), object("b"));
    assert_eq!(listing("").parse(document.as_bytes()).unwrap().entries.len(), 2);
    for len in 0..document.len() {
        assert!(listing("").parse(&document.as_bytes()[..len]).is_err_and(|error| error.is_transient()), "{len} bytes");
    }
}

#[test]
fn a_bulk_delete_escapes_its_keys() {
    let request = delete::many(&[at("a&b"), at("</Key>")], Headers::default());
    let body = String::from_utf8(request.body.slices().collect::<Vec<_>>().concat()).unwrap();
    assert!(body.ends_with("><Object><Key>a&amp;b</Key></Object><Object><Key>&lt;/Key&gt;</Key></Object></Delete>"));
    assert_eq!((request.location.key(), request.headers.get("content-md5").map(str::len)), ("", Some(24)));
    assert!(delete::fits_in_xml("in ner <&> é"));
    assert!(![" a", "a ", "a\rb", "a\0b", "a\u{ffff}"].into_iter().any(delete::fits_in_xml));
}

#[test]
fn each_key_of_a_bulk_delete_has_its_own_result() {
    let document = "<DeleteResult><Deleted><Key>c</Key></Deleted><Error><Key>b</Key><Code>AccessDenied</Code></Error>\
        <Deleted><Key>a</Key></Deleted><Error><Key>gone</Key><Code>NoSuchKey</Code></Error></DeleteResult>";
    let results = delete::parse_many(&["a", "b", "c", "gone", "unmentioned"].map(at), document.as_bytes()).unwrap();
    let results: Vec<_> = results.into_iter().map(|result| result.map_err(|error| error.kind())).collect();
    assert_eq!(
        results,
        [Ok(at("a")), Err(ErrorKind::AccessDenied), Ok(at("c")), Ok(at("gone")), Err(ErrorKind::Protocol)]
    );
}

#[test]
fn a_deleted_key_is_not_taken_for_its_neighbour() {
    for (written, key) in AWKWARD_KEYS {
        let document = format!("<DeleteResult><Deleted><Key>{written}</Key></Deleted></DeleteResult>");
        let results = delete::parse_many(&[at(key), at(key.trim())], document.as_bytes()).unwrap();
        assert_eq!((results[0].is_ok(), results[1].is_ok()), (true, *key == key.trim()), "{key:?}");
    }
}
