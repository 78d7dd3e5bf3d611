//! The options that shape each request, as opposed to the client that sends it.

use super::error::generic;
use super::options::{Options, refusal};
use crate::protocol::s3::headers::{self, Headers};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use object_store::path::Path;
use object_store::{ClientOptions, Result};

pub(super) struct Policy {
    /// The headers of a listing or a deletion. The other three sets include them.
    pub(super) common: Headers,
    pub(super) read: Headers,
    pub(super) write: Headers,
    pub(super) copy: Headers,
    /// Only its map from suffixes is used. Its default is empty, since that of `write` may have been set later.
    content_types: ClientOptions,
    pub(super) tagging: bool,
    pub(super) bulk_delete: bool,
    pub(super) conditional_put: bool,
    pub(super) conditional_copy_in_parts: bool,
}

impl Default for Policy {
    fn default() -> Policy {
        Policy::take(&mut Options::default(), ClientOptions::default()).expect("the defaults are valid")
    }
}

impl Policy {
    pub(super) fn take(options: &mut Options, client_options: ClientOptions) -> Result<Policy> {
        let mut common = default_headers(&client_options)?;
        set_from(options, "user_agent", &mut common, "user-agent")?;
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
            content_types: client_options.with_default_content_type(""),
            tagging: !options.is_on("disable_tagging")?,
            bulk_delete: !options.is_on("disable_bulk_delete")?,
            conditional_put: options.choice("conditional_put", &["etag", "disabled"])? != Some("disabled"),
            conditional_copy_in_parts: options.choice("copy_if_not_exists", &["multipart"])?.is_some(),
        })
    }

    pub(super) fn content_type_by_suffix(&self, path: &Path) -> Option<&str> {
        self.content_types.get_content_type(path).filter(|found| !found.is_empty())
    }
}

fn default_headers(client_options: &ClientOptions) -> Result<Headers> {
    let mut headers = Headers::default();
    let Some(given) = client_options.get_default_headers() else { return Ok(headers) };
    for name in given.keys() {
        let values: Vec<_> =
            given.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
        let set = headers.set_checked(name.as_str(), &values.join(","));
        set.map_err(|error| generic(format!("the default headers of a ClientOptions: {error}")))?;
    }
    Ok(headers)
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
