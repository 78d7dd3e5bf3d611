//! What went wrong on a GPU.

use crate::TaskError;
use std::fmt;

/// A failure of a GPU, of its library, or of finding either.
#[derive(Clone, Debug)]
pub struct GpuError {
    message: String,
    code: Option<i32>,
}

impl GpuError {
    pub(super) fn new(message: impl Into<String>) -> GpuError {
        GpuError { message: message.into(), code: None }
    }

    pub(super) fn with_code(message: String, code: i32) -> GpuError {
        GpuError { message, code: Some(code) }
    }

    /// The vendor's own code, a `CUresult` or a `hipError_t`, if its library gave one.
    pub fn code(&self) -> Option<i32> {
        self.code
    }
}

impl From<TaskError> for GpuError {
    fn from(error: TaskError) -> GpuError {
        GpuError::new(match error {
            TaskError::Stopped | TaskError::NoThread => "a thread that serves the GPU has stopped",
            TaskError::Forked => "this process is a fork, and the GPU belongs to its parent",
        })
    }
}

impl fmt::Display for GpuError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for GpuError {}
