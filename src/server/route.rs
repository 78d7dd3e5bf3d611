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
    DeleteBucket,
    CreateSession,
    GetVersioning,
    PutVersioning,
    ListObjects,
    ListObjectsV1,
    ListVersions,
    ListUploads,
    DeleteObjects,
    /// HEAD too.
    GetObject,
    PutObject,
    CopyObject,
    DeleteObject,
    AppendObject,
    RenameObject,
    GetTags,
    PutTags,
    DeleteTags,
    CreateUpload,
    UploadPart,
    CopyPart,
    ListParts,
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
    "x-amz-trailer",
    "x-amz-website-redirect-location",
];

pub const WRITE_OFFSET_HEADER: &str = "x-amz-write-offset-bytes";

impl Call {
    pub fn of(request: &Request) -> Result<Call, Fault> {
        let call = Call::select(request).ok_or_else(|| Fault::not_implemented("this call"))?;
        // The AWS SDKs repeat the call's name in `x-id`.
        let sets = [call.parameters(), PRESIGNED_PARAMETERS, &["x-id", "x-amz-request-payer"]];
        let known = |name: &str| sets.iter().any(|set| set.contains(&name));
        if let Some((name, _)) = request.query.iter().find(|(name, _)| !known(name)) {
            return Err(Fault::not_implemented(&format!("the parameter {name} on this call")));
        }
        if let Some((name, _)) = request.fields.iter().find(|(name, value)| is_unsupported(name, value)) {
            return Err(Fault::not_implemented(&format!("the header {}", name.escape_ascii())));
        }
        if call != Call::AppendObject && request.has_header(WRITE_OFFSET_HEADER) {
            return Err(Fault::not_implemented("a write offset on this call"));
        }
        match (request.is_for_directory_bucket(), call) {
            (true, _) => call.check_for_directory_bucket(request).map(|()| call),
            (false, Call::CreateSession | Call::AppendObject | Call::RenameObject) => {
                Err(Fault::not_implemented(&format!("{call:?} outside directory buckets")))
            }
            (false, _) => Ok(call),
        }
    }

    /// Whether the body is an object's bytes, and not a document.
    pub fn carries_content(self) -> bool {
        matches!(self, Call::PutObject | Call::AppendObject | Call::UploadPart)
    }

    fn select(request: &Request) -> Option<Call> {
        let has = |name| request.parameter(name).is_some();
        let copies = || request.has_header("x-amz-copy-source");
        if request.path == "/" {
            return (request.method == Method::Get).then_some(Call::ListBuckets);
        }
        if request.key().is_empty() {
            return match request.method {
                Method::Get if has("session") => Some(Call::CreateSession),
                Method::Get if has("uploads") => Some(Call::ListUploads),
                Method::Get if has("versioning") => Some(Call::GetVersioning),
                Method::Get if has("versions") => Some(Call::ListVersions),
                Method::Get if request.parameter("list-type") == Some("2") => Some(Call::ListObjects),
                Method::Get => Some(Call::ListObjectsV1),
                Method::Head => Some(Call::HeadBucket),
                Method::Put if has("versioning") => Some(Call::PutVersioning),
                Method::Put => Some(Call::CreateBucket),
                Method::Delete => Some(Call::DeleteBucket),
                Method::Post if has("delete") => Some(Call::DeleteObjects),
                _ => None,
            };
        }
        match (request.method, has("uploadId")) {
            (Method::Get, false) if has("tagging") => Some(Call::GetTags),
            (Method::Get | Method::Head, false) => Some(Call::GetObject),
            (Method::Get, true) => Some(Call::ListParts),
            (Method::Put, false) if has("tagging") => Some(Call::PutTags),
            (Method::Put, false) if has("renameObject") => Some(Call::RenameObject),
            (Method::Put, false) if copies() => Some(Call::CopyObject),
            (Method::Put, false) if request.has_header(WRITE_OFFSET_HEADER) => Some(Call::AppendObject),
            (Method::Put, false) => Some(Call::PutObject),
            (Method::Put, true) => Some(if copies() { Call::CopyPart } else { Call::UploadPart }),
            (Method::Post, false) if has("uploads") => Some(Call::CreateUpload),
            (Method::Post, true) => Some(Call::CompleteUpload),
            (Method::Delete, false) => Some(if has("tagging") { Call::DeleteTags } else { Call::DeleteObject }),
            (Method::Delete, true) => Some(Call::AbortUpload),
            _ => None,
        }
    }

    fn parameters(self) -> &'static [&'static str] {
        match self {
            Call::ListBuckets => &["prefix", "max-buckets", "max-directory-buckets", "continuation-token"],
            Call::CreateSession => &["session"],
            Call::GetVersioning | Call::PutVersioning => &["versioning"],
            Call::ListObjects => {
                &["list-type", "prefix", "delimiter", "start-after", "max-keys", "continuation-token", "encoding-type"]
            }
            Call::ListObjectsV1 => &["prefix", "delimiter", "marker", "max-keys", "encoding-type"],
            Call::ListVersions => {
                &["versions", "prefix", "delimiter", "key-marker", "version-id-marker", "max-keys", "encoding-type"]
            }
            Call::ListUploads => {
                &["uploads", "prefix", "key-marker", "upload-id-marker", "max-uploads", "encoding-type"]
            }
            Call::DeleteObjects => &["delete"],
            Call::GetObject | Call::DeleteObject => &["versionId"],
            Call::RenameObject => &["renameObject"],
            Call::GetTags | Call::PutTags | Call::DeleteTags => &["tagging", "versionId"],
            Call::CreateUpload => &["uploads"],
            Call::UploadPart | Call::CopyPart => &["uploadId", "partNumber"],
            Call::ListParts => &["uploadId", "max-parts", "part-number-marker"],
            Call::CompleteUpload | Call::AbortUpload => &["uploadId"],
            _ => &[],
        }
    }

    fn check_for_directory_bucket(self, request: &Request) -> Result<(), Fault> {
        let given = |name| request.parameter(name).filter(|value| !value.is_empty());
        let lacking = match self {
            Call::GetVersioning | Call::PutVersioning | Call::ListVersions => "versions",
            Call::GetTags | Call::PutTags | Call::DeleteTags => "tags",
            Call::ListObjectsV1 => "ListObjects v1",
            _ if request.has_header("x-amz-tagging") => "tags",
            _ if self.carries_content() && request.has_header("content-md5") => "Content-MD5",
            _ if given("start-after").is_some() => "start-after",
            _ if given("upload-id-marker").is_some() => "upload-id-marker",
            _ if given("prefix").is_some_and(|prefix| !prefix.ends_with('/')) => {
                return Err(Fault::new(400, "InvalidRequest", "In a directory bucket, a prefix must end in '/'"));
            }
            _ if given("delimiter").is_some_and(|delimiter| delimiter != "/") => {
                return Err(Fault::new(400, "InvalidRequest", "In a directory bucket, the only delimiter is '/'"));
            }
            _ => return Ok(()),
        };
        Err(Fault::new(501, "NotImplemented", format!("A directory bucket does not support {lacking}")))
    }
}

fn is_unsupported(name: &[u8], value: &[u8]) -> bool {
    let starts_with =
        |start: &&str| name.get(..start.len()).is_some_and(|name| name.eq_ignore_ascii_case(start.as_bytes()));
    // Tools send this by default, and it asks for nothing.
    let private = name.eq_ignore_ascii_case(b"x-amz-acl") && value == b"private";
    UNSUPPORTED_HEADERS.iter().any(starts_with) && !private
}
