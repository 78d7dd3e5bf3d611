//! The registrations that last as long as a block of memory does.

use crate::lock;
use std::any::Any;
use std::sync::{Arc, Mutex};

/// At most two for each device. Dropping them blocks.
#[derive(Default)]
pub(crate) struct Attachments(Mutex<Vec<(usize, Arc<dyn Any + Send + Sync>)>>);

impl Attachments {
    /// What is attached under `key`. The first caller makes it, while others wait.
    pub(crate) fn get<T: Send + Sync + 'static>(&self, key: usize, make: impl FnOnce() -> Option<T>) -> Option<Arc<T>> {
        let mut attachments = lock(&self.0);
        if let Some((_, found)) = attachments.iter().find(|(found, _)| *found == key) {
            return Arc::clone(found).downcast().ok();
        }
        let made = Arc::new(make()?);
        attachments.push((key, made.clone()));
        Some(made)
    }

    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }
}
