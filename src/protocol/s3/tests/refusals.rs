//! Error replies, and errors inside a 200.

use super::{at, reply};
use crate::ErrorKind::*;
use crate::Result;
use crate::protocol::http::Fields;
use crate::protocol::s3::refusal::Refusal;
use crate::protocol::s3::{copy, delete, multipart};

type Parser = fn(&[u8]) -> Result<()>;

/// Each call that can fail after its status, and a document that it takes for success.
const CALLS: [(Parser, &str); 4] = [
    (
        |body| copy::parse_etag("CopyObjectResult", body).map(drop),
        "<CopyObjectResult><ETag>e</ETag></CopyObjectResult>",
    ),
    (|body| delete::parse_many(&[at("a")], body).map(drop), "<s:DeleteResult xmlns:s=\"any\"></s:DeleteResult>"),
    (
        |body| multipart::parse_created(body).map(drop),
        "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>",
    ),
    (
        |body| multipart::parse_completed(&Fields::default(), body, None).map(drop),
        "<CompleteMultipartUploadResult><ETag>e</ETag></CompleteMultipartUploadResult>",
    ),
];

fn padded(document: &str) -> Vec<u8> {
    format!(" \n <?xml version=\"1.0\" encoding=\"UTF-8\"?>\n  \r\n{document}").into()
}

#[test]
fn an_error_inside_a_200_is_an_error() {
    for (parse, success) in CALLS {
        parse(&padded(success)).unwrap();
        for (code, kind, transient) in
            [("InternalError", Service, true), ("SlowDown", Throttled, true), ("AccessDenied", AccessDenied, false)]
        {
            let error =
                parse(&padded(&format!("<Error><Code>{code}</Code><RequestId>7</RequestId></Error>"))).unwrap_err();
            assert_eq!((error.kind(), error.is_transient()), (kind, transient));
            assert_eq!((error.status(), error.code(), error.request_id()), (Some(200), Some(code), Some("7")));
        }
    }
}

#[test]
fn a_200_without_its_whole_document_is_retried() {
    for (parse, success) in CALLS {
        let cut = (0..success.len()).map(|len| &success[..len]);
        for document in cut.chain(["<html><ETag>e</ETag></html>", "<Error><Code>Acc", "OK"]) {
            assert!(parse(&padded(document)).is_err_and(|error| error.is_transient()), "{document}");
        }
    }
}

#[test]
fn an_upload_with_an_empty_id_is_refused() {
    let document = b"<InitiateMultipartUploadResult><UploadId/></InitiateMultipartUploadResult>";
    assert_eq!(multipart::parse_created(document).unwrap_err().kind(), Protocol);
}

#[test]
fn refusals_are_sorted_by_code_and_then_by_status() {
    for (status, code, kind, transient) in [
        (400, "RequestTimeout", Service, true),
        (400, "BadDigest", ChecksumMismatch, true),
        (400, "ExpiredToken", AccessDenied, false),
        (400, "InvalidArgument", Service, false),
        (403, "SignatureDoesNotMatch", AccessDenied, false),
        (409, "ConditionalRequestConflict", Conflict, true),
        (409, "BucketAlreadyOwnedByYou", Conflict, false),
        (501, "NotImplemented", Service, false),
        (507, "InsufficientStorage", Service, false),
        (304, "", NotModified, false),
        (404, "", NotFound, false),
        (407, "", Proxy, false),
        (412, "", PreconditionFailed, false),
        (416, "", InvalidRange, false),
        (429, "", Throttled, true),
        (502, "", Service, true),
        (503, "", Throttled, true),
    ] {
        let body =
            if code.is_empty() { "<html><hr></html>".into() } else { format!("<Error><Code>{code}</Code></Error>") };
        let error = Refusal::from_reply(&reply(status, &[]), body.as_bytes()).into_error();
        assert_eq!(
            (error.kind(), error.is_transient(), error.code().unwrap_or("")),
            (kind, transient, code),
            "{status}"
        );
    }
}

#[test]
fn a_refusal_is_one_line_and_prefers_the_headers() {
    let body =
        b"<Error><Code>Moved</Code><Message>go\naway</Message><RequestId>1</RequestId><Region>a</Region></Error>";
    assert_eq!(Refusal::from_reply(&reply(400, &[]), body).region.as_deref(), Some("a"));
    let refusal = Refusal::from_reply(&reply(301, &["x-amz-request-id: 2", "x-amz-bucket-region: b"]), body);
    assert_eq!(refusal.region.as_deref(), Some("b"));
    assert_eq!(refusal.into_error().to_string(), "Moved: go\\naway (HTTP 301, request id 2)");
}
