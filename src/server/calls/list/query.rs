//! The parameters that listings have in common.

use crate::protocol::s3::encode;
use crate::server::fault::Fault;
use crate::server::request::Request;
use serde::Serialize;

const PAGE_MAX_ENTRIES: u64 = 1000;

pub struct Query<'a> {
    pub prefix: &'a str,
    pub delimiter: Option<&'a str>,
    pub page_size: usize,
    encoding_type: Option<&'static str>,
}

/// What a page repeats of its query.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Echo {
    prefix: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    delimiter: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    encoding_type: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct CommonPrefix {
    pub prefix: String,
}

impl<'a> Query<'a> {
    pub fn of(request: &'a Request, size_parameter: &str) -> Result<Query<'a>, Fault> {
        let encoding_type = match request.parameter("encoding-type") {
            None => None,
            Some("url") => Some("url"),
            Some(_) => return Err(Fault::invalid("The only encoding-type is url")),
        };
        Ok(Query {
            prefix: request.parameter("prefix").unwrap_or_default(),
            delimiter: request.parameter("delimiter").filter(|delimiter| !delimiter.is_empty()),
            page_size: request.number(size_parameter)?.unwrap_or(PAGE_MAX_ENTRIES).min(PAGE_MAX_ENTRIES) as usize,
            encoding_type,
        })
    }

    /// Takes a page, and tells whether it is truncated. As on S3, a page of no entries never is.
    pub fn page<T>(&self, mut entries: impl Iterator<Item = T>) -> (Vec<T>, bool) {
        (entries.by_ref().take(self.page_size).collect(), self.page_size > 0 && entries.next().is_some())
    }

    /// S3 writes a space as `+` here.
    pub fn encode(&self, text: &str) -> String {
        if self.encoding_type.is_some() { encode::path(text).to_string().replace("%20", "+") } else { text.to_owned() }
    }

    pub fn echo(&self) -> Echo {
        let delimiter = self.delimiter.map(|text| self.encode(text));
        Echo { prefix: self.encode(self.prefix), delimiter, encoding_type: self.encoding_type }
    }
}
