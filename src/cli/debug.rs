//! What `--debug` prints.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Other crates' logs stay off: the credential chain's can hold secrets.
pub fn log_calls() {
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("objring", Level::DEBUG)).init();
}
