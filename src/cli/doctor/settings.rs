//! Whether a client starts with these options, and with what limits.

use super::finding::Finding;
use crate::options::Globals;
use indicatif::BinaryBytes;
use objring::{ClientBuilder, Driver, Error, ErrorKind, TransportChoice};

/// A failure of this check is a wrong call, as it is for every other command.
pub const CHECK: &str = "settings";

/// The driver and RDMA have checks of their own, so their lack must not stop this client.
pub fn tolerant_builder(globals: &Globals) -> ClientBuilder {
    let driver = if globals.driver() == Driver::Epoll { Driver::Epoll } else { Driver::Auto };
    globals.client_builder().driver(driver).transport(TransportChoice::Tcp)
}

pub fn check(globals: &Globals) -> Finding {
    // Building sends nothing. With no endpoint named, a plain one keeps the host's certificates out of it.
    let endpoint = globals.endpoint_url.as_deref().unwrap_or("http://localhost");
    let client = match tolerant_builder(globals).endpoint(endpoint).anonymous().build() {
        Ok(client) => client,
        Err(error) => return refused(&error),
    };
    let (threads, driver, now) = (client.rings().len(), client.driver().driver(), client.snapshot());
    let (memory, part) = (BinaryBytes(now.memory_limit), BinaryBytes(client.part_size()));
    let limits = format!("{} requests under way, parts of {part}, at most {memory} held", now.window_limit);
    let places: String = now.nics.iter().map(|nic| format!("; {} on CPUs {}", nic.name, nic.cpus)).collect();
    Finding::ok(CHECK, format!("ring threads: {threads} on {driver}; {limits}{places}"))
}

pub fn refused(error: &Error) -> Finding {
    match error.kind() {
        ErrorKind::InvalidInput => Finding::fail(CHECK, error, "correct that option, AWS_ variable or profile"),
        _ => Finding::fail("client", error, "look at the limits above: no command can start until this is put right"),
    }
}
