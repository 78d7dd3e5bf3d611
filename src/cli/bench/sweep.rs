//! One rank's way through the sizes, in step with the others.

use super::arguments::Bench;
use super::barrier::Barrier;
use super::claim;
use super::describe::describe;
use super::load::Load;
use super::objects::Objects;
use super::workload::{Direction, Workload};
use crate::failure::{Failure, Outcome};
use crate::options::{Globals, set};
use crate::report::{Line, Row, Table, size_name};
use crate::shard::Shard;
use crate::signals::Signals;
use crate::{debug, output, prefix};
use futures_util::FutureExt;
use objring::{Client, ClientBuilder, Location};
use std::time::Duration;
use tokio::time::timeout;

/// How long the uploads under way may go on after a signal.
const UPLOADS_GRACE: Duration = Duration::from_secs(2);

pub struct Sweep<'a> {
    pub options: &'a Bench,
    pub globals: &'a Globals,
    pub shard: Shard,
    pub prefix: Location,
    /// For the measured clients. Each size gets a new one, which starts cold.
    pub builder: ClientBuilder,
    /// For everything else.
    pub janitor: Client,
    pub barrier: Barrier,
    pub table: Table,
    pub sizes: u64,
    /// This rank's JSON lines so far.
    pub saved: String,
}

impl Sweep<'_> {
    pub async fn run(mut self, workloads: Vec<Workload>) -> Outcome {
        let mut signals = Signals::catch()?;
        let outcome = self.all_sizes(workloads, &mut signals).await;
        let outcome = outcome.and(self.table.finish());
        let ended = unless_stopped(&mut signals, self.end(outcome.as_ref().err())).await;
        outcome.and(ended)
    }

    async fn all_sizes(&mut self, workloads: Vec<Workload>, signals: &mut Signals) -> Outcome {
        let most_objects = workloads.iter().map(|workload| workload.objects).max().unwrap_or(0);
        unless_stopped(signals, self.begin(most_objects)).await?;
        for workload in workloads {
            let objects = Objects::new(self.prefix.clone(), workload)?;
            let mut work = Box::pin(self.one_size(&objects).fuse());
            let outcome = unless_stopped(signals, &mut work).await;
            // An upload that is merely dropped may still land, after its object has been removed.
            let _no_uploads = tokio::select! {
                biased;
                held = timeout(UPLOADS_GRACE, objects.uploads.write()) => held.ok(),
                _ = &mut work => None,
            };
            drop(work);
            let removed = match self.options.no_setup {
                true => Ok(()),
                false => unless_stopped(signals, objects.remove(&self.janitor)).await,
            };
            outcome.and(removed)?;
        }
        Ok(())
    }

    async fn begin(&mut self, most_objects: u64) -> Outcome {
        self.barrier.meet("the start").await?;
        if self.shard.rank == 0 && !self.options.no_setup {
            let had_leftovers = claim::clear(&self.janitor, &self.prefix).await?;
            if self.shard.ranks > 1 {
                claim::stake(&self.janitor, &self.prefix, most_objects).await?;
            } else if had_leftovers {
                claim::remove_all(&self.janitor, &prefix::join(&self.prefix, claim::FOLDER)?).await?;
            }
        }
        self.barrier.meet("the check of the prefix").await
    }

    async fn end(&mut self, failure: Option<&Failure>) -> Outcome {
        let left = self.barrier.leave(failure).await;
        if !self.barrier.is_cleared() {
            return left;
        }
        left.and(claim::release(&self.janitor, &self.prefix).await)
    }

    async fn one_size(&mut self, objects: &Objects) -> Outcome {
        let workload = &objects.workload;
        let size = size_name(workload.mix.mean(), workload.mix.shares());
        if workload.direction == Direction::Get && !self.options.no_setup {
            objects.create(&self.janitor).await?;
        }
        let limit = self.options.callers.is_none().then_some(workload.concurrency);
        let client = set(self.builder.clone(), limit, ClientBuilder::concurrency).build()?;
        let load = Load::prepare(&client, objects).await?;
        self.barrier.start_together(format_args!("the start of size {size}")).await?;
        let mut measured = load.measure().await?;
        // No rank may load the server with other work while one still measures. What this one has found is kept.
        let all_measured = self.barrier.meet(format_args!("the end of size {size}")).await;

        if workload.direction == Direction::Put && workload.check && measured.tally.errors == 0 {
            objects.read_back(&self.janitor, &mut measured.tally).await;
        }
        if self.globals.debug {
            debug::print_snapshot(&measured.after, &debug::Peaks::default());
        }
        let (run, label) = (Some(self.barrier.run().to_owned()), self.options.label.clone());
        let line = Line { run, label, sizes: self.sizes, ..describe(workload, measured, &client).await? };
        let text = self.publish(&line).await?;
        let verdict = line.first_error.map_or(Ok(()), |reason| Err(Failure::failed(reason)));
        let merged = async {
            all_measured?;
            self.merge(&size, text).await
        }
        .await;
        verdict.and(merged)
    }

    async fn publish(&mut self, line: &Line) -> Outcome<String> {
        let text = line.to_json();
        if self.globals.json {
            output::print(&text)?;
        }
        if let Some(folder) = &self.options.results {
            self.saved.push_str(&text);
            let name = format!("{}/rank-{}.json", self.barrier.run(), self.shard.rank);
            self.janitor.put(prefix::join(&prefix::as_folder(folder)?, &name)?, self.saved.clone()).await?;
        }
        Ok(text)
    }

    /// Rank 0 prints one row for the whole job, and fails if any rank has.
    async fn merge(&mut self, size: &str, own_line: String) -> Outcome {
        let texts = self.barrier.gather(format_args!("the results of size {size}"), own_line.into()).await?;
        let lines = texts.iter().map(|text| Line::parse(&String::from_utf8_lossy(text)));
        let lines = lines.collect::<Result<Vec<Line>, String>>();
        let lines = lines.map_err(|why| Failure::failed(format!("cannot read the results of a rank: {why}")))?;
        let Some(row) = Row::new(lines) else { return Ok(()) };
        if !self.globals.json {
            self.table.print(&row)?;
        }
        match row.lines().iter().find_map(|line| Some((line.rank, line.first_error.as_ref()?))) {
            Some((rank, reason)) => Err(Failure::failed(format!("rank {rank} failed: {reason}"))),
            None => Ok(()),
        }
    }
}

async fn unless_stopped(signals: &mut Signals, work: impl Future<Output = Outcome>) -> Outcome {
    tokio::select! {
        outcome = work => outcome,
        signal = signals.next() => Err(Failure::failed(format!("stopped by {signal}"))),
    }
}
