//! S3 URLs and endpoints: whatever is accepted reaches the wire as one request for exactly that key and host.

#![no_main]

use objring::Location;
use objring::fuzzing::http::{Method, RequestHead};
use objring::fuzzing::s3::Request;
use objring::fuzzing::s3::address::{Addressing, Endpoint};
use objring::fuzzing::s3::headers::Headers;
use objring::fuzzing::s3::placement::{Placement, Rules};
use objring::fuzzing::s3::wire::{self, Recipient};
use percent_encoding::percent_decode_str;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(text) = str::from_utf8(input) else { return };
    if let Ok(location) = text.parse::<Location>() {
        let after_bucket = text["s3://".len()..].strip_prefix(location.bucket()).expect("the bucket comes first");
        assert_eq!(location.key(), after_bucket.strip_prefix('/').unwrap_or(after_bucket));
        assert_eq!(location.to_string().parse::<Location>().unwrap(), location);
        check_request(&Endpoint::Aws { fips: false, dual_stack: false }, &location);
    }
    if let Ok(endpoint) = Endpoint::parse(text) {
        let Endpoint::Custom { origin, base_path } = &endpoint else { panic!("a URL gives a custom endpoint") };
        let again = Endpoint::parse(&format!("{}://{origin}{base_path}", origin.scheme())).unwrap();
        assert_eq!(format!("{again:?}"), format!("{endpoint:?}"));
        assert!(!origin.host.is_empty());
        check_request(&endpoint, &Location::new("bucket", "a key").unwrap());
    }
});

fn check_request(endpoint: &Endpoint, location: &Location) {
    for addressing in [Addressing::Auto, Addressing::Path, Addressing::VirtualHost] {
        let rules = Rules { addressing, ..Rules::default() };
        let Ok(Placement { address, .. }) = rules.place(endpoint, location.bucket(), "eu-west-1") else { continue };
        let request = Request::new(Method::Get, location, Headers::default());
        let bytes = wire::head(&request, &address, None, Recipient::Origin);
        let (head, len) = RequestHead::parse(&bytes).unwrap().unwrap();
        // Host, User-Agent and Accept-Encoding: the input has added no line.
        assert_eq!((len, head.fields.iter().count()), (bytes.len(), 3));
        assert!(!head.target.contains(['?', '#']));

        let path = percent_decode_str(&head.target).decode_utf8_lossy();
        let before_key = path.strip_suffix(location.key()).expect("the path ends with the key").trim_end_matches('/');
        let host = head.fields.get("host").unwrap();
        let in_host = match location.bucket().split_once(":accesspoint").filter(|(start, _)| start.contains(':')) {
            Some((_, name)) => host.starts_with(&name[1..].to_ascii_lowercase()),
            None => host.starts_with(&format!("{}.", location.bucket())),
        };
        assert!(in_host || before_key.ends_with(&format!("/{}", location.bucket())));

        let named = Endpoint::parse(&format!("{}://{host}", address.origin.scheme())).unwrap();
        assert!(matches!(named, Endpoint::Custom { origin, .. } if origin == address.origin));
    }
}
