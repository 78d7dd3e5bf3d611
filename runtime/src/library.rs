//! Tables of functions from libraries that are opened at run time, and never closed.

use std::fmt;

/// Why a library has no table.
#[derive(Clone, Debug)]
pub(crate) enum LoadError {
    Absent(String),
    /// It lacks a symbol that we require.
    Incomplete(String),
}

/// Declares a table. With `from`, there is one for the process, which `get` opens at its first call.
macro_rules! function_table {
    ($table:ident from $file:literal $functions:tt) => {
        function_table!($table $functions);

        impl $table {
            pub(super) fn loaded() -> &'static Result<$table, $crate::library::LoadError> {
                use $crate::fork::PerProcess;
                use $crate::library::LoadError;
                static TABLE: PerProcess<std::sync::OnceLock<Result<$table, LoadError>>> = PerProcess::new();
                TABLE.get().get_or_init(|| $table::load($file.as_ref()))
            }

            /// The table, or the reason that there is none.
            pub(super) fn get() -> std::io::Result<&'static $table> {
                let unsupported = |reason: String| std::io::Error::new(std::io::ErrorKind::Unsupported, reason);
                $table::loaded().as_ref().map_err(|reason| unsupported(reason.to_string()))
            }
        }
    };
    ($table:ident {
        $(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)*
        $(optional fn $newer:ident($($newer_argument:ty),*) -> $newer_result:ty;)*
    }) => {
        #[allow(non_snake_case)]
        pub(super) struct $table {
            $(pub(super) $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            $(pub(super) $newer: Option<unsafe extern "C" fn($($newer_argument),*) -> $newer_result>,)*
        }

        impl $table {
            pub(super) fn load(file: &std::path::Path) -> Result<$table, $crate::library::LoadError> {
                use $crate::library::LoadError;
                let lacks = |name: &str| LoadError::Incomplete(format!("{} lacks the symbol {name}", file.display()));
                // SAFETY: these vendors' initialisers are sound to run, each type is the one in its header, and the
                // library stays loaded.
                unsafe {
                    let library = libloading::Library::new(file).map_err(|error| LoadError::absent(file, &error))?;
                    let library = std::mem::ManuallyDrop::new(library);
                    Ok($table {
                        $($name: *library.get(stringify!($name)).map_err(|_| lacks(stringify!($name)))?,)*
                        $($newer: library.get(stringify!($newer)).ok().map(|symbol| *symbol),)*
                    })
                }
            }
        }
    };
}

pub(crate) use function_table;

impl LoadError {
    pub(crate) fn absent(file: &std::path::Path, error: &libloading::Error) -> LoadError {
        let cause = std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string);
        LoadError::Absent(format!("cannot load {}: {cause}", file.display()))
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (LoadError::Absent(reason) | LoadError::Incomplete(reason)) = self;
        f.write_str(reason)
    }
}

/// Whether the process has loaded this library already.
pub(crate) fn is_loaded(file: &str) -> bool {
    // SAFETY: with this flag nothing is loaded, so no initialiser runs.
    unsafe { libloading::os::unix::Library::open(Some(file), libc::RTLD_NOLOAD | libc::RTLD_LAZY) }.is_ok()
}

/// # Safety
/// `text` must be a C string that the library keeps alive.
pub(crate) unsafe fn c_text(text: *const std::ffi::c_char) -> String {
    // SAFETY: as the caller promises.
    unsafe { std::ffi::CStr::from_ptr(text) }.to_string_lossy().into_owned()
}
