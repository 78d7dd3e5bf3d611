//! The log of requests, for a test to read. It keeps the latest, within a limit.

use crate::protocol::http::{Fields, RequestHead};
use std::collections::VecDeque;
use std::fmt;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const LOG_MAX_BYTES: usize = 64 << 20;
/// What a request takes besides its text, and what each of its headers does.
const RECORD_BYTES: usize = 192;
const HEADER_BYTES: usize = 20;

/// The head of a request that a server has received, and the status that it answered with.
#[derive(Clone)]
pub struct LoggedRequest(Arc<Record>);

struct Record {
    method: &'static str,
    target: String,
    fields: Fields,
    status: AtomicU16,
}

#[derive(Default)]
pub struct Log(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    requests: VecDeque<LoggedRequest>,
    bytes: usize,
    dropped: u64,
}

impl LoggedRequest {
    /// Such as `GET`. It is empty for a method that S3 has no use for.
    pub fn method(&self) -> &str {
        self.0.method
    }

    /// The path and the query, as they were sent: `/bucket/a%20key?partNumber=1&uploadId=7`.
    pub fn target(&self) -> &str {
        &self.0.target
    }

    /// The first value of a header, whose name may be in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.0.fields.get(name)
    }

    /// The status of the reply, or 0 until there is one. A request whose connection was closed first keeps 0.
    pub fn status(&self) -> u16 {
        self.0.status.load(Ordering::Acquire)
    }

    pub(super) fn answered(&self, status: u16) {
        self.0.status.store(status, Ordering::Release);
    }

    fn bytes(&self) -> usize {
        let headers = self.0.fields.iter().map(|(name, value)| HEADER_BYTES + name.len() + value.len());
        // `Fields` holds the whole head, and so the target a second time.
        RECORD_BYTES + 2 * self.0.target.len() + headers.sum::<usize>()
    }
}

impl fmt::Debug for LoggedRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} -> {}", self.method(), self.target(), self.status())
    }
}

impl Log {
    pub fn record(&self, head: &RequestHead) -> LoggedRequest {
        let request = LoggedRequest(Arc::new(Record {
            method: head.method.map_or("", |method| method.as_str()),
            target: head.target.clone(),
            fields: head.fields.clone(),
            status: AtomicU16::new(0),
        }));
        let mut kept = self.lock();
        kept.bytes += request.bytes();
        kept.requests.push_back(request.clone());
        while kept.bytes > LOG_MAX_BYTES
            && let Some(oldest) = kept.requests.pop_front()
        {
            kept.bytes -= oldest.bytes();
            kept.dropped += 1;
        }
        request
    }

    pub fn requests(&self) -> Vec<LoggedRequest> {
        self.lock().requests.iter().cloned().collect()
    }

    pub fn dropped(&self) -> u64 {
        self.lock().dropped
    }

    pub fn clear(&self) {
        *self.lock() = Kept::default();
    }

    fn lock(&self) -> MutexGuard<'_, Kept> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
