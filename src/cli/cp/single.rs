//! `cp` without `-r`: settles the destination's name, and whether a path is a file or a stream.

use super::copier::{Copied, Copier};
use super::folder::check_name;
use super::stream::{Stream, must_be_streamed};
use crate::failure::{Failure, Outcome};
use crate::{output, prefix};
use objring::{ErrorKind, Location};
use std::convert::Infallible;
use std::fs::{self, File, Metadata};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

pub async fn download(copier: Copier<'_>, from: &Location, mut to: PathBuf) -> Outcome {
    if matches!(to.as_os_str().as_encoded_bytes(), [.., b'/'] | [.., b'/', b'.']) || to.is_dir() {
        let name = name_of(from)?;
        check_name(name).map_err(|why| Failure::failed(format!("cannot copy {from} into a folder: {why}")))?;
        to.push(name);
    }
    let copied = match fs::metadata(&to) {
        Ok(existing) if is_stdout(&existing) => return to_stdout(copier, from).await,
        // A socket, or another user's pipe, cannot be opened by its name.
        Ok(existing) if !existing.is_file() && is_behind(io::stderr(), &existing) => {
            Stream::standard(io::stderr(), &to)?.download(copier, from).await?
        }
        Ok(existing) if must_be_streamed(&to, &existing) => {
            Stream::open(&to, File::options().write(true).append(existing.is_file()))
                .await?
                .download(copier, from)
                .await?
        }
        _ => tokio::select! {
            copied = download_making_folders(copier, from, &to) => copied?,
            never = give_bar_its_total(copier, from) => match never {},
        },
    };
    copier.announce(copied).await
}

/// Asks beside the download, which must neither wait for the answer nor fail for the lack of one.
async fn give_bar_its_total(copier: Copier<'_>, from: &Location) -> Infallible {
    if copier.session.progress.is_shown()
        && let Some(size) = copier.session.client.head(from).await.ok().and_then(|info| info.size())
    {
        copier.session.progress.expect(size);
    }
    std::future::pending().await
}

/// A mistyped key should leave no folders behind. The library turns to the file only once the server has said yes.
async fn download_making_folders(copier: Copier<'_>, from: &Location, to: &Path) -> Outcome<Copied> {
    let missing = to.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.exists());
    match (copier.download(from, to, to).await, missing) {
        (Err(Failure::Call(error)), Some(folder)) if error.kind() == ErrorKind::Io => {
            fs::create_dir_all(folder)
                .map_err(|error| Failure::failed(format!("cannot make {}: {error}", folder.display())))?;
            copier.download(from, to, to).await
        }
        (outcome, _) => outcome,
    }
}

/// Whether this is where our own results go, as `/dev/stdout` is. Nothing can get mixed in `/dev/null`.
fn is_stdout(file: &Metadata) -> bool {
    is_behind(io::stdout(), file) && (!file.file_type().is_char_device() || io::stdout().is_terminal())
}

fn is_behind(stream: impl AsFd, file: &Metadata) -> bool {
    rustix::fs::fstat(stream).is_ok_and(|own| (own.st_dev, own.st_ino) == (file.dev(), file.ino()))
}

pub async fn to_stdout(copier: Copier<'_>, from: &Location) -> Outcome {
    if copier.session.globals.json {
        return Err(Failure::usage("--json and the object's bytes cannot share standard output"));
    }
    output::check_open()?;
    Stream::standard(io::stdout(), "-")?.download(copier, from).await.map(drop)
}

pub async fn upload(copier: Copier<'_>, from: &Path, mut to: Location) -> Outcome {
    let shown = from.display();
    let source = fs::metadata(from).map_err(|error| Failure::failed(format!("cannot read {shown}: {error}")))?;
    if source.is_dir() {
        return Err(Failure::usage(format!("{shown} is a folder: copy it with -r")));
    }
    if prefix::is_folder(&to) {
        let name = from.file_name().and_then(|name| name.to_str());
        let name =
            name.ok_or_else(|| Failure::failed(format!("the name of {shown} is not UTF-8, as a key must be")))?;
        to = prefix::join(&to, name)?;
    }
    let copied = if source.is_file() {
        copier.session.progress.expect(source.len());
        copier.upload(from, &to).await?
    } else if is_behind(io::stdin(), &source) {
        Stream::standard(io::stdin(), from)?.upload(copier, &to).await?
    } else {
        Stream::open(from, File::options().read(true)).await?.upload(copier, &to).await?
    };
    copier.announce(copied).await
}

pub async fn from_stdin(copier: Copier<'_>, to: &Location) -> Outcome {
    if prefix::is_folder(to) {
        return Err(Failure::usage(format!("{to} is a folder, and standard input has no name: give the whole key")));
    }
    copier.announce(Stream::standard(io::stdin(), "-")?.upload(copier, to).await?).await
}

pub async fn copy(copier: Copier<'_>, from: &Location, mut to: Location) -> Outcome {
    if prefix::is_folder(&to) {
        to = prefix::join(&to, name_of(from)?)?;
    }
    copier.announce(copier.copy(from, &to).await?).await
}

fn name_of(object: &Location) -> Outcome<&str> {
    match prefix::last_name(object) {
        "" => Err(Failure::usage(format!("{object} is a folder: copy it with -r"))),
        name => Ok(name),
    }
}
