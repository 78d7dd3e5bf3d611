//! Keeps the ranks of a job in step, through objects in the bucket.
//!
//! ```text
//! notice          written by rank 0: the run's id, and the last step that all have reached
//! RUN/STEP/RANK   this rank has reached that step
//! RUN/gone/RANK   this rank has ended; if it failed, the object says why
//! ```
//!
//! Rank 0 lists the arrivals, and the others poll the notice. Leftovers cannot mislead either side: the id is new,
//! so every key under it is; and a rank trusts a notice only once it has seen it change, which a dead run's never does.

use super::claim;
use crate::failure::{Failure, Outcome};
use crate::prefix;
use crate::shard::{Shard, name_ranks};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use objring::{Client, ErrorKind, Location};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::{Duration, SystemTime};
use tokio::time::{sleep, timeout};

const POLL_PERIOD: Duration = Duration::from_millis(40);
/// How far ahead a start is set, so that every rank has read of it by then.
const START_LEAD: Duration = Duration::from_millis(150);
/// For the last few requests of a rank that has failed.
const PARTING_PATIENCE: Duration = Duration::from_secs(2);
const READS_AT_ONCE: usize = 16;
const GONE: &str = "gone";

pub struct Barrier {
    client: Client,
    folder: Location,
    shard: Shard,
    deadline: Duration,
    /// What the ranks are about to do, on which they must agree.
    plan: String,
    run: String,
    /// Whether `run` is the job's id. Until then it is this rank's own.
    announced: bool,
    step: u64,
    /// Whether some rank is known not to answer.
    incomplete: bool,
    cleared: bool,
}

#[derive(Serialize, Deserialize)]
struct Notice {
    run: String,
    plan: String,
    state: State,
}

#[derive(Serialize, Deserialize)]
enum State {
    Joining,
    Reached { step: u64, start: SystemTime },
    Stopped { reason: String },
}

impl Barrier {
    /// With a single rank, no method sends a request.
    pub fn new(client: Client, target: &Location, shard: Shard, deadline: Duration, plan: String) -> Outcome<Barrier> {
        let folder = match shard.ranks {
            1 => target.clone(),
            _ => prefix::join(target, &format!("{}barrier/", claim::FOLDER))?,
        };
        let run = format!("{}-{:08x}", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ"), fastrand::u32(..));
        Ok(Barrier {
            client,
            folder,
            shard,
            deadline,
            plan,
            run,
            announced: false,
            step: 0,
            incomplete: false,
            cleared: false,
        })
    }

    /// The same on all ranks, once they have met.
    pub fn run(&self) -> &str {
        &self.run
    }

    /// Whether this rank has seen all ranks end, and has removed the barrier's keys.
    pub fn is_cleared(&self) -> bool {
        self.cleared
    }

    /// Waits until all ranks have reached `place`.
    pub async fn meet(&mut self, place: impl Display) -> Outcome {
        self.pass(place, Bytes::new()).await.map(drop)
    }

    /// As [`Barrier::meet`], and then until one moment on all clocks. A wrong clock costs at most the lead.
    pub async fn start_together(&mut self, place: impl Display) -> Outcome {
        let start = self.pass(place, Bytes::new()).await?;
        sleep(start.duration_since(SystemTime::now()).unwrap_or_default().min(START_LEAD)).await;
        Ok(())
    }

    /// As [`Barrier::meet`]. Rank 0 gets every rank's message, in order, and the others none.
    pub async fn gather(&mut self, place: impl Display, message: Bytes) -> Outcome<Vec<Bytes>> {
        let step = self.step;
        self.pass(place, message.clone()).await?;
        if self.shard.rank != 0 {
            return Ok(Vec::new());
        }
        let others = stream::iter(1..self.shard.ranks).map(|rank| self.read(step, rank)).buffered(READS_AT_ONCE);
        stream::iter([Ok(message)]).chain(others).try_collect().await
    }

    /// Tells the others how this rank has ended. Rank 0 waits for them, and clears the barrier away.
    pub async fn leave(&mut self, failure: Option<&Failure>) -> Outcome {
        if !self.announced {
            return Ok(());
        }
        let Some(failure) = failure else {
            return match timeout(self.deadline, self.sign_off(None)).await {
                Ok(outcome) => outcome,
                Err(_) => Err(self.name_the_missing(GONE, "the end").await),
            };
        };
        let reason = &failure.message().unwrap_or_else(|| "its output was closed".to_owned());
        timeout(PARTING_PATIENCE, self.sign_off(Some(reason))).await.unwrap_or(Ok(()))
    }

    async fn pass(&mut self, place: impl Display, message: Bytes) -> Outcome<SystemTime> {
        if self.shard.ranks == 1 {
            return Ok(SystemTime::UNIX_EPOCH);
        }
        let deadline = self.deadline;
        let wait = async { if self.shard.rank == 0 { self.lead(message).await } else { self.follow(message).await } };
        let Ok(start) = timeout(deadline, wait).await else {
            return Err(self.name_the_missing(self.step, place).await);
        };
        self.step += 1;
        start
    }

    async fn lead(&mut self, message: Bytes) -> Outcome<SystemTime> {
        if !self.announced {
            self.publish(State::Joining).await?;
            self.announced = true;
        }
        self.write(self.step, message).await?;
        while !self.missing(self.step).await?.is_empty() {
            self.check_departures().await?;
            sleep(POLL_PERIOD).await;
        }
        let start = SystemTime::now() + START_LEAD;
        self.publish(State::Reached { step: self.step, start }).await?;
        Ok(start)
    }

    async fn follow(&mut self, message: Bytes) -> Outcome<SystemTime> {
        if self.step > 0 {
            self.write(self.step, message.clone()).await?;
        }
        loop {
            match self.notice().await? {
                Some(Notice { run, plan, state }) if run == self.run => match state {
                    State::Reached { .. } if plan != self.plan => {
                        let own = &self.plan;
                        return Err(Failure::usage(format!(
                            "the ranks differ: this one runs {own}; rank 0 runs {plan}"
                        )));
                    }
                    State::Reached { step, start } if step == self.step => return Ok(start),
                    State::Stopped { reason } => return Err(stopped(0, &reason)),
                    _ => {}
                },
                Some(_) if self.step > 0 => {
                    return Err(Failure::failed(format!("another job now uses {}", self.folder)));
                }
                // It may be a dead run's. Then a newer one will replace it, and this rank joins again.
                Some(Notice { run, state: State::Joining, .. }) => {
                    (self.run, self.announced) = (run, true);
                    self.write(self.step, message.clone()).await?;
                }
                _ => {}
            }
            sleep(POLL_PERIOD).await;
        }
    }

    async fn sign_off(&mut self, reason: Option<&str>) -> Outcome {
        self.write(GONE, reason.unwrap_or_default().to_owned().into()).await?;
        if self.shard.rank != 0 {
            return Ok(());
        }
        if let Some(reason) = reason {
            self.publish(State::Stopped { reason: reason.to_owned() }).await?;
        }
        if self.incomplete {
            return Ok(());
        }
        while !self.missing(GONE).await?.is_empty() {
            sleep(POLL_PERIOD).await;
        }
        let verdict = self.check_departures().await;
        claim::remove_all(&self.client, &self.folder).await?;
        self.cleared = true;
        verdict
    }

    /// Fails if a rank has.
    async fn check_departures(&self) -> Outcome {
        match self.arrivals(GONE).await?.into_iter().find(|&(_, len)| len > 0) {
            Some((rank, _)) => Err(stopped(rank, &String::from_utf8_lossy(&self.read(GONE, rank).await?))),
            None => Ok(()),
        }
    }

    async fn name_the_missing(&mut self, step: impl Display, place: impl Display) -> Failure {
        self.incomplete = true;
        let missing = match self.announced || self.shard.rank == 0 {
            true => timeout(PARTING_PATIENCE, self.missing(step)).await.ok().and_then(Result::ok),
            false => Some(Vec::new()),
        };
        let what = match missing {
            Some(mut missing) if missing.iter().any(|&rank| rank != self.shard.rank) => {
                missing.retain(|&rank| rank != self.shard.rank);
                format!("{} did not reach", name_ranks(&missing))
            }
            // Everyone has come, or there is no run to come to.
            Some(missing) if missing.is_empty() && self.shard.rank != 0 => "rank 0 did not reach".to_owned(),
            _ => format!("the server of {} did not confirm that all ranks reached", self.folder),
        };
        let deadline = humantime::format_duration(self.deadline);
        Failure::failed(format!("{what} {place} within {deadline} (--barrier-timeout)"))
    }

    async fn missing(&self, step: impl Display) -> Outcome<Vec<u64>> {
        let arrivals = self.arrivals(step).await?;
        Ok((0..self.shard.ranks).filter(|rank| !arrivals.contains_key(rank)).collect())
    }

    /// The ranks that have reached a step, and the length of each one's message.
    async fn arrivals(&self, step: impl Display) -> Outcome<BTreeMap<u64, u64>> {
        let entries = self.client.list(self.location(step, "")?).stream();
        let ranks = entries.try_filter_map(async |entry| {
            let rank = prefix::last_name(entry.location()).parse().ok().filter(|&rank| rank < self.shard.ranks);
            Ok(rank.map(|rank| (rank, entry.size())))
        });
        Ok(ranks.try_collect().await?)
    }

    async fn write(&self, step: impl Display, message: Bytes) -> Outcome {
        self.client.put(self.location(step, self.shard.rank)?, message).await?;
        Ok(())
    }

    async fn read(&self, step: impl Display, rank: u64) -> Outcome<Bytes> {
        Ok(self.client.get(self.location(step, rank)?).await?.into_bytes())
    }

    async fn publish(&self, state: State) -> Outcome {
        let notice = Notice { run: self.run.clone(), plan: self.plan.clone(), state };
        let text = serde_json::to_string(&notice).map_err(std::io::Error::from)?;
        self.client.put(prefix::join(&self.folder, "notice")?, text).await?;
        Ok(())
    }

    async fn notice(&self) -> Outcome<Option<Notice>> {
        match self.client.get(prefix::join(&self.folder, "notice")?).await {
            Ok(object) => Ok(serde_json::from_slice(object.bytes()).ok()),
            Err(error) if error.kind() == ErrorKind::NotFound && error.code() != Some("NoSuchBucket") => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn location(&self, step: impl Display, rank: impl Display) -> Outcome<Location> {
        Ok(prefix::join(&self.folder, &format!("{}/{step}/{rank}", self.run))?)
    }
}

/// A failure that is passed on keeps the name of the rank that had it.
fn stopped(rank: u64, reason: &str) -> Failure {
    Failure::failed(if reason.starts_with("rank") {
        reason.to_owned()
    } else {
        format!("rank {rank} failed: {reason}")
    })
}
