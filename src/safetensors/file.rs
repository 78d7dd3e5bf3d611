//! One file of a model, held to the version whose header was read.

use super::header::{self, Header};
use crate::protocol::s3::get::{self, Identity};
use crate::{Client, Error, Get, Location, Object, ObjectInfo, Result};
use std::ops::Range;

/// Holds the header of about 2,000 tensors, and takes less time to read than a second request would.
pub(super) const FIRST_READ_BYTES: u64 = 256 << 10;
pub(super) const OPERATION: &str = "LOAD";

pub(super) struct ModelFile {
    location: Location,
    identity: Identity,
}

impl ModelFile {
    /// `first` holds the start of the file. The rest of a longer header is fetched.
    pub(super) async fn open(client: &Client, first: Object) -> Result<(ModelFile, Header)> {
        let location = first.info().location().clone();
        let opening = async {
            let identity = Identity::of(first.info());
            let Some(size) = identity.size.filter(|_| identity.etag.is_some()) else {
                return Err(Error::protocol("the file has no strong ETag or no size, so its reads cannot be matched"));
            };
            let file = ModelFile { location: location.clone(), identity };
            let missing = first.bytes().len() as u64..header::end(first.bytes(), size)?;
            let header = if missing.is_empty() {
                header::parse(first.bytes(), size)?
            } else {
                let rest = file.get(client, missing).await.map_err(get::explain_later_refusal)?;
                file.check(rest.info())?;
                header::parse(&[&first.bytes()[..], rest.bytes()].concat(), size)?
            };
            Ok((file, header))
        };
        opening.await.map_err(|error| error.during(OPERATION, &location))
    }

    pub(super) fn get(&self, client: &Client, bytes: Range<u64>) -> Get {
        let etag = self.identity.etag.as_ref().expect("a file without one is not opened");
        client.get(&self.location).range(bytes).if_match(etag)
    }

    /// A server may ignore If-Match. If the size is unchanged, no range within the file has come back short.
    pub(super) fn check(&self, reply: &ObjectInfo) -> Result<()> {
        self.identity.check_parts(reply.etag(), reply.size()).map_err(|error| error.during(OPERATION, &self.location))
    }
}
