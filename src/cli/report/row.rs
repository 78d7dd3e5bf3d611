//! The lines of all ranks at one size, and what they add up to.

use super::line::Line;

/// It has at least one line, and at most one for each rank.
pub struct Row {
    lines: Vec<Line>,
}

impl Row {
    pub fn new(mut lines: Vec<Line>) -> Option<Row> {
        lines.sort_by_key(|line| line.rank);
        (!lines.is_empty()).then_some(Row { lines })
    }

    pub fn lines(&self) -> &[Line] {
        &self.lines
    }

    pub fn first(&self) -> &Line {
        &self.lines[0]
    }

    pub fn sum(&self, field: impl Fn(&Line) -> u64) -> u64 {
        self.lines.iter().map(field).fold(0, u64::saturating_add)
    }

    /// The ranks start together, so the job takes as long as its last one.
    pub fn seconds(&self) -> f64 {
        self.highest(|line| line.seconds)
    }

    pub fn cpu_seconds(&self) -> f64 {
        self.lines.iter().map(|line| line.cpu_seconds).sum()
    }

    /// Percentiles do not add up. The worst rank's is a bound on the job's.
    pub fn latency(&self) -> [f64; 2] {
        [self.highest(|line| line.p50_seconds), self.highest(|line| line.p99_seconds)]
    }

    pub fn gigabytes(&self) -> f64 {
        self.sum(|line| line.bytes) as f64 / 1e9
    }

    pub fn gigabytes_per_second(&self) -> Option<f64> {
        ratio(self.gigabytes(), self.seconds())
    }

    pub fn objects_per_second(&self) -> Option<f64> {
        ratio(self.sum(|line| line.requests) as f64, self.seconds())
    }

    pub fn rdma_share(&self) -> Option<f64> {
        ratio(self.sum(|line| line.rdma_bytes) as f64, self.sum(|line| line.bytes) as f64)
    }

    /// `None` unless some were found or every rank has checked.
    pub fn wrong_bytes(&self) -> Option<u64> {
        let found = self.sum(|line| line.wrong_bytes.unwrap_or(0));
        (found > 0 || self.lines.iter().all(|line| line.wrong_bytes.is_some())).then_some(found)
    }

    /// Each rank's objects a second, as a share of the mean over the ranks.
    pub fn relative_speeds(&self) -> impl Iterator<Item = (&Line, f64)> {
        let speed = |line: &Line| ratio(line.requests as f64, line.seconds).unwrap_or(0.0);
        let mean = self.lines.iter().map(speed).sum::<f64>() / self.lines.len() as f64;
        self.lines.iter().map(move |line| (line, ratio(speed(line), mean).unwrap_or(1.0)))
    }

    pub fn slowest(&self) -> &Line {
        self.relative_speeds().min_by(|one, other| one.1.total_cmp(&other.1)).map_or(self.first(), |(line, _)| line)
    }

    pub fn missing_ranks(&self) -> Vec<u64> {
        let is_missing = |rank: &u64| self.lines.binary_search_by_key(rank, |line| line.rank).is_err();
        (0..self.first().ranks).filter(is_missing).collect()
    }

    fn highest(&self, field: impl Fn(&Line) -> f64) -> f64 {
        self.lines.iter().map(field).fold(0.0, f64::max)
    }
}

pub fn ratio(over: f64, under: f64) -> Option<f64> {
    Some(over / under).filter(|ratio| ratio.is_finite())
}

/// Every value that the lines have for a setting, as in `tcp+rdma-dc`.
pub fn distinct<'a>(lines: impl IntoIterator<Item = &'a Line>, field: impl Fn(&'a Line) -> &'a str) -> String {
    let values: std::collections::BTreeSet<&str> =
        lines.into_iter().map(field).filter(|text| !text.is_empty()).collect();
    Vec::from_iter(values).join("+")
}
