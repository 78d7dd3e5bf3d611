//! Reads S3's XML replies, and escapes text for the documents that are sent.

use super::elements::{deserialize, has_child, root_name};
use super::refusal::Refusal;
use crate::{Error, Result};
use serde::de::DeserializeOwned;

pub const NAMESPACE: &str = "http://s3.amazonaws.com/doc/2006-03-01/";
/// A page of 1,000 of the longest keys, fully percent-encoded, takes under 4 MiB.
pub const DOCUMENT_MAX_BYTES: usize = 8 << 20;

/// Reads the body of a 200, which succeeds only if its root is `root`: S3 can fail after it has sent the status.
pub fn parse<T: DeserializeOwned>(root: &str, body: &[u8]) -> Result<T> {
    match root_name(body).as_deref() {
        Some(found) if found == root => {
            // Most often the document was cut short.
            deserialize(body).map_err(|error| Error::protocol(format!("the {root} is malformed: {error}")).transient())
        }
        Some("Error") => Err(Refusal::from_document(200, body).into_error()),
        _ => Err(Error::protocol(format!("the reply is not a {root}")).transient()),
    }
}

/// As [`parse`], for a reply. Some servers name the root otherwise, and then the child `needed` shows what it is.
pub fn parse_result<T: DeserializeOwned>(root: &str, needed: &str, body: &[u8]) -> Result<T> {
    let renamed = root_name(body)
        .filter(|found| found != root && !matches!(&**found, "Error" | "html") && has_child(body, needed));
    parse(renamed.as_deref().unwrap_or(root), body)
}

/// Fails if the body of a 200, which should have said nothing, is an error document.
pub fn refuse_error(body: &[u8]) -> Result<()> {
    match !body.is_empty() && root_name(body).as_deref() == Some("Error") {
        true => Err(Refusal::from_document(200, body).into_error()),
        false => Ok(()),
    }
}

/// A parser would turn a bare carriage return into a line feed.
pub fn escape(text: &str) -> String {
    quick_xml::escape::escape(text).replace('\r', "&#13;")
}
