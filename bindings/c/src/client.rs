//! A client, and the GPUs that its requests have named.

use crate::boundary::{Failure, Handle, Result, array, create, guard, handle, lock, text};
use crate::buffer::OBJRING_HOST;
use crate::status::Status;
use objring::runtime::{self, Process};
use objring::{Client, ClientBuilder, Credentials, Gpu};
use std::ffi::c_char;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

const CLOSE_PATIENCE: Duration = Duration::from_secs(30);
const KEY_NAMES: [&str; 3] = ["access-key-id", "secret-access-key", "session-token"];

/// An S3 client, with ring threads and connections of its own. Make one, and share it.
#[derive(Clone)]
pub struct ClientHandle {
    pub(crate) client: Client,
    gpus: Arc<Mutex<Vec<Gpu>>>,
    next_ring: Arc<AtomicUsize>,
    process: Process,
}

/// A setting, or an HTTP header.
#[repr(C)]
pub struct Pair {
    /// Its name.
    pub name: *const c_char,
    /// Its value.
    pub value: *const c_char,
}

/// Makes a client with the AWS CLI's environment and config files, and `count` settings over them. It contacts no
/// store.
///
/// The settings are the command line's global options, such as {"endpoint-url", "http://127.0.0.1:9000"},
/// {"memory-limit", "2G"} or {"no-sign-request", "true"}. There are also "access-key-id", "secret-access-key" and
/// "session-token", with or without "aws-" before them. The message for an unknown name lists the others.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_client_new(
    settings: *const Pair,
    count: usize,
    client: *mut *mut ClientHandle,
) -> Status {
    let make = || {
        // SAFETY: the header's rules for pointers.
        let client = configure(unsafe { read_pairs(settings, count, "settings") }?)?.build()?;
        Ok(ClientHandle { client, gpus: Arc::default(), next_ring: Arc::default(), process: Process::current() })
    };
    // SAFETY: the header's rules for pointers.
    guard(|| unsafe { create(client, make) })
}

/// Cancels the client's requests, waits until unfinished uploads are aborted, and frees the handle.
///
/// Its queues, buffers and listings are freed by their own functions, before or after this. Requests in its queues
/// still complete, and later ones complete as OBJRING_ERROR_CANCELLED. If cleaning up takes over 30 s, this gives
/// OBJRING_ERROR_TIMED_OUT, and the handle is freed all the same.
///
/// Not thread-safe: no other function may be using this handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_client_free(client: *mut ClientHandle) -> Status {
    guard(|| {
        if client.is_null() {
            return Ok(());
        }
        // SAFETY: the header's rules for pointers. The handle is a box, which the caller gives up.
        let owned = unsafe { handle(client).map(|_| Box::from_raw(client)) }?;
        Ok(pollster::block_on(owned.client.close(CLOSE_PATIENCE))?)
    })
}

impl ClientHandle {
    /// The GPU of `OBJRING_GPU(n)`. It is opened at its first use, which blocks.
    pub(crate) fn gpu(&self, memory: u32) -> Result<Option<Gpu>> {
        if memory == OBJRING_HOST {
            return Ok(None);
        }
        let (index, mut gpus) = (memory as usize - 1, lock(&self.gpus));
        if gpus.iter().all(|gpu| gpu.index() != index) {
            gpus.push(Gpu::open(index)?);
        }
        Ok(gpus.iter().find(|gpu| gpu.index() == index).cloned())
    }

    /// Each ring in turn.
    pub(crate) fn next_ring(&self) -> &runtime::Handle {
        let mut rings = self.client.rings();
        rings.nth(self.next_ring.fetch_add(1, Relaxed) % rings.len()).expect("it is below their number")
    }
}

impl Handle for ClientHandle {
    const NAME: &str = "client";

    fn process(&self) -> Process {
        self.process
    }
}

/// # Safety
/// `first` is null or points to `count` pairs, whose pointers are null or point to text.
pub(crate) unsafe fn read_pairs<'a>(first: *const Pair, count: usize, name: &str) -> Result<Vec<(&'a str, &'a str)>> {
    // SAFETY: as the caller promises.
    let read = |pair: &Pair| unsafe {
        let name = text(pair.name, &format!("a name among the {name}"))?;
        Ok((name, text(pair.value, &format!("the value of {name:?}"))?))
    };
    // SAFETY: as the caller promises.
    unsafe { array(first, count, name) }?.iter().map(read).collect()
}

fn configure(settings: Vec<(&str, &str)>) -> Result<ClientBuilder> {
    let (mut builder, mut keys) = (ClientBuilder::from_env(), [None; 3]);
    for (name, value) in settings {
        let plain = name.trim().trim_start_matches("--").to_ascii_lowercase().replace('_', "-");
        match KEY_NAMES.iter().position(|known| *known == plain.trim_start_matches("aws-")) {
            Some(index) => keys[index] = Some(value),
            None => builder = builder.set(name, value)?,
        }
    }
    match keys {
        [None, None, None] => Ok(builder),
        [Some(id), Some(secret), None] => Ok(builder.credentials(Credentials::new(id, secret))),
        [Some(id), Some(secret), Some(token)] => {
            Ok(builder.credentials(Credentials::new(id, secret).session_token(token)))
        }
        _ => Err(Failure::invalid("keys need both of the settings access-key-id and secret-access-key")),
    }
}
