//! Finding the vendors' libraries. Each file is opened once.

use super::api::{Api, DeviceInfo, GpuVendor, Refusal, Status};
use super::{GpuError, cuda, hip};
use crate::fork::PerProcess;
use crate::library::{LoadError, is_loaded};
use crate::lock;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once};

const VENDORS: [GpuVendor; 2] = [GpuVendor::Cuda, GpuVendor::Hip];
/// Both vendors' codes end near 1,000.
const CODE_MAX: i32 = 1100;

pub(super) struct Library {
    pub(super) vendor: GpuVendor,
    pub(super) api: Box<dyn Api>,
    file: PathBuf,
    /// Asked for at the start, since neither a ring thread nor a stream's callback may call the library.
    error_names: BTreeMap<i32, String>,
    pub(super) exit_handler: Once,
}

/// What this host has of one vendor's.
#[derive(Debug)]
pub struct Survey {
    /// The vendor.
    pub vendor: GpuVendor,
    /// The release that our table of functions follows.
    pub built_for: &'static str,
    /// What was found.
    pub finding: Finding,
}

/// The state of a vendor's library.
#[derive(Debug)]
pub enum Finding {
    /// It could not be loaded, for this reason.
    Absent(String),
    /// It lacks a symbol that we require.
    Incomplete(String),
    /// It has all that we require.
    Loaded {
        /// The name by which it was opened.
        file: PathBuf,
        /// Its version, or `unknown`.
        version: String,
        /// Its GPUs, or why it lists none.
        devices: Result<Vec<DeviceInfo>, GpuError>,
    },
}

/// Looks for each vendor's library and its GPUs. It blocks, and makes no context.
pub fn survey() -> Vec<Survey> {
    let look = |vendor: GpuVendor| {
        let finding = match Library::find(vendor, named_by_variable(vendor).as_deref()) {
            Ok(library) => Finding::Loaded {
                file: library.file.clone(),
                devices: library.count().and_then(|count| (0..count).map(|index| library.describe(index)).collect()),
                version: library.api.version().unwrap_or_else(|_| "unknown".to_owned()),
            },
            Err(LoadError::Absent(reason)) => Finding::Absent(reason),
            Err(LoadError::Incomplete(reason)) => Finding::Incomplete(reason),
        };
        let built_for = if vendor == GpuVendor::Cuda { cuda::BUILT_FOR } else { hip::BUILT_FOR };
        Survey { vendor, built_for, finding }
    };
    VENDORS.map(look).into()
}

fn named_by_variable(vendor: GpuVendor) -> Option<PathBuf> {
    let variable = if vendor == GpuVendor::Cuda { "OBJRING_CUDA_LIBRARY" } else { "OBJRING_HIP_LIBRARY" };
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The first library that has a GPU, and how many it has. If any is named, in code or by a variable, no other is tried.
pub(super) fn choose(named: Option<&(GpuVendor, PathBuf)>) -> Result<(&'static Library, usize), GpuError> {
    let mut candidates: Vec<(GpuVendor, Option<PathBuf>)> = match named {
        Some((vendor, path)) => vec![(*vendor, Some(path.clone()))],
        None => VENDORS.map(|vendor| (vendor, named_by_variable(vendor))).into(),
    };
    if candidates.iter().any(|(_, path)| path.is_some()) {
        candidates.retain(|(_, path)| path.is_some());
    }
    let (mut reasons, mut code) = (Vec::new(), None);
    for (vendor, path) in candidates {
        let reason = match Library::find(vendor, path.as_deref()).map(|library| (library, library.count())) {
            Ok((library, Ok(0))) => format!("{} lists no device", library.file.display()),
            Ok((library, Ok(count))) => return Ok((library, count)),
            Ok((library, Err(error))) => {
                code = code.or(error.code());
                format!("in {}, {error}", library.file.display())
            }
            Err(error) => error.to_string(),
        };
        reasons.push(format!("{vendor}: {reason}"));
    }
    let message = format!("no GPU was found ({})", reasons.join("; "));
    Err(code.map_or_else(|| GpuError::new(&message), |code| GpuError::with_code(message.clone(), code)))
}

impl Library {
    fn find(vendor: GpuVendor, named: Option<&Path>) -> Result<&'static Library, LoadError> {
        if let Some(file) = named {
            return Library::open(vendor, file);
        }
        let files = if vendor == GpuVendor::Cuda { cuda::FILES } else { hip::FILES };
        // An application's pointers and streams mean something only to the release that it has loaded itself.
        let in_use = files.iter().find(|file| is_loaded(file));
        let mut broken = None;
        for file in in_use.into_iter().chain(files) {
            match Library::open(vendor, file.as_ref()) {
                Err(LoadError::Absent(reason)) if reason.contains(&format!("{file}: cannot open shared object")) => {}
                Err(LoadError::Absent(reason)) => broken = broken.or(Some(reason)),
                found => return found,
            }
        }
        Err(LoadError::Absent(broken.unwrap_or_else(|| format!("cannot load {}", files.join(" or ")))))
    }

    fn open(vendor: GpuVendor, file: &Path) -> Result<&'static Library, LoadError> {
        static OPEN: PerProcess<Mutex<Vec<&'static Library>>> = PerProcess::new();
        let mut open = lock(OPEN.get());
        if let Some(library) = open.iter().find(|library| library.vendor == vendor && library.file == file) {
            return Ok(library);
        }
        let api: Box<dyn Api> = match vendor {
            GpuVendor::Cuda => Box::new(cuda::Cuda::load(file)?),
            GpuVendor::Hip => Box::new(hip::Hip::load(file)?),
        };
        let error_names = (1..CODE_MAX).filter_map(|code| Some((code, api.error_name(code)?))).collect();
        let library = Library { vendor, api, file: file.to_owned(), error_names, exit_handler: Once::new() };
        Ok(open.push_mut(Box::leak(Box::new(library))))
    }

    fn count(&self) -> Result<usize, GpuError> {
        self.explain(self.api.initialise().and_then(|()| self.api.count())).map(|count| count.max(0) as usize)
    }

    pub(super) fn describe(&self, index: usize) -> Result<DeviceInfo, GpuError> {
        self.explain(self.api.describe(index as i32))
    }

    pub(super) fn explain<T>(&self, status: Status<T>) -> Result<T, GpuError> {
        status.map_err(|Refusal(call, code)| self.error(&format!("{call} failed"), code))
    }

    pub(super) fn error(&self, what: &str, code: i32) -> GpuError {
        let name = self.error_names.get(&code).map_or("an unknown error", String::as_str);
        GpuError::with_code(format!("{what}: {name} ({} code {code})", self.vendor), code)
    }
}
