//! The options that shape each request, as opposed to the client that sends it.

use super::error::generic;
use super::options::{Options, refusal};
use crate::protocol::s3::headers::{self, Headers};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use object_store::Result;

pub(super) const PAYER: &str = "x-amz-request-payer";

pub(super) struct Policy {
    /// The headers of a listing or a deletion. The other three sets include them.
    pub(super) common: Headers,
    pub(super) read: Headers,
    pub(super) write: Headers,
    pub(super) copy: Headers,
    pub(super) tagging: bool,
    pub(super) bulk_delete: bool,
    pub(super) conditional_put: bool,
    pub(super) conditional_copy_in_parts: bool,
}

impl Default for Policy {
    fn default() -> Policy {
        Policy::take(&mut Options::default()).expect("the defaults are valid")
    }
}

impl Policy {
    pub(super) fn take(options: &mut Options) -> Result<Policy> {
        let mut common = Headers::default();
        set_from(options, "user_agent", &mut common, "user-agent")?;
        // The AWS CLI's word for it is `requester`.
        let requester = options.get("request_payer").is_some_and(|text| text.trim().eq_ignore_ascii_case("requester"));
        if (requester && options.text("request_payer").is_some()) || options.is_on("request_payer")? {
            common.set(PAYER, "requester");
        }
        let (mut read, mut write, mut copy) = (common.clone(), common.clone(), common.clone());
        match options.choice("server_side_encryption", &["AES256", "aws:kms", "aws:kms:dsse", "sse-c"])? {
            Some("sse-c") => {
                for (name, value) in headers::customer_key(&customer_key(options)?) {
                    copy.set(name.replace("x-amz-", "x-amz-copy-source-"), value.clone());
                    [&mut read, &mut write].into_iter().for_each(|headers| headers.set(name, value.clone()));
                }
            }
            Some(method) => {
                write.set("x-amz-server-side-encryption", method);
                set_from(options, "sse_kms_key_id", &mut write, "x-amz-server-side-encryption-aws-kms-key-id")?;
                if let Some(enabled) = options.switch("sse_bucket_key_enabled")? {
                    write.set("x-amz-server-side-encryption-bucket-key-enabled", enabled.to_string());
                }
            }
            None => {}
        }
        let unused = ["sse_kms_key_id", "sse_bucket_key_enabled", "sse_customer_key_base64"];
        if let Some(name) = unused.into_iter().find(|name| options.text(name).is_some()) {
            return Err(refusal(name, "server_side_encryption does not name the method that uses it"));
        }
        write.iter().for_each(|(name, value)| copy.set(name.to_owned(), value.to_owned()));
        set_from(options, "default_content_type", &mut write, "content-type")?;
        Ok(Policy {
            common,
            read,
            write,
            copy,
            tagging: !options.is_on("disable_tagging")?,
            bulk_delete: !options.is_on("disable_bulk_delete")?,
            conditional_put: options.choice("conditional_put", &["etag", "disabled"])? != Some("disabled"),
            conditional_copy_in_parts: options.choice("copy_if_not_exists", &["multipart"])?.is_some(),
        })
    }
}

fn set_from(options: &mut Options, option: &str, headers: &mut Headers, header: &str) -> Result<()> {
    let set = options.text(option).map_or(Ok(()), |value| headers.set_checked(header, &value));
    set.map_err(|error| generic(format!("the option {option}: {error}")))
}

fn customer_key(options: &mut Options) -> Result<[u8; 32]> {
    let key = options.text("sse_customer_key_base64").and_then(|text| STANDARD.decode(text).ok()?.try_into().ok());
    key.ok_or_else(|| generic("sse-c needs the option sse_customer_key_base64, with 32 bytes in base64"))
}

/// Adds each of `$headers` to a call's builder.
macro_rules! with_headers {
    ($builder:expr, $headers:expr) => {
        $headers.iter().fold($builder, |builder, (name, value)| builder.header(name, value))
    };
}
pub(super) use with_headers;
