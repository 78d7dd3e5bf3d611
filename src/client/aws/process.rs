//! Keys from a profile's `credential_process`.
//!
//! No message quotes the command's arguments or its standard output, since either may hold a secret.

use super::words;
use crate::{BoxError, Credentials};
use jiff::Timestamp;
use jiff::fmt::rfc2822;
use objring_runtime::Tethered;
use serde_json::Value;
use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};
use std::time::{Duration, UNIX_EPOCH};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

const OUTPUT_MAX_BYTES: u64 = 1 << 20;
const EXIT_POLL_PERIOD: Duration = Duration::from_millis(2);

/// Runs `line` with no shell. Dropping the future kills the process.
pub(super) async fn run(line: &str) -> Result<Credentials, BoxError> {
    let words = words::split(line).ok_or("credential_process has a quote that is not closed")?;
    let (program, arguments) = words.split_first().ok_or("credential_process is empty")?;
    let mut command = Command::new(program);
    // It may ask a person for a code, but must not eat the bytes of a piped upload.
    let input = if io::stdin().is_terminal() { Stdio::inherit() } else { Stdio::null() };
    command.args(arguments).stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped());
    // The first word of `NAME=value program`, which needs a shell, may hold a secret too.
    let name = program.split_inclusive('=').next().unwrap_or_default();
    let unstarted = |error| format!("cannot start the credential_process {name}, which gets no shell: {error}");
    let mut child = Tethered::spawn(command).map_err(unstarted)?;
    let (output, complaints) = child.take_pipes().expect("both are piped");
    let (output, complaints) = futures_util::future::try_join(drain(output.into()), drain(complaints.into())).await?;
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None => tokio::time::sleep(EXIT_POLL_PERIOD).await,
        }
    };
    if !status.success() {
        return Err(format!("credential_process ended with {status}: {}", String::from_utf8_lossy(&complaints)).into());
    }
    keys(&output).map_err(|fault| format!("the output of credential_process {fault}").into())
}

async fn drain(pipe: OwnedFd) -> Result<Vec<u8>, BoxError> {
    let mut bytes = Vec::new();
    match Receiver::from_owned_fd(pipe)?.take(OUTPUT_MAX_BYTES + 1).read_to_end(&mut bytes).await? as u64 {
        ..=OUTPUT_MAX_BYTES => Ok(bytes),
        _ => Err("credential_process printed over 1 MiB".into()),
    }
}

fn keys(output: &[u8]) -> Result<Credentials, String> {
    let text = encoding_rs::UTF_8.decode(output).0;
    let document: Value = serde_json::from_str(&text).map_err(|error| format!("is not JSON: {error}"))?;
    if document["Version"].as_f64() != Some(1.0) {
        return Err("must have \"Version\": 1".to_owned());
    }
    let needed = |name: &str| document[name].as_str().ok_or_else(|| format!("has no text in {name}"));
    let keys = Credentials::new(needed("AccessKeyId")?, needed("SecretAccessKey")?);
    let keys = keys.session_token(document["SessionToken"].as_str().unwrap_or_default());
    if document["Expiration"].is_null() {
        return Ok(keys);
    }
    let stated = needed("Expiration")?;
    let expiry =
        time(stated.trim()).ok_or_else(|| format!("has the Expiration '{stated:.40}', not a time with its zone"))?;
    Ok(keys.expires_at(UNIX_EPOCH + Duration::from_secs(expiry.as_second().try_into().unwrap_or(0))))
}

/// ISO 8601, and what `date` and HTTP libraries print.
fn time(text: &str) -> Option<Timestamp> {
    let text = text.replace("UTC", "+0000").replace("GMT", "+0000");
    let in_form = |form| Timestamp::strptime(form, &text).ok();
    let other = || ["%Y-%m-%d %H:%M:%S%.f %z", "%a %b %e %H:%M:%S %z %Y"].into_iter().find_map(in_form);
    text.parse().ok().or_else(other).or_else(|| Some(rfc2822::parse(&text).ok()?.timestamp()))
}
