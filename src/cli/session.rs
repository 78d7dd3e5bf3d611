//! What surrounds every command that uses a client: its output, signals, and cleaning up at the end.

use crate::debug::{self, Peaks};
use crate::failure::{Failure, Outcome};
use crate::hopeless::Judge;
use crate::options::{Globals, start_client};
use crate::output;
use crate::printer::Printer;
use crate::progress::Progress;
use crate::signals::Signals;
use objring::Client;
use serde_json::Value;
use std::cell::Cell;
use std::fmt::Display;
use std::time::Duration;
use tokio::time::{sleep, timeout};

const SAMPLE_PERIOD: Duration = Duration::from_millis(50);
/// How long an interrupted command waits for a reader to take its last results.
const LAST_LINES_PATIENCE: Duration = Duration::from_millis(500);

pub struct Session<'a> {
    pub client: &'a Client,
    pub globals: &'a Globals,
    pub progress: &'a Progress,
    printer: Printer,
    any_failed: Cell<bool>,
    lost_results: Cell<bool>,
    pub judge: Judge,
}

/// Runs `command` until it ends or a signal comes, and then until the client has cleaned up after it.
pub fn run(globals: &Globals, command: impl AsyncFnOnce(&Session<'_>) -> Outcome) -> Outcome {
    let client = start_client(globals.client_builder())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(supervise(&client, globals, command))
}

impl Session<'_> {
    /// Prints a result in the form that was asked for.
    pub async fn print(&self, text: impl Display, json: impl FnOnce() -> Value) -> Outcome {
        if self.globals.json { self.print_json(&json()).await } else { self.print_text(text).await }
    }

    pub async fn print_text(&self, text: impl Display) -> Outcome {
        self.printer.print(output::text_line(text)).await
    }

    pub async fn print_json(&self, fields: &Value) -> Outcome {
        self.printer.print(output::json_line(fields)).await
    }

    /// As [`Session::print`]. `--quiet` leaves out only text, since whoever adds `--json` wants the lines.
    pub async fn print_unless(&self, quiet: bool, text: impl Display, json: impl FnOnce() -> Value) -> Outcome {
        if quiet && !self.globals.json {
            return Ok(());
        }
        // These lines only tell of the work, which is not left half done for want of a place for them.
        if output::check_open().is_err() {
            self.lost_results.set(true);
            return Ok(());
        }
        self.print(text, json).await
    }

    pub fn note(&self, text: impl Display) {
        self.progress.above(|| output::note(text));
    }

    /// Reports one failure among many objects. The command goes on and ends with status 1, unless the rest would fail
    /// alike.
    pub async fn carry_on_after(&self, failure: Failure) -> Outcome {
        if self.judge.is_hopeless(&failure, self.globals).await {
            let message = failure.message().unwrap_or_default();
            return Err(Failure::failed(format!("{message}; stopped, since the rest would fail too")));
        }
        self.any_failed.set(true);
        self.progress.above(|| output::report(failure));
        // A long run of failures that wait for nothing must still let a signal in.
        tokio::task::coop::consume_budget().await;
        Ok(())
    }

    fn verdict(&self) -> Outcome {
        match (self.lost_results.get(), self.any_failed.get()) {
            (true, _) => output::check_open(),
            (false, true) => Err(Failure::Silent),
            (false, false) => Ok(()),
        }
    }
}

async fn supervise(client: &Client, globals: &Globals, command: impl AsyncFnOnce(&Session<'_>) -> Outcome) -> Outcome {
    let mut signals = Signals::catch()?;
    let (progress, mut peaks) = (Progress::hidden(), Peaks::default());
    let (printer, mut printing) = Printer::start(progress.clone())?;
    let work = async {
        let (any_failed, lost_results, judge) = Default::default();
        let session = Session { client, globals, progress: &progress, printer, any_failed, lost_results, judge };
        let outcome = command(&session).await.and_then(|()| session.verdict());
        drop(session);
        (&mut printing).await.and(outcome)
    };
    let (outcome, interrupted) = tokio::select! {
        biased;
        signal = signals.next() => (Err(Failure::failed(format!("stopped by {signal}"))), true),
        outcome = work => (outcome, false),
        () = watch(client, &progress, &mut peaks) => unreachable!("it watches for ever"),
    };
    progress.clear();

    let clean_up = async {
        client.idle().await;
        if interrupted {
            let _ = timeout(LAST_LINES_PATIENCE, printing).await;
        }
    };
    tokio::select! {
        () = clean_up => {}
        () = exit_on_second_signal(signals, interrupted) => {}
    }
    if globals.debug {
        debug::print_snapshot(&client.snapshot(), &peaks);
    }
    outcome
}

async fn watch(client: &Client, progress: &Progress, peaks: &mut Peaks) {
    loop {
        sleep(SAMPLE_PERIOD).await;
        let now = client.snapshot();
        progress.update(&now);
        peaks.sample(&now);
    }
}

async fn exit_on_second_signal(mut signals: Signals, had_first: bool) {
    if !had_first {
        signals.next().await;
    }
    let signal = signals.next().await;
    output::note(format_args!("stopped at once by {signal}: an open upload or a temporary file may be left"));
    std::process::exit(1);
}
