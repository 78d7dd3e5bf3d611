//! Reads saved results from files, folders, standard input and buckets.

use super::runs::Sorter;
use crate::failure::{Failure, Outcome};
use crate::prefix;
use crate::transfer::Place;
use futures_util::{StreamExt, TryStreamExt};
use objring::{Client, ErrorKind, Location};
use objring_runtime::stdio;
use std::fmt::Display;
use std::fs::File;
use std::future::ready;
use std::io::{self, Read};
use std::path::Path;
use walkdir::WalkDir;

/// A line has about 1 KiB.
const TOTAL_MAX_BYTES: u64 = 256 << 20;
const READS_AT_ONCE: usize = 16;

#[derive(Default)]
pub struct Sources {
    pub sorter: Sorter,
    bytes: u64,
}

impl Sources {
    /// `client` is needed only for a bucket.
    pub async fn read(&mut self, place: &Place, client: impl FnOnce() -> Outcome<Client>) -> Outcome {
        let before = self.bytes;
        let name = match place {
            Place::Standard => "standard input".to_owned(),
            Place::Path(path) => path.display().to_string(),
            Place::S3(location) => location.to_string(),
        };
        match place {
            Place::Standard if stdio::is_closed(&io::stdin()) => {
                return Err(Failure::failed("cannot read standard input: it is closed"));
            }
            Place::Standard => self.add(&name, Ok(io::stdin()))?,
            Place::Path(path) if path.is_dir() => self.read_folder(path)?,
            Place::Path(path) => self.add(&name, File::open(path))?,
            Place::S3(location) => self.read_bucket(&client()?, location).await?,
        }
        if self.bytes == before {
            return Err(Failure::failed(format!(
                "{name} holds no results: `bench` makes them with --json or --results"
            )));
        }
        Ok(())
    }

    fn read_folder(&mut self, folder: &Path) -> Outcome {
        for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name() {
            let entry = entry.map_err(|error| Failure::failed(error.to_string()))?;
            if entry.file_type().is_file() && is_json(entry.path()) {
                self.add(entry.path().display(), File::open(entry.path()))?;
            }
        }
        Ok(())
    }

    /// An object, or else a folder.
    async fn read_bucket(&mut self, client: &Client, location: &Location) -> Outcome {
        let mut refusal = None;
        if !prefix::is_folder(location) {
            match client.get(location).await {
                Ok(object) => return self.add(location, Ok(&object.bytes()[..])),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                // A policy that allows `results/*` does not cover the key `results`.
                Err(error) if error.kind() == ErrorKind::AccessDenied => refusal = Some(error),
                Err(error) => return Err(error.into()),
            }
        }
        let entries = client.list(prefix::as_folder(location)?).stream();
        let entries = entries.try_filter(|entry| ready(is_json(Path::new(entry.key()))));
        let mut objects = entries.map(async |entry| client.get(entry?.location()).await).buffered(READS_AT_ONCE);
        while let Some(object) = objects.try_next().await.map_err(|error| refusal.take().unwrap_or(error))? {
            refusal = None;
            self.add(object.info().location(), Ok(&object.bytes()[..]))?;
        }
        refusal.map_or(Ok(()), |error| Err(error.into()))
    }

    fn add(&mut self, name: impl Display, source: io::Result<impl Read>) -> Outcome {
        let text = source.and_then(|source| io::read_to_string(source.take(TOTAL_MAX_BYTES + 1 - self.bytes)));
        let text = text.map_err(|error| Failure::failed(format!("cannot read {name}: {error}")))?;
        if self.bytes + text.len() as u64 > TOTAL_MAX_BYTES {
            return Err(Failure::failed(format!("with {name}, the results pass the limit of 256 MiB")));
        }
        self.bytes += text.trim().len() as u64;
        self.sorter.add(&name.to_string(), &text)
    }
}

fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json") || ending.eq_ignore_ascii_case("jsonl"))
}
