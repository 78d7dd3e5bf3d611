//! The options that describe a new object.

use crate::failure::{Failure, Outcome};
use clap::{Args, ValueEnum};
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
    /// Refuses once what the library would refuse for each object.
    pub fn check(&self) -> Outcome {
        self.apply(Ok(()), |verdict, name, value| {
            if http::HeaderName::try_from(&name).is_err() {
                return Err(Failure::usage(format!("'{name}' is not a legal header name")));
            }
            if !value.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
                return Err(Failure::usage(format!("the value of {name} is not printable ASCII: encode it first")));
            }
            verdict
        })
    }

    /// Sets them on any of the library's builders, through its `header` method.
    pub fn apply<B>(&self, builder: B, header: impl Fn(B, String, String) -> B) -> B {
        let sse = self.sse.and_then(|method| method.to_possible_value()).map(|value| value.get_name().to_owned());
        let named = [
            ("content-type", self.content_type.clone()),
            ("x-amz-storage-class", self.storage_class.as_deref().map(str::to_ascii_uppercase)),
            ("x-amz-server-side-encryption", sse),
            ("x-amz-server-side-encryption-aws-kms-key-id", self.sse_kms_key_id.clone()),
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
