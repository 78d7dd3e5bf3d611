//! Which bytes of a file a tensor or a slice consists of. No I/O.

use super::TensorInfo;
use std::ops::Range;

/// `count` runs of `run` bytes, of which the first is at `start` and each next one `stride` further on.
///
/// The runs are packed in this order at the destination, so any range of the file fills one unbroken piece of it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub(super) start: u64,
    pub(super) run: u64,
    pub(super) stride: u64,
    pub(super) count: u64,
}

impl Layout {
    pub(super) fn whole(tensor: &TensorInfo) -> Layout {
        Layout::unbroken(tensor.bytes.start, tensor.size())
    }

    /// The error continues a sentence about the tensor.
    pub(super) fn slice(tensor: &TensorInfo, dimension: usize, range: &Range<usize>) -> Result<Layout, String> {
        let shape = tensor.shape();
        let refuse =
            |reason| Err(format!("of the shape {shape:?} has no slice {range:?} along dimension {dimension}{reason}"));
        let Some(&length) = shape.get(dimension).filter(|&&length| range.start <= range.end && range.end <= length)
        else {
            return refuse("");
        };
        // Beside a dimension of 0, the others may be too large to multiply.
        if range.is_empty() || tensor.size() == 0 {
            return Ok(Layout::unbroken(tensor.bytes.start, 0));
        }
        if range.len() == length {
            return Ok(Layout::whole(tensor));
        }
        let elements = |lengths: &[usize]| lengths.iter().product::<usize>() as u64;
        let (count, step) = (elements(&shape[..dimension]), elements(&shape[dimension + 1..]));
        let bits = [range.start, range.len(), length].map(|steps| steps as u64 * step * u64::from(tensor.dtype.bits()));
        if bits.iter().any(|bits| bits % 8 != 0) {
            return refuse(" that starts and ends on whole bytes");
        }
        let [skipped, run, stride] = bits.map(|bits| bits / 8);
        Ok(Layout { start: tensor.bytes.start + skipped, run, stride, count })
    }

    fn unbroken(start: u64, len: u64) -> Layout {
        Layout { start, run: len, stride: len.max(1), count: 1 }
    }

    pub(super) fn size(&self) -> u64 {
        self.run * self.count
    }

    /// From the first byte to the last, with the gaps.
    pub(super) fn span(&self) -> Range<u64> {
        self.start..self.nth_run(self.count - 1).end
    }

    pub(super) fn nth_run(&self, nth: u64) -> Range<u64> {
        let start = self.start + nth * self.stride;
        start..start + self.run
    }

    /// Where its bytes among the file's `bytes` go in the destination.
    pub(super) fn packed(&self, bytes: &Range<u64>) -> Range<u64> {
        let before = |offset: u64| {
            let into = offset.saturating_sub(self.start);
            (into / self.stride * self.run + (into % self.stride).min(self.run)).min(self.size())
        };
        before(bytes.start)..before(bytes.end)
    }

    /// Its runs among the file's `bytes`, cut to fit, as offsets into those.
    pub(super) fn runs_within(self, bytes: Range<u64>) -> impl Iterator<Item = Range<usize>> {
        let packed = self.packed(&bytes);
        (packed.start / self.run..packed.end.div_ceil(self.run)).map(move |nth| {
            let run = self.nth_run(nth);
            let offset = |at: u64| (at.clamp(bytes.start, bytes.end) - bytes.start) as usize;
            offset(run.start)..offset(run.end)
        })
    }
}
