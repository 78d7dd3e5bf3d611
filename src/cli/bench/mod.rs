//! `bench get|put`: many full, signed transfers through the public API, and what they cost.

mod arguments;
mod built_in;
mod content;
mod load;
mod objects;
mod row;

pub use arguments::Bench;

use crate::debug;
use crate::failure::{Failure, Outcome};
use crate::options::{Globals, mention_fallback};
use crate::signals::Signals;
use arguments::Direction;
use built_in::BuiltInServer;
use objects::Objects;
use objring::{Client, ClientBuilder, TransportChoice};

impl Bench {
    pub fn run(self, globals: &Globals) -> Outcome {
        let workloads = self.workloads(globals)?;
        let (builder, prefix, _server) = match &self.target {
            Some(prefix) => (globals.client_builder(), prefix.clone(), None),
            None => {
                let server = BuiltInServer::start(globals, &workloads)?;
                (server.configure(globals.client_builder()), "s3://test/bench/".parse()?, Some(server))
            }
        };
        // Its connections are its own, so the measured client starts cold.
        let janitor = builder.clone().concurrency(16).transport(TransportChoice::Tcp).build()?;
        mention_fallback(janitor.driver());

        let workers = janitor.rings().len();
        tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()?.block_on(async {
            let mut signals = Signals::catch()?;
            for (index, workload) in workloads.iter().enumerate() {
                let objects = Objects::new(prefix.clone(), *workload)?;
                if !self.no_setup {
                    objects.check_vacant(&janitor).await?;
                }
                let outcome = tokio::select! {
                    outcome = self.run_one(&objects, &janitor, &builder, globals, index == 0) => outcome,
                    signal = signals.next() => Err(Failure::failed(format!("stopped by {signal}"))),
                };
                let removed = tokio::select! {
                    removed = objects.remove(&janitor), if !self.no_setup => removed,
                    signal = signals.next(), if !self.no_setup => Err(Failure::failed(format!("stopped by {signal}"))),
                    else => Ok(()),
                };
                outcome.and(removed)?;
            }
            Ok(())
        })
    }

    async fn run_one(
        &self,
        objects: &Objects,
        janitor: &Client,
        builder: &ClientBuilder,
        globals: &Globals,
        first: bool,
    ) -> Outcome {
        let workload = objects.workload;
        if workload.direction == Direction::Get && !self.no_setup {
            objects.create(janitor).await?;
        }
        let client = builder.clone().concurrency(workload.concurrency).build()?;
        let mut measured = load::measure(&client, objects).await?;
        if workload.direction == Direction::Put && workload.check && measured.errors == 0 {
            objects.read_back(janitor).await.unwrap_or_else(|reason| measured.fail(reason));
        }
        if globals.debug {
            debug::print_snapshot(&client.snapshot(), &debug::Peaks::default());
        }
        match globals.json {
            true => row::print_json(&workload, &measured, &client)?,
            false => row::print_table(&workload, &measured, &client, first)?,
        }
        measured.first_error.map_or(Ok(()), |reason| Err(Failure::failed(reason)))
    }
}
