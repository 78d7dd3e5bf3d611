//! Finding a bucket's region from each of the ways in which a server can say that it is elsewhere.

use crate::signature;
use crate::stand_ins::{Cloud, OBJECT, assert_error, assert_hello, hello, last_url, verifying};
use crate::support::scripted::{Peer, Request, Scripted};
use crate::support::{builder, on_both_drivers};
use futures_util::future::join_all;
use objring::{Driver, ErrorKind};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const HOME: &str = "eu-west-1";
const NAMES_HOME: (&str, &str) = ("x-amz-bucket-region", HOME);
const HOME_URL: &str = "bucket.s3.eu-west-1.amazonaws.com/key";
const WITH_REGION: &str = "<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-1</Region></Error>";

on_both_drivers!(
    a_named_region_is_used_and_remembered,
    an_unexplained_refusal_leads_to_a_question,
    a_question_that_was_cut_off_is_asked_again,
    each_bucket_has_its_own_region,
    many_calls_at_once_all_find_the_region,
    a_custom_endpoint_keeps_its_host,
    location_is_never_followed,
    a_region_that_is_no_name_is_not_put_in_a_host,
    redirects_in_a_circle_end,
);

/// A script for a bucket in [`HOME`], which answers requests for any other region with `elsewhere`.
fn at_home(
    elsewhere: impl Fn(&Request, &mut Peer) -> io::Result<()>,
) -> impl Fn(&Request, &mut Peer) -> io::Result<()> {
    move |request, peer| {
        if signature::region(request) == HOME { verifying(request, peer) } else { elsewhere(request, peer) }
    }
}

async fn a_named_region_is_used_and_remembered(driver: Driver) {
    let answers: [(u16, &[_], &str); 4] =
        [(301, &[NAMES_HOME], ""), (302, &[NAMES_HOME], ""), (307, &[NAMES_HOME], ""), (400, &[], WITH_REGION)];
    for (status, headers, body) in answers {
        let cloud = Cloud::start(at_home(move |_, peer| peer.reply(status, headers, body)));
        let client = cloud.builder(driver).max_attempts(1).build().unwrap();
        client.put(OBJECT, "sent twice").await.unwrap();
        assert_hello(&client).await;
        assert_eq!((cloud.server.requests().len(), last_url(&cloud.server).as_str()), (3, HOME_URL));
        assert!(client.presign(OBJECT).await.unwrap().contains(HOME_URL));
    }
}

async fn an_unexplained_refusal_leads_to_a_question(driver: Driver) {
    for (status, code) in
        [(400, None), (307, Some("TemporaryRedirect")), (400, Some("IllegalLocationConstraintException"))]
    {
        let cloud = Cloud::start(at_home(move |request, peer| match code {
            _ if request.target == "/" => peer.reply(403, &[NAMES_HOME], ""),
            Some(code) => peer.refuse(status, code),
            None => peer.reply(status, &[], ""),
        }));
        let client = cloud.builder(driver).build().unwrap();
        match code {
            Some(_) => assert_hello(&client).await,
            None => drop(client.head(OBJECT).await.unwrap()),
        }
        assert_eq!((cloud.server.requests().len(), last_url(&cloud.server).as_str()), (3, HOME_URL));
    }
}

async fn a_question_that_was_cut_off_is_asked_again(driver: Driver) {
    let cut = AtomicBool::new(false);
    let cloud = Cloud::start(at_home(move |request, peer| match request.target.as_str() {
        "/" if !cut.swap(true, SeqCst) => peer.reset(),
        "/" => peer.reply(400, &[NAMES_HOME], ""),
        _ => peer.reply(400, &[], ""),
    }));
    let client = cloud.builder(driver).build().unwrap();
    assert_eq!(client.head(OBJECT).await.unwrap_err().status(), Some(400));
    client.head(OBJECT).await.unwrap();
}

async fn each_bucket_has_its_own_region(driver: Driver) {
    let cloud = Cloud::start(at_home(|request, peer| match request.header("host").unwrap().starts_with("near.") {
        true => verifying(request, peer),
        false => peer.reply(301, &[NAMES_HOME], ""),
    }));
    let client = cloud.builder(driver).build().unwrap();
    assert_hello(&client).await;
    client.get("s3://near/key").await.unwrap();
    assert_eq!(last_url(&cloud.server), "near.s3.us-east-1.amazonaws.com/key");
    assert_eq!(client.get(OBJECT).await.unwrap().report().attempts(), 1);
}

async fn many_calls_at_once_all_find_the_region(driver: Driver) {
    let cloud = Cloud::start(at_home(|_, peer| peer.reply(301, &[NAMES_HOME], "")));
    let client = cloud.builder(driver).threads(2).connections(4).build().unwrap();
    join_all((0..100).map(|_| assert_hello(&client))).await;
    assert!((101..=104).contains(&cloud.server.requests().len()));
}

async fn a_custom_endpoint_keeps_its_host(driver: Driver) {
    // Like most servers but AWS, it names its region only in an error document.
    let server = Scripted::start(at_home(|request, peer| {
        peer.reply(400, &[], if request.method == "HEAD" { "" } else { WITH_REGION })
    }));
    builder(&server.url(), driver).build().unwrap().head(OBJECT).await.unwrap();
    assert_eq!(last_url(&server), format!("{}/bucket/key", server.address()));

    let pinned = Scripted::start(|_, peer| peer.reply(301, &[NAMES_HOME], ""));
    let error = builder(&pinned.url(), driver).build().unwrap().get(OBJECT).await.unwrap_err();
    assert_error(&error, ErrorKind::Service, "the bucket is in eu-west-1");
}

async fn location_is_never_followed(driver: Driver) {
    let stranger = Scripted::start(hello);
    for names_region in [true, false] {
        let location = format!("{}/key", stranger.url());
        let cloud = Cloud::start(at_home(move |_, peer| {
            peer.reply(307, &[("Location", location.as_str()), NAMES_HOME][..1 + usize::from(names_region)], "")
        }));
        let outcome = cloud.builder(driver).build().unwrap().get(OBJECT).await;
        assert_eq!(outcome.err().and_then(|error| error.status()), (!names_region).then_some(307));
    }
    assert_eq!(stranger.connections_accepted(), 0);
}

async fn a_region_that_is_no_name_is_not_put_in_a_host(driver: Driver) {
    let cloud = Cloud::start(|_, peer| peer.reply(301, &[("x-amz-bucket-region", "elsewhere.test/")], ""));
    let error = cloud.builder(driver).build().unwrap().get(OBJECT).await.unwrap_err();
    assert_eq!((error.status(), cloud.server.connections_accepted()), (Some(301), 1));
}

async fn redirects_in_a_circle_end(driver: Driver) {
    let cloud = Cloud::start(|request, peer| {
        let other = if signature::region(request) == HOME { "us-east-1" } else { HOME };
        peer.reply(301, &[("x-amz-bucket-region", other)], "")
    });
    let error = cloud.builder(driver).build().unwrap().get(OBJECT).await.unwrap_err();
    assert_eq!((error.status(), cloud.server.requests().len()), (Some(301), 4));
}
