//! `cp` without `-r`: settles the destination's name, and whether a path is a file or a stream.

use super::copier::Copier;
use super::folder::check_name;
use super::stream::Stream;
use crate::failure::{Failure, Outcome};
use crate::prefix;
use objring::Location;
use std::convert::Infallible;
use std::fs::{self, File, Metadata};
use std::io::{self, IsTerminal};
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
        // A rename would put a file in its place, or pass by whoever holds it open.
        Ok(existing) if !existing.is_file() || to.starts_with("/dev/fd") || to == Path::new("/dev/stderr") => {
            Stream::open(&to, File::options().write(true).append(existing.is_file()))
                .await?
                .download(copier, from)
                .await?
        }
        _ => {
            make_missing_folders(copier, from, &to).await?;
            tokio::select! {
                copied = copier.download(from, &to, &to) => copied?,
                never = give_bar_its_total(copier, from) => match never {},
            }
        }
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

async fn make_missing_folders(copier: Copier<'_>, from: &Location, to: &Path) -> Outcome {
    let missing = to.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.exists());
    let Some(folder) = missing else { return Ok(()) };
    // A mistyped key should leave no folders behind.
    copier.session.client.head(from).await?;
    fs::create_dir_all(folder).map_err(|error| Failure::failed(format!("cannot make {}: {error}", folder.display())))
}

/// Whether this is where our own results go, as `/dev/stdout` is. Nothing can get mixed in `/dev/null`.
fn is_stdout(file: &Metadata) -> bool {
    let same = rustix::fs::fstat(io::stdout()).is_ok_and(|own| (own.st_dev, own.st_ino) == (file.dev(), file.ino()));
    same && (!file.file_type().is_char_device() || io::stdout().is_terminal())
}

pub async fn to_stdout(copier: Copier<'_>, from: &Location) -> Outcome {
    if copier.session.globals.json {
        return Err(Failure::usage("--json and the object's bytes cannot share standard output"));
    }
    Stream::standard(io::stdout())?.download(copier, from).await.map(drop)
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
    // The files of /proc have contents, but state a length of 0.
    let copied = if source.is_file() && source.len() > 0 {
        copier.session.progress.expect(source.len());
        copier.upload(from, &to).await?
    } else {
        Stream::open(from, File::options().read(true)).await?.upload(copier, &to).await?
    };
    copier.announce(copied).await
}

pub async fn from_stdin(copier: Copier<'_>, to: &Location) -> Outcome {
    if prefix::is_folder(to) {
        return Err(Failure::usage(format!("{to} is a folder, and standard input has no name: give the whole key")));
    }
    copier.announce(Stream::standard(io::stdin())?.upload(copier, to).await?).await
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
