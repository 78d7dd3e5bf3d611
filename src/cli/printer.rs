//! Prints results from a thread of its own, so that a reader that has stopped cannot keep a signal from being heard.

use crate::failure::{Failure, Outcome};
use crate::output;
use crate::progress::Progress;
use crate::threads::Helper;
use std::io::{self, IsTerminal};
use tokio::sync::mpsc;

const LINES_QUEUED_MAX: usize = 1024;

pub struct Printer(mpsc::Sender<String>);

impl Printer {
    /// The task ends at the first write that fails, or once the printer is dropped and all is written.
    pub fn start(progress: Progress) -> Outcome<(Printer, impl Future<Output = Outcome> + Unpin)> {
        let (lines, mut queued) = mpsc::channel::<String>(LINES_QUEUED_MAX);
        let task = Helper::start("objring-print")?.run(move || {
            let (shares_screen, mut batch) = (io::stdout().is_terminal(), Vec::new());
            while queued.blocking_recv_many(&mut batch, LINES_QUEUED_MAX) > 0 {
                let text: String = batch.drain(..).collect();
                if shares_screen { progress.above(|| output::print(&text)) } else { output::print(&text) }?;
            }
            Ok(())
        });
        Ok((Printer(lines), task))
    }

    /// If this fails, the task has the reason.
    pub async fn print(&self, line: String) -> Outcome {
        self.0.send(line).await.map_err(|_| Failure::Silent)
    }
}
