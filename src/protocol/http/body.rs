//! Body framing. It never sees body bytes, so that they can go straight from the socket to their destination.
//!
//! The caller alternates: while [`Framing::data_ahead`] is above zero, move up to that many bytes and report them
//! with [`Framing::took`]; otherwise feed input to [`Framing::skip`]. It keeps no input, so any split works alike.

use super::HEAD_MAX_BYTES;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Framing {
    state: State,
    /// Framing bytes since the last data, which bounds chunk extensions and trailers.
    overhead: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Length(u64),
    UntilClose,
    ChunkSize(Option<u64>),
    /// Past the digits, where only white space may come before an extension.
    ChunkSizeEnd(u64),
    ChunkExtension(u64),
    ChunkSizeLf(u64),
    ChunkData(u64),
    ChunkDataCr,
    ChunkDataLf,
    TrailerStart,
    Trailer,
    TrailerLf,
    FinalLf,
    Done,
}

impl Framing {
    pub fn length(bytes: u64) -> Framing {
        Framing::at(if bytes == 0 { State::Done } else { State::Length(bytes) })
    }

    pub fn chunked() -> Framing {
        Framing::at(State::ChunkSize(None))
    }

    pub fn until_close() -> Framing {
        Framing::at(State::UntilClose)
    }

    fn at(state: State) -> Framing {
        Framing { state, overhead: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.state == State::Done
    }

    /// The body bytes still to come, if the framing tells.
    pub fn remaining(&self) -> Option<u64> {
        match self.state {
            State::Length(bytes) => Some(bytes),
            State::Done => Some(0),
            _ => None,
        }
    }

    /// Whether a cut connection would look like the end of the body.
    pub fn ends_at_close(&self) -> bool {
        self.state == State::UntilClose
    }

    /// How many of the next bytes on the wire are body.
    pub fn data_ahead(&self) -> u64 {
        match self.state {
            State::Length(bytes) | State::ChunkData(bytes) => bytes,
            State::UntilClose => u64::MAX,
            _ => 0,
        }
    }

    /// Records that `count` body bytes, at most [`Framing::data_ahead`], were moved.
    pub fn took(&mut self, count: u64) {
        match self.state {
            State::Length(bytes) => *self = Framing::length(bytes - count),
            State::ChunkData(bytes) if bytes == count => *self = Framing::at(State::ChunkDataCr),
            State::ChunkData(bytes) => self.state = State::ChunkData(bytes - count),
            _ => {}
        }
    }

    /// Consumes framing from the front of `input`, up to body bytes or the end, and returns how much.
    pub fn skip(&mut self, input: &[u8]) -> Result<usize> {
        for (used, &byte) in input.iter().enumerate() {
            if self.is_done() || self.data_ahead() > 0 {
                return Ok(used);
            }
            self.overhead += 1;
            if self.overhead > HEAD_MAX_BYTES {
                return Err(Error::protocol("a chunk's extensions or the trailers are over the limit of 64 KiB"));
            }
            self.state = advance(self.state, byte).ok_or_else(|| Error::protocol("the chunked body is malformed"))?;
        }
        Ok(input.len())
    }

    /// Records that the peer closed, and returns whether the body is whole.
    pub fn closed(&mut self) -> bool {
        if self.ends_at_close() {
            self.state = State::Done;
        }
        self.is_done()
    }
}

fn advance(state: State, byte: u8) -> Option<State> {
    use State::*;
    Some(match (state, byte) {
        (ChunkSize(size), _) if byte.is_ascii_hexdigit() => {
            ChunkSize(Some(size.unwrap_or(0).checked_mul(16)? + u64::from(char::from(byte).to_digit(16)?)))
        }
        (ChunkSize(Some(size)) | ChunkSizeEnd(size), b' ' | b'\t') => ChunkSizeEnd(size),
        (ChunkSize(Some(size)) | ChunkSizeEnd(size), b';') => ChunkExtension(size),
        (ChunkSize(Some(size)) | ChunkSizeEnd(size) | ChunkExtension(size), b'\r') => ChunkSizeLf(size),
        (ChunkExtension(_) | TrailerStart | Trailer, b'\n') => return None,
        (ChunkExtension(size), _) => ChunkExtension(size),
        (ChunkSizeLf(0) | TrailerLf, b'\n') => TrailerStart,
        (ChunkSizeLf(size), b'\n') => ChunkData(size),
        (ChunkDataCr, b'\r') => ChunkDataLf,
        (ChunkDataLf, b'\n') => ChunkSize(None),
        (TrailerStart, b'\r') => FinalLf,
        (Trailer, b'\r') => TrailerLf,
        (TrailerStart | Trailer, _) => Trailer,
        (FinalLf, b'\n') => Done,
        _ => return None,
    })
}
