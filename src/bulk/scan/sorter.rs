//! An external merge sort: what does not fit in memory goes to a nameless file in `TMPDIR`, in sorted runs.

use crate::{Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

const ITEMS_PER_RUN: usize = 16_384;
const READ_BUFFER_BYTES: usize = 4 << 10;

pub(in crate::bulk) struct Sorter<T> {
    held: Vec<T>,
    file: Option<Arc<File>>,
    runs: Vec<Range<u64>>,
}

pub(in crate::bulk) struct Sorted<T> {
    /// Everything, if it all fitted.
    held: std::vec::IntoIter<T>,
    runs: Vec<BufReader<Section>>,
    /// The next item of each run.
    heads: BinaryHeap<Reverse<(T, usize)>>,
    line: Vec<u8>,
}

struct Section(Arc<File>, Range<u64>);

impl<T: Ord + Serialize + DeserializeOwned> Sorter<T> {
    pub(in crate::bulk) fn new() -> Sorter<T> {
        Sorter { held: Vec::new(), file: None, runs: Vec::new() }
    }

    pub(in crate::bulk) fn is_empty(&self) -> bool {
        self.held.is_empty() && self.runs.is_empty()
    }

    pub(in crate::bulk) fn push(&mut self, item: T) -> Result<()> {
        if self.held.len() == ITEMS_PER_RUN {
            self.spill().map_err(cannot_sort)?;
        }
        self.held.push(item);
        Ok(())
    }

    pub(in crate::bulk) fn finish(mut self) -> Result<Sorted<T>> {
        if self.file.is_some() {
            self.spill().map_err(cannot_sort)?;
            self.held = Vec::new();
        }
        self.held.sort();
        let reader = |run| Some(BufReader::with_capacity(READ_BUFFER_BYTES, Section(self.file.clone()?, run)));
        let runs = self.runs.into_iter().filter_map(reader).collect();
        let mut sorted = Sorted { held: self.held.into_iter(), runs, heads: BinaryHeap::new(), line: Vec::new() };
        (0..sorted.runs.len()).try_for_each(|run| sorted.advance(run)).map_err(cannot_sort)?;
        Ok(sorted)
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(Arc::new(tempfile::tempfile()?)),
        };
        self.held.sort_unstable();
        let mut writer = BufWriter::new(&**file);
        let start = writer.stream_position()?;
        for item in self.held.drain(..) {
            serde_json::to_writer(&mut writer, &item)?;
            writer.write_all(b"\n")?;
        }
        // Seeking flushes.
        self.runs.push(start..writer.stream_position()?);
        Ok(())
    }
}

impl<T: Ord + DeserializeOwned> Sorted<T> {
    fn advance(&mut self, run: usize) -> io::Result<()> {
        self.line.clear();
        if self.runs[run].read_until(b'\n', &mut self.line)? > 0 {
            self.heads.push(Reverse((serde_json::from_slice(&self.line)?, run)));
        }
        Ok(())
    }
}

impl<T: Ord + DeserializeOwned> Iterator for Sorted<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let Some(Reverse((item, run))) = self.heads.pop() else { return self.held.next().map(Ok) };
        Some(self.advance(run).map(|()| item).map_err(cannot_sort))
    }
}

impl Read for Section {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Section(file, rest) = self;
        let len = (buffer.len() as u64).min(rest.end - rest.start) as usize;
        file.read_exact_at(&mut buffer[..len], rest.start)?;
        rest.start += len as u64;
        Ok(len)
    }
}

fn cannot_sort(cause: io::Error) -> Error {
    let what = format!("cannot sort names in {} (set TMPDIR to another folder)", std::env::temp_dir().display());
    Error::caused(ErrorKind::Io, what, cause)
}
