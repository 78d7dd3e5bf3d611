//! Times a call in batches, and prints the median with its spread.

use std::hint::black_box;
use std::time::{Duration, Instant};

const BATCHES: usize = 15;
/// Long enough that reading the clock does not show.
const BATCH_TIME: Duration = Duration::from_millis(10);

pub struct Timer {
    /// Only names that hold this are timed.
    word: String,
}

impl Timer {
    pub fn from_arguments() -> Timer {
        Timer { word: std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default() }
    }

    pub fn time<T>(&self, name: &str, call: impl FnMut() -> T) {
        self.time_each(name, 1, call);
    }

    /// For a call that does `operations` of the thing that is named.
    pub fn time_each<T>(&self, name: &str, operations: u32, mut call: impl FnMut() -> T) {
        if !name.contains(&self.word) {
            return;
        }
        let mut batch = |calls: u32| {
            let start = Instant::now();
            (0..calls).for_each(|_| drop(black_box(call())));
            start.elapsed()
        };
        let mut calls = 1;
        while batch(calls) < BATCH_TIME {
            calls *= 2;
        }
        let mut times = [(); BATCHES].map(|()| batch(calls));
        times.sort_unstable();
        let [least, median, most] = [0, BATCHES / 2, BATCHES - 1]
            .map(|rank| times[rank].as_nanos() as f64 / f64::from(calls) / f64::from(operations));
        println!("{name:<48}{median:>9.0} ns  ({least:.0} to {most:.0})");
    }
}
