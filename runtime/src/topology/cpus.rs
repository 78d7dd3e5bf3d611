//! Sets of CPUs, in the kernel's list syntax.

use rustix::thread::{CpuSet as Mask, sched_getaffinity, sched_setaffinity};
use std::collections::BTreeSet;
use std::str::FromStr;
use std::{fmt, io};

/// CPU numbers, read and written as `8-21,112-125`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CpuSet(BTreeSet<usize>);

impl CpuSet {
    /// The highest CPU number that a thread can be pinned to.
    pub const CPU_MAX: usize = Mask::MAX_CPU - 1;

    /// The CPUs that this process may use. They are its main thread's, so a pinned thread gets the same answer.
    pub fn allowed() -> io::Result<CpuSet> {
        CpuSet::of(Some(rustix::process::getpid()))
    }

    /// The CPUs on which the calling thread may run.
    pub fn of_this_thread() -> io::Result<CpuSet> {
        CpuSet::of(None)
    }

    fn of(thread: Option<rustix::process::Pid>) -> io::Result<CpuSet> {
        let mask = sched_getaffinity(thread)?;
        Ok((0..=CpuSet::CPU_MAX).filter(|&cpu| mask.is_set(cpu)).collect())
    }

    /// Keeps the calling thread on these CPUs. Threads that it starts later inherit them.
    pub fn pin_this_thread(&self) -> io::Result<()> {
        let mut mask = Mask::new();
        self.iter().filter(|&cpu| cpu <= CpuSet::CPU_MAX).for_each(|cpu| mask.set(cpu));
        sched_setaffinity(None, &mask)
            .map_err(|errno| io::Error::new(errno.kind(), format!("cannot pin a thread to CPUs '{self}': {errno}")))
    }

    /// The CPUs that are in both sets.
    pub fn intersection(&self, other: &CpuSet) -> CpuSet {
        CpuSet(&self.0 & &other.0)
    }

    /// The CPUs that are not in `other`.
    pub fn difference(&self, other: &CpuSet) -> CpuSet {
        CpuSet(&self.0 - &other.0)
    }

    /// The CPUs, lowest first.
    pub fn iter(&self) -> impl Iterator<Item = usize> + Clone {
        self.0.iter().copied()
    }

    /// How many CPUs there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there is no CPU.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<usize> for CpuSet {
    fn from_iter<I: IntoIterator<Item = usize>>(cpus: I) -> CpuSet {
        CpuSet(cpus.into_iter().collect())
    }
}

/// Spaces and spare commas are ignored. A list with no CPU is an error.
impl FromStr for CpuSet {
    type Err = io::Error;

    fn from_str(list: &str) -> io::Result<CpuSet> {
        let mut cpus = BTreeSet::new();
        for range in list.split(',').map(str::trim).filter(|range| !range.is_empty()) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last) = (number(first, range)?, number(last, range)?);
            if first > last {
                return Err(invalid(format!("the CPU range '{range}' runs backwards")));
            }
            cpus.extend(first..=last);
        }
        if cpus.is_empty() {
            return Err(invalid("the list of CPUs is empty".to_owned()));
        }
        Ok(CpuSet(cpus))
    }
}

fn number(text: &str, range: &str) -> io::Result<usize> {
    let text = text.trim();
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(invalid(format!("'{range}' is neither a CPU number nor a range such as 8-21")));
    }
    let cpu = text.parse().ok().filter(|&cpu| cpu <= CpuSet::CPU_MAX);
    cpu.ok_or_else(|| invalid(format!("CPU {text} is above the highest CPU number, {}", CpuSet::CPU_MAX)))
}

fn invalid(reason: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, reason)
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpus: Vec<usize> = self.iter().collect();
        let runs = cpus.chunk_by(|cpu, next| cpu + 1 == *next).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        f.pad(&runs.collect::<Vec<_>>().join(","))
    }
}
