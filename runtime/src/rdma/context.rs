//! An open device and its protection domain. They stay open, so that every client shares the pool's registrations.

use super::alarm::Alarms;
use super::fork::{self, Inheritance};
use super::library::Verbs;
use super::sys::*;
use super::{checked, created, lock, set_nonblocking};
use crate::Process;
use crate::fork::PerProcess;
use crate::library::c_text;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

const SOFT_ROCE_VENDOR: u32 = 0xff_ffff;

pub(super) struct Context {
    pub(super) verbs: &'static Verbs,
    pub(super) name: String,
    pub(super) raw: NonNull<ibv_context>,
    pub(super) domain: NonNull<ibv_pd>,
    pub(super) alarms: Alarms,
    /// Soft-RoCE checks an access through a window against the bounds of the region beneath, and not the window's own.
    pub(super) enforces_window_bounds: bool,
    /// How many of a peer's reads one queue pair can serve at once.
    pub(super) reads_served_max: u8,
    /// A forked child shares the kernel's objects with its parent, and must not destroy them.
    pub(super) process: Process,
    pub(super) inheritance: Inheritance,
    /// How many events have said that a port's addresses may be different.
    changes: AtomicU64,
}

// SAFETY: libibverbs is thread-safe, and these objects are never destroyed.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

/// A device that the system has.
pub(super) struct Listed {
    pub(super) name: String,
    raw: *mut ibv_device,
}

pub(super) fn list() -> io::Result<Vec<Listed>> {
    let (verbs, mut count) = (Verbs::get()?, 0);
    // SAFETY: `count` is valid for the write. The list is never freed, which keeps its devices valid.
    let devices = unsafe { (verbs.ibv_get_device_list)(&raw mut count) };
    if devices.is_null() {
        let cause = io::Error::last_os_error();
        return match cause.raw_os_error() {
            // The kernel has no RDMA.
            Some(libc::ENOSYS) => Ok(Vec::new()),
            _ => Err(io::Error::new(cause.kind(), format!("cannot list the RDMA devices: {cause}"))),
        };
    }
    // SAFETY: the list has `count` devices, each with a name.
    let listed = |index: usize| unsafe {
        let raw = *devices.add(index);
        Listed { name: c_text((verbs.ibv_get_device_name)(raw)), raw }
    };
    Ok((0..count as usize).map(listed).collect())
}

impl Context {
    pub(super) fn open(device: &Listed) -> io::Result<&'static Context> {
        static OPEN: PerProcess<Mutex<Vec<&'static Context>>> = PerProcess::new();
        let mut open = lock(OPEN.get());
        if let Some(context) = open.iter().find(|context| context.name == device.name) {
            return Ok(context);
        }
        let verbs = Verbs::get()?;
        // SAFETY: the device comes from a list that is never freed.
        let raw = created(unsafe { (verbs.ibv_open_device)(device.raw) }, "ibv_open_device")?;
        let context = Context::equip(verbs, device, raw).inspect_err(|_| {
            // SAFETY: nothing was made on it, and this is its only pointer.
            unsafe { (verbs.ibv_close_device)(raw.as_ptr()) };
        })?;
        Ok(open.push_mut(Box::leak(Box::new(context))))
    }

    /// The domain is made last, so that a failure leaves only the device to close.
    fn equip(verbs: &'static Verbs, device: &Listed, raw: NonNull<ibv_context>) -> io::Result<Context> {
        let (inheritance, mut attributes) = (fork::protect(verbs)?, ibv_device_attr::default());
        // SAFETY: the context is open, and `attributes` is valid for the write.
        let domain = unsafe {
            checked((verbs.ibv_query_device)(raw.as_ptr(), &raw mut attributes), "ibv_query_device")?;
            set_nonblocking(raw.as_ref().async_fd)?;
            created((verbs.ibv_alloc_pd)(raw.as_ptr()), "ibv_alloc_pd")?
        };
        Ok(Context {
            verbs,
            name: device.name.clone(),
            raw,
            domain,
            alarms: Alarms::default(),
            enforces_window_bounds: attributes.vendor_id != SOFT_ROCE_VENDOR,
            reads_served_max: u8::try_from(attributes.max_qp_rd_atom).unwrap_or(u8::MAX),
            process: Process::current(),
            inheritance,
            changes: AtomicU64::new(0),
        })
    }

    pub(super) fn changes(&self) -> u64 {
        self.changes.load(Ordering::Acquire)
    }

    pub(super) fn note_change(&self) {
        self.changes.fetch_add(1, Ordering::Release);
    }

    pub(super) fn header(&self) -> &ibv_context {
        // SAFETY: the context is never closed, and these fields do not change after it is opened.
        unsafe { self.raw.as_ref() }
    }

    pub(super) fn port(&self, port: u8) -> io::Result<ibv_port_attr> {
        let mut attributes = ibv_port_attr::default();
        // SAFETY: `attributes` is at least as large as the library's structure.
        let status = unsafe { (self.verbs.ibv_query_port)(self.raw.as_ptr(), port, &raw mut attributes) };
        checked(status, "ibv_query_port")?;
        Ok(attributes)
    }

    pub(super) fn port_is_active(&self, port: u8) -> bool {
        self.port(port).is_ok_and(|attributes| attributes.state == IBV_PORT_ACTIVE)
    }

    /// The GID at `index`, unless that entry is empty.
    pub(super) fn gid(&self, port: u8, index: u8) -> Option<ibv_gid_entry> {
        let (mut entry, size) = (ibv_gid_entry::default(), size_of::<ibv_gid_entry>());
        // SAFETY: `entry` is valid for `size` bytes.
        let status = unsafe {
            (self.verbs._ibv_query_gid_ex)(self.raw.as_ptr(), port.into(), index.into(), &raw mut entry, 0, size)
        };
        (status == 0 && entry.gid.raw != [0; 16]).then_some(entry)
    }
}

/// The descriptor on which the device's events arrive.
impl AsFd for Context {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the context is never closed.
        unsafe { BorrowedFd::borrow_raw(self.header().async_fd) }
    }
}
