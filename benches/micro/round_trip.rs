//! From a tokio task to a ring thread and back, with nothing to do there.

use crate::BoxError;
use crate::timer::Timer;
use futures_util::future::try_join_all;
use objring::{Client, Driver};

const TOGETHER: u32 = 256;

pub fn measure(timer: &Timer) -> Result<(), BoxError> {
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // Where io_uring is refused, the first falls back, and its name says so.
    for driver in [Driver::Auto, Driver::Epoll] {
        let client = Client::builder().endpoint("http://127.0.0.1:9").anonymous().threads(1).driver(driver).build()?;
        let ring = client.rings().next().ok_or("the client has no ring thread")?;
        let name = format!("round trip: {}", client.driver().driver());
        let trip = || ring.spawn(async || ());
        timer.time(&format!("{name}, one at a time"), || tokio.block_on(trip()).expect("the ring runs"));
        timer.time_each(&format!("{name}, each of {TOGETHER} at once"), TOGETHER, || {
            tokio.block_on(try_join_all((0..TOGETHER).map(|_| trip()))).expect("the ring runs")
        });
    }
    Ok(())
}
