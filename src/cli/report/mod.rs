//! `report`: merges the ranks of each run, sets runs side by side, and gives one verdict.

mod axis;
mod line;
mod plot;
mod row;
mod runs;
mod sources;
mod table;

pub use line::{FORMAT, Line, NicCounts, Share, size_name};
pub use row::Row;
pub use table::Table;

use crate::failure::{Failure, Outcome};
use crate::options::{Globals, start_client};
use crate::shard::name_ranks;
use crate::transfer::{Place, must_be_streamed};
use crate::{output, units};
use clap::Args;
use objring_runtime::staged::StagedFile;
use row::{distinct, ratio};
use runs::Run;
use serde_json::json;
use sources::Sources;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

#[derive(Args)]
#[command(next_help_heading = "Options")]
pub struct Report {
    /// Output of `bench --json`: files, folders of .json files, the same in a bucket, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    sources: Vec<OsString>,
    /// Draw throughput and latency against size
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

impl Report {
    pub fn run(self, globals: &Globals) -> Outcome {
        let runs = self.read(globals)?;
        if let Some(file) = &self.svg {
            let svg = plot::draw(&runs).map_err(|error| Failure::failed(format!("cannot draw the plot: {error}")))?;
            save(file, &svg).map_err(|error| Failure::failed(format!("cannot write {}: {error}", file.display())))?;
        }
        if globals.json { print_json(&runs) } else { print_tables(&runs) }?;
        let complaints: Vec<String> = runs.iter().flat_map(complaints).collect();
        complaints.iter().for_each(output::note);
        if complaints.is_empty() { Ok(()) } else { Err(Failure::Silent) }
    }

    fn read(&self, globals: &Globals) -> Outcome<Vec<Run>> {
        let places = self.sources.iter().map(|source| Place::parse(source)).collect::<Outcome<Vec<Place>>>()?;
        let (mut sources, mut started) = (Sources::default(), None);
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        for place in &places {
            let client = || match &started {
                Some(client) => Ok(objring::Client::clone(client)),
                None => Ok(started.insert(start_client(globals.client_builder())?).clone()),
            };
            runtime.block_on(sources.read(place, client))?;
        }
        Ok(sources.sorter.finish())
    }
}

fn save(path: &Path, text: &str) -> io::Result<()> {
    if path.metadata().is_ok_and(|existing| must_be_streamed(path, &existing)) {
        return std::fs::write(path, text);
    }
    let staged = StagedFile::create(path)?;
    staged.file().as_std().write_all(text.as_bytes())?;
    staged.publish()
}

fn print_tables(runs: &[Run]) -> Outcome {
    for (index, run) in runs.iter().enumerate() {
        if index > 0 {
            output::line("")?;
        }
        let mut table = Table::default();
        run.rows.iter().try_for_each(|row| table.print(row))?;
        table.finish()?;
    }
    if runs.len() > 1 { print_comparison(runs) } else { Ok(()) }
}

fn print_comparison(runs: &[Run]) -> Outcome {
    output::line("")?;
    output::line("# GB/s of each run, and as a multiple of run 1's")?;
    let mut titles = format!("{:>10}", "size");
    for (run, number) in runs.iter().zip(1..) {
        output::line(format_args!("# run {number}: {}", run.name))?;
        titles += &format!("{:>18}", format!("run {number}"));
    }
    output::line(titles)?;
    let sizes: BTreeSet<u64> = runs.iter().flat_map(|run| &run.rows).map(|row| row.first().size).collect();
    for size in sizes {
        let rate = |run: &Run| run.rows.iter().find(|row| row.first().size == size)?.gigabytes_per_second();
        let cells = runs.iter().enumerate().map(|(index, run)| {
            let base = rate(&runs[0]).filter(|_| index > 0);
            let multiple = rate(run).zip(base).and_then(|(rate, base)| ratio(rate, base));
            let rate = table::number(rate(run), 3);
            format!(" {:>17}", rate + &multiple.map(|multiple| format!(" ({multiple:.2}x)")).unwrap_or_default())
        });
        output::line(format_args!("{:>10}{}", units::show_size(size), cells.collect::<String>()))?;
    }
    Ok(())
}

fn print_json(runs: &[Run]) -> Outcome {
    for (run, row) in runs.iter().flat_map(|run| run.rows.iter().map(move |row| (run, row))) {
        let (first, [p50, p99]) = (row.first(), row.latency());
        output::json(&json!({
            "format": FORMAT,
            "run": first.run,
            "name": run.name,
            "operation": first.operation,
            "size": first.size,
            "mix": first.mix,
            "ranks": first.ranks,
            "missing_ranks": row.missing_ranks(),
            "slowest_rank": row.slowest().rank,
            "slowest_host": row.slowest().host,
            "driver": distinct(row.lines(), |line| &line.driver),
            "transport": distinct(row.lines(), |line| &line.transport),
            "requests": row.sum(|line| line.requests),
            "bytes": row.sum(|line| line.bytes),
            "rdma_bytes": row.sum(|line| line.rdma_bytes),
            "staged_bytes": row.sum(|line| line.staged_bytes),
            "seconds": row.seconds(),
            "cpu_seconds": row.cpu_seconds(),
            "p50_seconds": p50,
            "p99_seconds": p99,
            "wrong_bytes": row.wrong_bytes(),
            "errors": row.sum(|line| line.errors),
        }))?;
    }
    Ok(())
}

/// What makes a run's figures unfit to rely on.
fn complaints(run: &Run) -> Vec<String> {
    let mut complaints = Vec::new();
    let (measured, planned) = (run.rows.len() as u64, run.rows.iter().map(|row| row.first().sizes).max().unwrap_or(0));
    if measured < planned {
        complaints.push(format!("{}: it has results for only {measured} of its {planned} sizes", run.name));
    }
    for row in &run.rows {
        let place = format!("{}: at {}", run.name, row.first().size_name());
        let missing = row.missing_ranks();
        if !missing.is_empty() {
            complaints.push(format!("{place}, there are no results of {}", name_ranks(&missing)));
        }
        for line in row.lines().iter().filter(|line| line.errors > 0 || line.wrong_bytes > Some(0)) {
            let wrong = line.wrong_bytes.map(|count| format!(" and {count} wrong bytes")).unwrap_or_default();
            let cause = line.first_error.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            complaints.push(format!("{place}, {} had {} errors{wrong}{cause}", line.rank_name(), line.errors));
        }
    }
    complaints
}
