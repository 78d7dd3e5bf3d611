//! Checks a request, on the caller's thread, and copies what it points to.

use super::{Call, Lender, Loan, Path, Work};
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
    timeout: Option<Duration>,
    headers: Vec<(&'a str, &'a str)>,
    version: Option<&'a str>,
    if_match: Option<&'a str>,
    if_none_match: Option<&'a str>,
}

/// Gives a builder the options that every one takes, and those that are named. Builders share no trait.
macro_rules! apply {
    ($options:ident, $builder:expr, $($option:ident),*) => {{
        let mut builder = $builder;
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
            return Ok(Call {
                tag,
                path: Path::Controlled(Box::new((Work::List(page), control))),
                loan: Loan::default(),
            });
        }
        // SAFETY: as the caller promises.
        unsafe {
            let object = Location::new(text(request.bucket, "bucket")?, text(request.key, "key")?)?;
            let (options, mut lender) = (Options::read(request)?, Lender::new(client, request.memory, request.buffer)?);
            let path = match operation {
                OBJRING_HEAD => {
                    let head = apply!(options, client.client.head(object), version, if_match, if_none_match);
                    controlled(|control| Ok(Work::Head(head.control(control))))
                }
                OBJRING_DELETE => {
                    let delete = apply!(options, client.client.delete(object), version);
                    controlled(|control| Ok(Work::Delete(delete.control(control))))
                }
                OBJRING_PUT => {
                    let bytes = lender.source(Span::new(request.data, request.length)?)?;
                    let put = apply!(options, client.client.put(object, bytes), if_match, if_none_match);
                    controlled(|control| after_stream(client, request, put.control(control)))
                }
                _ => {
                    let get = apply!(options, client.client.get(object), version, if_match, if_none_match);
                    match operation {
                        OBJRING_GET_SCATTER => {
                            controlled(|control| scatter(get.control(control), request, &mut lender))
                        }
                        _ => fill(get, request, operation, &mut lender),
                    }
                }
            };
            Ok(Call { tag, path: path?, loan: lender.into_loan() })
        }
    }
}

impl<'a> Options<'a> {
    /// # Safety
    /// As for [`Call::new`].
    unsafe fn read(request: &'a Request) -> Result<Options<'a>> {
        // SAFETY: as the caller promises.
        unsafe {
            Ok(Options {
                timeout: (request.timeout_ms > 0).then(|| Duration::from_millis(request.timeout_ms.into())),
                headers: read_pairs(request.headers, request.header_count, "headers")?,
                version: optional_text(request.version_id, "version_id")?,
                if_match: optional_text(request.if_match, "if_match")?,
                if_none_match: optional_text(request.if_none_match, "if_none_match")?,
            })
        }
    }
}

fn controlled(make: impl FnOnce(&Control) -> Result<Work>) -> Result<Path> {
    let control = Control::new();
    Ok(Path::Controlled(Box::new((make(&control)?, control))))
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
unsafe fn fill(mut get: Get, request: &Request, operation: Operation, lender: &mut Lender) -> Result<Path> {
    let span = Span::new(request.data, request.length)?;
    if operation == OBJRING_GET_RANGE {
        get = get.range(request.offset..request.offset.saturating_add(span.len as u64));
    }
    if !lender.is_on_gpu() {
        return lender.check(span).map(|()| Path::Host(get, span));
    }
    // SAFETY: as the caller promises.
    controlled(|control| Ok(Work::FillGpu(get.control(control), unsafe { lender.device(span) }?)))
}

/// # Safety
/// As for [`Call::new`].
unsafe fn scatter(get: Get, request: &Request, lender: &mut Lender) -> Result<Work> {
    // SAFETY: as the caller promises, and no two slices share a byte.
    unsafe {
        let slices = read_slices(request)?.into_iter();
        if lender.is_on_gpu() {
            let slices = slices.map(|(at, span)| Ok((at, lender.device(span)?)));
            return Ok(Work::ScatterGpu(get, slices.collect::<Result<_>>()?));
        }
        Ok(Work::Scatter(get, slices.map(|(at, span)| Ok((at, lender.host(span)?))).collect::<Result<_>>()?))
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
            Ok(Work::Put(put.after(stream), Some(released)))
        }
        None if request.stream.is_null() => Ok(Work::Put(put, None)),
        None => Err(Failure::invalid("a stream needs stream_gpu, such as OBJRING_GPU(0)")),
    }
}
