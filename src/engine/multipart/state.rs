//! The states of an upload's parts, and the loop that follows them. No socket and no clock is needed.

use crate::engine::pipeline::{Pipeline, RunningPart};
use crate::engine::scheduler::RequestPermit;
use crate::protocol::s3::multipart::PARTS_MAX;
use crate::{Error, Result};
use futures_util::future::Either;
use std::future::pending;
use std::pin::pin;

enum Parts<T> {
    /// The source has more.
    Sending { launched: u32, sent: Vec<T> },
    /// The last is under way, or has been sent.
    Draining { launched: u32, sent: Vec<T> },
}

enum Step {
    /// Take the part with this number from the source.
    Launch(u32),
    Wait,
    Finish,
}

impl<T> Parts<T> {
    fn step(&self, running_max: usize) -> Step {
        match self {
            Parts::Sending { launched, sent } if *launched as usize - sent.len() < running_max => {
                Step::Launch(launched + 1)
            }
            Parts::Draining { launched, sent } if *launched as usize == sent.len() => Step::Finish,
            _ => Step::Wait,
        }
    }

    fn sent(&mut self) -> &mut Vec<T> {
        let (Parts::Sending { sent, .. } | Parts::Draining { sent, .. }) = self;
        sent
    }

    fn launched(&mut self, launched: u32, is_last: bool) {
        let sent = std::mem::take(self.sent());
        *self = if is_last { Parts::Draining { launched, sent } } else { Parts::Sending { launched, sent } };
    }
}

/// Launches each part that `next` gives, up to the one that it calls the last, and gives their results in any order.
pub(in crate::engine) async fn send_parts<'a, P, T>(
    mut pipeline: Pipeline<'a, T>,
    running_max: usize,
    mut next: impl AsyncFnMut() -> Result<(P, bool)>,
    mut launch: impl AsyncFnMut(u32, P, RequestPermit) -> RunningPart<'a, T>,
) -> Result<Vec<T>> {
    let mut parts = Parts::Sending { launched: 0, sent: Vec::new() };
    loop {
        match parts.step(running_max) {
            Step::Launch(number) => {
                let (part, is_last) = pipeline.beside(next(), |sent| parts.sent().push(sent)).await??;
                if number > PARTS_MAX {
                    let remedy = "give its expected size, or larger parts";
                    return Err(Error::limit(format!("the upload is over the limit of 10,000 parts: {remedy}")));
                }
                let grant = pipeline.grant(None, |sent| parts.sent().push(sent)).await?;
                let launching = launch(number, part, grant.expect("only read-ahead is declined").request);
                let running = pipeline.beside(launching, |sent| parts.sent().push(sent)).await?;
                pipeline.push(running);
                parts.launched(number, is_last);
            }
            Step::Wait => {
                if let Either::Left(sent) = pipeline.next_or(pin!(pending::<()>())).await? {
                    parts.sent().push(sent);
                }
            }
            Step::Finish => return Ok(std::mem::take(parts.sent())),
        }
    }
}
