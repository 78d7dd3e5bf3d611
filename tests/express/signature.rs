//! Checks a received signature against `aws-sigv4`, which shares no code with objring.

use crate::support::scripted::Request;
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1, ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair, UnparsedPublicKey,
};
use aws_sigv4::http_request::{
    PercentEncodingMode, SignableBody, SignableRequest, SignatureLocation, SigningParams, SigningSettings,
    UriPathNormalizationMode, sign,
};
use aws_sigv4::sign::{v4, v4a};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use percent_encoding::percent_decode_str;
use std::time::{Duration, UNIX_EPOCH};

const V4A: &str = "AWS4-ECDSA-P256-SHA256";

/// The request that a presigned URL makes.
pub fn presigned(url: &str) -> Request {
    let rest = url.split_once("://").unwrap().1;
    let (host, target) = rest.split_at(rest.find('/').unwrap());
    let (method, headers) = ("GET".to_owned(), vec![("host".to_owned(), host.to_owned())]);
    Request { method, target: target.to_owned(), headers, number: 0, connection: 0, number_on_connection: 0 }
}

pub fn key_id(request: &Request) -> String {
    field(request, "Credential").split('/').next().unwrap().to_owned()
}

/// `REGION/SERVICE`, or only the service under SigV4a.
pub fn scope(request: &Request) -> String {
    field(request, "Credential").splitn(3, '/').last().unwrap().trim_end_matches("/aws4_request").to_owned()
}

/// Whether the signature is that of `secret`, over a set of headers that S3 would accept.
pub fn is_valid(request: &Request, secret: &str) -> bool {
    let names = field(request, "SignedHeaders");
    let signed: Vec<(&str, &str)> = names.split(';').map(|name| (name, request.header(name).unwrap())).collect();
    let is_left_out = |name: &str| name.starts_with("x-amz-") && !signed.iter().any(|(signed, _)| *signed == name);
    if request.headers.iter().any(|(name, _)| is_left_out(name)) {
        return false;
    }
    let (ours, theirs) = (field(request, "Signature"), reference(request, &signed, secret));
    if field(request, "Algorithm") != V4A {
        return ours == theirs;
    }
    // ECDSA signs with a random number, so both signatures must fit one text, under the key that `aws-sigv4` derives.
    let scalar = v4a::generate_signing_key(&key_id(request), secret);
    let der = [&[0x30, 37, 2, 1, 1, 4, 32], scalar.as_ref()].concat();
    let pair = EcdsaKeyPair::from_private_key_der(&ECDSA_P256_SHA256_ASN1_SIGNING, &der).unwrap();
    let (key, text) = (UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, pair.public_key()), text(request, &signed));
    [ours, theirs].iter().all(|signature| key.verify(text.as_bytes(), &hex::decode(signature).unwrap()).is_ok())
}

fn reference(request: &Request, signed: &[(&str, &str)], secret: &str) -> String {
    let mut settings = SigningSettings::default();
    settings.percent_encoding_mode = PercentEncodingMode::Single;
    settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
    if let Some(seconds) = request.query("X-Amz-Expires") {
        settings.signature_location = SignatureLocation::QueryParams;
        settings.expires_in = Some(Duration::from_secs(seconds.parse().unwrap()));
    }
    let token = parameter(request, "X-Amz-Security-Token");
    let identity = aws_credential_types::Credentials::new(key_id(request), secret, token, None, "test").into();
    let time = TimeZone::UTC.to_timestamp(DateTime::strptime("%Y%m%dT%H%M%SZ", date(request)).unwrap()).unwrap();
    let (time, scope) = (UNIX_EPOCH + Duration::from_secs(time.as_second() as u64), scope(request));
    let params: SigningParams = match scope.split_once('/') {
        Some((region, service)) => {
            let params = v4::SigningParams::builder().identity(&identity).region(region).name(service);
            params.time(time).settings(settings).build().unwrap().into()
        }
        None => {
            let params = v4a::SigningParams::builder().identity(&identity).region_set("*").name(&scope);
            params.time(time).settings(settings).build().unwrap().into()
        }
    };
    // It adds the parameters of a signature itself.
    let target = format!("{}?{}", request.path(), query_without(request, "X-Amz-"));
    let body = SignableBody::Precomputed(payload_hash(request).to_owned());
    let signable = SignableRequest::new(&request.method, target, signed.iter().copied(), body).unwrap();
    sign(signable, &params).unwrap().signature().to_owned()
}

/// The text that SigV4a signs.
fn text(request: &Request, signed: &[(&str, &str)]) -> String {
    let headers: String = signed.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    let (query, names) = (query_without(request, "X-Amz-Signature"), field(request, "SignedHeaders"));
    let canonical = [&request.method, request.path(), &query, &headers, &names, payload_hash(request)].join("\n");
    let (date, hash) = (date(request), hex::encode(digest(&SHA256, canonical.as_bytes())));
    format!("{V4A}\n{date}\n{}/s3/aws4_request\n{hash}", &date[..8])
}

fn query_without(request: &Request, prefix: &str) -> String {
    let pairs = request.target.split_once('?').map_or("", |(_, query)| query).split('&');
    pairs.filter(|pair| !pair.starts_with(prefix)).collect::<Vec<_>>().join("&")
}

fn date(request: &Request) -> &str {
    request.header("x-amz-date").or(request.query("X-Amz-Date")).unwrap()
}

fn payload_hash(request: &Request) -> &str {
    request.header("x-amz-content-sha256").unwrap_or("UNSIGNED-PAYLOAD")
}

fn parameter(request: &Request, name: &str) -> Option<String> {
    request.query(name).map(|value| percent_decode_str(value).decode_utf8().unwrap().into_owned())
}

fn field(request: &Request, name: &str) -> String {
    let Some(header) = request.header("authorization") else {
        return parameter(request, &format!("X-Amz-{name}")).expect("the request is not signed");
    };
    let header = format!("Algorithm={header}");
    header.split([' ', ',']).find_map(|part| part.strip_prefix(name)?.strip_prefix('=')).unwrap().to_owned()
}
