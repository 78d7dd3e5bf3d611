//! Every parser of XML replies.

#![no_main]

use objring::Location;
use objring::fuzzing::http::Fields;
use objring::fuzzing::s3::headers::Headers;
use objring::fuzzing::s3::inventory::uploads::UploadListing;
use objring::fuzzing::s3::inventory::versions::VersionListing;
use objring::fuzzing::s3::inventory::{buckets, versioning};
use objring::fuzzing::s3::list::Listing;
use objring::fuzzing::s3::refusal::Refusal;
use objring::fuzzing::s3::{copy, delete, multipart, tagging, xml};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let results = [
        check_listing(body),
        check_versions(body),
        check_uploads(body),
        buckets::parse(body).map(drop),
        versioning::parse(body).map(drop),
        check_deleted(body),
        multipart::parse_created(body).map(|id| assert!(!id.is_empty())),
        multipart::parse_completed(&Fields::default(), body, None).map(|stored| assert!(stored.confirmed.is_none())),
        copy::parse_etag("CopyObjectResult", body).map(drop),
        copy::parse_etag("CopyPartResult", body).map(drop),
        tagging::parse(body).map(|tags| assert!(tags.bytes().all(|byte| byte.is_ascii_graphic()))),
    ];
    assert!(xml::refuse_error(body).is_ok() || results.iter().all(Result::is_err), "an error passed for a result");
    let refusal = Refusal::from_document(500, body).into_error();
    assert_eq!(refusal.status(), Some(500));
    for error in results.into_iter().filter_map(Result::err).chain([refusal]) {
        assert!(!error.to_string().contains(char::is_control), "a message is one line");
    }
    if let Ok(key) = str::from_utf8(body) {
        check_round_trip(key);
    }
});

fn at(key: &str) -> Location {
    Location::new("bucket", key).unwrap()
}

fn check_listing(body: &[u8]) -> objring::Result<()> {
    let listing =
        Listing { prefix: at("p/"), delimiter: None, start_after: None, page_size: None, headers: Headers::default() };
    let page = listing.parse(body)?;
    assert!(page.entries.iter().all(|entry| entry.key().starts_with("p/") && entry.key().len() <= 1024));
    assert!(page.entries.is_sorted_by_key(|entry| entry.key()));
    assert_ne!(page.next.as_deref(), Some(""));
    Ok(())
}

fn check_versions(body: &[u8]) -> objring::Result<()> {
    let listing = VersionListing { prefix: at("p/"), delimiter: None, page_size: None, headers: Headers::default() };
    let entries = listing.parse(body)?.entries;
    assert!(entries.iter().all(|entry| entry.key().starts_with("p/")) && entries.is_sorted_by_key(|entry| entry.key()));
    Ok(())
}

fn check_uploads(body: &[u8]) -> objring::Result<()> {
    let listing = UploadListing { prefix: at("p/"), page_size: None, headers: Headers::default() };
    assert!(listing.parse(body)?.entries.iter().all(|entry| entry.key().starts_with("p/")));
    Ok(())
}

fn check_deleted(body: &[u8]) -> objring::Result<()> {
    // The last key is longer than the reply, which therefore cannot have confirmed it.
    let batch = [at("a"), at("b"), at(&"c".repeat(1024))];
    let results = delete::parse_many(&batch, body)?;
    assert_eq!(results.len(), batch.len());
    assert!(results.iter().zip(&batch).all(|(result, asked)| result.as_ref().ok().is_none_or(|done| done == asked)));
    assert!(body.len() >= 1024 || results[2].is_err());
    Ok(())
}

/// A key that may go in a document comes out of one unchanged.
fn check_round_trip(key: &str) {
    if let Some(location) = Location::new("bucket", key).ok().filter(|_| delete::fits_in_xml(key)) {
        let reply = format!("<DeleteResult><Deleted><Key>{}</Key></Deleted></DeleteResult>", xml::escape(key));
        assert!(delete::parse_many(&[location], reply.as_bytes()).unwrap()[0].is_ok());
    }
}
