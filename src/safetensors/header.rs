//! A file's header: its length in 8 bytes, then JSON that says where each tensor lies. No I/O.

use super::{Dtype, about_tensor, malformed};
use crate::{Error, Result};
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

pub const LENGTH_BYTES: usize = 8;
/// The format's own limit.
pub const JSON_MAX_BYTES: u64 = 100_000_000;
/// NumPy's limit, which is above those of the GPU frameworks.
const DIMENSIONS_MAX: usize = 64;
const METADATA_KEY: &str = "__metadata__";

/// What a header says of one tensor.
#[derive(Clone, Debug)]
pub struct TensorInfo {
    pub(super) name: Arc<str>,
    pub(super) dtype: Dtype,
    pub(super) shape: Vec<usize>,
    /// Which of the model's files holds it, and at which offsets from that file's start.
    pub(super) file: usize,
    pub(super) bytes: Range<u64>,
}

impl TensorInfo {
    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of the elements.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The length of each dimension, outermost first. A scalar has none.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The size in bytes.
    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
}

pub struct Header {
    /// In the order of their bytes, which fill the file from the header to its end.
    pub tensors: Vec<TensorInfo>,
    pub metadata: BTreeMap<String, String>,
}

/// Where the header ends, given the `start` of a file of `file_size` bytes.
pub fn end(start: &[u8], file_size: u64) -> Result<u64> {
    let refuse = |reason: String| Err(malformed(format!("this is not a whole safetensors file: {reason}")));
    let Some(&length) = start.first_chunk::<LENGTH_BYTES>() else {
        return refuse(format!("it has only {file_size} bytes"));
    };
    let length = u64::from_le_bytes(length);
    match length.checked_add(LENGTH_BYTES as u64).filter(|&end| end <= file_size) {
        None => refuse(format!("a header of {length} bytes passes its end at {file_size}")),
        Some(_) if length > JSON_MAX_BYTES => {
            Err(Error::limit(format!("the header has {length} bytes, over the limit of {JSON_MAX_BYTES}")))
        }
        Some(end) => Ok(end),
    }
}

/// Checks the header at the `start` of a file of `file_size` bytes.
pub fn parse(start: &[u8], file_size: u64) -> Result<Header> {
    let data = end(start, file_size)?..file_size;
    let json = start.get(LENGTH_BYTES..data.start as usize).ok_or_else(|| malformed("the header is cut short"))?;
    let ByTensor::<Stated> { tensors, metadata } =
        serde_json::from_slice(json).map_err(|cause| unreadable("header", &cause))?;
    let check = |(name, stated): (String, Stated)| {
        stated.check(&name, &data).map_err(|fault| malformed(about_tensor(&name, fault)))
    };
    let mut tensors = tensors.into_iter().map(check).collect::<Result<Vec<_>>>()?;
    tensors.sort_by_key(|tensor| (tensor.bytes.start, tensor.bytes.end));
    check_tiling(&tensors, &data)?;
    Ok(Header { tensors, metadata })
}

#[derive(Deserialize)]
struct Stated {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (u64, u64),
}

impl Stated {
    fn check(self, name: &str, data: &Range<u64>) -> Result<TensorInfo, String> {
        let Stated { dtype, shape, data_offsets: (start, end) } = self;
        let dtype = Dtype::named(&dtype).ok_or_else(|| format!("has the unknown dtype '{dtype:.40}'"))?;
        if shape.len() > DIMENSIONS_MAX {
            return Err(format!("has {} dimensions, over the limit of {DIMENSIONS_MAX}", shape.len()));
        }
        let bits = shape.iter().map(|&length| length as u64).chain([dtype.bits().into()]).try_fold(1, u64::checked_mul);
        let (offsets, data_len) = (start..end, data.end - data.start);
        match bits {
            None => Err(format!("has the shape {shape:?}, whose size overflows")),
            Some(bits) if bits % 8 != 0 => Err(format!("has {bits} bits, which is no whole number of bytes")),
            _ if end < start => Err(format!("has the offsets {offsets:?}, which end before they start")),
            _ if data.start.checked_add(end).is_none() => Err(format!("has the offsets {offsets:?}, which overflow")),
            _ if end > data_len => Err(format!("has the offsets {offsets:?}, which pass the end at {data_len}")),
            Some(bits) if bits / 8 != end - start => {
                Err(format!("has the offsets {offsets:?}, but {dtype} of the shape {shape:?} takes {} bytes", bits / 8))
            }
            _ => {
                Ok(TensorInfo { name: name.into(), dtype, shape, file: 0, bytes: data.start + start..data.start + end })
            }
        }
    }
}

/// The format allows no byte that belongs to two tensors, or to none.
fn check_tiling(sorted: &[TensorInfo], data: &Range<u64>) -> Result<()> {
    if let Some([before, tensor]) = sorted.array_windows().find(|[before, next]| next.bytes.start < before.bytes.end) {
        return Err(malformed(about_tensor(&tensor.name, format_args!("overlaps '{:.200}'", before.name))));
    }
    let mut reached = data.start;
    for tensor in sorted {
        let hole = tensor.bytes.start - reached;
        if hole > 0 {
            return Err(malformed(about_tensor(&tensor.name, format_args!("follows {hole} bytes of no tensor"))));
        }
        reached = tensor.bytes.end;
    }
    match data.end - reached {
        0 => Ok(()),
        rest => Err(malformed(format!("the file ends in {rest} bytes of no tensor"))),
    }
}

pub(super) fn unreadable(what: &str, cause: &serde_json::Error) -> Error {
    // The cause may quote a value of any length.
    malformed(format!("the {what} is malformed: {:.500}", cause.to_string()))
}

/// A JSON object whose keys are tensors' names. A plain map would hide a repeated name, and name none in its errors.
pub(super) struct ByTensor<T> {
    pub(super) tensors: BTreeMap<String, T>,
    metadata: BTreeMap<String, String>,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for ByTensor<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Visitor(PhantomData))
    }
}

struct Visitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
    type Value = ByTensor<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with an entry for each tensor")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<ByTensor<T>, A::Error> {
        let (mut tensors, mut metadata) = (BTreeMap::new(), None::<Option<_>>);
        while let Some(name) = map.next_key::<String>()? {
            let at_fault = |name: &str, fault: &dyn fmt::Display| de::Error::custom(format!("'{name:.200}': {fault}"));
            match tensors.entry(name) {
                Entry::Vacant(entry) if entry.key() != METADATA_KEY => {
                    let value = map.next_value().map_err(|cause| at_fault(entry.key(), &cause))?;
                    entry.insert(value);
                }
                Entry::Vacant(_) if metadata.is_none() => {
                    metadata = Some(map.next_value().map_err(|cause| at_fault(METADATA_KEY, &cause))?);
                }
                repeated => return Err(at_fault(repeated.key(), &"the name appears twice")),
            }
        }
        Ok(ByTensor { tensors, metadata: metadata.flatten().unwrap_or_default() })
    }
}
