//! A request with its target decoded into a bucket, a key and a query.

use super::fault::Fault;
use super::version_id::VersionId;
use crate::location::{KEY_MAX_BYTES, is_directory_bucket};
use crate::protocol::http::{Fields, Method, RequestBody, RequestHead, decimal};
use percent_encoding::percent_decode_str;

const PARAMETERS_MAX: usize = 64;

pub struct Request {
    pub method: Method,
    /// Decoded. It starts with a slash.
    pub path: String,
    pub query: Vec<(String, String)>,
    pub fields: Fields,
    /// The declared length of the body.
    pub body_len: Option<u64>,
}

impl Request {
    pub fn decode(head: RequestHead) -> Result<Request, Fault> {
        let method = head.method.ok_or_else(|| Fault::not_implemented("this method"))?;
        let body_len = match head.body {
            RequestBody::Undeclared => None,
            RequestBody::Length(len) => Some(len),
            RequestBody::Chunked => return Err(Fault::not_implemented("chunked request bodies")),
        };
        Request::new(method, &head.target, head.fields, body_len)
    }

    pub fn new(method: Method, target: &str, fields: Fields, body_len: Option<u64>) -> Result<Request, Fault> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        if pairs.clone().count() > PARAMETERS_MAX {
            return Err(Fault::invalid(format!("The query is over the limit of {PARAMETERS_MAX} parameters")));
        }
        let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let query = pairs.map(|(name, value)| Ok((decode(name)?, decode(value)?))).collect::<Result<_, Fault>>()?;
        let request = Request { method, path: decode(path)?, query, fields, body_len };
        if request.key().len() > KEY_MAX_BYTES {
            return Err(Fault::new(400, "KeyTooLongError", format!("The limit for a key is {KEY_MAX_BYTES} bytes")));
        }
        Ok(request)
    }

    pub fn bucket(&self) -> &str {
        split_path(&self.path).0
    }

    pub fn key(&self) -> &str {
        split_path(&self.path).1
    }

    pub fn is_for_directory_bucket(&self) -> bool {
        is_directory_bucket(self.bucket())
    }

    pub fn has_header(&self, name: &str) -> bool {
        self.fields.all(name).next().is_some()
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    pub fn version_id(&self) -> Result<Option<VersionId>, Fault> {
        self.parameter("versionId").map(str::parse).transpose()
    }

    pub fn number(&self, name: &str) -> Result<Option<u64>, Fault> {
        let parse = |text| decimal(text).ok_or_else(|| Fault::invalid(format!("{name} is not a whole number")));
        self.parameter(name).map(parse).transpose()
    }
}

/// The bucket and the key. Either may be empty.
pub fn split_path(path: &str) -> (&str, &str) {
    let path = path.strip_prefix('/').unwrap_or(path);
    path.split_once('/').unwrap_or((path, ""))
}

/// Like S3, this reads a bare `+` as a space even in a path, which exposes a client that fails to encode it.
pub fn decode(text: &str) -> Result<String, Fault> {
    let decoded = percent_decode_str(&text.replace('+', " ")).decode_utf8().map(String::from);
    decoded.map_err(|_| Fault::new(400, "InvalidURI", "A path or query is not percent-encoded UTF-8"))
}
