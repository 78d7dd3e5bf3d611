//! The options that read another version of an object, or a part of one.

use clap::Args;
use objring::Get;
use objring::bulk::Transfer;
use std::ops::Bound;

#[derive(Args, Default)]
pub struct Selection {
    /// Read this version of the source
    #[arg(long, value_name = "ID")]
    version_id: Option<String>,
    /// Read only these bytes, as HTTP counts them: 0-99, 100- or -100 for the last
    #[arg(long, value_name = "FIRST-LAST", value_parser = range, allow_hyphen_values = true)]
    range: Option<Range>,
}

#[derive(Clone, Copy)]
enum Range {
    From(u64, Bound<u64>),
    Last(u64),
}

macro_rules! select {
    ($selection:expr, $builder:ident, $call:expr) => {{
        let call = $selection.version_id.iter().fold($call, $builder::version);
        match $selection.range {
            Some(Range::From(first, last)) => call.range((Bound::Included(first), last)),
            Some(Range::Last(len)) => call.suffix(len),
            None => call,
        }
    }};
}

impl Selection {
    pub fn is_empty(&self) -> bool {
        self.version_id.is_none() && self.range.is_none()
    }

    pub fn of_get(&self, get: Get) -> Get {
        select!(self, Get, get)
    }

    pub fn of_transfer(&self, transfer: Transfer) -> Transfer {
        select!(self, Transfer, transfer)
    }
}

fn range(text: &str) -> Result<Range, &'static str> {
    const FORM: &str = "a range reads like 0-99, 100- or -100";
    let text = text.trim().to_ascii_lowercase();
    let (first, last) = text.trim_start_matches("bytes=").split_once('-').ok_or(FORM)?;
    let number = |text: &str| text.trim().parse::<u64>().map_err(|_| FORM);
    match (first.trim(), last.trim()) {
        ("", len) => Ok(Range::Last(number(len)?)),
        (first, "") => Ok(Range::From(number(first)?, Bound::Unbounded)),
        (first, last) if number(last)? < number(first)? => Err("the range ends before it starts"),
        (first, last) => Ok(Range::From(number(first)?, Bound::Included(number(last)?))),
    }
}
