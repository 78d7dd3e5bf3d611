//! A version's id, and its form on the wire.

use super::fault::Fault;
use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum VersionId {
    Null,
    Sequence(u64),
}

impl FromStr for VersionId {
    type Err = Fault;

    fn from_str(text: &str) -> Result<VersionId, Fault> {
        if text == "null" {
            return Ok(VersionId::Null);
        }
        let bytes = hex::decode_to_array(text).map_err(|_| Fault::invalid("Invalid version id specified"))?;
        Ok(VersionId::Sequence(u64::from_be_bytes(bytes)))
    }
}

impl fmt::Display for VersionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            VersionId::Null => f.write_str("null"),
            VersionId::Sequence(number) => write!(f, "{number:016x}"),
        }
    }
}
