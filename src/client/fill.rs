//! Downloads into the caller's memory, which comes back on failure too.

use super::get::{OFFSET_MAX, RANGES_MAX};
use super::{Destination, FillError, Filled, Get};
use crate::data::Memory;
use crate::engine::fetch;
use crate::{BoxError, Error, ErrorKind, ObjectInfo, Report, Result};
use futures_util::future::{Either, select};
use objring_runtime::Process;
use std::ops::Range;
use std::pin::pin;
use tokio::sync::oneshot;

impl Get {
    /// Fills the front of `buffer`, on the host or on a GPU. The buffer comes back on failure too.
    ///
    /// It does not count against the memory limit. If the future is dropped, the buffer is freed once the kernel,
    /// the NIC and the GPU have let go of it. On a GPU, the bytes are visible to all work that is launched afterwards.
    ///
    #[doc = example_with_client!()]
    /// let filled = client.get("s3://test/greeting").fill(objring::Buffer::new(4096)).await?;
    /// assert_eq!(filled.bytes(), b"hello, world");
    ///
    /// let failure = client.get("s3://test/missing").fill(filled.into_buffer()).await.unwrap_err();
    /// assert_eq!(failure.into_parts().1.map(|buffer| buffer.len()), Some(4096));
    /// # Ok(()) }
    /// ```
    pub fn fill<B: Destination>(self, buffer: B) -> impl Future<Output = Result<Filled<B>, FillError<B>>> + Send {
        let finished = self.finish();
        async move {
            let (job, wanted) = match finished {
                Ok(both) => both,
                Err(error) => return Err(FillError { error, buffer: Some(buffer) }),
            };
            let (process, (lent, loan)) = (Process::current(), job.lend(buffer.into_memory()));
            let outcome = job.run(move |call| fetch::to_memory(call, wanted, lent)).await;
            // In a child, a slice that a ring thread held at the fork never comes back.
            let back = if process.has_forked() { None } else { loan.await };
            filled(outcome, back.map(B::from_memory))
        }
    }

    /// As [`Get::fill`], into a buffer that `allocate` makes once it is told of the object and how many bytes come.
    ///
    /// `allocate` runs in this future, and so on your executor. If it fails, the error is [`ErrorKind::Io`].
    ///
    #[doc = example_with_client!()]
    /// let allocate = async |_, len| Ok::<_, std::io::Error>(objring::Buffer::new(len));
    /// let filled = client.get("s3://test/greeting").fill_with(allocate).await?;
    /// assert_eq!(&filled.into_buffer()[..], b"hello, world");
    /// # Ok(()) }
    /// ```
    pub async fn fill_with<B, E, F>(
        self,
        allocate: impl FnOnce(ObjectInfo, usize) -> F,
    ) -> Result<Filled<B>, FillError<B>>
    where
        B: Destination,
        E: Into<BoxError>,
        F: Future<Output = Result<B, E>>,
    {
        let (job, wanted) = self.finish().map_err(|error| FillError { error, buffer: None })?;
        let ((announce, announced), (give, given), process) =
            (oneshot::channel(), oneshot::channel(), Process::current());
        let mut running =
            pin!(job.clone().run(move |call| fetch::to_memory_of_its_size(call, wanted, announce, given)));
        let (info, len) = match select(running.as_mut(), announced).await {
            Either::Right((Ok(opened), _)) => opened,
            Either::Right((Err(_), _)) => return filled(running.await, None),
            Either::Left((outcome, _)) => return filled(outcome, None),
        };
        let buffer = allocate(info, len as usize).await.map_err(|cause| {
            let error = Error::caused(ErrorKind::Io, format!("cannot allocate {len} bytes"), cause.into());
            FillError { error: error.during(job.operation, &job.location), buffer: None }
        })?;
        let (lent, loan) = job.lend(buffer.into_memory());
        drop(give.send(lent));
        let outcome = running.await;
        let back = if process.has_forked() { None } else { loan.await };
        filled(outcome, back.map(B::from_memory))
    }

    /// Fills each buffer whole with the bytes from its offset on, all from one version. They come back in their order.
    ///
    /// The ranges may come in any order, and overlap. Near ones share a request, as [`Get::merge_gap`] says. One that
    /// runs past the end of the object is an [`ErrorKind::InvalidRange`].
    ///
    #[doc = example_with_client!()]
    /// let mut back = objring::Buffer::new(10);
    /// let front = back.split_to(5);
    /// let buffers = client.get("s3://test/greeting").scatter([(7, front), (0, back)]).await?.into_buffer();
    /// assert_eq!([&buffers[0][..], &buffers[1][..]], [b"world", b"hello"]);
    /// # Ok(()) }
    /// ```
    pub fn scatter<B, I>(
        mut self,
        slices: I,
    ) -> impl Future<Output = Result<Filled<Vec<B>>, FillError<Vec<B>>>> + Send + use<B, I>
    where
        B: Destination,
        I: IntoIterator<Item = (u64, B)>,
    {
        let slices: Vec<(u64, Memory)> =
            slices.into_iter().map(|(offset, buffer)| (offset, buffer.into_memory())).collect();
        let bytes_of = |(offset, memory): &(u64, Memory)| {
            // It keeps its length at any offset, since an empty range is never refused.
            let end = offset.saturating_add(memory.len());
            end - memory.len()..end
        };
        let ranges: Vec<Range<u64>> = slices.iter().take(RANGES_MAX + 1).map(bytes_of).collect();
        self.check_ranges(&ranges, "scatter");
        let beyond = move |size: u64| {
            let outside = ranges.iter().find(|range| !range.is_empty() && range.end > size);
            outside.map(|range| fetch::past_the_end(range, "runs"))
        };
        beyond(OFFSET_MAX).into_iter().for_each(|error| self.request.refuse(error));
        let (gap, finished) = (self.merge_gap, self.finish());
        async move {
            let (job, wanted) = match finished {
                Ok(both) => both,
                Err(error) => {
                    let buffers = slices.into_iter().map(|(_, memory)| B::from_memory(memory)).collect();
                    return Err(FillError { error, buffer: Some(buffers) });
                }
            };
            let lend = |(offset, memory)| (offset, job.lend(memory));
            let (lent, loans): (_, Vec<_>) =
                slices.into_iter().map(lend).map(|(at, (lent, loan))| ((at, lent), loan)).unzip();
            let (process, mut buffers) = (Process::current(), Vec::with_capacity(loans.len()));
            let scattering = job.run(async move |call| {
                let info = fetch::to_slices(call, wanted, lent, gap).await?;
                info.size().and_then(beyond).map_or(Ok(info), Err)
            });
            let outcome = scattering.await;
            for loan in loans {
                let back = if process.has_forked() { None } else { loan.await };
                buffers.push(back.map(B::from_memory));
            }
            filled(outcome, buffers.into_iter().collect())
        }
    }
}

fn filled<B>(outcome: Result<(ObjectInfo, Report)>, back: Option<B>) -> Result<Filled<B>, FillError<B>> {
    match (outcome, back) {
        (Ok((info, report)), Some(buffer)) => Ok(Filled { buffer, info, report }),
        (Ok(_), None) => Err(FillError { error: fetch::forfeited(), buffer: None }),
        (Err(error), buffer) => Err(FillError { error, buffer }),
    }
}
