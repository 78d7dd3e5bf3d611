//! Opens the private protocol modules to the targets in `fuzz/`. No other build has it.

pub mod http {
    pub use crate::protocol::http::*;
}

pub mod rdma {
    pub use crate::protocol::rdma::*;
}

pub mod s3 {
    pub use crate::protocol::s3::*;
}

#[cfg(feature = "safetensors")]
pub mod safetensors {
    pub use crate::safetensors::header::*;
}
