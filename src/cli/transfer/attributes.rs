//! The options that describe a new object.

use clap::{Args, ValueEnum};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use std::collections::BTreeMap;

#[derive(Args)]
pub struct Attributes {
    /// The Content-Type of new objects
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// Their metadata: name=value,name=value or a JSON object. May be repeated
    #[arg(long, value_name = "PAIRS", value_parser = pairs)]
    metadata: Vec<BTreeMap<String, String>>,
    /// Their storage class, such as STANDARD_IA
    #[arg(long, value_name = "CLASS")]
    storage_class: Option<String>,
    /// Their server-side encryption [default when given alone: AES256]
    #[arg(long, value_name = "METHOD", num_args = 0..=1, default_missing_value = "AES256", ignore_case = true)]
    #[arg(value_enum)]
    sse: Option<Encryption>,
    /// The key for --sse aws:kms
    #[arg(long, value_name = "ID", requires = "sse")]
    sse_kms_key_id: Option<String>,
    /// Their tags: name=value,name=value, name=value&name=value as in a URL, or a JSON object
    #[arg(long, value_name = "PAIRS", value_parser = tagging)]
    tagging: Option<String>,
    /// Their canned ACL, such as public-read
    #[arg(long, value_name = "NAME")]
    acl: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Encryption {
    #[value(name = "AES256")]
    Aes256,
    #[value(name = "aws:kms")]
    Kms,
    #[value(name = "aws:kms:dsse")]
    DualLayerKms,
}

impl Attributes {
    /// Sets them on any of the library's builders, through its `header` method.
    pub fn apply<B>(&self, builder: B, header: impl Fn(B, String, String) -> B) -> B {
        let sse = self.sse.and_then(|method| method.to_possible_value()).map(|value| value.get_name().to_owned());
        let named = [
            ("content-type", self.content_type.clone()),
            ("x-amz-storage-class", self.storage_class.as_deref().map(str::to_ascii_uppercase)),
            ("x-amz-server-side-encryption", sse),
            ("x-amz-server-side-encryption-aws-kms-key-id", self.sse_kms_key_id.clone()),
            ("x-amz-tagging", self.tagging.clone()),
            ("x-amz-acl", self.acl.as_deref().map(str::to_ascii_lowercase)),
        ];
        let named = named.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        let metadata =
            self.metadata.iter().flatten().map(|(name, value)| (format!("x-amz-meta-{name}"), value.clone()));
        named.chain(metadata).fold(builder, |builder, (name, value)| header(builder, name, value))
    }
}

fn pairs(text: &str) -> Result<BTreeMap<String, String>, String> {
    if text.trim_start().starts_with('{') {
        return serde_json::from_str(text).map_err(|error| error.to_string());
    }
    let pair = |pair: &str| match pair.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().to_owned(), value.to_owned())),
        _ => Err(format!("'{pair}' does not have the form name=value")),
    };
    text.split(',').map(pair).collect()
}

/// The value of the header. No tag may hold a `&`, a `%` or a comma, so the forms cannot be taken for each other.
fn tagging(text: &str) -> Result<String, String> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    let is_query = !text.trim_start().starts_with('{') && text.contains(['&', '%']);
    let tags = pairs(&if is_query { text.replace('&', ",") } else { text.to_owned() })?;
    let encode = |text: &str| match is_query {
        true => utf8_percent_encode(&percent_decode_str(text).decode_utf8_lossy(), ESCAPED).to_string(),
        false => utf8_percent_encode(text, ESCAPED).to_string(),
    };
    Ok(tags.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value))).collect::<Vec<_>>().join("&"))
}
