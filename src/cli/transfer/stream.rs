//! Copies to and from what can only be read or written in order: the standard streams, pipes and devices.

use crate::failure::{Failure, Outcome};
use crate::output;
use crate::session::Session;
use crate::threads::Helper;
use objring::{Get, Reader, Upload, Written};
use objring_runtime::stdio;
use std::fs::{File, Metadata, OpenOptions};
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

const READ_BYTES: u64 = 1 << 20;
const THREAD_NAME: &str = "objring-stream";

pub struct Stream {
    file: Arc<File>,
    pub name: String,
    helper: Helper,
}

/// Whether a rename would put a file in the place of `existing`, or pass by whoever holds it open.
pub fn must_be_streamed(path: &Path, existing: &Metadata) -> bool {
    let descriptors = ["/dev/fd", "/dev/stdout", "/dev/stderr", "/proc/self/fd"];
    !existing.is_file() || descriptors.iter().any(|start| path.starts_with(start))
}

impl Stream {
    /// Uses the descriptor itself: Rust's standard output would search the data for line ends.
    pub fn standard(stream: impl AsFd, name: impl AsRef<Path>) -> Outcome<Stream> {
        let (fd, name) = (stream.as_fd(), name.as_ref().display().to_string());
        if stdio::is_closed(&fd) {
            return Err(Failure::failed(format!("cannot use {name}: the standard stream is closed")));
        }
        Ok(Stream { file: Arc::new(fd.try_clone_to_owned()?.into()), name, helper: Helper::start(THREAD_NAME)? })
    }

    pub fn standard_output(session: &Session<'_>) -> Outcome<Stream> {
        if session.globals.json {
            return Err(Failure::usage("--json and the object's bytes cannot share standard output"));
        }
        output::check_open()?;
        Stream::standard(std::io::stdout(), "-")
    }

    /// Opening a named pipe waits for its other end.
    pub async fn open(path: &Path, options: &OpenOptions) -> Outcome<Stream> {
        let (name, path, options) = (path.display().to_string(), path.to_owned(), options.clone());
        let helper = Helper::start(THREAD_NAME)?;
        match helper.run(move || options.open(path)).await {
            Ok(file) => Ok(Stream { file: Arc::new(file), name, helper }),
            Err(error) => Err(Failure::failed(format!("cannot open {name}: {error}"))),
        }
    }

    /// Gives the reader back at its end.
    pub async fn download(&self, session: &Session<'_>, get: Get) -> Outcome<Reader> {
        let mut reader = get.reader().await?;
        if let Some(range) = reader.range() {
            session.progress.expect(range.end - range.start);
        }
        while let Some(part) = reader.chunk().await? {
            let mut file = Arc::clone(&self.file);
            self.helper.run(move || file.write_all(&part)).await.map_err(|error| match self.name.as_str() {
                "-" => output::cannot_write(error),
                name => Failure::failed(format!("cannot write {name}: {error}")),
            })?;
        }
        Ok(reader)
    }

    pub async fn upload(&self, upload: Upload) -> Outcome<Written> {
        let (mut writer, mut buffer) = (upload.writer()?, Vec::with_capacity(READ_BYTES as usize));
        loop {
            buffer = self.refill(buffer).await?;
            writer.put(&buffer).await?;
            if (buffer.len() as u64) < READ_BYTES {
                break;
            }
        }
        // Ctrl-C also ends the program that feeds us. The signal must be seen before its cut output becomes an object.
        tokio::task::yield_now().await;
        Ok(writer.finish().await?)
    }

    /// Gives fewer than `READ_BYTES` only at the end.
    async fn refill(&self, mut buffer: Vec<u8>) -> Outcome<Vec<u8>> {
        let file = Arc::clone(&self.file);
        buffer.clear();
        let filled = self.helper.run(move || file.take(READ_BYTES).read_to_end(&mut buffer).map(|_| buffer)).await;
        filled.map_err(|error| Failure::failed(format!("cannot read {}: {error}", self.name)))
    }
}
