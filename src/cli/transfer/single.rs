//! `cp` and `mv` without `-r`: settles the destination's name, and whether a path is a file or a stream.

use super::options::Context;
use super::place::Place;
use super::records::Line;
use super::selection::Selection;
use super::stream::{Stream, must_be_streamed};
use crate::failure::{Failure, Outcome};
use crate::prefix;
use objring::bulk::{IntoPlace, Operation};
use objring::{Get, Location, Upload};
use std::convert::Infallible;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

pub struct Single<'a> {
    pub context: &'a Context<'a>,
    pub selection: &'a Selection,
    pub expected_size: Option<u64>,
    pub is_move: bool,
}

impl Single<'_> {
    pub async fn run(self, (source, destination): (&OsStr, &OsStr)) -> Outcome {
        self.context.options.refuse_for_one_object()?;
        match (Place::parse(source)?, Place::parse(destination)?) {
            (Place::S3(from), Place::Path(to)) => self.download(&from, to).await,
            (Place::S3(from), Place::Standard) => self.to_stdout(&from).await,
            (Place::S3(from), Place::S3(to)) if prefix::is_folder(&to) => {
                self.transfer(&from, prefix::join(&to, name_of(&from)?)?).await
            }
            (Place::S3(from), Place::S3(to)) => self.transfer(from, to).await,
            (_, Place::S3(_)) if !self.selection.is_empty() => {
                Err(Failure::usage("--version-id and --range need a source in a bucket"))
            }
            (Place::Path(from), Place::S3(to)) => self.upload(&from, to).await,
            (Place::Standard, Place::S3(to)) if prefix::is_folder(&to) => {
                Err(Failure::usage(format!("{to} is a folder, and standard input has no name: give the whole key")))
            }
            (Place::Standard, Place::S3(to)) => {
                self.check_stream("-")?;
                self.upload_stream(Stream::standard(io::stdin(), "-")?, &to).await
            }
            _ => Err(Failure::usage("the source or the destination must be s3://bucket/key")),
        }
    }

    async fn transfer(&self, from: impl IntoPlace, to: impl IntoPlace) -> Outcome {
        let transfer = self.selection.of_transfer(self.context.transfer(from, to));
        self.context.records.announce(&transfer.remove_source(self.is_move).await?).await
    }

    async fn download(&self, from: &Location, mut to: PathBuf) -> Outcome {
        if matches!(to.as_os_str().as_encoded_bytes(), [.., b'/'] | [.., b'/', b'.']) || to.is_dir() {
            match name_of(from)? {
                "." | ".." => {
                    let why = "its name stands for a folder, and could lead outside";
                    return Err(Failure::failed(format!("cannot copy {from} into a folder: {why}")));
                }
                name => to.push(name),
            }
        }
        let existing = fs::metadata(&to).ok();
        if existing.as_ref().is_some_and(is_stdout) {
            return self.to_stdout(from).await;
        }
        let Some(existing) = existing.filter(|existing| must_be_streamed(&to, existing)) else {
            return tokio::select! {
                outcome = self.transfer(from, to) => outcome,
                never = self.give_bar_its_total(from) => match never {},
            };
        };
        self.check_stream(&to)?;
        // A socket, or another user's pipe, cannot be opened by its name.
        let stream = match !existing.is_file() && is_behind(io::stderr(), &existing) {
            true => Stream::standard(io::stderr(), &to)?,
            false => Stream::open(&to, File::options().write(true).append(existing.is_file())).await?,
        };
        let reader = stream.download(self.context.session, self.get(from)).await?;
        let (etag, version_id, report) = (reader.info().etag(), reader.info().version_id(), reader.report());
        let line =
            Line { operation: Operation::Download, source: from, destination: &stream.name, etag, version_id, report };
        self.context.records.announce_stream(line).await
    }

    /// Asks beside the download, which must neither wait for the answer nor fail for the lack of one.
    async fn give_bar_its_total(&self, from: &Location) -> Infallible {
        let progress = self.context.session.progress;
        if progress.is_shown()
            && self.selection.is_empty()
            && let Some(size) = self.context.source_client().head(from).await.ok().and_then(|info| info.size())
        {
            progress.expect(size);
        }
        std::future::pending().await
    }

    async fn to_stdout(&self, from: &Location) -> Outcome {
        self.check_stream("-")?;
        Stream::standard_output(self.context.session)?.download(self.context.session, self.get(from)).await.map(drop)
    }

    fn get(&self, from: &Location) -> Get {
        self.selection.of_get(self.context.options.headers.apply(self.context.source_client().get(from), Get::header))
    }

    async fn upload(&self, from: &Path, mut to: Location) -> Outcome {
        let shown = from.display();
        let source = fs::metadata(from).map_err(|error| Failure::failed(format!("cannot read {shown}: {error}")))?;
        if source.is_dir() {
            return Err(Failure::usage(format!("{shown} is a folder: name it with -r")));
        }
        if prefix::is_folder(&to) {
            let name = from.file_name().and_then(|name| name.to_str());
            let name =
                name.ok_or_else(|| Failure::failed(format!("the name of {shown} is not UTF-8, as a key must be")))?;
            to = prefix::join(&to, name)?;
        }
        if source.is_file() {
            self.context.session.progress.expect(source.len());
            return self.transfer(from, to).await;
        }
        self.check_stream(from)?;
        match is_behind(io::stdin(), &source) {
            true => self.upload_stream(Stream::standard(io::stdin(), from)?, &to).await,
            false => self.upload_stream(Stream::open(from, File::options().read(true)).await?, &to).await,
        }
    }

    /// A stream cannot be read again, so one that `--no-overwrite` turns away is a failure.
    async fn upload_stream(&self, stream: Stream, to: &Location) -> Outcome {
        let Context { session, options, records, .. } = self.context;
        let mut upload = options.attributes.apply(session.client.upload(to), Upload::header);
        upload = options.headers.apply(upload, Upload::header);
        upload = if options.no_overwrite { upload.if_none_match("*") } else { upload };
        if let Some(size) = self.expected_size {
            session.progress.expect(size);
            upload = upload.expected_size(size);
        }
        let written = stream.upload(upload).await?;
        let (etag, version_id, report) = (written.etag(), written.version_id(), Some(written.report()));
        let line =
            Line { operation: Operation::Upload, source: &stream.name, destination: to, etag, version_id, report };
        records.announce_stream(line).await
    }

    fn check_stream(&self, name: impl AsRef<Path>) -> Outcome {
        let options = self.context.options;
        let needing = [(self.is_move, "mv"), (options.resume, "--resume"), (options.dryrun, "--dryrun")];
        match needing.into_iter().find(|(is_given, _)| *is_given) {
            Some((_, what)) => {
                Err(Failure::usage(format!("{what} needs a file, and {} is a stream", name.as_ref().display())))
            }
            None => Ok(()),
        }
    }
}

/// Whether this is where our own results go, as `/dev/stdout` is. Nothing can get mixed in `/dev/null`.
fn is_stdout(file: &Metadata) -> bool {
    is_behind(io::stdout(), file) && (!file.file_type().is_char_device() || io::stdout().is_terminal())
}

fn is_behind(stream: impl AsFd, file: &Metadata) -> bool {
    rustix::fs::fstat(stream).is_ok_and(|own| (own.st_dev, own.st_ino) == (file.dev(), file.ino()))
}

fn name_of(object: &Location) -> Outcome<&str> {
    match prefix::last_name(object) {
        "" => Err(Failure::usage(format!("{object} is a folder: name it with -r"))),
        name => Ok(name),
    }
}
