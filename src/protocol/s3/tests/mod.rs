mod addressing;
mod documents;
mod reads;
mod refusals;
mod signing;
mod uploads;

use crate::Location;
use crate::protocol::http::{Head, Method, ResponseParser};

fn at(key: &str) -> Location {
    Location::new("bucket", key).unwrap()
}

fn reply(status: u16, headers: &[&str]) -> Head {
    let lines: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    ResponseParser::new(Method::Get).parse(format!("HTTP/1.1 {status} \r\n{lines}\r\n").as_bytes()).unwrap().unwrap().0
}
