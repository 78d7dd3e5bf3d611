//! Verifies the hashes and checksums that a request carries. Apart from CRC64NVME, none is computed unasked.

use super::content::Content;
use super::fault::Fault;
use crate::protocol::http::Fields;
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm};
use crate::protocol::s3::sign;
use aws_lc_rs::digest;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest, Md5};

const CHECKSUM_PREFIX: &str = "x-amz-checksum-";

pub fn refuse_aws_chunked(fields: &Fields) -> Result<(), Fault> {
    let streaming = fields.get("x-amz-content-sha256").is_some_and(|hash| hash.starts_with("STREAMING-"));
    match streaming || fields.has_token("content-encoding", "aws-chunked") {
        true => Err(Fault::not_implemented("aws-chunked bodies")),
        false => Ok(()),
    }
}

pub fn verify_signed_hash(fields: &Fields, body: &[u8]) -> Result<(), Fault> {
    let signed_hash_holds = match fields.get("x-amz-content-sha256") {
        None | Some(sign::UNSIGNED_PAYLOAD) => true,
        Some(sign::EMPTY_PAYLOAD_HASH) => body.is_empty(),
        Some(hash) => hash.eq_ignore_ascii_case(&sign::sha256_hex([body])),
    };
    match signed_hash_holds {
        true => Ok(()),
        false => Err(Fault::new(400, "XAmzContentSHA256Mismatch", "The body does not match x-amz-content-sha256")),
    }
}

pub fn verify_md5(fields: &Fields, body: &[u8]) -> Result<(), Fault> {
    match fields.get("content-md5") {
        Some(md5) if md5 != STANDARD.encode(Md5::digest(body)) => Err(bad_digest("Content-MD5")),
        _ => Ok(()),
    }
}

/// The request's Content-MD5, which [`verify_md5`] has checked before any call runs.
pub fn given_md5(fields: &Fields) -> Option<[u8; 16]> {
    STANDARD.decode(fields.get("content-md5")?).ok()?.try_into().ok()
}

/// Verifies each `x-amz-checksum-` header, and returns the lines that confirm them.
pub fn verify_checksums(fields: &Fields, content: &Content) -> Result<String, Fault> {
    let mut lines = String::new();
    for (name, value) in fields.iter() {
        let name = String::from_utf8_lossy(name).to_ascii_lowercase();
        let Some(algorithm) = name.strip_prefix(CHECKSUM_PREFIX) else { continue };
        if matches!(algorithm, "algorithm" | "mode" | "type") {
            continue;
        }
        if !lines.is_empty() {
            return Err(Fault::new(400, "InvalidRequest", "A request can have only one checksum"));
        }
        let value = String::from_utf8_lossy(value);
        if value != checksum(algorithm, content)? {
            return Err(bad_digest(&name));
        }
        lines.extend([&name, ": ", &value, "\r\n"]);
    }
    Ok(lines)
}

/// In base64. `algorithm` is S3's name for it, in lower case.
pub fn checksum(algorithm: &str, content: &Content) -> Result<String, Fault> {
    let crc = |algorithm| Checksum::of(algorithm, content.slices()).to_string();
    let sha = |algorithm| {
        let mut context = digest::Context::new(algorithm);
        content.slices().for_each(|chunk| context.update(chunk));
        STANDARD.encode(context.finish())
    };
    match algorithm {
        "crc64nvme" => Ok(content.checksum().to_string()),
        "crc32" => Ok(crc(ChecksumAlgorithm::Crc32)),
        "crc32c" => Ok(crc(ChecksumAlgorithm::Crc32c)),
        "sha1" => Ok(sha(&digest::SHA1_FOR_LEGACY_USE_ONLY)),
        "sha256" => Ok(sha(&digest::SHA256)),
        other => Err(Fault::not_implemented(&format!("the checksum {other}"))),
    }
}

fn bad_digest(header: &str) -> Fault {
    Fault::new(400, "BadDigest", format!("The bytes do not match {header}"))
}
