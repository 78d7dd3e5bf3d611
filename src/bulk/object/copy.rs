//! From an object to another: within the server, or through memory between two.

use super::content;
use super::ends::{Ends, Recheck, existing, has_attributes, is_same_version, remove_object};
use crate::bulk::record::{Operation, Record};
use crate::bulk::settings::{Settings, Side, with_headers};
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::{copy, tagging};
use crate::{CopyObject, Error, ErrorKind, Location, ObjectInfo, Result, Upload, Written};

pub(super) async fn run(settings: &Settings, ends: &Ends, from: &Location, to: &Location) -> Result<Record> {
    let side = settings.source(true);
    let is_relayed = settings.source_client.is_some() || ends.part.is_some();
    // Within a server, copying again moves no bytes.
    let resumes = is_relayed && ends.may_be_whole(settings);
    let recheck = if resumes { Some(Recheck::ElseTransfer) } else { ends.recheck };
    // Two endpoints, or a bucket and its access point, may be one store.
    let may_be_itself = settings.remove_source && from.key() == to.key();
    let looks = settings.no_overwrite || recheck.is_some() || may_be_itself;
    let found = if looks { existing(settings, to).await? } else { None };
    let describes = settings.remove_source || (found.is_some() && recheck.is_some());
    let source = match describes || (settings.dry_run && ends.size.is_none()) {
        true => Some(ends.describe(&side, from).await?),
        false => None,
    };
    let both = source.as_ref().zip(found.as_ref());
    let is_itself = (from == to && settings.source_client.is_none()) || both.is_some_and(|(a, b)| is_one_object(a, b));
    if may_be_itself && is_itself {
        return Err(Error::invalid(format!(
            "cannot move {from} to {to}, which is the same object or cannot be told from it"
        )));
    }
    let is_there = recheck.zip(both).is_some_and(|(recheck, (original, copy))| {
        recheck.keeps(content::of_objects(original, copy)) && (!resumes || is_described_alike(settings, original, copy))
    });
    let record = match found {
        _ if is_there => ends.record(Operation::Keep, settings),
        Some(_) if settings.no_overwrite => return Ok(ends.record(Operation::Keep, settings)),
        _ if settings.dry_run => {
            return Ok(ends.forecast(Operation::Copy, settings, ends.size.or(source.and_then(|info| info.size()))));
        }
        _ => {
            let mut headers = settings.headers.clone();
            if settings.no_overwrite {
                headers.set("if-none-match", "*");
            }
            let written = match is_relayed {
                true => Box::pin(relay(settings, ends, &side, from, to, headers)).await,
                false => {
                    let copy = with_headers(settings.client.copy(from, to), &headers, CopyObject::header);
                    ends.version.iter().fold(copy, CopyObject::source_version).await
                }
            };
            match written {
                Ok(written) => {
                    ends.record(Operation::Copy, settings).done(written.etag(), written.version_id(), written.report())
                }
                Err(error) if settings.no_overwrite && error.kind() == ErrorKind::PreconditionFailed => {
                    // The source's condition fails in the same words.
                    return existing(settings, to).await?.map(|_| ends.record(Operation::Keep, settings)).ok_or(error);
                }
                Err(error) => return Err(error),
            }
        }
    };
    if let Some(source) = source.filter(|_| settings.remove_source && !settings.dry_run) {
        remove_object(&side, &source).await?;
    }
    Ok(Record { moved: settings.remove_source, ..record })
}

fn is_described_alike(settings: &Settings, original: &ObjectInfo, copy: &ObjectInfo) -> bool {
    let mut wanted = settings.headers.clone();
    !has_tags(original) && copy::inherit(&mut wanted, original).is_ok() && has_attributes(copy, &wanted)
}

fn has_tags(object: &ObjectInfo) -> bool {
    object.header("x-amz-tagging-count").is_some_and(|count| count != "0")
}

/// Buckets of two names are two, unless a name is an access point's.
fn is_one_object(source: &ObjectInfo, destination: &ObjectInfo) -> bool {
    let names = [source, destination].map(|object| object.location().bucket());
    let is_alias = |name: &str| name.contains(':') || name.ends_with("-s3alias") || name.ends_with("--xa-s3");
    (names[0] == names[1] || names.into_iter().any(is_alias)) && is_same_version(source, destination)
}

async fn relay(
    settings: &Settings,
    ends: &Ends,
    side: &Side,
    from: &Location,
    to: &Location,
    given: Headers,
) -> Result<Written> {
    let mut reader = ends.get(side, from).reader().await?;
    let is_replaced = |name| given.get(name).is_some_and(|value: &str| value.eq_ignore_ascii_case("REPLACE"));
    let mut headers = given.filtered(|name| !name.starts_with("x-amz-copy-source-") && !name.ends_with("-directive"));
    if !is_replaced("x-amz-metadata-directive") {
        copy::inherit(&mut headers, reader.info())?;
    }
    if has_tags(reader.info()) && headers.get("x-amz-tagging").is_none() && !is_replaced("x-amz-tagging-directive") {
        let tags = ends.version.iter().fold(side.client.tags(from), |tags, id| tags.version(id)).await?;
        headers.set("x-amz-tagging", tagging::to_header(&tags));
    }
    let upload = with_headers(settings.client.upload(to), &headers, Upload::header);
    let mut writer =
        reader.range().into_iter().fold(upload, |upload, at| upload.exact_size(at.end - at.start)).writer()?;
    // The reader ends only once the checksum has matched, so no object is made of damaged bytes.
    while let Some(chunk) = reader.chunk().await? {
        writer.put_bytes(chunk).await?;
    }
    writer.finish().await
}
