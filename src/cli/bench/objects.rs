//! This rank's objects: their keys, and their making, checking and removal, none of which is measured.

use super::content;
use super::tally::{Fault, Tally};
use super::workload::{Direction, Object, Workload};
use crate::failure::Outcome;
use crate::prefix;
use futures_util::{StreamExt, TryStreamExt, stream};
use objring::{Client, Location};
use std::sync::Arc;
use tokio::sync::RwLock;

const OBJECTS_AT_ONCE: usize = 8;
const WRITE_STEP_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Objects {
    prefix: Location,
    pub workload: Arc<Workload>,
    /// Shared by the uploads under way. Whoever takes it whole has seen them end, and holds back new ones.
    pub uploads: Arc<RwLock<()>>,
}

impl Objects {
    pub fn new(prefix: Location, workload: Workload) -> Outcome<Objects> {
        prefix::join(&prefix, &workload.objects.to_string())?;
        Ok(Objects { prefix, workload: Arc::new(workload), uploads: Arc::default() })
    }

    pub fn location(&self, object: Object) -> Location {
        let key = [self.prefix.key(), itoa::Buffer::new().format(object.number)].concat();
        self.prefix.with_key(&key).expect("`new` has checked the longest key")
    }

    pub async fn create(&self, client: &Client) -> Outcome {
        let create = async |object: Object| {
            let _under_way = self.uploads.read().await;
            let mut writer = client.upload(self.location(object)).expected_size(object.size).writer()?;
            let mut step = vec![0; object.size.min(WRITE_STEP_BYTES) as usize];
            for offset in (0..object.size).step_by(WRITE_STEP_BYTES as usize) {
                let bytes = &mut step[..(object.size - offset).min(WRITE_STEP_BYTES) as usize];
                content::write(object.number, offset, bytes);
                writer.put(bytes).await?;
            }
            writer.finish().await.map(drop)
        };
        Ok(stream::iter(self.first(u64::MAX)).map(create).buffer_unordered(at_once(client)).try_collect().await?)
    }

    /// Checks every byte of what an upload benchmark has written.
    pub async fn read_back(&self, client: &Client, tally: &mut Tally) {
        let written = stream::iter(self.first(tally.requests.max(self.workload.warm_up)));
        let mut checks = written.map(|object| self.check(client, object)).buffer_unordered(at_once(client));
        while let Some(checked) = checks.next().await {
            checked.unwrap_or_else(|fault| tally.fail(fault));
        }
    }

    pub async fn remove(&self, client: &Client) -> Outcome {
        client.idle().await;
        let Workload { direction, requests, warm_up, .. } = *self.workload;
        let existing = self.first(if direction == Direction::Put { requests.max(warm_up) } else { u64::MAX });
        Ok(client.delete_many(existing.map(|object| self.location(object))).map_ok(drop).try_collect().await?)
    }

    async fn check(&self, client: &Client, object: Object) -> Result<(), Fault> {
        let location = self.location(object);
        let mut reader = client.get(&location).reader().await.map_err(Fault::new)?;
        let (mut offset, mut wrong) = (0, None::<content::Mismatch>);
        while let Some(bytes) = reader.chunk().await.map_err(Fault::new)? {
            match (content::check(object.number, offset, &bytes), &mut wrong) {
                (Ok(()), _) => {}
                (Err(more), Some(wrong)) => wrong.wrong_bytes += more.wrong_bytes,
                (Err(first), None) => wrong = Some(first),
            }
            offset += bytes.len() as u64;
        }
        match wrong {
            Some(mismatch) => Err(Fault::wrong_bytes(&location, mismatch)),
            None if offset != object.size => Err(Fault::wrong_size(&location, offset, object.size)),
            None => Ok(()),
        }
    }

    fn first(&self, count: u64) -> impl Iterator<Item = Object> + Send {
        (0..count.min(self.workload.own_objects())).map(|index| self.workload.own_object(index))
    }
}

/// Each stream holds at least a part, and all of them must fit the memory limit.
fn at_once(client: &Client) -> usize {
    ((client.snapshot().memory_limit / client.part_size().max(8 << 20) / 2) as usize).clamp(1, OBJECTS_AT_ONCE)
}
