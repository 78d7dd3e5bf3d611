//! A client's settings for its NICs.

use super::ClientBuilder;

#[derive(Clone, Default)]
pub(super) struct NicSettings {
    list: Option<String>,
}

impl ClientBuilder {
    /// The interfaces that carry data: `eth1,eth2`, or with CPUs for each, `eth1:8-21,112-125;eth2:60-73`.
    pub fn nics(mut self, list: impl Into<String>) -> ClientBuilder {
        self.nics.list = Some(list.into());
        self
    }
}
