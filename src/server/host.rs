//! What all of a server's connections share.

use super::imitation::Imitation;
use super::log::Log;
use super::script::Script;
use super::service::Service;
use std::time::Duration;

pub struct Host {
    pub service: Service,
    pub imitation: Imitation,
    pub script: Script,
    pub log: Option<Log>,
    /// The longest wait for a whole head, and the longest silence within a body or a reply.
    pub patience: Duration,
}
