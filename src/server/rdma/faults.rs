//! The faults that both dialects answer with.

use crate::server::fault::Fault;

pub fn malformed(header: &str) -> Fault {
    Fault::new(400, "InvalidRdmaRequest", format!("{header} is missing or malformed"))
}

pub fn transfer_failed(cause: impl ToString) -> Fault {
    Fault::new(502, "RdmaTransferFailed", cause.to_string())
}
