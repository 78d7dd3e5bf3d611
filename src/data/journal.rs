//! The state of a transfer that can be resumed: lines of JSON, which are only ever added to.
//!
//! The first line has the format's version, the second the transfer's subject, and each other an entry for something
//! that has been moved. A line's CRC also covers the subject, so no entry can pass for one of another transfer.
//! Nothing is synced: an entry is a hint, which its reader checks against the bytes.

use super::claim::{Claimed, cannot_use, claim};
use crate::Result;
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm};
use objring_runtime::unblock;
use rustix::fs::OFlags;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

const VERSION: u64 = 1;
/// Over a million entries. Any beyond are moved again.
const READ_MAX_BYTES: u64 = 128 << 20;
const PRIVATE_MODE: u32 = 0o600;

/// Why a transfer starts over after [`Found::Damaged`].
pub(crate) const DAMAGED: &str = "the state of the earlier run is damaged or cut short";

/// No other run can have it while a clone of this lives.
#[derive(Clone)]
pub(crate) struct Journal {
    file: Arc<File>,
    path: Arc<Path>,
    /// In JSON.
    subject: Arc<str>,
}

/// What an earlier run has left.
pub(crate) enum Found<S, E> {
    Nothing,
    Damaged,
    Sound { subject: S, entries: Vec<E>, has_lost_entries: bool },
}

#[derive(Serialize, Deserialize)]
struct FirstLine {
    objring_resume: u64,
}

#[derive(Serialize, Deserialize)]
struct Line<T> {
    record: T,
    crc32c: u64,
}

impl Journal {
    /// Opens or makes it, and reads it. One of a later version is an error, and stays as it is.
    pub(crate) async fn claim<S, E>(path: Arc<Path>) -> Result<(Journal, Found<S, E>)>
    where
        S: Serialize + DeserializeOwned + Send + 'static,
        E: Serialize + DeserializeOwned + Send + 'static,
    {
        let Claimed { file, is_new } = claim(&path, PRIVATE_MODE, OFlags::APPEND).await?;
        let mut journal = Journal { file: Arc::new(file), path, subject: Arc::default() };
        let found = if is_new { Found::Nothing } else { journal.on_a_helper(read).await? };
        if let Found::Sound { subject, .. } = &found {
            journal.subject = json(subject).into();
        }
        Ok((journal, found))
    }

    /// Forgets all that it held.
    pub(crate) async fn begin(&mut self, subject: &impl Serialize) -> Result<()> {
        let lines = format!("{}\n{}", json(&FirstLine { objring_resume: VERSION }), line("", subject));
        self.subject = json(subject).into();
        self.on_a_helper(move |mut file| file.set_len(0).and_then(|()| file.write_all(lines.as_bytes()))).await
    }

    pub(crate) async fn record(&self, entry: &impl Serialize) -> Result<()> {
        let line = line(&self.subject, entry);
        self.on_a_helper(move |mut file| file.write_all(line.as_bytes())).await
    }

    /// One that cannot be removed misleads no later run.
    pub(crate) async fn remove(self) {
        let path = Arc::clone(&self.path);
        if let Err(error) = self.on_a_helper(move |_| fs::remove_file(path)).await {
            tracing::warn!(%error, "the state of a transfer was left behind");
        }
    }

    async fn on_a_helper<T: Send + 'static>(
        &self,
        work: impl FnOnce(&File) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let file = Arc::clone(&self.file);
        unblock(move || work(&file)).await?.map_err(|cause| cannot_use(&self.path, cause))
    }
}

/// What a transfer's files are named after.
pub(super) fn digest(words: &[&[u8]]) -> u128 {
    let digest = Sha256::digest(words.join(&0));
    u128::from_be_bytes(*digest.first_chunk().expect("it has 32 bytes"))
}

fn read<S, E>(file: &File) -> io::Result<Found<S, E>>
where
    S: Serialize + DeserializeOwned,
    E: Serialize + DeserializeOwned,
{
    let mut text = Vec::new();
    file.take(READ_MAX_BYTES).read_to_end(&mut text)?;
    let mut lines = text.split_inclusive(|byte| *byte == b'\n');
    match lines.next().and_then(|line| serde_json::from_slice(line).ok()) {
        Some(FirstLine { objring_resume: VERSION }) => {}
        Some(FirstLine { objring_resume: later }) if later > VERSION => {
            let remedy = "finish the transfer with that one, or remove this file to start over";
            return Err(io::Error::other(format!("a later version of objring wrote it, in format {later}: {remedy}")));
        }
        _ => return Ok(Found::Damaged),
    }
    let Some(subject) = lines.next().and_then(|line| parse::<S>("", line)) else { return Ok(Found::Damaged) };
    let (covered, mut has_lost_entries) = (json(&subject), false);
    let sound = lines.map(|line| parse(&covered, line)).inspect(|entry| has_lost_entries |= entry.is_none());
    let entries = sound.flatten().collect();
    // The next entry must not be joined to half a line.
    file.set_len(text.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last as u64 + 1))?;
    Ok(Found::Sound { subject, entries, has_lost_entries })
}

fn parse<T: Serialize + DeserializeOwned>(subject: &str, line: &[u8]) -> Option<T> {
    let Line { record, crc32c } = serde_json::from_slice::<Line<T>>(line.strip_suffix(b"\n")?).ok()?;
    (crc32c == crc(subject, &record)).then_some(record)
}

fn line(subject: &str, record: &impl Serialize) -> String {
    json(&Line { record, crc32c: crc(subject, record) }) + "\n"
}

fn crc(subject: &str, record: &impl Serialize) -> u64 {
    Checksum::of(ChecksumAlgorithm::Crc32c, [subject.as_bytes(), json(record).as_bytes()]).value()
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it holds only numbers and text")
}
