//! The ring threads and memory limit that a process's `object_store` stores share. They end with the last of those.

use super::Client;
use super::builder::ClientBuilder;
use crate::Result;
use crate::engine::job::Engine;
use arc_swap::ArcSwapOption;
use objring_runtime::Process;
use std::sync::{Arc, Weak};

/// Under no lock, which a forked child could inherit held.
static SHARED: ArcSwapOption<(Process, Weak<Engine>)> = ArcSwapOption::const_empty();

impl ClientBuilder {
    /// Builds a tenant of the process's threads, unless a setting asks for threads or limits of its own.
    pub(crate) fn build_on_shared_threads(self) -> Result<Client> {
        if self.chooses_its_threads() {
            return self.build();
        }
        loop {
            let seen = SHARED.load_full();
            let ours = seen.as_deref().filter(|(process, _)| !process.has_forked());
            if let Some(engine) = ours.and_then(|(_, engine)| engine.upgrade()) {
                return ClientBuilder { shared: Some(engine), ..self }.build();
            }
            let first = self.clone().build()?;
            let offered = Arc::new((Process::current(), Arc::downgrade(&first.tenant.engine)));
            let replaced = SHARED.compare_and_swap(&seen, Some(offered));
            // Otherwise another thread was quicker, and this client gives way to a tenant of that one.
            if replaced.as_ref().map(Arc::as_ptr) == seen.as_ref().map(Arc::as_ptr) {
                return Ok(first);
            }
        }
    }

    /// The first client's concurrency and bandwidth would bind every later one, so they count too.
    fn chooses_its_threads(&self) -> bool {
        self.shared.is_some()
            || self.threads.or(self.connections).or(self.concurrency).is_some()
            || self.memory_limit.or(self.nics.max_bandwidth).is_some()
            || self.driver.is_some()
            || self.self_tuning.is_some()
            || self.nics.concerns_threads()
    }
}
