//! What a host can do, found with no server.

use crate::boundary::{Failure, Result, Span, guard, handle, output};
use crate::buffer::{BufferHandle, OBJRING_HOST};
use crate::call::Lender;
use crate::client::ClientHandle;
use crate::completion::Outcome;
use crate::status::Status::{self, OBJRING_ERROR_BUFFER_TOO_SMALL};
use objring::{Error, LibraryState};
use std::ffi::c_char;

/// Describes the optional libraries (verbs, rdmacm, mlx5, CUDA and HIP) in `text`, with a line for each: the version
/// that objring was built for, and what it found. `incomplete` tells whether one that was found lacks a symbol.
///
/// It blocks, opens no device and contacts nothing. 8 KiB of text is enough on most hosts.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_describe_libraries(
    text: *mut c_char,
    capacity: usize,
    incomplete: *mut bool,
) -> Status {
    // SAFETY: the header's rules for pointers.
    guard(|| unsafe {
        let (incomplete, libraries) = (output(incomplete, "incomplete", false)?, objring::libraries());
        *incomplete = libraries.iter().any(|library| library.state() == LibraryState::Incomplete);
        write_text(text, capacity, &libraries.iter().map(|library| format!("{library}\n")).collect::<String>())
    })
}

/// Gives, in `text`, the RDMA token that a server would be sent for a buffer, to show that the NIC can take it.
///
/// It blocks, and contacts nothing. The token opens nothing, since its access has been revoked. 256 bytes are enough.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_sample_rdma_token(
    client: *mut ClientHandle,
    buffer: *mut BufferHandle,
    text: *mut c_char,
    capacity: usize,
) -> Status {
    // SAFETY: the header's rules for pointers. The buffer's bytes are not moved, and the loan ends before this does.
    guard(|| unsafe {
        let (client, span) = (handle(client)?, handle(buffer)?.registered.span);
        let mut lender = Lender::new(client, OBJRING_HOST, buffer)?;
        let (sampling, loan) = (client.client.sample_rdma_token(lender.source(span)?), lender.into_loan());
        let task = client.next_ring().spawn(async move || {
            let token = sampling.await;
            loan.end(&mut Outcome::default()).await;
            token
        });
        write_text(text, capacity, &pollster::block_on(task).map_err(Error::from)??)
    })
}

/// # Safety
/// `place` is null, or has `capacity` writable bytes.
unsafe fn write_text(place: *mut c_char, capacity: usize, text: &str) -> Result {
    if place.is_null() {
        return Err(Failure::null("text"));
    }
    let place = Span::new(place.cast(), capacity)?.start().as_ptr();
    if text.len() >= capacity {
        let message = format!("the text needs {} bytes, and has {capacity}", text.len() + 1);
        return Err(Failure::new(OBJRING_ERROR_BUFFER_TOO_SMALL, message));
    }
    // SAFETY: the text and its NUL fit.
    unsafe {
        text.as_ptr().copy_to(place, text.len());
        place.add(text.len()).write(0);
    }
    Ok(())
}
