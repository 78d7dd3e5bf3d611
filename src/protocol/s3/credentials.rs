//! Access keys.

use crate::{Error, ErrorKind, Result};
use std::fmt;
use std::time::SystemTime;

/// An access key and its secret. `Debug` shows neither the secret nor the token.
#[derive(Clone)]
pub struct Credentials {
    pub(crate) access_key_id: String,
    pub(crate) secret_access_key: String,
    pub(crate) session_token: Option<String>,
    pub(crate) expires_at: Option<SystemTime>,
    /// From a directory bucket's CreateSession, whose token has a header of its own.
    pub(crate) is_bucket_session: bool,
}

impl Credentials {
    /// Keys that do not expire. White space around them, as a file's last line leaves it, is dropped.
    pub fn new(access_key_id: impl AsRef<str>, secret_access_key: impl AsRef<str>) -> Credentials {
        Credentials {
            access_key_id: access_key_id.as_ref().trim().to_owned(),
            secret_access_key: secret_access_key.as_ref().trim().to_owned(),
            session_token: None,
            expires_at: None,
            is_bucket_session: false,
        }
    }

    /// Adds the token of temporary keys.
    pub fn session_token(mut self, token: impl AsRef<str>) -> Credentials {
        self.session_token = Some(token.as_ref().trim().to_owned()).filter(|token| !token.is_empty());
        self
    }

    /// Says when the keys stop working, so that their provider is asked again before then.
    pub fn expires_at(mut self, time: SystemTime) -> Credentials {
        self.expires_at = Some(time);
        self
    }

    /// The key id and the token go into headers.
    pub(crate) fn checked(self) -> Result<Credentials> {
        let printable = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
        if printable(&self.access_key_id) && self.session_token.as_deref().is_none_or(printable) {
            return Ok(self);
        }
        Err(Error::new(ErrorKind::Credentials, "the access key id or session token is empty or not printable ASCII"))
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Credentials");
        fields.field("access_key_id", &self.access_key_id).field("expires_at", &self.expires_at).finish_non_exhaustive()
    }
}
