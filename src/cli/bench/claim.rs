//! Keeps the benchmark from overwriting, and then deleting, someone's data.
//!
//! A rank that is killed leaves its objects behind. So a job first records that the numbered keys are its own, and
//! only what such a claim covers is ever cleared away.

use crate::failure::{Failure, Outcome};
use crate::prefix;
use futures_util::{StreamExt, TryStreamExt};
use objring::{Client, ErrorKind, Location};
use std::future::ready;

/// After the prefix, this starts every key with which ranks keep in step.
pub const FOLDER: &str = ".objring/";
/// It holds the number of objects.
const CLAIM: &str = ".objring/claim";

/// Removes what an earlier job left, and refuses a prefix that holds anything else. Says whether it found any key.
pub async fn clear(client: &Client, prefix: &Location) -> Outcome<bool> {
    let mut entries = client.list(prefix).stream().peekable();
    if std::pin::Pin::new(&mut entries).peek().await.is_none() {
        return Ok(false);
    }
    let claimed = claimed_objects(client, prefix).await?;
    let is_claimed = |key: &str| {
        let name = key.strip_prefix(prefix.key()).unwrap_or(key);
        name.parse::<u64>().is_ok_and(|number| number < claimed && number.to_string() == name)
    };
    let folder = prefix::join(prefix, FOLDER)?;
    while let Some(entry) = entries.try_next().await? {
        if !is_claimed(entry.key()) && !prefix::contains(&folder, entry.location()) {
            return Err(Failure::failed(format!(
                "the prefix {prefix} is not empty (it holds {}): choose another, or use --no-setup",
                entry.key()
            )));
        }
    }
    let leftovers = client.list(prefix).stream().try_filter(|entry| ready(is_claimed(entry.key())));
    client.delete_stream(leftovers.map_ok(|entry| entry.location().clone())).map_ok(drop).try_collect::<()>().await?;
    Ok(true)
}

pub async fn stake(client: &Client, prefix: &Location, objects: u64) -> Outcome {
    client.put(prefix::join(prefix, CLAIM)?, objects.to_string()).await?;
    Ok(())
}

/// The claim stays for as long as any other key does.
pub async fn release(client: &Client, prefix: &Location) -> Outcome {
    let claim = prefix::join(prefix, CLAIM)?;
    let keys: Vec<_> = client.list(prefix).page_size(2).stream().take(2).try_collect().await?;
    if matches!(&keys[..], [only] if *only.location() == claim) {
        client.delete(claim).await?;
    }
    Ok(())
}

pub async fn remove_all(client: &Client, folder: &Location) -> Outcome {
    let keys = client.list(folder).stream().map_ok(|entry| entry.location().clone());
    Ok(client.delete_stream(keys).map_ok(drop).try_collect().await?)
}

async fn claimed_objects(client: &Client, prefix: &Location) -> Outcome<u64> {
    match client.get(prefix::join(prefix, CLAIM)?).await {
        Ok(claim) => Ok(String::from_utf8_lossy(claim.bytes()).parse().unwrap_or(0)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
        Err(error) => Err(error.into()),
    }
}
