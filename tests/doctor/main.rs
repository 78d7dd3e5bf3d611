//! `doctor` on each lack that it names, `get-version`, and the files of examples/cluster.

#[path = "../support/gpu/mod.rs"]
mod gpu;
#[path = "../support/program.rs"]
mod program;
#[path = "../support/mod.rs"]
mod support;
#[path = "../../runtime/tests/support/sysfs.rs"]
mod sysfs;

mod calling;
mod endpoint;
mod gpus;
mod harness;
mod job;
mod kernel;
mod nics;
mod profile;
mod verbs;
mod versions;
