//! Listings whose pages are odd, broken or endless, and what they cost.

mod inventory;
mod unordered;

use crate::prelude::*;

on_both_drivers!(
    pages_are_fetched_as_they_are_taken,
    a_long_listing_keeps_one_page_ahead,
    keys_are_decoded_only_if_the_reply_says_so,
    an_empty_page_does_not_end_a_listing,
    a_listing_that_cannot_go_on_is_an_error,
    a_broken_page_is_fetched_again,
    a_key_outside_the_prefix_is_an_error,
);

fn page(keys: &[&str], rest: &str) -> String {
    let contents: String =
        keys.iter().map(|key| format!("<Contents><Key>{key}</Key><Size>1</Size></Contents>")).collect();
    format!("<ListBucketResult>{contents}{rest}</ListBucketResult>")
}

fn more(token: &str) -> String {
    format!("<IsTruncated>true</IsTruncated><NextContinuationToken>{token}</NextContinuationToken>")
}

/// Answers with `pages`, over and over.
fn serving(driver: Driver, pages: Vec<String>) -> Bucket {
    Bucket::scripted(driver, move |turn| turn.peer.reply(200, &[], &pages[turn.nth % pages.len()]))
}

async fn keys(bucket: &Bucket, prefix: &str) -> Result<Vec<String>, Error> {
    bucket.client().list(("bucket", prefix)).stream().map_ok(|entry| entry.key().to_owned()).try_collect().await
}

async fn pages_are_fetched_as_they_are_taken(driver: Driver) {
    let bucket = Bucket::start(driver);
    (0..25).for_each(|number| bucket.generate(&format!("key+{number:02}"), 1, 1));
    let mut listing = bucket.client().list("s3://bucket").page_size(10).stream();
    assert_eq!(listing.next().await.unwrap().unwrap().key(), "key+00");
    sleep(A_WHILE).await;
    assert_eq!(bucket.count(Call::List), 1);
    let rest: Vec<String> = listing.map_ok(|entry| entry.key().to_owned()).try_collect().await.unwrap();
    assert_eq!((&rest[..], bucket.count(Call::List)), (&bucket.keys()[1..], 3));
}

async fn a_long_listing_keeps_one_page_ahead(driver: Driver) {
    let bucket = Bucket::start(driver);
    (0..2500).for_each(|number| bucket.generate(&format!("{number:04}"), 1, 1));
    let mut listing = bucket.client().list("s3://bucket").page_size(500).stream();
    assert_eq!(listing.by_ref().take(501).count().await, 501);
    sleep(A_WHILE).await;
    assert!(bucket.count(Call::List) <= 3);
    eventually("the third page is fetched", || bucket.count(Call::List) == 3).await;
    let rest: Vec<String> = listing.map_ok(|entry| entry.key().to_owned()).try_collect().await.unwrap();
    assert_eq!((&rest[..], bucket.count(Call::List)), (&bucket.keys()[501..], 5));
}

async fn keys_are_decoded_only_if_the_reply_says_so(driver: Driver) {
    let encoded = page(&["a+b", "b%20c", "c%2Bd", "d%01"], &(more("x+y%20=") + "<EncodingType>url</EncodingType>"));
    let bucket = serving(driver, vec![encoded, page(&[" e ", "f+%20", "g&#13;&#x41;&amp;"], "")]);
    assert_eq!(keys(&bucket, "").await.unwrap(), ["a b", "b c", "c+d", "d\u{1}", " e ", "f+%20", "g\rA&"]);
    let second = &bucket.requests(Call::List)[1];
    assert_eq!(
        (second.query("encoding-type"), second.query("continuation-token")),
        (Some("url"), Some("x%2By%2520%3D"))
    );
}

async fn an_empty_page_does_not_end_a_listing(driver: Driver) {
    let bucket = serving(driver, vec![page(&[], &more("1")), page(&[], &more("2")), page(&["found"], "")]);
    assert_eq!(keys(&bucket, "").await.unwrap(), ["found"]);
}

async fn a_listing_that_cannot_go_on_is_an_error(driver: Driver) {
    let looping = |tokens: &[&str]| tokens.iter().map(|token| page(&["key"], &more(token))).collect();
    let no_token = vec![page(&["key"], "<IsTruncated>true</IsTruncated>")];
    for pages in [no_token, looping(&[""]), looping(&["same"]), looping(&["1", "2", "3", "4", "5"])] {
        let bucket = serving(driver, pages);
        failure(keys(&bucket, "").await, ErrorKind::Protocol);
        assert!(bucket.count(Call::List) < 20);
    }
}

async fn a_broken_page_is_fetched_again(driver: Driver) {
    let whole = page(&["a", "b"], "");
    let at_an_entry = &whole[..whole.rfind("<Contents>").unwrap()];
    for broken in [at_an_entry, &whole[..whole.len() - 3], "<html>Sign in</html>", ""] {
        let bucket = serving(driver, vec![broken.to_owned(), whole.clone()]);
        assert_eq!(keys(&bucket, "").await.unwrap(), ["a", "b"], "after {broken}");
    }
}

async fn a_key_outside_the_prefix_is_an_error(driver: Driver) {
    failure(keys(&serving(driver, vec![page(&["logs/1", "precious"], "")]), "logs/").await, ErrorKind::Protocol);
}
