//! Runs one download into any kind of destination, and checks what must hold whether it succeeds or fails.

use super::content::assert_same;
use super::eventually;
use bytes::Bytes;
use objring::{Buffer, Error, ErrorKind, Get, Report};
use std::fs;
use std::ops::Range;
use std::path::Path;

pub const GUARD: u8 = 0xa5;
/// Odd, so that the destination is not aligned.
pub const GUARD_BYTES: usize = 4099;
const OLD_FILE: &[u8] = b"what was there before";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    Memory,
    Buffer,
    Reader,
    File,
    Ranges,
}

/// Those that can ask for an object without a range.
pub const WHOLE: [Destination; 4] = [Destination::Memory, Destination::Buffer, Destination::Reader, Destination::File];
pub const ALL: [Destination; 5] = [WHOLE[0], WHOLE[1], WHOLE[2], WHOLE[3], Destination::Ranges];

#[must_use]
pub struct Outcome {
    pub destination: Destination,
    /// After a failure, what a reader had delivered.
    pub bytes: Bytes,
    pub result: Result<Report, Error>,
}

impl Destination {
    /// Downloads a whole object of at most `len` bytes.
    pub async fn whole(self, get: Get, len: usize) -> Outcome {
        self.run(get, 0..len as u64).await
    }

    pub async fn range(self, get: Get, range: Range<u64>) -> Outcome {
        self.run(if self == Destination::Ranges { get } else { get.range(range.clone()) }, range).await
    }

    async fn run(self, get: Get, span: Range<u64>) -> Outcome {
        let mut streamed = Vec::new();
        let result = match self {
            Destination::Memory => get.await.map(|object| (object.bytes().clone(), object.report().clone())),
            Destination::Buffer => fill_between_guards(get, (span.end - span.start) as usize).await,
            Destination::Reader => stream(get, &mut streamed).await,
            Destination::File => replace_file(get).await,
            Destination::Ranges => get.ranges([span]).await.map(|got| (got.parts()[0].clone(), got.report().clone())),
        };
        let bytes = result.as_ref().map_or_else(|_| streamed.into(), |(bytes, _)| bytes.clone());
        Outcome { destination: self, bytes, result: result.map(|(_, report)| report) }
    }
}

impl Outcome {
    #[track_caller]
    pub fn gives(self, expected: &[u8]) -> Report {
        let report = match self.result {
            Ok(report) => report,
            Err(error) => panic!("{:?} failed: {error:?}", self.destination),
        };
        assert_same(&self.bytes, expected);
        assert_eq!(report.bytes(), expected.len() as u64, "{:?}", self.destination);
        report
    }

    #[track_caller]
    pub fn fails(self, kind: ErrorKind) -> Error {
        let Err(error) = self.result else {
            panic!("{:?} succeeded, with {} bytes", self.destination, self.bytes.len())
        };
        assert_eq!(error.kind(), kind, "{:?}: {error}", self.destination);
        error
    }

    /// As `fails`, and whatever was delivered before the failure is the start of `expected`.
    #[track_caller]
    pub fn fails_within(self, kind: ErrorKind, expected: &[u8]) -> Error {
        assert!(self.bytes.len() < expected.len(), "{:?} delivered everything", self.destination);
        assert_same(&self.bytes, &expected[..self.bytes.len()]);
        self.fails(kind)
    }
}

pub fn guarded(len: usize) -> Buffer {
    let mut buffer = Buffer::new(len);
    buffer.fill(GUARD);
    buffer
}

pub fn is_untouched(bytes: &[u8]) -> bool {
    bytes == vec![GUARD; bytes.len()]
}

async fn fill_between_guards(get: Get, len: usize) -> Result<(Bytes, Report), Error> {
    let mut after = guarded(len + 2 * GUARD_BYTES);
    let (before, lent) = (after.split_to(GUARD_BYTES), after.split_to(len));
    let address = lent.as_ptr().addr();
    let (result, back) = match get.fill(lent).await {
        Ok(filled) => (Ok((Bytes::copy_from_slice(filled.bytes()), filled.report().clone())), filled.into_buffer()),
        Err(failure) => {
            let (error, back) = failure.into_parts();
            (Err(error), back.expect("the buffer comes back"))
        }
    };
    assert_eq!((back.as_ptr().addr(), back.len()), (address, len), "another buffer came back");
    assert!(is_untouched(&before) && is_untouched(&after), "bytes were written outside the destination");
    result
}

async fn stream(get: Get, streamed: &mut Vec<u8>) -> Result<(Bytes, Report), Error> {
    let mut reader = get.reader().await?;
    loop {
        match reader.chunk().await {
            Ok(Some(chunk)) => streamed.extend_from_slice(&chunk),
            Ok(None) => return Ok((std::mem::take(streamed).into(), reader.report().unwrap().clone())),
            Err(error) => {
                assert!(reader.chunk().await.is_err(), "a failure passed for the end");
                return Err(error);
            }
        }
    }
}

async fn replace_file(get: Get) -> Result<(Bytes, Report), Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("target");
    fs::write(&path, OLD_FILE).unwrap();
    let saved = get.to_file(&path).await;
    eventually("the temporary file goes", || entries(folder.path()) == 1).await;
    let contents = fs::read(&path).unwrap();
    assert!(saved.is_ok() || contents == OLD_FILE, "a failed download changed the file");
    saved.map(|saved| (contents.into(), saved.report().clone()))
}

pub fn entries(folder: &Path) -> usize {
    fs::read_dir(folder).unwrap().count()
}
