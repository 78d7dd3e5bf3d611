//! Whether a destination that exists is out of date.

use crate::bulk::object::Recheck;
use crate::bulk::place::Place;
use crate::bulk::scan::Entry;

const SECOND: i64 = 1_000_000_000;
/// A file's time comes from a clock that lags by up to a tick of the kernel.
const CLOCK_LAG: i64 = 20_000_000;
/// A file that seems newer only because its object's time is in whole seconds is compared at every sync. A larger one
/// is uploaded once more instead.
const COMPARED_MAX_BYTES: u64 = 64 << 20;

/// How a sync compares two ends of one size. Those that differ in size are always transferred.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Comparison {
    /// An upload or a copy is made if the source is newer, and a download if the file does not have the object's time.
    /// Where the times are too close to tell, the checksums decide.
    #[default]
    Time,
    /// They count as the same.
    Size,
    /// By the object's CRC, or an ETag that is an MD5, and by time if it has neither. This reads each file, and sends a
    /// HEAD for each object.
    Checksum,
}

pub(super) enum Verdict {
    Keep,
    Transfer(Option<Recheck>),
}

impl Comparison {
    pub(super) fn judge(self, source: &Entry, destination: &Entry, (from, to): (&Place, &Place)) -> Verdict {
        let (is_stale, is_close) = match (source.modified, destination.modified, from, to) {
            (Some(object), Some(file), _, Place::Path(_)) => {
                // The file got its time from a header, which counts whole seconds. The object may have been replaced
                // within that second, if the download was made then.
                let is_close = (-SECOND..2 * SECOND).contains(&destination.changed.saturating_sub(object));
                (object.div_euclid(SECOND) != file.div_euclid(SECOND), is_close)
            }
            (Some(file), Some(object), Place::Path(_), _) => (file > object, object.saturating_sub(file) < CLOCK_LAG),
            (Some(original), Some(copy), ..) => (original > copy, original == copy),
            _ => (true, false),
        };
        let second_of = |entry: &Entry| entry.modified.map(|time| time - time.rem_euclid(SECOND));
        let may_be_rounding =
            from.location().is_none() && second_of(source) == destination.modified && source.size <= COMPARED_MAX_BYTES;
        match self {
            _ if source.size != destination.size => Verdict::Transfer(None),
            Comparison::Size => Verdict::Keep,
            Comparison::Checksum if is_stale => Verdict::Transfer(Some(Recheck::ElseTransfer)),
            Comparison::Checksum => Verdict::Transfer(Some(Recheck::ElseKeep)),
            Comparison::Time if is_stale && may_be_rounding => Verdict::Transfer(Some(Recheck::ElseTransfer)),
            Comparison::Time if is_stale => Verdict::Transfer(None),
            Comparison::Time if is_close && source.size > 0 => Verdict::Transfer(Some(Recheck::ElseKeep)),
            Comparison::Time => Verdict::Keep,
        }
    }
}
