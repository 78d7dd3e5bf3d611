//! Whether two ends hold the same bytes. `None` means that the server states nothing to tell by.

use crate::bulk::record::cannot;
use crate::bulk::settings::Settings;
use crate::protocol::s3::checksum::RunningChecksum;
use crate::{ObjectInfo, Result};
use md5::{Digest, Md5};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// A helper thread is given back after this much, so that transfers get their turn.
const BYTES_PER_TURN: u64 = 8 << 20;
const BUFFER_BYTES: u64 = 256 << 10;

enum Sum {
    Crc(RunningChecksum),
    Md5(Md5),
}

pub(super) fn of_objects(one: &ObjectInfo, other: &ObjectInfo) -> Option<bool> {
    match (one.checksum(), other.checksum()) {
        _ if one.size() != other.size() => Some(false),
        (Some(one), Some(other)) if one.algorithm() == other.algorithm() => Some(one == other),
        _ => md5_of(one).zip(md5_of(other)).map(|(one, other)| one == other),
    }
}

pub(super) async fn of_file(settings: &Settings, file: &Path, object: &ObjectInfo) -> Result<Option<bool>> {
    let path = file.to_owned();
    let len =
        settings.unblock(move || Ok(fs::metadata(path).ok().filter(|at| at.is_file()).map(|at| at.len()))).await?;
    let Some(len) = len.filter(|&len| Some(len) == object.size()) else { return Ok(Some(false)) };
    let mut sum = match (object.checksum(), md5_of(object)) {
        (Some(stated), _) => Sum::Crc(RunningChecksum::new(stated.algorithm())),
        (None, Some(_)) => Sum::Md5(Md5::new()),
        (None, None) => return Ok(None),
    };
    for start in (0..len).step_by(BYTES_PER_TURN as usize) {
        let (path, end) = (PathBuf::from(file), len.min(start + BYTES_PER_TURN));
        sum = settings.unblock(move || sum.add(&path, start, end).map_err(|why| cannot("read", &path, why))).await?;
    }
    Ok(Some(match sum {
        Sum::Crc(sum) => Some(sum.finish()) == object.checksum(),
        Sum::Md5(sum) => Some(sum.finalize().into()) == md5_of(object),
    }))
}

impl Sum {
    fn add(mut self, path: &Path, start: u64, end: u64) -> io::Result<Sum> {
        let (file, mut buffer) = (File::open(path)?, vec![0; BUFFER_BYTES.min(end - start) as usize]);
        for offset in (start..end).step_by(BUFFER_BYTES as usize) {
            let bytes = &mut buffer[..BUFFER_BYTES.min(end - offset) as usize];
            file.read_exact_at(bytes, offset)?;
            match &mut self {
                Sum::Crc(sum) => sum.update(bytes),
                Sum::Md5(sum) => sum.update(bytes),
            }
        }
        Ok(self)
    }
}

/// An ETag is the MD5 of an object that was written whole, unless a key of the customer's encrypts it.
fn md5_of(object: &ObjectInfo) -> Option<[u8; 16]> {
    let is_plain = object.header("x-amz-server-side-encryption").is_none_or(|method| method == "AES256")
        && object.header("x-amz-server-side-encryption-customer-algorithm").is_none()
        && !object.location().is_directory_bucket();
    hex::decode_to_array(object.etag().filter(|_| is_plain)?.trim_matches('"')).ok()
}
