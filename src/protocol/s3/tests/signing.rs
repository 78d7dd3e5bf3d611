//! Signatures equal those that `aws-sigv4` makes for the same generated requests.

use crate::Location;
use crate::protocol::http::Method;
use crate::protocol::s3::Request;
use crate::protocol::s3::address::{Address, Addressing, Endpoint};
use crate::protocol::s3::credentials::Credentials;
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::sign::{self, SigningKey};
use crate::protocol::s3::wire::{self, Recipient, Signer};
use aws_sigv4::http_request::{
    self as aws, PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SignatureLocation,
    SigningInstructions, SigningSettings, UriPathNormalizationMode,
};
use fastrand::Rng;
use percent_encoding::percent_decode_str;
use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

const CASES: u64 = 3000;
const ENDPOINTS: [&str; 4] =
    ["https://s3.eu-west-1.amazonaws.com", "http://127.0.0.1:9000", "https://[::1]:8443/base", "http://store:80"];
const TEXT: &[&str] = &[
    "a", "Z", "0", "/", "//", ".", "/../", " ", "+", "%", "%2F", "=", "&", "?", "#", "~", "*", "'", "\\", ":", "é",
    "😀", "\n", "\0",
];
const HEADER_TEXT: &[&str] = &["a", "B", " ", "  ", "   ", ",", ";", ":", "\"", "=", "%20", "/"];
/// Some are the beginnings of others, where sorting whole `name=value` pairs would go wrong.
const PARAMETERS: [&str; 7] = ["prefix", "list-type", "list", "uploadId", "uploads", "Zone", "a b"];
const HEADERS: [&str; 7] =
    ["X-Amz-Meta-A", "x-amz-meta-a-b", "x-amz-meta-a_b", "Content-Type", "if-match", "x-amz-acl", "user-agent"];

struct Case {
    request: Request,
    address: Address,
    credentials: Credentials,
    region: &'static str,
    seconds: u64,
    body: Option<Vec<u8>>,
}

impl Case {
    fn generate(seed: u64) -> Case {
        let random = &mut Rng::with_seed(seed);
        let bucket = random.choice(["bucket", "my.bucket"]).unwrap();
        let mut headers = Headers::default();
        for name in some_of(random, HEADERS) {
            headers.set_checked(name, &text(random, HEADER_TEXT)).unwrap();
        }
        let method = random.choice([Method::Get, Method::Head, Method::Put, Method::Post, Method::Delete]).unwrap();
        let mut request = Request::new(method, &Location::new(bucket, &text(random, TEXT)).unwrap(), headers);
        for name in some_of(random, PARAMETERS) {
            request = request.query(name, text(random, TEXT));
        }
        let mut body = Some(Vec::new());
        if method == Method::Put {
            let (bytes, signed) = (text(random, TEXT).into_bytes(), random.bool());
            request = request.body(bytes.clone().into(), signed);
            body = signed.then_some(bytes);
        }
        let credentials = Credentials::new("KEY", format!("s{}t", text(random, TEXT)));
        let credentials = credentials.session_token(random.choice(["", "to/ken+=="]).unwrap());
        let region = random.choice(["us-east-1", "auto"]).unwrap();
        let address =
            Endpoint::parse(random.choice(ENDPOINTS).unwrap()).unwrap().address(bucket, region, Addressing::Auto);
        Case { request, address, credentials, region, seconds: random.u64(..4_000_000_000), body }
    }

    fn with_signer<T>(&self, write: impl FnOnce(Option<&Signer<'_>>) -> T) -> T {
        let time = sign::format_time(jiff::Timestamp::from_second(self.seconds as i64).unwrap());
        let key = SigningKey::new(&self.credentials.secret_access_key, &time[..8], self.region);
        write(Some(&Signer { credentials: &self.credentials, key: &key, time: &time }))
    }

    /// What `aws-sigv4` adds to the request. It works out the host from the URL.
    fn reference(&self, presigned_for: Option<Duration>) -> SigningInstructions {
        let mut settings = SigningSettings::default();
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        settings.expires_in = presigned_for;
        match presigned_for {
            Some(_) => settings.signature_location = SignatureLocation::QueryParams,
            None => settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256,
        }
        let Credentials { access_key_id, secret_access_key, session_token, .. } = self.credentials.clone();
        let identity =
            aws_credential_types::Credentials::new(access_key_id, secret_access_key, session_token, None, "test")
                .into();
        let params = aws_sigv4::sign::v4::SigningParams::builder().identity(&identity).region(self.region).name("s3");
        let params = params.time(UNIX_EPOCH + Duration::from_secs(self.seconds)).settings(settings).build().unwrap();

        // The query goes in unsorted and with every byte encoded, so that its canonical form is not ours.
        let encode = |text: &str| text.bytes().map(|byte| format!("%{byte:02x}")).collect::<String>();
        let pairs = self.request.query.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value)));
        let (origin, path) = (&self.address.origin, self.address.path(self.request.location.key()));
        let url = format!("{}://{origin}{path}?{}", origin.scheme(), pairs.collect::<Vec<_>>().join("&"));
        let body = self.body.as_deref().filter(|_| presigned_for.is_none());
        let body = body.map_or(SignableBody::UnsignedPayload, SignableBody::Bytes);
        let request = SignableRequest::new(self.request.method.as_str(), url, self.request.headers.iter(), body);
        aws::sign(request.unwrap(), &params.into()).unwrap().into_parts().0
    }

    /// Checks that `target` names the request's key, and returns the parameters beyond the request's own.
    fn added_parameters(&self, target: &str) -> BTreeMap<String, String> {
        let decode = |text| percent_decode_str(text).decode_utf8().unwrap().into_owned();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        assert!(decode(path).ends_with(self.request.location.key()));
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let mut pairs: BTreeMap<String, String> = pairs.map(|(name, value)| (decode(name), decode(value))).collect();
        self.request.query.iter().for_each(|(name, value)| assert_eq!(pairs.remove(&**name).as_ref(), Some(value)));
        pairs
    }
}

fn text(random: &mut Rng, pieces: &[&str]) -> String {
    (0..random.usize(..8)).map(|_| *random.choice(pieces).unwrap()).collect()
}

fn some_of<const N: usize>(random: &mut Rng, mut names: [&'static str; N]) -> Vec<&'static str> {
    random.shuffle(&mut names);
    names[..random.usize(..=N)].to_vec()
}

#[test]
fn signed_heads_equal_those_of_aws_sigv4() {
    for seed in 0..CASES {
        let case = Case::generate(seed);
        let head = case.with_signer(|signer| wire::head(&case.request, &case.address, signer, Recipient::Origin));
        let head = str::from_utf8(&head).unwrap();
        let reference = case.reference(None);
        assert!(reference.headers().any(|(name, _)| name == "authorization"));
        for (name, value) in reference.headers().chain(case.request.headers.iter()) {
            assert!(head.contains(&format!("\r\n{name}: {value}\r\n")), "seed {seed}: no {name}: {value} in\n{head}");
        }
        assert!(case.added_parameters(head.split(' ').nth(1).unwrap()).is_empty());
    }
}

#[test]
fn presigned_urls_equal_those_of_aws_sigv4() {
    for seed in 0..CASES {
        let (case, seconds) = (Case::generate(seed), 1 + seed * 200);
        let url = case.with_signer(|signer| wire::presigned_url(&case.request, &case.address, signer, seconds));
        let reference = case.reference(Some(Duration::from_secs(seconds)));
        let expected = reference.params().iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        assert_eq!(case.added_parameters(&url), expected, "seed {seed}");
    }
}

#[test]
fn a_proxy_is_given_the_whole_url_and_the_same_signature() {
    let mut case = Case::generate(0);
    case.address = Endpoint::parse("http://store:9000").unwrap().address("bucket", case.region, Addressing::Auto);
    let head = |recipient| {
        String::from_utf8(case.with_signer(|signer| wire::head(&case.request, &case.address, signer, recipient)).into())
    };
    let direct = head(Recipient::Origin).unwrap();
    let expected =
        direct.replacen(" /", " http://store:9000/", 1).replacen("\r\n", "\r\nproxy-authorization: Basic x\r\n", 1);
    assert_eq!(head(Recipient::Proxy { authorization: Some("Basic x") }).unwrap(), expected);
}
