//! Turns a request into the head that is sent, or into a presigned URL.

use super::Request;
use super::address::Address;
use super::credentials::Credentials;
use super::headers::REQUEST_PAYER;
use super::sign::{self, Canonical, SigningKey};
use crate::protocol::http::RequestWriter;
use bytes::Bytes;
use smallvec::SmallVec;
use std::cell::RefCell;

/// Sent unless the caller sets them. Without the first, a front end is free to compress the reply.
const DEFAULT_HEADERS: [(&str, &str); 2] =
    [("accept-encoding", "identity"), ("user-agent", concat!("objring/", env!("CARGO_PKG_VERSION")))];

/// Proxies rewrite these, which would break a signature over them.
const UNSIGNED_HEADERS: &[&str] = &["accept-encoding", "user-agent", "x-amzn-trace-id"];

type HeaderList<'a> = SmallVec<[(&'a str, &'a str); 8]>;

thread_local! {
    /// Room for a path and for the text to sign, kept so that a request allocates neither.
    static SCRATCH: RefCell<(String, String)> = RefCell::default();
}

pub struct Signer<'a> {
    pub credentials: &'a Credentials,
    pub key: &'a SigningKey,
    /// From [`sign::format_time`], on the key's day.
    pub time: &'a str,
}

/// Who reads the request first.
#[derive(Clone, Copy)]
pub enum Recipient<'a> {
    Origin,
    Proxy { authorization: Option<&'a str> },
}

pub fn head(request: &Request, address: &Address, signer: Option<&Signer<'_>>, recipient: Recipient<'_>) -> Bytes {
    SCRATCH.with_borrow_mut(|(path, text)| {
        path.clear();
        match request.fixed_path {
            Some(fixed) => path.push_str(fixed),
            None => address.push_path(request.location.key(), path),
        }
        write_head(request, address, path, signer.map(|signer| (signer, text)), recipient)
    })
}

fn write_head(
    request: &Request,
    address: &Address,
    path: &str,
    signer: Option<(&Signer<'_>, &mut String)>,
    recipient: Recipient<'_>,
) -> Bytes {
    let query = request.encoded_query(&[]);
    let mark = if query.is_empty() { "" } else { "?" };
    let mut writer = match recipient {
        Recipient::Origin => RequestWriter::new(request.method, &[path, mark, &query]),
        Recipient::Proxy { authorization } => {
            let mut writer = RequestWriter::new(request.method, &["http://", &address.authority, path, mark, &query]);
            authorization.into_iter().for_each(|value| writer.header("proxy-authorization", &[value]));
            writer
        }
    };

    let mut headers = HeaderList::new();
    headers.push(("host", &address.authority));
    request.headers.iter().for_each(|header| headers.push(header));
    if lacks_payer(request, address) {
        headers.push((REQUEST_PAYER, "requester"));
    }
    if let Some((signer, _)) = &signer {
        headers.push(("x-amz-content-sha256", &request.payload_hash));
        headers.push(("x-amz-date", signer.time));
        let Credentials { session_token, is_bucket_session, .. } = signer.credentials;
        let token_header = if *is_bucket_session { "x-amz-s3session-token" } else { "x-amz-security-token" };
        session_token.iter().for_each(|token| headers.push((token_header, token)));
        signer.key.region_set().into_iter().for_each(|regions| headers.push(("x-amz-region-set", regions)));
    }
    headers.iter().for_each(|(name, value)| writer.header(name, &[value]));
    for (name, value) in DEFAULT_HEADERS.into_iter().filter(|(name, _)| request.headers.get(name).is_none()) {
        writer.header(name, &[value]);
    }

    if let Some((signer, text)) = signer {
        keep_signed(&mut headers);
        let (method, payload_hash) = (request.method.as_str(), &*request.payload_hash);
        let canonical = Canonical { method, path, query: &query, headers: &headers, payload_hash };
        let signature = signer.key.sign_using(text, signer.time, &canonical);
        text.clear();
        sign::push_signed_headers(text, &headers);
        let (id, scope) = (&signer.credentials.access_key_id, signer.key.scope());
        let value = [
            signer.key.algorithm(),
            " Credential=",
            id,
            "/",
            scope,
            ", SignedHeaders=",
            text,
            ", Signature=",
            signature.as_str(),
        ];
        writer.header("authorization", &value);
    }
    writer.finish(request.body.len())
}

/// A URL that makes `request` for whoever sends it, with the same headers, within `seconds`.
pub fn presigned_url(request: &Request, address: &Address, signer: Option<&Signer<'_>>, seconds: u64) -> String {
    let path = address.path(request.location.key());
    // As a parameter, so that whoever uses the URL needs no header.
    let mut pairs = Vec::from_iter(lacks_payer(request, address).then(|| (REQUEST_PAYER, "requester".to_owned())));
    let query = match signer {
        None => request.encoded_query(&pairs),
        Some(signer) => {
            let mut headers: HeaderList<'_> = request.headers.iter().chain([("host", &*address.authority)]).collect();
            keep_signed(&mut headers);
            let mut names = String::new();
            sign::push_signed_headers(&mut names, &headers);
            pairs.extend([
                ("X-Amz-Algorithm", signer.key.algorithm().to_owned()),
                ("X-Amz-Credential", format!("{}/{}", signer.credentials.access_key_id, signer.key.scope())),
                ("X-Amz-Date", signer.time.to_owned()),
                ("X-Amz-Expires", seconds.to_string()),
                ("X-Amz-SignedHeaders", names),
            ]);
            pairs.extend(signer.credentials.session_token.clone().map(|token| ("X-Amz-Security-Token", token)));
            pairs.extend(signer.key.region_set().map(|regions| ("X-Amz-Region-Set", regions.to_owned())));
            let (query, method) = (request.encoded_query(&pairs), request.method.as_str());
            let canonical = Canonical {
                method,
                path: &path,
                query: &query,
                headers: &headers,
                payload_hash: sign::UNSIGNED_PAYLOAD,
            };
            format!("{query}&X-Amz-Signature={}", signer.key.sign(signer.time, &canonical))
        }
    };
    let mark = if query.is_empty() { "" } else { "?" };
    format!("{}://{}{path}{mark}{query}", address.origin.scheme(), address.authority)
}

fn lacks_payer(request: &Request, address: &Address) -> bool {
    address.requester_pays && request.headers.get(REQUEST_PAYER).or(request.parameter(REQUEST_PAYER)).is_none()
}

fn keep_signed(headers: &mut HeaderList<'_>) {
    headers.retain(|(name, _)| !UNSIGNED_HEADERS.contains(name));
    headers.sort_unstable();
}
