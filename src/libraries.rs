//! The optional libraries, which are opened at run time.

use objring_runtime::{gpu, rdma};
use std::fmt;

/// The version of objring.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Looks for `verbs`, `rdmacm`, `mlx5`, `CUDA` and `HIP`. It blocks, opens no device and contacts nothing.
///
/// ```
/// for library in objring::libraries() {
///     println!("{library}");
/// }
/// ```
pub fn libraries() -> Vec<Library> {
    let verbs = rdma::survey::survey().into_iter().map(|(name, finding)| Library::of_rdma(name, finding));
    verbs.chain(gpu::survey().into_iter().map(Library::of_gpu)).collect()
}

/// What this host has of one optional library. It displays as one line, with the devices or the reason for a lack.
#[derive(Clone, Debug)]
pub struct Library {
    name: String,
    built_for: &'static str,
    version: Option<String>,
    state: LibraryState,
    detail: String,
}

/// Whether a library can serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LibraryState {
    /// It could not be loaded.
    Absent,
    /// It was found, and lacks a symbol that objring requires.
    Incomplete,
    /// It has all that objring requires, and lists no device.
    NoDevice,
    /// It can be used.
    Ready,
}

impl Library {
    /// Its short name, such as `verbs` or `CUDA`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The release whose interface objring follows. An older one may work too.
    pub fn built_for(&self) -> &str {
        self.built_for
    }

    /// The version that was found, or `unknown` if it states none. An absent or incomplete library has none.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// Whether it can serve.
    pub fn state(&self) -> LibraryState {
        self.state
    }

    fn of_rdma(name: &str, finding: rdma::survey::Finding) -> Library {
        use rdma::survey::{BUILT_FOR, Finding};
        let (version, (state, detail)) = match finding {
            Finding::Absent(reason) => (None, (LibraryState::Absent, reason)),
            Finding::Incomplete(reason) => (None, (LibraryState::Incomplete, reason)),
            Finding::Loaded { version, devices: Some(names) } => (Some(version), with_devices(names)),
            Finding::Loaded { version, devices: None } => (Some(version), (LibraryState::Ready, String::new())),
        };
        Library { name: name.to_owned(), built_for: BUILT_FOR, version, state, detail }
    }

    fn of_gpu(gpu::Survey { vendor, built_for, finding }: gpu::Survey) -> Library {
        use gpu::Finding;
        let (version, (state, detail)) = match finding {
            Finding::Absent(reason) => (None, (LibraryState::Absent, reason)),
            Finding::Incomplete(reason) => (None, (LibraryState::Incomplete, reason)),
            Finding::Loaded { version, devices: Ok(devices), .. } => {
                (Some(version), with_devices(devices.into_iter().map(|device| device.name).collect()))
            }
            Finding::Loaded { version, devices: Err(error), .. } => {
                (Some(version), (LibraryState::NoDevice, error.to_string()))
            }
        };
        Library { name: vendor.to_string(), built_for, version, state, detail }
    }
}

fn with_devices(names: Vec<String>) -> (LibraryState, String) {
    let alike = names.chunk_by(PartialEq::eq).map(|run| match run {
        [name] => name.clone(),
        _ => format!("{} x {}", run.len(), run[0]),
    });
    let state = if names.is_empty() { LibraryState::NoDevice } else { LibraryState::Ready };
    (state, alike.collect::<Vec<_>>().join(", "))
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: built for {}", self.name, self.built_for)?;
        if let Some(version) = &self.version {
            write!(f, ", found {version}")?;
        }
        f.write_str(match self.state {
            LibraryState::Absent => ", absent",
            LibraryState::Incomplete => ", found but incomplete",
            LibraryState::NoDevice => ", no device",
            LibraryState::Ready => "",
        })?;
        if self.detail.is_empty() { Ok(()) } else { write!(f, " ({})", self.detail) }
    }
}
