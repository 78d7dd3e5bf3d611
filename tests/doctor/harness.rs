//! Runs `doctor` on a host whose libraries, sysfs and system calls a test decides, and reads its findings.

use crate::program::{BINARY, isolated};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, SeccompRule};
use serde_json::Value;
use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};
use tempfile::TempDir;

pub const VERBS: &str = "libibverbs.so.1";

/// It starts with no optional library, whatever this machine has.
pub struct Host {
    folder: TempDir,
    /// Shell commands that set up its namespaces. With none, it has this machine's.
    preparations: Vec<String>,
}

impl Host {
    pub fn new() -> Host {
        let host = Host { folder: TempDir::new().unwrap(), preparations: Vec::new() };
        // The loader gives up at an empty file, and does not go on to the system's.
        for library in [VERBS, "librdmacm.so.1", "libmlx5.so.1"] {
            fs::write(host.path(library), "").unwrap();
        }
        host
    }

    /// Runs `command` first, in user, mount and network namespaces of the host's own.
    pub fn after(mut self, command: impl Into<String>) -> Host {
        self.preparations.push(command.into());
        self
    }

    pub fn showing(self, folder: &Path, at: &str) -> Host {
        self.after(format!("mount --bind '{}' {at}", folder.display()))
    }

    /// Compiles C `source` as the library `file`.
    pub fn with_library(self, file: &str, source: &str) -> Host {
        fs::write(self.path("library.c"), source).unwrap();
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-pthread", "library.c", "-o", file, "-I", env!("CARGO_MANIFEST_DIR")]);
        assert!(cc.current_dir(&self.folder).status().unwrap().success());
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = isolated(if self.preparations.is_empty() { program.as_ref() } else { Path::new("unshare") });
        if !self.preparations.is_empty() {
            let script = format!("{} && exec \"$0\" \"$@\"", self.preparations.join(" && "));
            command.env("PATH", "/usr/bin:/bin").args(["-Urmn", "sh", "-c", &script]).arg(program.as_ref());
        }
        command.env("LD_LIBRARY_PATH", self.path("")).current_dir(&self.folder);
        command.env("OBJRING_CUDA_LIBRARY", self.path("no-cuda")).env("OBJRING_HIP_LIBRARY", self.path("no-hip"));
        command
    }

    /// `arguments` are split at spaces.
    pub fn doctor(&self, arguments: &str) -> Command {
        let mut command = self.command(BINARY);
        command.arg("doctor").args(arguments.split_whitespace());
        command
    }

    #[track_caller]
    pub fn examine(&self, arguments: &str) -> Findings {
        examine(&mut self.doctor(arguments))
    }
}

#[derive(Debug)]
pub struct Findings {
    pub lines: Vec<Value>,
    status: Option<i32>,
    stderr: String,
}

#[track_caller]
pub fn examine(doctor: &mut Command) -> Findings {
    let output = doctor.arg("--json").output().unwrap();
    let lines: Vec<Value> =
        str::from_utf8(&output.stdout).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for line in &lines {
        assert_eq!(line["remedy"].is_null(), line["status"] == "ok", "{line}");
    }
    Findings { lines, status: output.status.code(), stderr: String::from_utf8(output.stderr).unwrap() }
}

impl Findings {
    /// One finding of `check` has this status, and all of `words` in its detail and remedy.
    #[track_caller]
    pub fn has(&self, check: &str, status: &str, words: &[&str]) -> &Findings {
        let fits = |line: &&Value| {
            let text = format!("{} {}", line["detail"], line["remedy"]);
            line["status"] == status && words.iter().all(|word| text.contains(word))
        };
        assert!(self.of(check).iter().any(fits), "no {status} with {words:?} in {:#?} {}", self.of(check), self.stderr);
        self
    }

    pub fn of(&self, check: &str) -> Vec<&Value> {
        self.lines.iter().filter(|line| line["check"] == check).collect()
    }

    #[track_caller]
    pub fn passed(&self) -> &Findings {
        assert_eq!((self.status, &*self.stderr), (Some(0), ""), "{:#?}", self.lines);
        self
    }

    /// That status, and a verdict that names exactly `checks`.
    #[track_caller]
    pub fn failed(&self, status: i32, checks: &str) -> &Findings {
        let verdict = self.stderr.split_once(" is not ready: ").map(|(_, checks)| checks.trim_end());
        assert_eq!((self.status, verdict), (Some(status), Some(checks)), "{self:#?}");
        self
    }
}

/// Runs the command under a seccomp filter, on top of any that it has.
pub fn filter(
    command: &mut Command,
    rules: BTreeMap<i64, Vec<SeccompRule>>,
    matched: SeccompAction,
    rest: SeccompAction,
) {
    let filter = SeccompFilter::new(rules, rest, matched, std::env::consts::ARCH.try_into().unwrap());
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    // SAFETY: applying a compiled filter makes two system calls and allocates nothing.
    unsafe { command.pre_exec(move || seccompiler::apply_filter(&program).map_err(|_| io::Error::last_os_error())) };
}

pub fn refusing(mut command: Command, calls: &[i64], errno: i32) -> Command {
    let rules = calls.iter().map(|&call| (call, Vec::new())).collect();
    filter(&mut command, rules, SeccompAction::Errno(errno as u32), SeccompAction::Allow);
    command
}
