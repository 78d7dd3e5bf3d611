//! The public face of one transfer.

use super::ends::{Ends, Part};
use super::{copy, download, upload};
use crate::bulk::place::{IntoPlace, Place, between_paths};
use crate::bulk::record::Record;
use crate::bulk::settings::{Settings, common_options, transfer_options};
use crate::{Client, Error, Result};
use futures_util::future::BoxFuture;
use std::ops::RangeBounds;

impl Client {
    /// Uploads a regular file, downloads to one, or copies an object, as `objring cp` does.
    ///
    /// A download makes the folders that are missing, and gives the file the object's time.
    pub fn transfer(&self, source: impl IntoPlace, destination: impl IntoPlace) -> Transfer {
        let ends = source.into_place().and_then(|source| Ok(Ends::new(source, destination.into_place()?)));
        Transfer { settings: Settings::new(self), ends }
    }
}

/// The transfer of one file or object. Awaiting it gives a [`Record`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Transfer {
    settings: Settings,
    ends: Result<Ends>,
}

common_options!(Transfer);
transfer_options!(Transfer);

impl Transfer {
    /// Removes the source once its copy is whole, and on a disk synced. One that has changed meanwhile stays.
    pub fn remove_source(mut self, on: bool) -> Transfer {
        self.settings.remove_source = on;
        self
    }

    /// Reads this version of the source.
    pub fn version(self, id: impl Into<String>) -> Transfer {
        Transfer { ends: self.ends.map(|ends| Ends { version: Some(id.into()), ..ends }), ..self }
    }

    /// Reads only these bytes of the source, as [`Get::range`](crate::Get::range).
    pub fn range(self, range: impl RangeBounds<u64>) -> Transfer {
        self.part(Part::Range(range.start_bound().cloned(), range.end_bound().cloned()))
    }

    /// Reads only its last `len` bytes.
    pub fn suffix(self, len: u64) -> Transfer {
        self.part(Part::Suffix(len))
    }

    fn part(self, part: Part) -> Transfer {
        Transfer { ends: self.ends.map(|ends| Ends { part: Some(part), ..ends }), ..self }
    }

    fn settings(&mut self) -> &mut Settings {
        &mut self.settings
    }
}

impl IntoFuture for Transfer {
    type Output = Result<Record>;
    type IntoFuture = BoxFuture<'static, Result<Record>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (ends, settings) = (self.ends?, self.settings);
            settings.check()?;
            let is_choosy = ends.version.is_some() || ends.part.is_some();
            if is_choosy && (settings.remove_source || ends.source.location().is_none()) {
                return Err(Error::invalid(
                    "a version or a range can be read only from an object, and cannot be moved",
                ));
            }
            perform(&settings, &ends).await
        })
    }
}

pub(in crate::bulk) fn perform<'a>(settings: &'a Settings, ends: &'a Ends) -> BoxFuture<'a, Result<Record>> {
    match (&ends.source, &ends.destination) {
        (Place::Path(from), Place::S3(to)) => Box::pin(upload::run(settings, ends, from, to)),
        (Place::S3(from), Place::Path(to)) => {
            Box::pin(download::run(settings, ends, from, ends.resolved.as_ref().unwrap_or(to)))
        }
        (Place::S3(from), Place::S3(to)) => Box::pin(copy::run(settings, ends, from, to)),
        (Place::Path(_), Place::Path(_)) => Box::pin(std::future::ready(Err(between_paths()))),
    }
}
