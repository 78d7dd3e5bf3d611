//! The region that is tried first. It may have to be looked up, which waits for the first request.

use super::refreshed::Refreshed;
use std::sync::{Arc, OnceLock};

#[derive(Clone)]
pub(crate) struct FirstRegion(Arc<State>);

struct State {
    /// Stands until the lookup has given a region, and if it gives none.
    assumed: String,
    lookup: Option<Refreshed<Option<String>>>,
    found: OnceLock<Option<String>>,
}

impl FirstRegion {
    pub(crate) fn stated(name: String) -> FirstRegion {
        FirstRegion(Arc::new(State { assumed: name, lookup: None, found: OnceLock::new() }))
    }

    /// `lookup` is called once, on a helper thread.
    #[cfg(feature = "aws-config")]
    pub(crate) fn looked_up(assumed: String, lookup: impl Fn() -> Option<String> + Send + Sync + 'static) -> Self {
        let load = move || Ok(super::refreshed::Loaded { value: lookup(), refresh_at: None, expires_at: None });
        let lookup = Some(Refreshed::new(crate::ErrorKind::Credentials, load));
        FirstRegion(Arc::new(State { assumed, lookup, found: OnceLock::new() }))
    }

    /// Waits for the lookup, if there is one and it has not ended.
    pub(crate) async fn settle(&self) -> &str {
        if let Some(lookup) = self.0.lookup.as_ref().filter(|_| self.0.found.get().is_none()) {
            let found = Box::pin(lookup.get()).await;
            self.0.found.get_or_init(|| found.ok().and_then(|found| Option::clone(&found)));
        }
        self.name()
    }

    pub(crate) fn name(&self) -> &str {
        self.0.found.get().and_then(Option::as_deref).unwrap_or(&self.0.assumed)
    }
}
