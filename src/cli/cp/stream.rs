//! Copies to and from what can only be read or written in order: the standard streams, pipes and devices.

use super::copier::{Copied, Copier};
use crate::failure::{Failure, Outcome};
use crate::output;
use objring::{Location, Upload};
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

const READ_BYTES: u64 = 1 << 20;

pub struct Stream {
    file: Arc<File>,
    name: String,
}

impl Stream {
    /// Uses the descriptor itself: Rust's standard output would search the data for line ends.
    pub fn standard(stream: impl AsFd) -> io::Result<Stream> {
        Ok(Stream { file: Arc::new(stream.as_fd().try_clone_to_owned()?.into()), name: "-".to_owned() })
    }

    /// Opening a named pipe waits for its other end.
    pub async fn open(path: &Path, options: &OpenOptions) -> Outcome<Stream> {
        let (name, path, options) = (path.display().to_string(), path.to_owned(), options.clone());
        match blocking(move || options.open(path)).await {
            Ok(file) => Ok(Stream { file: Arc::new(file), name }),
            Err(error) => Err(Failure::failed(format!("cannot open {name}: {error}"))),
        }
    }

    pub async fn download(self, copier: Copier<'_>, from: &Location) -> Outcome<Copied> {
        let mut reader = copier.session.client.get(from).reader().await?;
        if let Some(size) = reader.info().size() {
            copier.session.progress.expect(size);
        }
        while let Some(part) = reader.chunk().await? {
            let mut file = Arc::clone(&self.file);
            blocking(move || file.write_all(&part)).await.map_err(|error| match self.name.as_str() {
                "-" => output::cannot_write(error),
                name => Failure::failed(format!("cannot write {name}: {error}")),
            })?;
        }
        Ok(Copied::read(reader.info(), &self.name, reader.report().expect("the reader has met its end")))
    }

    pub async fn upload(self, copier: Copier<'_>, to: &Location) -> Outcome<Copied> {
        let mut upload = copier.options.attributes.apply(copier.session.client.upload(to), Upload::header);
        if let Some(size) = copier.options.expected_size {
            copier.session.progress.expect(size);
            upload = upload.expected_size(size);
        }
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
        Ok(Copied::written("upload", &self.name, &writer.finish().await?))
    }

    /// Gives fewer than `READ_BYTES` only at the end.
    async fn refill(&self, mut buffer: Vec<u8>) -> Outcome<Vec<u8>> {
        let file = Arc::clone(&self.file);
        buffer.clear();
        let filled = blocking(move || file.take(READ_BYTES).read_to_end(&mut buffer).map(|_| buffer)).await;
        filled.map_err(|error| Failure::failed(format!("cannot read {}: {error}", self.name)))
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
