//! A listing in progress. It keeps the server's own token, as some servers cannot go on from a key.

use crate::boundary::{
    Failure, Growable, Handle, Record, Result, create, guard, handle, optional_text, set_fields, text,
};
use crate::client::ClientHandle;
use crate::completion::{Outcome, unix_seconds};
use crate::status::Status::{self, OBJRING_ERROR_BUSY};
use objring::runtime::Process;
use objring::{Control, Error, ListEntry, Location, Results};
use std::ffi::c_char;
use std::mem::offset_of;
use std::sync::Arc;
use tokio::sync::{Mutex, OwnedMutexGuard};

const PAGE_MAX_ENTRIES: usize = 1000;

/// The keys below a prefix, a page of up to 1,000 at a time.
pub struct ListingHandle {
    /// A request holds the lock from its submission until its page is whole.
    state: Arc<Mutex<State>>,
    control: Control,
    process: Process,
}

/// An object or a common prefix. Start from OBJRING_ENTRY_INIT. Its text lasts until the listing is next submitted, or
/// is freed.
#[repr(C)]
pub struct Entry {
    /// sizeof(objring_entry).
    pub struct_size: usize,
    /// The whole key or prefix.
    pub key: *const c_char,
    /// The bytes in `key`. That is more than its strlen if the key itself holds a NUL.
    pub key_length: usize,
    /// The object's size.
    pub size: u64,
    /// Whether it stands for all keys that start so, up to the delimiter.
    pub is_prefix: bool,
    /// The object's time, in seconds since 1970, or zero.
    pub last_modified: i64,
    /// The object's ETag, or "".
    pub etag: *const c_char,
}

// SAFETY: it starts with its size, and is never read.
unsafe impl Growable for Entry {
    const NAME: &str = "objring_entry";
    const MIN_BYTES: usize = offset_of!(Entry, last_modified);
}

/// The right to fetch the next page.
pub(crate) struct Page(OwnedMutexGuard<State>);

struct State {
    /// An error stays, so that it is never taken for the end.
    rest: std::result::Result<Option<Results<'static, ListEntry>>, Error>,
    page: Vec<Stored>,
}

/// The text ends in a NUL.
struct Stored {
    entry: ListEntry,
    key: String,
    etag: String,
}

/// Prepares to list the keys that start with `prefix`, and contacts nothing. Each OBJRING_LIST request fetches a page.
///
/// With a `delimiter`, keys that have it after the prefix are rolled up, as folders are. Keys up to `start_after` are
/// left out. Each of the three may be NULL. Once a request has failed or been cancelled, so do all later ones.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_listing_new(
    client: *mut ClientHandle,
    bucket: *const c_char,
    prefix: *const c_char,
    delimiter: *const c_char,
    start_after: *const c_char,
    listing: *mut *mut ListingHandle,
) -> Status {
    // SAFETY: the header's rules for pointers.
    guard(|| unsafe {
        create(listing, || {
            let (client, control) = (handle(client)?, Control::new());
            let or_empty = |pointer, name| optional_text(pointer, name).map(Option::unwrap_or_default);
            let list = client.client.list(Location::new(text(bucket, "bucket")?, or_empty(prefix, "prefix")?)?);
            let list =
                list.delimiter(or_empty(delimiter, "delimiter")?).start_after(or_empty(start_after, "start_after")?);
            let state = State { rest: Ok(Some(list.control(&control).stream())), page: Vec::new() };
            Ok(ListingHandle { state: Arc::new(Mutex::new(state)), control, process: client.process() })
        })
    })
}

/// Gives an entry of the page that was fetched last. `index` is below that completion's `entry_count`.
///
/// While a page is being fetched, this and a second request give OBJRING_ERROR_BUSY.
///
/// Not thread-safe: one thread at a time may use a listing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_listing_entry(listing: *mut ListingHandle, index: usize, entry: *mut Entry) -> Status {
    guard(|| {
        // SAFETY: the header's rules for pointers.
        let (state, record) = unsafe { (handle(listing)?.lock()?, Record::new(entry)?) };
        let beyond = || Failure::invalid(format!("there is no entry {index} in a page of {}", state.page.len()));
        let Stored { entry, key, etag } = state.page.get(index).ok_or_else(beyond)?;
        record.begin();
        set_fields!(
            record,
            Entry {
                key: key.as_ptr().cast(),
                key_length: entry.key().len(),
                size: entry.size(),
                is_prefix: entry.is_prefix(),
                last_modified: unix_seconds(entry.last_modified()),
                etag: etag.as_ptr().cast(),
            }
        );
        Ok(())
    })
}

/// Frees a listing, at its end or before. A request that is fetching a page still completes.
///
/// Not thread-safe: no other function may be using this handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_listing_free(listing: *mut ListingHandle) -> Status {
    // SAFETY: the header's rules for pointers. The handle is a box, which the caller gives up.
    guard(|| if listing.is_null() { Ok(()) } else { unsafe { handle(listing).map(|_| drop(Box::from_raw(listing))) } })
}

impl ListingHandle {
    pub(crate) fn next_page(&self) -> Result<(Page, Control)> {
        Ok((Page(self.lock()?), self.control.clone()))
    }

    fn lock(&self) -> Result<OwnedMutexGuard<State>> {
        let busy = |_| Failure::new(OBJRING_ERROR_BUSY, "a request is fetching a page of this listing");
        Arc::clone(&self.state).try_lock_owned().map_err(busy)
    }
}

impl Handle for ListingHandle {
    const NAME: &str = "listing";

    fn process(&self) -> Process {
        self.process
    }
}

impl Page {
    pub(crate) async fn fetch(mut self) -> Outcome {
        let State { rest, page } = &mut *self.0;
        page.clear();
        while let Ok(Some(entries)) = rest
            && page.len() < PAGE_MAX_ENTRIES
        {
            match entries.next().await {
                Some(Ok(entry)) => {
                    let (key, etag) = (format!("{}\0", entry.key()), format!("{}\0", entry.etag().unwrap_or_default()));
                    page.push(Stored { entry, key, etag });
                }
                Some(Err(error)) => *rest = Err(error),
                None => *rest = Ok(None),
            }
        }
        if let Err(error) = rest {
            page.clear();
            return Outcome::failed(error.clone());
        }
        let mut outcome = Outcome::default();
        outcome.entry_count = page.len() as u64;
        outcome
    }
}
