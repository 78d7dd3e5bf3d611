//! A write's condition is sent only to a server that has been seen to honour it, in the form that it honours.

use super::scratch::{SCRATCH_BYTES, Scratch, for_reads};
use crate::endpoint::capabilities::{Condition, Support, Write};
use crate::engine::request::Attempts;
use crate::engine::{Call, request};
use crate::protocol::s3::get::{Identity, ObjectRef};
use crate::protocol::s3::headers::{self, Headers};
use crate::protocol::s3::multipart::{self, Upload};
use crate::protocol::s3::put::Integrity;
use crate::protocol::s3::{Request, copy, delete};
use crate::{Error, ErrorKind, Location, Result};
use std::sync::Arc;

const WRONG_ETAG: &str = "0123456789abcdef0123456789abcdef";

const AS_ON_AWS: Support = Support::Honoured { bare_etags: false, on_a_missing_key: true };

/// Whether the server honours every condition among `headers`. The caller must hold no permit, here and below.
pub(crate) async fn honours_conditions(call: &Call, write: Write, headers: &Headers) -> Result<bool> {
    match require_conditions(call, write, headers).await {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

/// Fails unless it does.
pub(crate) async fn require_conditions(call: &Call, write: Write, headers: &Headers) -> Result<()> {
    for (name, value) in headers.iter().filter(|(name, _)| headers::is_condition(name)) {
        if Box::pin(support(call, write, name, value, headers)).await? == Support::Ignored {
            let request = match write {
                Write::Put => "a PUT",
                Write::Completion => "an upload in parts",
                Write::Copy => "a copy",
                Write::Delete => "a DELETE",
            };
            let message = format!("the server cannot honour {name} on {request}, so nothing was changed");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
    }
    Ok(())
}

/// The same, just before the request is sent. It also makes up for what the server does differently.
pub(crate) async fn check_conditions(call: &Arc<Call>, write: Write, headers: &mut Headers) -> Result<()> {
    if !headers.has_write_condition() {
        return Ok(());
    }
    Box::pin(async {
        require_conditions(call, write, headers).await?;
        let Some(etags) = headers.get("if-match").map(str::to_owned) else { return Ok(()) };
        let support = support(call, write, "if-match", &etags, headers).await?;
        if matches!(support, Support::Honoured { bare_etags: true, .. }) {
            headers.set("if-match", etags.replace('"', ""));
        }
        match support {
            Support::Honoured { on_a_missing_key: false, .. } if write != Write::Delete => {
                require_object(call, headers).await
            }
            _ => Ok(()),
        }
    })
    .await
}

async fn require_object(call: &Arc<Call>, headers: &Headers) -> Result<()> {
    let object = ObjectRef { location: call.location.clone(), version: None, headers: for_reads(headers) };
    match request::head(call, &object).await {
        // It is there, under a customer's key.
        Err(error) if error.status() == Some(400) => Ok(()),
        Err(error) if error.kind() == ErrorKind::AccessDenied && !call.may_probe() => Ok(()),
        Err(error) if error.kind() == ErrorKind::AccessDenied => Err(error.meaning(
            ErrorKind::Unsupported,
            "the server cannot honour if-match on a missing key, and would not say whether this one exists",
        )),
        outcome => outcome.map(drop),
    }
}

async fn support(call: &Call, write: Write, name: &str, value: &str, headers: &Headers) -> Result<Support> {
    let condition = match (name, value) {
        _ if call.is_on_aws() => return Ok(AS_ON_AWS),
        _ if !call.may_probe() => return Ok(Support::Honoured { bare_etags: false, on_a_missing_key: false }),
        ("if-match", _) => Condition::Matches,
        ("if-none-match", "*") => Condition::IsAbsent,
        // MinIO compares a list or a weak ETag as plain text, and so finds no match.
        ("if-none-match", _) if value.contains(',') || value.starts_with("W/") => return Ok(Support::Ignored),
        ("if-none-match", _) => Condition::DoesNotMatch,
        ("if-unmodified-since", _) => Condition::IsUnmodified,
        // HTTP gives the others no meaning on a write.
        _ => return Ok(Support::Ignored),
    };
    let known = call.capabilities();
    let finding = known.conditions.find((write, condition), call, headers, || {
        Box::new(move |scratch| Box::pin(Trial { scratch, write }.judge(condition)))
    });
    finding.await.map_err(|error| {
        error.and(&format!(
            "that was a scratch object, to learn whether the server honours {name}; nothing else was sent"
        ))
    })
}

/// Conditional writes of one kind, on scratch objects.
struct Trial<'a> {
    scratch: &'a Scratch,
    write: Write,
}

#[derive(PartialEq, Eq)]
enum Outcome {
    Applied,
    Refused,
    /// Refused, perhaps because of an earlier attempt of its own.
    RefusedInDoubt,
}

impl Trial<'_> {
    async fn judge(self, condition: Condition) -> Result<Support> {
        let existing = self.scratch.beside("")?;
        let etag = self.scratch.put(&existing, SCRATCH_BYTES).await?.etag.filter(|etag| headers::is_printable(etag));
        let etag = headers::quote_etag(&etag.unwrap_or_default());
        if self.write == Write::Copy {
            self.scratch.put(&self.scratch.beside("-source")?, SCRATCH_BYTES).await?;
        }
        let refused = async |name, value: &str| {
            let applied = self.attempt(&existing, name, value).await? == Outcome::Applied;
            Ok(if applied { Support::Ignored } else { AS_ON_AWS })
        };
        let judged: Result<Support> = match condition {
            Condition::Matches => self.judge_matching(&existing, &etag).await,
            Condition::IsAbsent => refused("if-none-match", "*").await,
            Condition::DoesNotMatch => refused("if-none-match", &etag).await,
            Condition::IsUnmodified => refused("if-unmodified-since", "Sat, 01 Jan 2000 00:00:00 GMT").await,
        };
        judged.or_else(|error| if error.status() == Some(501) { Ok(Support::Ignored) } else { Err(error) })
    }

    async fn judge_matching(&self, existing: &Location, etag: &str) -> Result<Support> {
        for bare_etags in [false, true] {
            let form = |etag: &str| if bare_etags { etag.replace('"', "") } else { headers::quote_etag(etag) };
            if self.attempt(existing, "if-match", &form(WRONG_ETAG)).await? == Outcome::Applied {
                break;
            }
            match self.attempt(existing, "if-match", &form(etag)).await? {
                Outcome::Applied => {
                    let missing =
                        self.attempt(&self.scratch.beside("-missing")?, "if-match", &form(WRONG_ETAG)).await?;
                    return Ok(Support::Honoured { bare_etags, on_a_missing_key: missing == Outcome::Refused });
                }
                Outcome::Refused => {}
                Outcome::RefusedInDoubt => return Err(Error::new(ErrorKind::Disconnected, "a reply was lost")),
            }
        }
        Ok(Support::Ignored)
    }

    async fn attempt(&self, at: &Location, name: &'static str, value: &str) -> Result<Outcome> {
        let (scratch, headers) = (self.scratch, self.scratch.headers.clone());
        let mut attempts = Attempts::new(&scratch.call, None);
        let mut send = async |request: Request| {
            scratch.write(&mut attempts, &request.header(name, value.to_owned())).await.map(drop)
        };
        let sent = match self.write {
            Write::Put => send(scratch.put_request(at, SCRATCH_BYTES)).await,
            Write::Delete => send(delete::one(at, None, for_reads(&headers))).await,
            Write::Copy => {
                let source =
                    ObjectRef { location: scratch.beside("-source")?, version: None, headers: Headers::default() };
                send(copy::whole(&source, &Identity::default(), at, headers)).await
            }
            Write::Completion => self.complete(at, send).await?,
        };
        use ErrorKind::{NotFound, NotModified, PreconditionFailed};
        match sent {
            Ok(()) => Ok(Outcome::Applied),
            Err(error) if error.code() == Some("NoSuchUpload") => {
                Err(error.meaning(ErrorKind::Service, "a reply was lost"))
            }
            Err(error) if !matches!(error.kind(), PreconditionFailed | NotModified | NotFound) => Err(error),
            Err(_) if attempts.maybe_applied => Ok(Outcome::RefusedInDoubt),
            Err(_) => Ok(Outcome::Refused),
        }
    }

    /// Uploads one part, and gives what `send` makes of the completion.
    async fn complete(&self, at: &Location, send: impl AsyncFnOnce(Request) -> Result<()>) -> Result<Result<()>> {
        let (call, headers) = (&self.scratch.call, self.scratch.headers.clone());
        let integrity = Integrity { checksum: false, signed_payload: false };
        let create = multipart::create(at, &headers, integrity)?;
        let id = Attempts::new(call, None).exchange(&create, |_, body| multipart::parse_created(body)).await?;
        let upload = Upload { location: at.clone(), id, headers, integrity };
        let mut part = upload.numbered(self.scratch.put_request(at, SCRATCH_BYTES), 1);
        part.headers = part.headers.filtered(|name| !headers::is_attribute(name) || name == "content-md5");
        let mut attempts = Attempts::new(call, None);
        let sent = match attempts.exchange(&part, |head, _| multipart::parse_part(&head.fields, 1, 0, None)).await {
            Ok(part) => Ok(send(upload.complete(&[part]).0).await),
            Err(error) => Err(error),
        };
        if !matches!(sent, Ok(Ok(())))
            && let Err(error) = request::perform(call, &upload.abort()).await
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!(object = ?at, upload_id = upload.id, %error, "an upload was left open");
        }
        sent
    }
}
