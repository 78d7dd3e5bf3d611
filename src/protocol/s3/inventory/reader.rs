//! Reads a listing element by element, in the order of its document, with no allocation for each.

use crate::protocol::s3::elements::has_child;
use crate::protocol::s3::headers::quote_etag;
use crate::protocol::s3::xml;
use crate::{Error, ErrorKind, Result};
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};
use std::borrow::Cow;
use std::fmt::Display;
use std::time::SystemTime;

/// Each element that [`Reader::child`] enters must be read to its end: as a value, by its children, or skipped.
pub struct Reader<'a> {
    events: quick_xml::Reader<&'a [u8]>,
    root: &'static str,
    /// The element that was entered last.
    element: BytesStart<'a>,
    text: String,
}

impl<'a> Reader<'a> {
    /// Enters the root. Some servers name it otherwise, and then one of the children `telling` shows what it is.
    pub fn open(root: &'static str, telling: &[&str], body: &'a [u8]) -> Result<Reader<'a>> {
        xml::refuse_error(body)?;
        let mut events = quick_xml::Reader::from_reader(body.trim_ascii_start());
        events.config_mut().expand_empty_elements = true;
        let mut reader = Reader { events, root, element: BytesStart::new(""), text: String::new() };
        match reader.child().ok().flatten() {
            Some(found) if found == root => {}
            Some(found) if found != "html" && telling.iter().any(|child| has_child(body, child)) => {}
            Some("ListBucketResult") => {
                return Err(Error::new(ErrorKind::Unsupported, "it answered with a plain listing of objects"));
            }
            _ => return Err(Error::protocol(format!("the reply is not a {root}")).transient()),
        }
        Ok(reader)
    }

    /// Enters the next child and gives its name, or leaves the element that has no more.
    pub fn child(&mut self) -> Result<Option<&str>> {
        loop {
            match self.event()? {
                Event::Start(element) => {
                    self.element = element;
                    return Ok(Some(self.element.local_name().into_inner()));
                }
                Event::End(_) => return Ok(None),
                _ => {}
            }
        }
    }

    pub fn skip(&mut self) -> Result<()> {
        self.events.read_to_end(self.element.name()).map(drop).map_err(|error| self.malformed(error))
    }

    /// It is never trimmed, as it may be a key.
    pub fn text(&mut self) -> Result<&str> {
        self.text.clear();
        loop {
            match self.event()? {
                Event::Text(text) => self.text.push_str(&text.xml10_content()),
                Event::CData(text) => self.text.push_str(&text.xml10_content()),
                Event::GeneralRef(name) => match (name.resolve_char_ref(), resolve_xml_entity(&name)) {
                    (Ok(Some(character)), _) => self.text.push(character),
                    (_, Some(entity)) => self.text.push_str(entity),
                    _ => return Err(self.malformed("an entity is unknown")),
                },
                Event::Start(_) => return Err(self.malformed("an element stands in place of a value")),
                Event::End(_) => return Ok(&self.text),
                _ => {}
            }
        }
    }

    pub fn string(&mut self) -> Result<String> {
        self.text().map(str::to_owned)
    }

    /// The text of the child `name`, among any others.
    pub fn string_of(&mut self, name: &str) -> Result<String> {
        let mut found = None;
        while let Some(child) = self.child()? {
            if child == name { found = Some(self.string()?) } else { self.skip()? }
        }
        self.require(found, name)
    }

    pub fn number(&mut self) -> Result<u64> {
        self.text()?.trim().parse().map_err(|_| self.malformed("a size is not a number"))
    }

    pub fn flag(&mut self) -> Result<bool> {
        match self.text()?.trim() {
            "true" | "True" | "1" => Ok(true),
            "false" | "False" | "0" => Ok(false),
            _ => Err(self.malformed("a flag is neither true nor false")),
        }
    }

    pub fn time(&mut self) -> Result<Option<SystemTime>> {
        Ok(self.text()?.trim().parse::<jiff::Timestamp>().ok().and_then(|time| time.try_into().ok()))
    }

    pub fn etag(&mut self) -> Result<Option<String>> {
        Ok(Some(self.text()?).filter(|etag| !etag.is_empty()).map(quote_etag))
    }

    pub fn storage_class(&mut self) -> Result<Option<Cow<'static, str>>> {
        Ok(Some(match self.text()? {
            "STANDARD" => "STANDARD".into(),
            "EXPRESS_ONEZONE" => "EXPRESS_ONEZONE".into(),
            other => other.to_owned().into(),
        }))
    }

    pub fn require<T>(&self, value: Option<T>, name: &str) -> Result<T> {
        value.ok_or_else(|| self.malformed(format_args!("an entry has no {name}")))
    }

    fn event(&mut self) -> Result<Event<'a>> {
        match self.events.read_event() {
            Ok(Event::Eof) => Err(self.malformed("it is cut short")),
            event => event.map_err(|error| self.malformed(error)),
        }
    }

    /// Most often the document was cut short.
    fn malformed(&self, reason: impl Display) -> Error {
        Error::protocol(format!("the {} is malformed: {reason}", self.root)).transient()
    }
}
