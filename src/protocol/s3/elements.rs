//! Reads the elements of an XML document, be it a result or an error.

use quick_xml::events::Event;
use serde::de::{DeserializeOwned, IgnoredAny};
use std::collections::HashMap;

pub fn deserialize<T: DeserializeOwned>(body: &[u8]) -> Result<T, quick_xml::DeError> {
    // A slow call pads its reply with white space, even before the declaration.
    quick_xml::de::from_reader(body.trim_ascii_start())
}

pub fn root_name(body: &[u8]) -> Option<String> {
    let mut reader = quick_xml::Reader::from_reader(body);
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) | Event::Empty(tag) => return Some(tag.local_name().as_ref().to_owned()),
            Event::Eof => return None,
            _ => {}
        }
    }
}

pub fn has_child(body: &[u8], name: &str) -> bool {
    deserialize::<HashMap<String, IgnoredAny>>(body).is_ok_and(|children| children.contains_key(name))
}
