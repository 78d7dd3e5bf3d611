//! Which call a request makes. Whatever asks for more than that call does here is refused, never ignored.

use super::auth::PRESIGNED_PARAMETERS;
use super::fault::Fault;
use super::request::Request;
use crate::protocol::http::Method;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    ListBuckets,
    CreateBucket,
    HeadBucket,
    ListObjects,
    ListUploads,
    DeleteObjects,
    /// HEAD too.
    GetObject,
    PutObject,
    CopyObject,
    DeleteObject,
    CreateUpload,
    UploadPart,
    CopyPart,
    CompleteUpload,
    AbortUpload,
}

/// The beginnings of the names of headers that ask for something that this server does not do.
const UNSUPPORTED_HEADERS: &[&str] = &[
    "if-range",
    "x-amz-acl",
    "x-amz-bucket-object-lock-",
    "x-amz-copy-source-server-side-encryption",
    "x-amz-grant-",
    "x-amz-if-match-",
    "x-amz-object-lock-",
    "x-amz-server-side-encryption",
    "x-amz-tagging",
    "x-amz-trailer",
    "x-amz-website-redirect-location",
    "x-amz-write-offset-bytes",
];

impl Call {
    pub fn of(request: &Request) -> Result<Call, Fault> {
        let call = Call::select(request).ok_or_else(|| Fault::not_implemented("this call"))?;
        // The AWS SDKs repeat the call's name in `x-id`.
        let known =
            |name: &str| [call.parameters(), PRESIGNED_PARAMETERS, &["x-id"]].iter().any(|set| set.contains(&name));
        if let Some((name, _)) = request.query.iter().find(|(name, _)| !known(name)) {
            return Err(Fault::not_implemented(&format!("the parameter {name} on this call")));
        }
        if let Some((name, _)) = request.fields.iter().find(|(name, value)| is_unsupported(name, value)) {
            return Err(Fault::not_implemented(&format!("the header {}", name.escape_ascii())));
        }
        Ok(call)
    }

    fn select(request: &Request) -> Option<Call> {
        let has = |name| request.parameter(name).is_some();
        let copies = || request.fields.all("x-amz-copy-source").next().is_some();
        if request.path == "/" {
            return (request.method == Method::Get).then_some(Call::ListBuckets);
        }
        if request.key().is_empty() {
            return match request.method {
                Method::Get if has("uploads") => Some(Call::ListUploads),
                Method::Get if request.parameter("list-type") == Some("2") => Some(Call::ListObjects),
                Method::Head => Some(Call::HeadBucket),
                Method::Put => Some(Call::CreateBucket),
                Method::Post if has("delete") => Some(Call::DeleteObjects),
                _ => None,
            };
        }
        match (request.method, has("uploadId")) {
            (Method::Get | Method::Head, false) => Some(Call::GetObject),
            (Method::Put, false) => Some(if copies() { Call::CopyObject } else { Call::PutObject }),
            (Method::Put, true) => Some(if copies() { Call::CopyPart } else { Call::UploadPart }),
            (Method::Post, false) if has("uploads") => Some(Call::CreateUpload),
            (Method::Post, true) => Some(Call::CompleteUpload),
            (Method::Delete, false) => Some(Call::DeleteObject),
            (Method::Delete, true) => Some(Call::AbortUpload),
            _ => None,
        }
    }

    fn parameters(self) -> &'static [&'static str] {
        match self {
            Call::ListObjects => {
                &["list-type", "prefix", "delimiter", "start-after", "max-keys", "continuation-token", "encoding-type"]
            }
            Call::ListUploads => {
                &["uploads", "prefix", "key-marker", "upload-id-marker", "max-uploads", "encoding-type"]
            }
            Call::DeleteObjects => &["delete"],
            Call::CreateUpload => &["uploads"],
            Call::UploadPart | Call::CopyPart => &["uploadId", "partNumber"],
            Call::CompleteUpload | Call::AbortUpload => &["uploadId"],
            _ => &[],
        }
    }
}

fn is_unsupported(name: &[u8], value: &[u8]) -> bool {
    let starts_with =
        |start: &&str| name.get(..start.len()).is_some_and(|name| name.eq_ignore_ascii_case(start.as_bytes()));
    // Tools send this by default, and it asks for nothing.
    let private = name.eq_ignore_ascii_case(b"x-amz-acl") && value == b"private";
    UNSUPPORTED_HEADERS.iter().any(starts_with) && !private
}
