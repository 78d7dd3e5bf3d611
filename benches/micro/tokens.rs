//! Reading and writing the tokens of the RDMA dialects.

use crate::protocol::rdma::reply::{DialReply, ReplyCode};
use crate::protocol::rdma::token::{DcToken, DialToken, QueuePairToken};
use crate::timer::Timer;
use std::hint::black_box;

const QUEUE_PAIR: &str = "011200000000000000000000000000ffff0a0000020000000000000000000000000000000000000000010000";
const DC: &str = "000073967e5ff000:00400000:01f2e973:0000:007a03:1:00000000000000000000ffff0f0f0fdf";
const DIAL: &str = "00000000000000000000ffffc0a83d32:4705:1a2b3c4d:0000000000400200:0000000000100000";

pub fn measure(timer: &Timer) {
    parse_and_write(timer, "an rc-v2 token", QUEUE_PAIR, QueuePairToken::parse);
    parse_and_write(timer, "an rc-v3 token", DIAL, DialToken::parse);
    parse_and_write(timer, "a DC token", DC, DcToken::parse);
    parse_and_write(timer, "an rc-v3 reply", "200:0000000000100000", DialReply::parse);
    let reply = format!("200:{QUEUE_PAIR}");
    timer.time("tokens: parse an rc-v2 reply", || ReplyCode::parse(black_box(&reply)).expect("the sample is valid"));
}

fn parse_and_write<T: ToString>(timer: &Timer, name: &str, text: &str, parse: impl Fn(&str) -> Option<T>) {
    let token = parse(text).expect("the sample is valid");
    timer.time(&format!("tokens: parse {name}"), || parse(black_box(text)));
    timer.time(&format!("tokens: write {name}"), || black_box(&token).to_string());
}
