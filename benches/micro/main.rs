//! The fixed costs of a request, each by itself: `cargo bench --bench micro [WORD]`.

// The protocol folders are private to the library, so they are compiled again here, and little of them is called.
#[allow(dead_code)]
#[path = "../../src/error.rs"]
mod error;
#[allow(dead_code)]
#[path = "../../src/location.rs"]
mod location;
#[allow(dead_code, unused_imports)]
#[path = "../../src/protocol/mod.rs"]
mod protocol;

mod framing;
mod round_trip;
mod signing;
mod timer;
mod tokens;

use error::{BoxError, Error, ErrorKind, Result};
use location::{IntoLocation, Location};

fn main() -> Result<(), BoxError> {
    let timer = timer::Timer::from_arguments();
    signing::measure(&timer)?;
    framing::measure(&timer);
    tokens::measure(&timer);
    round_trip::measure(&timer)
}
