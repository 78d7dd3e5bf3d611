//! Sorts lines into runs, and each run's lines into rows.

use super::line::{Line, Share};
use super::row::{Row, distinct};
use crate::failure::{Failure, Outcome};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};

pub struct Run {
    /// Its label or its settings. No two runs have the same.
    pub name: String,
    /// By rising size.
    pub rows: Vec<Row>,
}

/// The runs so far, in the order in which they were met.
#[derive(Default)]
pub struct Sorter {
    runs: Vec<Pile>,
    by_id: HashMap<String, usize>,
}

struct Pile {
    id: String,
    first: Line,
    /// By size, and then by rank.
    lines: BTreeMap<(u64, Vec<Share>), BTreeMap<u64, Line>>,
}

impl Sorter {
    pub fn add(&mut self, source: &str, text: &str) -> Outcome {
        let (mut unnamed_runs, mut last_unnamed) = (0, None::<Line>);
        for (text, number) in text.lines().zip(1..).filter(|(text, _)| !text.trim().is_empty()) {
            let refuse = |why: String| Failure::failed(format!("{source}, line {number}: {why}"));
            // `mpirun --tag-output` and `srun --label` put the rank before each line.
            let line = Line::parse(&text[text.find('{').unwrap_or(0)..]).map_err(refuse)?;
            let id = line.run.clone().unwrap_or_else(|| {
                // Lines with no id are one run for as long as they go on as a sweep does.
                let goes_on = |last: Line| last.size < line.size && last.operation == line.operation;
                unnamed_runs += u32::from(!last_unnamed.replace(line.clone()).is_some_and(goes_on));
                if unnamed_runs == 1 { source.to_owned() } else { format!("{source} #{unnamed_runs}") }
            });
            self.pile(id, &line).add(line).map_err(refuse)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Vec<Run> {
        let names: Vec<String> = self.runs.iter().map(Pile::name).collect();
        let mut uses = HashMap::<&str, usize>::new();
        names.iter().for_each(|name| *uses.entry(name).or_default() += 1);
        let runs = self.runs.into_iter().zip(&names).map(|(pile, name)| Run {
            name: if uses[&**name] > 1 { format!("{name} ({})", pile.id) } else { name.clone() },
            rows: pile.lines.into_values().filter_map(|ranks| Row::new(ranks.into_values().collect())).collect(),
        });
        runs.collect()
    }

    fn pile(&mut self, id: String, line: &Line) -> &mut Pile {
        let index = *self.by_id.entry(id.clone()).or_insert(self.runs.len());
        if index == self.runs.len() {
            self.runs.push(Pile { id, first: line.clone(), lines: BTreeMap::new() });
        }
        &mut self.runs[index]
    }
}

impl Pile {
    /// A line may come twice, as from a rank's file and from the bucket. It counts once.
    fn add(&mut self, line: Line) -> Result<(), String> {
        if line.ranks != self.first.ranks {
            return Err(format!("it has {} ranks, and other lines of its run have {}", line.ranks, self.first.ranks));
        }
        match self.lines.entry((line.size, line.mix.clone())).or_default().entry(line.rank) {
            Entry::Vacant(place) => drop(place.insert(line)),
            Entry::Occupied(known) if *known.get() == line => {}
            Entry::Occupied(_) => {
                return Err(format!("its run has other results for rank {} at {}", line.rank, line.size_name()));
            }
        }
        Ok(())
    }

    fn name(&self) -> String {
        let Line { label, operation, ranks, mix, .. } = &self.first;
        label.clone().filter(|label| !label.trim().is_empty()).unwrap_or_else(|| {
            let lines = || self.lines.values().flat_map(BTreeMap::values);
            let words = [
                operation.clone(),
                distinct(lines(), |line| &line.driver),
                distinct(lines(), |line| &line.transport),
                distinct(lines(), |line| if line.gpu.is_some() { "GPU" } else { "" }),
                if mix.is_empty() { String::new() } else { format!("mix {}", self.first.size_name()) },
                format!("{ranks} rank{}", if *ranks == 1 { "" } else { "s" }),
            ];
            words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(", ")
        })
    }
}
