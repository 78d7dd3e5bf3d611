//! Keeps a cancel waiting while an upload's host memory is in use, unless a NIC keeps that memory for good.

use super::activity::Active;
use super::control::Control;
use bytes::Bytes;
use std::sync::{Arc, Mutex, PoisonError, Weak};

type Slot = Mutex<Option<Active>>;

/// One call's. Its stand-ins share a slot, which goes with the last of them.
pub(crate) struct SourceHold {
    control: Control,
    slot: Mutex<Weak<Slot>>,
}

struct Watched(Bytes, #[expect(dead_code, reason = "it is only held")] Arc<Slot>);

impl SourceHold {
    pub(super) fn new(control: Control) -> Arc<SourceHold> {
        Arc::new(SourceHold { control, slot: Mutex::default() })
    }

    /// A stand-in for `bytes`.
    pub(super) fn watch(&self, bytes: Bytes) -> Bytes {
        let mut current = self.slot.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = current.upgrade().unwrap_or_else(|| Arc::new(Mutex::new(Some(self.control.active()))));
        *current = Arc::downgrade(&slot);
        Bytes::from_owner(Watched(bytes, slot))
    }

    /// A stand-in has been leaked, and so would never let go.
    pub(crate) fn give_up(&self) {
        let slot = std::mem::take(&mut *self.slot.lock().unwrap_or_else(PoisonError::into_inner)).upgrade();
        drop(slot.and_then(|slot| slot.lock().unwrap_or_else(PoisonError::into_inner).take()));
    }
}

impl AsRef<[u8]> for Watched {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
