//! A child process that outlives neither its handle nor this process.
//!
//! It stays in our process group, so that it can ask for a password on the terminal. Whatever it has started is
//! therefore found through `/proc`.

use rustix::process::{Pid, Signal, getpid, getppid, kill_process, set_parent_process_death_signal};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, ChildStdout, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::{fs, io};

/// Bounds the search among processes that start others as fast as they are found.
const FAMILY_MAX: usize = 1024;

/// The ids of a parent and its child, or 0. A fork inherits this list, so it has no lock, and names the parent.
static RUNNING: [AtomicU64; 256] = [const { AtomicU64::new(0) }; 256];
static EXIT_IS_WATCHED: AtomicBool = AtomicBool::new(false);

/// A running command. Dropping it, or `exit`, kills it with all that it has started.
///
/// If this process dies by a signal, or the thread that spawned the command ends, the command alone is killed.
pub struct Tethered {
    child: Child,
    /// Its place in the list. Without one, `exit` is like a signal.
    place: Option<&'static AtomicU64>,
}

impl Tethered {
    /// Starts `command`.
    pub fn spawn(mut command: Command) -> io::Result<Tethered> {
        if !EXIT_IS_WATCHED.swap(true, SeqCst) {
            // SAFETY: the handler is a plain function that does not unwind.
            unsafe { libc::atexit(kill_all) };
        }
        let parent = getpid();
        let tie = move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            // The parent may have died before that call.
            if getppid() == Some(parent) { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
        };
        // SAFETY: between fork and exec, `tie` makes two system calls, and neither allocates nor locks.
        let child = unsafe { command.pre_exec(tie) }.spawn()?;
        let ids = u64::from(std::process::id()) << 32 | u64::from(child.id());
        let place = RUNNING.iter().find(|place| place.compare_exchange(0, ids, SeqCst, SeqCst).is_ok());
        Ok(Tethered { child, place })
    }

    /// Its standard output and standard error, if both are pipes.
    pub fn take_pipes(&mut self) -> Option<(ChildStdout, ChildStderr)> {
        self.child.stdout.take().zip(self.child.stderr.take())
    }

    /// How it ended, if it has. What it started is then left alone: that may be an agent which is meant to stay.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        let status = self.child.try_wait();
        if !matches!(status, Ok(None)) {
            self.leave_list();
        }
        status
    }

    fn leave_list(&mut self) {
        self.place.take().inspect(|place| place.store(0, SeqCst));
    }
}

impl Drop for Tethered {
    fn drop(&mut self) {
        if matches!(self.try_wait(), Ok(None)) {
            let killed = kill_family(Pid::from_child(&self.child));
            self.leave_list();
            // One that has become another user refuses the signal, and might never end.
            if killed {
                let _ = self.child.wait();
            }
        }
    }
}

extern "C" fn kill_all() {
    let ours = RUNNING.iter().map(|place| place.load(SeqCst)).filter(|ids| (ids >> 32) as u32 == std::process::id());
    for child in ours.filter_map(|ids| Pid::from_raw(ids as i32)) {
        kill_family(child);
    }
}

/// Each is stopped before its children are listed, so that it can neither start more nor free their ids for reuse.
fn kill_family(head: Pid) -> bool {
    let (mut family, mut stopped) = (vec![head], 0);
    while let Some(&member) = family.get(stopped).filter(|_| stopped < FAMILY_MAX) {
        if kill_process(member, Signal::STOP).is_ok() {
            family.extend(children(member));
        }
        stopped += 1;
    }
    for &member in family[1..].iter().rev() {
        let _ = kill_process(member, Signal::KILL);
    }
    kill_process(head, Signal::KILL).is_ok()
}

fn children(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{}/task", parent.as_raw_nonzero())).into_iter().flatten().flatten();
    let ids: String = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    ids.split_whitespace().filter_map(|id| Pid::from_raw(id.parse::<u32>().ok()?.try_into().ok()?)).collect()
}
