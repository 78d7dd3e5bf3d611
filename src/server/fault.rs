//! Why a request is refused, in S3's terms.

use crate::{Error, ErrorKind};
use std::borrow::Cow;

type Text = Cow<'static, str>;

#[derive(Debug)]
pub struct Fault {
    pub status: u16,
    pub code: &'static str,
    pub message: Text,
    /// Header lines for the reply, complete with their line ends.
    pub lines: String,
}

impl Fault {
    pub fn new(status: u16, code: &'static str, message: impl Into<Text>) -> Fault {
        Fault { status, code, message: message.into(), lines: String::new() }
    }

    pub fn with_lines(self, lines: String) -> Fault {
        Fault { lines, ..self }
    }

    pub fn bad_head(error: &Error) -> Fault {
        let too_large = error.kind() == ErrorKind::LimitExceeded;
        Fault::new(400, if too_large { "RequestHeaderSectionTooLarge" } else { "BadRequest" }, error.to_string())
    }

    pub fn invalid(message: impl Into<Text>) -> Fault {
        Fault::new(400, "InvalidArgument", message)
    }

    pub fn malformed_xml(message: impl Into<Text>) -> Fault {
        Fault::new(400, "MalformedXML", message)
    }

    pub fn denied(message: impl Into<Text>) -> Fault {
        Fault::new(403, "AccessDenied", message)
    }

    pub fn no_such_key() -> Fault {
        Fault::new(404, "NoSuchKey", "The key does not exist")
    }

    pub fn precondition_failed() -> Fault {
        Fault::new(412, "PreconditionFailed", "At least one of the conditions did not hold")
    }

    pub fn not_implemented(what: &str) -> Fault {
        Fault::new(501, "NotImplemented", format!("The built-in server does not implement {what:.200}"))
    }

    /// Clients retry 500 and 503, and waiting would not help here.
    pub fn no_storage(message: String) -> Fault {
        Fault::new(507, "InsufficientStorage", message)
    }
}
