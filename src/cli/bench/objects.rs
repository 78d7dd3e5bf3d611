//! A benchmark's objects: their keys, and their making, checking and removal, none of which is measured.

use super::arguments::{Direction, Workload};
use super::content;
use crate::failure::{Failure, Outcome};
use futures_util::{StreamExt, TryStreamExt, stream};
use objring::{Client, Location};

const OBJECTS_AT_ONCE: usize = 8;
const WRITE_STEP_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Objects {
    prefix: Location,
    pub workload: Workload,
}

impl Objects {
    pub fn new(prefix: Location, workload: Workload) -> Outcome<Objects> {
        prefix.with_key(&format!("{}{}", prefix.key(), workload.objects))?;
        Ok(Objects { prefix, workload })
    }

    pub fn location(&self, object: u64) -> Location {
        self.prefix.with_key(&format!("{}{object}", self.prefix.key())).expect("`new` has checked the longest key")
    }

    /// Keeps the benchmark from overwriting, and then deleting, someone's data.
    pub async fn check_vacant(&self, client: &Client) -> Outcome {
        let Some(entry) = client.list(&self.prefix).page_size(1).stream().next().await else { return Ok(()) };
        Err(Failure::failed(format!(
            "the prefix {} is not empty (it holds {}): choose another, or use --no-setup",
            self.prefix,
            entry?.key()
        )))
    }

    pub async fn create(&self, client: &Client) -> Outcome {
        let size = self.workload.size;
        let create = async |object: u64| {
            let mut writer = client.upload(self.location(object)).expected_size(size).writer()?;
            let mut step = vec![0; size.min(WRITE_STEP_BYTES) as usize];
            for offset in (0..size).step_by(WRITE_STEP_BYTES as usize) {
                let bytes = &mut step[..(size - offset).min(WRITE_STEP_BYTES) as usize];
                content::write(object, offset, bytes);
                writer.put(bytes).await?;
            }
            writer.finish().await.map(drop)
        };
        Ok(stream::iter(0..self.workload.objects)
            .map(create)
            .buffer_unordered(self.at_once(client))
            .try_collect()
            .await?)
    }

    /// Checks every byte of what an upload benchmark has written.
    pub async fn read_back(&self, client: &Client) -> Result<(), String> {
        let check = async |object: u64| {
            let mut reader = client.get(self.location(object)).reader().await.map_err(|error| error.to_string())?;
            let mut offset = 0;
            while let Some(bytes) = reader.chunk().await.map_err(|error| error.to_string())? {
                content::check(object, offset, &bytes)?;
                offset += bytes.len() as u64;
            }
            (offset == self.workload.size).then_some(()).ok_or_else(|| format!("object {object} has {offset} bytes"))
        };
        stream::iter(0..self.existing()).map(check).buffer_unordered(self.at_once(client)).try_collect().await
    }

    pub async fn remove(&self, client: &Client) -> Outcome {
        client.idle().await;
        let deletions = client.delete_many((0..self.existing()).map(|object| self.location(object)));
        Ok(deletions.map_ok(drop).try_collect().await?)
    }

    fn existing(&self) -> u64 {
        let Workload { direction, objects, requests, warm_up, .. } = self.workload;
        if direction == Direction::Put { objects.min(requests.max(warm_up)) } else { objects }
    }

    /// Each stream holds at least a part, and all of them must fit the memory limit.
    fn at_once(&self, client: &Client) -> usize {
        ((client.snapshot().memory_limit / client.part_size().max(8 << 20) / 2) as usize).clamp(1, OBJECTS_AT_ONCE)
    }
}
