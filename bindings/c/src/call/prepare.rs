//! Checks a request, on the caller's thread, and copies what it points to.

use super::{Call, Lender, Loan, Work};
use crate::boundary::{Failure, Result, Span, array, handle, optional_text, text};
use crate::client::{ClientHandle, read_pairs};
use crate::request::Operation::{self, *};
use crate::request::Request;
use objring::{Control, Get, GpuStream, Location, Put};
use std::time::Duration;
use tokio::sync::oneshot;

/// `cudaStreamPerThread` and `hipStreamPerThread`, which would name another stream on objring's threads.
const PER_THREAD_STREAM: usize = 2;

/// What a request says besides its object and its memory.
struct Options<'a> {
    control: &'a Control,
    timeout: Option<Duration>,
    headers: Vec<(&'a str, &'a str)>,
    version: Option<&'a str>,
    if_match: Option<&'a str>,
    if_none_match: Option<&'a str>,
}

/// Gives a builder the options that every one takes, and those that are named. Builders share no trait.
macro_rules! apply {
    ($options:ident, $builder:expr, $($option:ident),*) => {{
        let mut builder = $builder.control($options.control);
        for (name, value) in &$options.headers {
            builder = builder.header(name, value);
        }
        if let Some(limit) = $options.timeout {
            builder = builder.timeout(limit);
        }
        $(if let Some(value) = $options.$option {
            builder = builder.$option(value);
        })*
        builder
    }};
}

impl Call {
    /// # Safety
    /// The request follows the header's rules for pointers and for memory.
    pub(crate) unsafe fn new(client: &ClientHandle, request: &Request) -> Result<Call> {
        let (tag, operation) = (request.tag, operation_of(request)?);
        refuse_unused_fields(request, operation)?;
        if operation == OBJRING_LIST {
            // SAFETY: as the caller promises.
            let (page, control) = unsafe { handle(request.listing) }?.next_page()?;
            return Ok(Call { tag, control, work: Work::List(page), loan: Loan::default() });
        }
        let control = Control::new();
        // SAFETY: as the caller promises.
        unsafe {
            let object = Location::new(text(request.bucket, "bucket")?, text(request.key, "key")?)?;
            let options = Options::read(request, &control)?;
            let mut lender = Lender::new(client, request.memory, request.buffer)?;
            let work = match operation {
                OBJRING_HEAD => {
                    Work::Head(apply!(options, client.client.head(object), version, if_match, if_none_match))
                }
                OBJRING_DELETE => Work::Delete(apply!(options, client.client.delete(object), version)),
                OBJRING_PUT => {
                    let put = client.client.put(object, lender.source(Span::new(request.data, request.length)?)?);
                    after_stream(client, request, apply!(options, put, if_match, if_none_match))?
                }
                _ => {
                    let get = apply!(options, client.client.get(object), version, if_match, if_none_match);
                    download(get, request, operation, &mut lender)?
                }
            };
            Ok(Call { tag, control, work, loan: lender.into_loan() })
        }
    }
}

impl<'a> Options<'a> {
    /// # Safety
    /// As for [`Call::new`].
    unsafe fn read(request: &'a Request, control: &'a Control) -> Result<Options<'a>> {
        // SAFETY: as the caller promises.
        unsafe {
            Ok(Options {
                control,
                timeout: (request.timeout_ms > 0).then(|| Duration::from_millis(request.timeout_ms.into())),
                headers: read_pairs(request.headers, request.header_count, "headers")?,
                version: optional_text(request.version_id, "version_id")?,
                if_match: optional_text(request.if_match, "if_match")?,
                if_none_match: optional_text(request.if_none_match, "if_none_match")?,
            })
        }
    }
}

fn operation_of(request: &Request) -> Result<Operation> {
    let all =
        [OBJRING_GET, OBJRING_GET_RANGE, OBJRING_GET_SCATTER, OBJRING_PUT, OBJRING_HEAD, OBJRING_DELETE, OBJRING_LIST];
    let found = all.into_iter().find(|&operation| operation as u32 == request.operation);
    found.ok_or_else(|| Failure::invalid(format!("there is no operation {}", request.operation)))
}

/// To ignore an offset or a condition would be to move other bytes than the caller meant.
fn refuse_unused_fields(request: &Request, operation: Operation) -> Result {
    let (scatters, puts, lists) =
        (operation == OBJRING_GET_SCATTER, operation == OBJRING_PUT, operation == OBJRING_LIST);
    let has_data = matches!(operation, OBJRING_GET | OBJRING_GET_RANGE | OBJRING_PUT);
    let has_conditions = !lists && operation != OBJRING_DELETE;
    let fields = [
        ("bucket or key", !request.bucket.is_null() || !request.key.is_null(), !lists),
        ("data or length", !request.data.is_null() || request.length != 0, has_data),
        ("memory or buffer", request.memory != 0 || !request.buffer.is_null(), has_data || scatters),
        ("offset", request.offset != 0, operation == OBJRING_GET_RANGE),
        ("slices", request.slice_count != 0, scatters),
        ("listing", !request.listing.is_null(), lists),
        ("stream", !request.stream.is_null() || request.stream_gpu != 0, puts),
        ("timeout_ms or headers", request.timeout_ms != 0 || request.header_count != 0, !lists),
        ("version_id", !request.version_id.is_null(), !puts && !lists),
        ("if_match or if_none_match", !request.if_match.is_null() || !request.if_none_match.is_null(), has_conditions),
    ];
    match fields.into_iter().find(|&(_, is_set, is_used)| is_set && !is_used) {
        Some((name, ..)) => Err(Failure::invalid(format!("{operation:?} takes no {name}"))),
        None => Ok(()),
    }
}

/// # Safety
/// As for [`Call::new`].
unsafe fn download(mut get: Get, request: &Request, operation: Operation, lender: &mut Lender) -> Result<Work> {
    if operation == OBJRING_GET_SCATTER {
        // SAFETY: as the caller promises, and no two slices share a byte.
        return unsafe {
            let slices = read_slices(request)?.into_iter();
            Ok(match lender.is_on_gpu() {
                true => Work::ScatterGpu(
                    get,
                    slices.map(|(at, span)| Ok((at, lender.device(span)?))).collect::<Result<_>>()?,
                ),
                false => {
                    Work::Scatter(get, slices.map(|(at, span)| Ok((at, lender.host(span)?))).collect::<Result<_>>()?)
                }
            })
        };
    }
    let span = Span::new(request.data, request.length)?;
    if operation == OBJRING_GET_RANGE {
        get = get.range(request.offset..request.offset.saturating_add(span.len as u64));
    }
    // SAFETY: as the caller promises.
    unsafe {
        Ok(if lender.is_on_gpu() {
            Work::FillGpu(get, lender.device(span)?)
        } else {
            Work::Fill(get, lender.host(span)?)
        })
    }
}

/// # Safety
/// As for [`Call::new`].
unsafe fn read_slices(request: &Request) -> Result<Vec<(u64, Span)>> {
    // SAFETY: as the caller promises.
    let slices = unsafe { array(request.slices, request.slice_count, "slices") }?.iter();
    let slices: Vec<_> =
        slices.map(|slice| Ok((slice.offset, Span::new(slice.data, slice.length)?))).collect::<Result<_>>()?;
    let mut places: Vec<_> =
        slices.iter().map(|(_, span)| span.addresses()).filter(|place| !place.is_empty()).collect();
    places.sort_unstable_by_key(|place| place.start);
    match places.windows(2).find(|pair| pair[1].start < pair[0].end) {
        Some(pair) => Err(Failure::invalid(format!("two slices overlap in memory, at {:#x}", pair[1].start))),
        None => Ok(slices),
    }
}

/// # Safety
/// As for [`Call::new`].
unsafe fn after_stream(client: &ClientHandle, request: &Request, put: Put) -> Result<Work> {
    if request.stream.addr() == PER_THREAD_STREAM {
        return Err(Failure::invalid("the per-thread default stream cannot be waited for from another thread"));
    }
    match client.gpu(request.stream_gpu)? {
        Some(gpu) => {
            let (owner, released) = oneshot::channel();
            // SAFETY: the caller keeps the stream until the completion, which waits for the last use of it.
            let stream = unsafe { GpuStream::from_raw(&gpu, request.stream, owner) };
            Ok(Work::Put(Box::new(put.after(stream)), Some(released)))
        }
        None if request.stream.is_null() => Ok(Work::Put(Box::new(put), None)),
        None => Err(Failure::invalid("a stream needs stream_gpu, such as OBJRING_GPU(0)")),
    }
}
