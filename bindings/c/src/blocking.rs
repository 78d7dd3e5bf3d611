//! One request at a time, with no queue.

use crate::boundary::{Failure, Record, Result, guard, handle, read_array};
use crate::call::Call;
use crate::client::ClientHandle;
use crate::completion::{Completion, Outcome, write_refusal};
use crate::request::Operation::*;
use crate::request::Request;
use crate::status::Status;
use std::ffi::{c_char, c_void};

/// Runs any request, waits for it, and gives its status. `completion` may be NULL, here and in the next four.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_call(
    client: *mut ClientHandle,
    request: *const Request,
    completion: *mut Completion,
) -> Status {
    // SAFETY: the header's rules for pointers.
    guard(|| unsafe {
        let record = (!completion.is_null()).then(|| Record::new(completion)).transpose()?;
        let request = read_array(request, 1).and_then(|mut one| one.next().expect("it has one"));
        let tag = request.as_ref().map_or(0, |request| request.tag);
        let refuse = |failure: &Failure| record.iter().for_each(|record| write_refusal(record, tag, failure));
        let outcome = request.and_then(|request| run(handle(client)?, &request)).inspect_err(refuse)?;
        record.iter().for_each(|record| outcome.write(record));
        outcome.into_result()
    })
}

/// Reads a whole object of at most `length` bytes into host memory, and waits.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_get(
    client: *mut ClientHandle,
    bucket: *const c_char,
    key: *const c_char,
    data: *mut c_void,
    length: usize,
    completion: *mut Completion,
) -> Status {
    // SAFETY: the header's rules for pointers.
    unsafe { objring_call(client, &Request { data, length, ..Request::new(OBJRING_GET, bucket, key) }, completion) }
}

/// Writes an object from host memory, and waits.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_put(
    client: *mut ClientHandle,
    bucket: *const c_char,
    key: *const c_char,
    data: *const c_void,
    length: usize,
    completion: *mut Completion,
) -> Status {
    let request = Request { data: data.cast_mut(), length, ..Request::new(OBJRING_PUT, bucket, key) };
    // SAFETY: the header's rules for pointers. A put only reads.
    unsafe { objring_call(client, &request, completion) }
}

/// Asks for an object's size, ETag, version and time, and waits.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_head(
    client: *mut ClientHandle,
    bucket: *const c_char,
    key: *const c_char,
    completion: *mut Completion,
) -> Status {
    // SAFETY: the header's rules for pointers.
    unsafe { objring_call(client, &Request::new(OBJRING_HEAD, bucket, key), completion) }
}

/// Deletes an object, and waits.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_delete(
    client: *mut ClientHandle,
    bucket: *const c_char,
    key: *const c_char,
    completion: *mut Completion,
) -> Status {
    // SAFETY: the header's rules for pointers.
    unsafe { objring_call(client, &Request::new(OBJRING_DELETE, bucket, key), completion) }
}

/// # Safety
/// As for [`Call::new`].
unsafe fn run(client: &ClientHandle, request: &Request) -> Result<Outcome> {
    // SAFETY: as the caller promises.
    let call = unsafe { Call::new(client, request) }?;
    let ran = pollster::block_on(client.next_ring().spawn(move || call.run(std::future::pending())));
    Ok(ran.unwrap_or_else(|_| Outcome::abandoned(request.tag)))
}
