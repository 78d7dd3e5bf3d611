//! From a request to the head that is sent.

use crate::Location;
use crate::Result;
use crate::protocol::http::Method;
use crate::protocol::s3::Request;
use crate::protocol::s3::address::{Addressing, Endpoint};
use crate::protocol::s3::credentials::Credentials;
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::sign::SigningKey;
use crate::protocol::s3::wire::{self, Recipient, Signer};
use crate::timer::Timer;
use std::hint::black_box;

const REGION: &str = "us-east-1";
const SECRET: &str = "0123456789abcdef0123456789abcdef01234567";
/// About what STS hands out.
const SESSION_TOKEN_BYTES: usize = 1000;

pub fn measure(timer: &Timer) -> Result<()> {
    let address = Endpoint::parse("https://store.example:9000")?.address("bucket", REGION, Addressing::Path);
    let get = Request::new(Method::Get, &Location::new("bucket", "train/shard-0042/000123.jpg")?, Headers::default());
    let part = get.clone().header("range", "bytes=8388608-16777215").header("if-match", format!("\"{:032x}\"", 7));
    let lasting = Credentials::new("AKIDEXAMPLE012345678", SECRET);
    let temporary = lasting.clone().session_token("t".repeat(SESSION_TOKEN_BYTES));
    let key = SigningKey::new(SECRET, "20260101", REGION);

    for (name, request, credentials) in [
        ("signing: the head of a GET, unsigned", &get, None),
        ("signing: the head of a GET", &get, Some(&lasting)),
        ("signing: with a range and a condition", &part, Some(&lasting)),
        ("signing: with a session token", &get, Some(&temporary)),
    ] {
        let signer = credentials.map(|credentials| Signer { credentials, key: &key, time: "20260101T120000Z" });
        timer.time(name, || wire::head(black_box(request), &address, signer.as_ref(), Recipient::Origin));
    }
    timer.time("signing: the key of a day", || SigningKey::new(black_box(SECRET), "20260101", REGION));
    Ok(())
}
