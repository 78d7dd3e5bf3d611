//! `bench get|put`: many full, signed transfers through the public API, and what they cost.

mod arguments;
mod barrier;
mod built_in;
mod claim;
mod content;
mod describe;
mod load;
mod memory;
mod mix;
mod objects;
mod schedule;
mod sweep;
mod tally;
mod worker;
mod workload;

pub use arguments::Bench;

use crate::failure::Outcome;
use crate::options::{Globals, mention_fallback};
use crate::report::{Table, size_name};
use crate::shard::Shard;
use crate::threads;
use barrier::Barrier;
use built_in::BuiltInServer;
use objring::{Gpu, TransportChoice};
use sweep::Sweep;
use workload::Workload;

impl Bench {
    pub fn run(self, globals: &Globals) -> Outcome {
        let shard = Shard::resolve(self.shard)?;
        let mut workloads = self.workloads(globals, shard)?;
        let gpu = self.memory.open(shard)?;
        workloads.iter_mut().for_each(|workload| workload.gpu.clone_from(&gpu));
        let all_nics = Shard::nic_names(globals)?;
        let globals = &shard.take_nics(globals, gpu.as_ref().map(Gpu::pci_address))?;
        let (builder, prefix, _server) = match &self.target {
            Some(prefix) => (globals.client_builder(), prefix.clone(), None),
            None => {
                let server = BuiltInServer::start(globals, &workloads)?;
                (server.configure(globals.client_builder()), "s3://test/bench/".parse()?, Some(server))
            }
        };
        // A rank whose own NIC has failed can still tell the others.
        let janitor = match all_nics.filter(|_| shard.local_rank.is_some()) {
            Some(names) => builder.clone().nics(names),
            None => builder.clone(),
        };
        let janitor = janitor.concurrency(16).transport(TransportChoice::Tcp).build()?;
        mention_fallback(janitor.driver());

        let barrier = Barrier::new(janitor.clone(), &prefix, shard, self.barrier_timeout, plan(&workloads, shard))?;
        let runtime = threads::runtime_with_workers(janitor.rings().len())?;
        let (table, sizes, saved) = (Table::default(), workloads.len() as u64, String::new());
        let sweep = Sweep { options: &self, globals, shard, prefix, builder, janitor, barrier, table, sizes, saved };
        runtime.block_on(sweep.run(workloads))
    }
}

/// What decides the keys and the rows, in words.
fn plan(workloads: &[Workload], shard: Shard) -> String {
    let rows = workloads.iter().map(|Workload { direction, objects, mix, .. }| {
        format!("{} {objects} of {}", describe::name(direction), size_name(mix.mean(), mix.shares()))
    });
    format!("{} on {} ranks", rows.collect::<Vec<_>>().join(", "), shard.ranks)
}
