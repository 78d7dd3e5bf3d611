//! CreateBucket and DeleteBucket.

use super::headers::Headers;
use super::{Request, express, xml};
use crate::Location;
use crate::protocol::http::Method;

pub fn create(bucket: &Location, region: &str, headers: Headers) -> Request {
    let request = Request::to_bucket(Method::Put, bucket, headers);
    let settings = match region {
        _ if bucket.is_directory_bucket() => directory_settings(express::zone(bucket.bucket())),
        // S3 refuses to be told of its first region, and must be told of any other.
        "us-east-1" => return request,
        _ => format!("<LocationConstraint>{}</LocationConstraint>", xml::escape(region)),
    };
    let namespace = xml::NAMESPACE;
    request.document(format!("<CreateBucketConfiguration xmlns=\"{namespace}\">{settings}</CreateBucketConfiguration>"))
}

fn directory_settings(zone: Option<&str>) -> String {
    // `usw2-az1` is an Availability Zone, and `usw2-lax1-az1` a Local Zone.
    let kind = if zone.is_some_and(|zone| zone.matches('-').count() > 1) { "LocalZone" } else { "AvailabilityZone" };
    let location = zone.map(|zone| format!("<Location><Type>{kind}</Type><Name>{zone}</Name></Location>"));
    let bucket = format!("<Bucket><DataRedundancy>Single{kind}</DataRedundancy><Type>Directory</Type></Bucket>");
    location.unwrap_or_default() + &bucket
}

pub fn delete(bucket: &Location, headers: Headers) -> Request {
    Request::to_bucket(Method::Delete, bucket, headers)
}
