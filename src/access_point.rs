//! The ARN of an access point, which stands in place of a bucket's name.

use crate::{Error, Result};

const RESOURCE: &str = "accesspoint";

/// `arn:PARTITION:s3:REGION:ACCOUNT:accesspoint/NAME`. Its fields are fit for a host name.
pub(crate) struct AccessPoint<'a> {
    pub(crate) partition: &'a str,
    /// `None` for a multi-region access point, whose name is its alias.
    pub(crate) region: Option<&'a str>,
    pub(crate) account: &'a str,
    pub(crate) name: &'a str,
}

/// With one colon it is Ceph's `tenant:bucket`.
pub(crate) fn is_arn(bucket: &str) -> bool {
    bucket.strip_prefix("arn:").is_some_and(|rest| rest.contains(':'))
}

/// Whether an ARN goes on after the slash that follows `start`.
pub(super) fn lacks_its_name(start: &str) -> bool {
    is_arn(start) && start.rsplit(':').next() == Some(RESOURCE)
}

impl AccessPoint<'_> {
    pub(crate) fn parse(arn: &str) -> Result<AccessPoint<'_>> {
        let refuse = |reason: &str| Error::invalid(format!("the ARN '{arn:.200}' {reason}"));
        let malformed = || refuse("does not have the form arn:aws:s3:REGION:ACCOUNT:accesspoint/NAME");
        let fields: Vec<&str> = arn.splitn(6, ':').collect();
        let ["arn", partition, service, region, account, resource] = fields[..] else { return Err(malformed()) };
        match service {
            "s3" => {}
            "s3express" => return Err(refuse("is not supported: give the name that ends in --x-s3 or --xa-s3")),
            _ => return Err(refuse("is not supported: only access points of the service s3 are")),
        }
        let Some((RESOURCE, name)) = resource.split_once(['/', ':']) else { return Err(malformed()) };
        let region = Some(region).filter(|region| !region.is_empty());
        let is_name = if region.is_some() { is_label(name) } else { name.split('.').all(is_label) };
        match is_name && is_label(partition) && is_label(account) && region.is_none_or(is_label) {
            true => Ok(AccessPoint { partition, region, account, name }),
            false => Err(malformed()),
        }
    }
}

fn is_label(text: &str) -> bool {
    let is_legal = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    is_legal && (1..=63).contains(&text.len()) && !text.starts_with('-') && !text.ends_with('-')
}
