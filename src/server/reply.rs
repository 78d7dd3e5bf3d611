//! A reply, and its form on the wire.

use super::content::Content;
use super::fault::Fault;
use super::version_id::VersionId;
use bytes::Bytes;
use httpdate::HttpDate;
use serde::Serialize;
use std::fmt::{Display, Write};
use std::ops::Range;
use std::time::SystemTime;

const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";

pub struct Reply {
    status: u16,
    lines: String,
    body: Body,
}

enum Body {
    Empty,
    Document(Bytes),
    /// Written late, since it names the request's id.
    Fault(Fault),
    Content(Content, Range<u64>),
}

impl Reply {
    pub fn new(status: u16) -> Reply {
        Reply { status, lines: String::with_capacity(384), body: Body::Empty }
    }

    pub fn document(xml: Bytes) -> Reply {
        Reply { body: Body::Document(xml), ..Reply::new(200) }.header("content-type", "application/xml")
    }

    pub fn content(status: u16, content: &Content, range: Range<u64>) -> Reply {
        Reply { body: Body::Content(content.clone(), range), ..Reply::new(status) }
    }

    pub fn header(mut self, name: &str, value: impl Display) -> Reply {
        let _ = write!(self.lines, "{name}: {value}\r\n");
        self
    }

    pub fn version(self, id: Option<VersionId>) -> Reply {
        id.into_iter().fold(self, |reply, id| reply.header("x-amz-version-id", id))
    }

    /// Adds header lines that are complete with their line ends.
    pub fn lines(mut self, lines: &str) -> Reply {
        self.lines.push_str(lines);
        self
    }

    pub fn status(&self) -> u16 {
        self.status
    }

    /// Removes an object's bytes, which are to travel another way.
    pub fn take_content(&mut self) -> Option<(Content, Range<u64>)> {
        let Body::Content(content, range) = &self.body else { return None };
        let taken = (content.clone(), range.clone());
        self.body = Body::Empty;
        Some(taken)
    }

    /// The bytes to send, of which the first chunk is the head. Those of an object are shared with the store.
    pub fn into_chunks(self, id: u64, head_only: bool, keep_alive: bool) -> impl Iterator<Item = Bytes> {
        let (len, document, content) = match self.body {
            Body::Empty => (0, None, None),
            Body::Document(xml) => (xml.len() as u64, Some(xml), None),
            Body::Fault(fault) => {
                let xml = error_document(&fault, id);
                (xml.len() as u64, Some(xml.into()), None)
            }
            Body::Content(content, range) => (range.end - range.start, None, Some(content.read(range))),
        };
        let reason = ::http::StatusCode::from_u16(self.status).ok().and_then(|status| status.canonical_reason());
        let (status, reason, date) = (self.status, reason.unwrap_or_default(), HttpDate::from(SystemTime::now()));

        let mut head = String::with_capacity(192 + self.lines.len());
        let _ = write!(head, "HTTP/1.1 {status} {reason}\r\ndate: {date}\r\nx-amz-request-id: {id:016X}\r\n");
        if !matches!(status, 204 | 304) {
            let _ = write!(head, "content-length: {len}\r\n");
        }
        head.extend([&*self.lines, if keep_alive { "\r\n" } else { "connection: close\r\n\r\n" }]);
        let body = (!head_only).then(|| document.into_iter().chain(content.into_iter().flatten()));
        std::iter::once(head.into()).chain(body.into_iter().flatten())
    }
}

impl From<Fault> for Reply {
    fn from(fault: Fault) -> Reply {
        let head = Reply::new(fault.status).header("content-type", "application/xml").lines(&fault.lines);
        Reply { body: Body::Fault(fault), ..head }
    }
}

pub fn to_xml(root: &str, document: &impl Serialize) -> String {
    let mut xml = DECLARATION.to_owned();
    quick_xml::se::to_writer_with_root(&mut xml, root, document)
        .expect("the documents are structs of text and numbers");
    xml
}

/// A time as documents have it: `2026-12-25T13:33:37.000Z`. Headers hold whole seconds, and the two must agree.
pub fn xml_time(time: SystemTime) -> String {
    jiff::Timestamp::try_from(time).unwrap_or_default().strftime("%Y-%m-%dT%H:%M:%S.000Z").to_string()
}

fn error_document(fault: &Fault, id: u64) -> String {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Document {
        code: &'static str,
        message: String,
        request_id: String,
    }
    // A message may quote the request, and XML cannot carry most control characters.
    let message = fault.message.replace(char::is_control, "?");
    to_xml("Error", &Document { code: fault.code, message, request_id: format!("{id:016X}") })
}
