//! CreateBucket.

use super::headers::Headers;
use super::{Request, xml};
use crate::Location;
use crate::protocol::http::Method;

pub fn create(bucket: &Location, region: &str, headers: Headers) -> Request {
    let request = Request::to_bucket(Method::Put, bucket, headers);
    // S3 refuses to be told of its first region, and must be told of any other.
    if region == "us-east-1" {
        return request;
    }
    let constraint = format!("<LocationConstraint>{}</LocationConstraint>", xml::escape(region));
    request.document(format!(
        "<CreateBucketConfiguration xmlns=\"{}\">{constraint}</CreateBucketConfiguration>",
        xml::NAMESPACE
    ))
}
