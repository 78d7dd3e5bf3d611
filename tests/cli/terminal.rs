//! The progress bar. Every other test checks that a pipe gets none.

use crate::harness::{World, finish};
use crate::support::content::object;
use crate::support::on_both_drivers;
use crate::support::scripted::{Scripted, head};
use objring::Driver;
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, FromRawFd};
use std::time::Duration;

on_both_drivers!(a_terminal_gets_a_bar_unless_quiet);

/// The end that shows what was written, and the end that a program writes to.
fn pseudo_terminal() -> (File, File) {
    let screen = File::options().read(true).write(true).open("/dev/ptmx").unwrap();
    let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
    // SAFETY: `screen` is open, and the descriptor that the ioctl makes has no other owner.
    unsafe {
        assert_eq!(libc::unlockpt(screen.as_raw_fd()), 0);
        let device = libc::ioctl(screen.as_raw_fd(), libc::TIOCGPTPEER, flags);
        assert!(device >= 0);
        (screen, File::from_raw_fd(device))
    }
}

async fn shown_by(world: &World, line: &str) -> String {
    let (mut screen, device) = pseudo_terminal();
    let child = world.command(line).env("TERM", "xterm").stderr(device).spawn().unwrap();
    let reading = tokio::task::spawn_blocking(move || {
        let mut shown = Vec::new();
        // A terminal ends with an error, once its other end is closed.
        let _ = screen.read_to_end(&mut shown);
        String::from_utf8(shown).unwrap()
    });
    assert_eq!(finish(child).await.succeeded().json().len(), 1);
    reading.await.unwrap()
}

async fn a_terminal_gets_a_bar_unless_quiet(driver: Driver) {
    let server = Scripted::start(|request, peer| {
        // With no ETag, the parts are read one after another from this reply.
        peer.send(head(200, &[("Content-Length", "8192")]))?;
        for _ in 0..if request.method == "GET" { 2 } else { 0 } {
            std::thread::sleep(Duration::from_millis(700));
            peer.send(object(1, 4096))?;
        }
        Ok(())
    });
    let world = World::against(driver, &server);
    let shown = shown_by(&world, "cp s3://test/key out --json --part-size 4K").await;
    assert!(shown.contains("4.00 KiB of 8.00 KiB"), "{shown:?}");
    assert!(shown.ends_with("\x1b[2K"), "the bar is not cleared: {shown:?}");
    assert_eq!(shown_by(&world, "cp s3://test/key out --json --quiet").await, "");
}
