//! Answers a GET with an object, or with the range of it that the visitor asks for.

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, stream};
use objring::{BoxError, Bytes, Get, Reader};
use std::sync::Arc;
use tokio::io::AsyncReadExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// All that the HTTP server holds for a visitor.
const FRAME_BYTES: usize = 32 << 10;

pub async fn respond(get: Get, headers: &HeaderMap) -> objring::Result<Response> {
    let (get, is_partial) = match range(headers) {
        Some((Some(first), Some(last))) if first <= last => (get.range(first..=last), true),
        Some((Some(first), None)) => (get.range(first..), true),
        Some((None, Some(len @ 1..))) => (get.suffix(len), true),
        // HTTP lets a server ignore any other.
        _ => (get, false),
    };
    let reader = get.reader().await?;
    let (bytes, size) = (reader.range(), reader.info().size());
    let length = bytes.clone().map(|bytes| [(header::CONTENT_LENGTH, bytes.end - bytes.start)]);
    let part = bytes.zip(size).filter(|(bytes, _)| is_partial && !bytes.is_empty());
    let part =
        part.map(|(bytes, size)| [(header::CONTENT_RANGE, format!("bytes {}-{}/{size}", bytes.start, bytes.end - 1))]);
    let status = if part.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    Ok((status, length, part, Body::from_stream(frames(reader))).into_response())
}

/// The two numbers of a single range, each of which may be left out.
fn range(headers: &HeaderMap) -> Option<(Option<u64>, Option<u64>)> {
    let asked = headers.get(header::RANGE).filter(|_| !headers.contains_key(header::IF_RANGE))?.to_str().ok()?;
    let (first, last) =
        asked.split_once('=').filter(|(unit, _)| unit.eq_ignore_ascii_case("bytes"))?.1.split_once('-')?;
    let number = |text: &str| if text.is_empty() { Some(None) } else { text.parse().ok().map(Some) };
    number(first.trim()).zip(number(last.trim()))
}

/// One frame at a time. hyper would queue 400 kB for each visitor, which objring's limit cannot see.
fn frames(reader: Reader) -> impl Stream<Item = Result<Bytes, BoxError>> {
    struct Frame(Vec<u8>, #[expect(dead_code, reason = "it is only held")] OwnedSemaphorePermit);
    impl AsRef<[u8]> for Frame {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    stream::try_unfold((reader, Arc::new(Semaphore::new(1))), async |(mut reader, sent)| {
        let (permit, mut bytes) = (Arc::clone(&sent).acquire_owned().await?, Vec::with_capacity(FRAME_BYTES));
        let count = reader.read_buf(&mut bytes).await?;
        Ok((count > 0).then(|| (Bytes::from_owner(Frame(bytes, permit)), (reader, sent))))
    })
}
