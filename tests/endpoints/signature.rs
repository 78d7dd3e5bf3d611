//! Reads a received request's signature, and checks it with `aws-sigv4`, which shares no code with objring.

use crate::support::scripted::Request;
use aws_sigv4::http_request::{
    PercentEncodingMode, SignableBody, SignableRequest, SigningSettings, UriPathNormalizationMode, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub fn key_id(request: &Request) -> &str {
    field(request, "Credential=").split('/').next().unwrap()
}

pub fn region(request: &Request) -> &str {
    field(request, "Credential=").split('/').nth(2).unwrap()
}

pub fn signed_headers(request: &Request) -> Vec<&str> {
    field(request, "SignedHeaders=").split(';').collect()
}

pub fn time(request: &Request) -> SystemTime {
    let time = DateTime::strptime("%Y%m%dT%H%M%SZ", request.header("x-amz-date").unwrap()).unwrap();
    UNIX_EPOCH + Duration::from_secs(TimeZone::UTC.to_timestamp(time).unwrap().as_second() as u64)
}

/// Whether the signature is that of `secret`, over a set of headers that S3 would accept.
pub fn is_valid(request: &Request, secret: &str) -> bool {
    let signed = signed_headers(request);
    let must_be_signed = |name: &str| name == "host" || name.starts_with("x-amz-");
    if request.headers.iter().any(|(name, _)| must_be_signed(name) && !signed.contains(&name.as_str())) {
        return false;
    }
    let mut settings = SigningSettings::default();
    settings.percent_encoding_mode = PercentEncodingMode::Single;
    settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
    let identity = aws_credential_types::Credentials::new(key_id(request), secret, None, None, "test").into();
    let params = SigningParams::builder().identity(&identity).region(region(request)).name("s3").time(time(request));
    let params = params.settings(settings).build().unwrap().into();

    let headers = signed.iter().filter_map(|name| Some((*name, request.header(name)?)));
    let body = SignableBody::Precomputed(request.header("x-amz-content-sha256").unwrap().to_owned());
    let signable = SignableRequest::new(&request.method, &request.target, headers, body).unwrap();
    sign(signable, &params).unwrap().signature() == field(request, "Signature=")
}

fn field<'a>(request: &'a Request, name: &str) -> &'a str {
    let authorization = request.header("authorization").expect("the request is not signed");
    authorization.split([' ', ',']).find_map(|part| part.strip_prefix(name)).unwrap()
}
