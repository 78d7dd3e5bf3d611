//! The ways in which real servers fall short of S3, each of which a bucket can be given.

use super::{Call, Response};
use crate::support::scripted::Request;

pub(super) const CHECKSUM: &str = "x-amz-checksum-crc64nvme";

#[derive(Clone, Copy, Debug, Default)]
pub struct Quirks {
    pub ignores_crc: bool,
    /// Repeats the CRC that it was sent, without comparing it.
    pub parrots_crc: bool,
    /// Answers 400 to these calls if they have any `x-amz-checksum-` header.
    pub refuses_checksums_on: &'static [Call],
    pub ignores_conditions_on: &'static [Call],
    pub ignores_if_match_on_a_missing_key: bool,
    pub matches_only_bare_etags: bool,
    pub takes_keys_for_paths: bool,
    pub refuses_bulk_deletes: bool,
    /// Lets nobody write a key that starts with a dot.
    pub forbids_dot_files: bool,
    /// These three are no faults.
    pub is_versioned: bool,
    pub has_md5_etags: bool,
    /// Its ETags then only look like MD5s.
    pub encrypts_with_kms: bool,
}

impl Quirks {
    /// The request as this server understands it, or its refusal.
    pub(super) fn read(&self, call: Call, request: &Request, key: &str, exists: bool) -> Result<Request, Response> {
        let has_checksum = request.headers.iter().any(|(name, _)| name.starts_with("x-amz-checksum-"));
        if (has_checksum && self.refuses_checksums_on.contains(&call))
            || (self.refuses_bulk_deletes && call == Call::DeleteMany)
        {
            return Err(Response::error(400, "InvalidArgument"));
        }
        let writes = !matches!(call, Call::Get | Call::Head | Call::List);
        if writes && self.forbids_dot_files && key.rsplit(['/', '\\']).any(|name| name.starts_with('.')) {
            return Err(Response::error(403, "AccessDenied"));
        }
        let mut request = request.clone();
        request.headers.retain(|(name, _)| match name.as_str() {
            CHECKSUM => !self.ignores_crc && !self.parrots_crc,
            "if-match" if writes && !exists && self.ignores_if_match_on_a_missing_key => false,
            name => !(name.starts_with("if-") && self.ignores_conditions_on.contains(&call)),
        });
        for (name, etag) in &mut request.headers {
            if name == "if-match" && writes && self.matches_only_bare_etags {
                *etag = format!("\"{etag}\"");
            }
        }
        Ok(request)
    }

    pub(super) fn key(&self, key: String) -> String {
        if !self.takes_keys_for_paths {
            return key;
        }
        let mut names = Vec::new();
        for name in key.split(['/', '\\']).filter(|name| !matches!(*name, "" | ".")) {
            match name {
                ".." => _ = names.pop(),
                _ => names.push(name),
            }
        }
        names.join("/")
    }

    pub(super) fn reply(&self, request: &Request, mut response: Response) -> Response {
        if self.encrypts_with_kms {
            response = response.with("x-amz-server-side-encryption", "aws:kms");
        }
        match request.header(CHECKSUM) {
            Some(sent) if self.parrots_crc && response.status == 200 => response.with(CHECKSUM, sent),
            _ if self.ignores_crc => response.without_checksum(),
            _ => response,
        }
    }
}
