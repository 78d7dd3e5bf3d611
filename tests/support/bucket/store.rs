//! The objects and open uploads of a bucket, and what S3 answers to each call.

use super::quirks::CHECKSUM;
use super::{Call, Content, Quirks, Response, UPLOAD_PART};
use crate::support::scripted::Request;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use crc_fast::CrcAlgorithm;
use md5::{Digest, Md5};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

/// Summing a larger generated object would take too long.
const SUMMED_MAX_BYTES: u64 = 64 << 20;
const SINGLE_COPY_MAX_BYTES: u64 = 5 << 30;

#[derive(Default)]
pub struct Store(Mutex<State>);

#[derive(Default)]
struct State {
    objects: BTreeMap<String, Object>,
    uploads: BTreeMap<String, BTreeMap<u32, Object>>,
    serial: u64,
    quirks: Quirks,
    /// By key and id, in a bucket that is versioned. An object's id is its ETag.
    versions: BTreeMap<(String, String), Object>,
}

#[derive(Clone)]
struct Object {
    content: Content,
    etag: String,
    checksum: Option<String>,
}

/// A refusal is a reply too.
type Answer<T = Response> = Result<T, Response>;

impl Store {
    /// Stores a generated object, whose ETag is `"v<version>"`.
    pub fn generate(&self, key: &str, version: u64, len: u64) {
        let object = Object::new(Content::Generated { version, range: 0..len }, format!("\"v{version}\""));
        self.lock().insert(key.to_owned(), object);
    }

    pub fn set_quirks(&self, quirks: Quirks) {
        self.lock().quirks = quirks;
    }

    pub fn versions(&self) -> usize {
        self.lock().versions.len()
    }

    pub fn remove(&self, key: &str) {
        self.lock().objects.remove(key);
    }

    pub fn content(&self, key: &str) -> Option<Content> {
        self.lock().objects.get(key).map(|object| object.content.clone())
    }

    #[track_caller]
    pub fn bytes(&self, key: &str) -> Bytes {
        self.content(key).expect("no such object").bytes()
    }

    pub fn keys(&self) -> Vec<String> {
        self.lock().objects.keys().cloned().collect()
    }

    pub fn open_uploads(&self) -> usize {
        self.lock().uploads.len()
    }

    pub(super) fn answer(&self, call: Call, request: &Request, body: Bytes) -> Response {
        let mut state = self.lock();
        let (quirks, sent) = (state.quirks, request);
        let key = quirks.key(key_of(request.path()));
        let request = &match quirks.read(call, request, &key, state.objects.contains_key(&key)) {
            Ok(request) => request,
            Err(refusal) => return refusal,
        };
        if request.header("content-md5").is_some_and(|md5| md5 != STANDARD.encode(Md5::digest(&body))) {
            return Response::error(400, "BadDigest");
        }
        let answer = match call {
            Call::Get | Call::Head => state.read(&key, request),
            Call::Put | Call::Copy | Call::Part | Call::CopyPart => state.write(call, key, request, body),
            Call::List => Ok(state.list(request)),
            Call::Create => Ok(state.create()),
            Call::Complete => state.complete(key, request, std::str::from_utf8(&body).unwrap()),
            Call::Abort => {
                let upload = state.uploads.remove(&upload_id(request));
                upload.map(|_| Response::new(204, "")).ok_or_else(no_such_upload)
            }
            Call::Delete => state.delete(key, request),
            Call::ListParts => state.list_parts(request),
            Call::Tags => Ok(document("Tagging", "<TagSet/>")),
            Call::DeleteMany => Ok(state.delete_many(std::str::from_utf8(&body).unwrap())),
        };
        quirks.reply(sent, answer.unwrap_or_else(|refusal| refusal))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

impl State {
    fn insert(&mut self, key: String, object: Object) {
        if self.quirks.is_versioned {
            self.versions.insert((key.clone(), object.id()), object.clone());
        }
        self.objects.insert(key, object);
    }

    fn delete(&mut self, key: String, request: &Request) -> Answer {
        if let Some(etag) = request.header("if-match") {
            self.find(&key, Some(etag))?;
        }
        self.objects.remove(&key);
        self.versions.remove(&(key, request.query("versionId").unwrap_or_default().to_owned()));
        Ok(Response::new(204, ""))
    }

    fn find_version(&self, key: &str, id: Option<&str>, if_match: Option<&str>) -> Answer<&Object> {
        let Some(id) = id else { return self.find(key, if_match) };
        self.versions.get(&(key.to_owned(), id.to_owned())).ok_or_else(|| Response::error(404, "NoSuchVersion"))
    }

    fn describe(&self, object: &Object) -> Response {
        let reply = Response::new(200, "").with("etag", &object.etag);
        if self.quirks.is_versioned { reply.with("x-amz-version-id", object.id()) } else { reply }
    }

    fn find(&self, key: &str, if_match: Option<&str>) -> Answer<&Object> {
        let object = self.objects.get(key).ok_or_else(|| Response::error(404, "NoSuchKey"))?;
        require(if_match.is_none_or(|etag| etag == object.etag), 412, "PreconditionFailed").map(|()| object)
    }

    fn read(&self, key: &str, request: &Request) -> Answer {
        let object = self.find_version(key, request.query("versionId"), request.header("if-match"))?;
        let (size, reply) = (object.content.len(), self.describe(object));
        if request.header("if-none-match") == Some(&object.etag) {
            return Ok(Response { status: 304, ..reply });
        }
        if let Some(range) = request.header("range") {
            let range = parse_range(range, size)?;
            let reply = reply.with("content-range", format!("bytes {}-{}/{size}", range.start, range.end - 1));
            return Ok(Response { status: 206, body: object.content.slice(range), ..reply });
        }
        let reply = Response { body: object.content.clone(), ..reply };
        Ok(match object.checksum.as_ref().filter(|_| request.header("x-amz-checksum-mode").is_some()) {
            Some(checksum) => reply.with(CHECKSUM, checksum),
            None => reply,
        })
    }

    fn write(&mut self, call: Call, key: String, request: &Request, body: Bytes) -> Answer {
        let content = match request.header("x-amz-copy-source") {
            Some(source) => self.copied(source, request)?,
            None => Content::Stored(body),
        };
        let object = self.accept(content, request)?;
        let reply = match call {
            Call::Copy => document("CopyObjectResult", &element("ETag", &object.etag)),
            Call::CopyPart => document("CopyPartResult", &element("ETag", &object.etag)),
            _ => self.describe(&object).with(CHECKSUM, object.checksum.as_ref().unwrap()),
        };
        if let Some(number) = request.query("partNumber") {
            let parts = self.uploads.get_mut(&upload_id(request)).ok_or_else(no_such_upload)?;
            parts.insert(number.parse().unwrap(), object);
        } else {
            self.publish(key, object, request)?;
        }
        Ok(reply)
    }

    fn copied(&self, source: &str, request: &Request) -> Answer<Content> {
        let (path, id) = source.split_once("?versionId=").map_or((source, None), |(path, id)| (path, Some(id)));
        let key = self.quirks.key(key_of(path));
        let whole = &self.find_version(&key, id, request.header("x-amz-copy-source-if-match"))?.content;
        let content = match request.header("x-amz-copy-source-range") {
            Some(range) => whole.slice(parse_range(range, whole.len())?),
            None => whole.clone(),
        };
        require(content.len() <= SINGLE_COPY_MAX_BYTES, 400, "InvalidRequest").map(|()| content)
    }

    fn accept(&mut self, content: Content, request: &Request) -> Answer<Object> {
        self.serial += 1;
        let etag = match self.quirks.has_md5_etags {
            true if self.quirks.encrypts_with_kms => format!("{:032x}", self.serial),
            true => hex::encode(Md5::digest(content.bytes())),
            false => format!("stored{}", self.serial),
        };
        let object = Object::new(content, format!("\"{etag}\""));
        let intact = request.header(CHECKSUM).is_none_or(|sent| Some(sent) == object.checksum.as_deref());
        require(intact, 400, "BadDigest").map(|()| object)
    }

    fn publish(&mut self, key: String, object: Object, request: &Request) -> Answer<()> {
        if let Some(etag) = request.header("if-match") {
            self.find(&key, Some(etag))?;
        }
        let occupied = request.header("if-none-match").is_some() && self.objects.contains_key(&key);
        require(!occupied, 412, "PreconditionFailed")?;
        self.insert(key, object);
        Ok(())
    }

    fn create(&mut self) -> Response {
        self.serial += 1;
        let id = format!("upload+{}/=", self.serial);
        self.uploads.insert(id.clone(), BTreeMap::new());
        document("InitiateMultipartUploadResult", &element("UploadId", &id))
    }

    fn complete(&mut self, key: String, request: &Request, listed: &str) -> Answer {
        let parts = self.uploads.get(&upload_id(request)).ok_or_else(no_such_upload)?;
        let mut contents = Vec::new();
        for (number, etag) in texts(listed, "PartNumber").zip(texts(listed, "ETag")) {
            let part = parts.get(&number.parse().unwrap()).filter(|part| part.etag == etag);
            contents.push(part.ok_or_else(|| Response::error(400, "InvalidPart"))?.content.clone());
        }
        require(contents.iter().rev().skip(1).all(|part| part.len() >= UPLOAD_PART as u64), 400, "EntityTooSmall")?;
        let whole = contents.into_iter().reduce(Content::join).ok_or_else(|| Response::error(400, "MalformedXML"))?;
        let object = self.accept(whole, request)?;
        let checksum = object.checksum.as_ref().map(|sum| element("ChecksumCRC64NVME", sum)).unwrap_or_default();
        let reply = document("CompleteMultipartUploadResult", &(element("ETag", &object.etag) + &checksum));
        self.publish(key, object, request)?;
        self.uploads.remove(&upload_id(request));
        Ok(reply)
    }

    fn list(&self, request: &Request) -> Response {
        let parameter = |name| request.query(name).map(decode);
        let encode = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string().replace("%20", "+");
        let (prefix, after) = (
            parameter("prefix").unwrap(),
            parameter("continuation-token").or(parameter("start-after")).unwrap_or_default(),
        );
        let (by_folder, mut page) = (parameter("delimiter").is_some(), Vec::<(&str, String)>::new());
        let (mut inner, len) =
            (element("EncodingType", "url"), parameter("max-keys").map_or(1000, |n| n.parse().unwrap()));
        let under = self.objects.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&prefix));
        for (key, object) in under {
            let slash = key[prefix.len()..].find('/').filter(|_| by_folder);
            let name = slash.map_or(&key[..], |slash| &key[..=prefix.len() + slash]);
            if name <= page.last().map_or(&after[..], |(last, _)| last) {
                continue;
            }
            if page.len() == len {
                inner += &(element("IsTruncated", "true") + &element("NextContinuationToken", page[len - 1].0));
                break;
            }
            let size = element("Size", object.content.len());
            page.push(match slash {
                Some(_) => (name, element("CommonPrefixes", element("Prefix", encode(name)))),
                None => (name, element("Contents", element("Key", encode(name)) + &size)),
            });
        }
        inner.extend(page.into_iter().map(|(_, entry)| entry));
        document("ListBucketResult", &inner)
    }

    fn list_parts(&self, request: &Request) -> Answer {
        let parts = self.uploads.get(&upload_id(request)).ok_or_else(no_such_upload)?;
        let after: u32 = request.query("part-number-marker").map_or(0, |number| number.parse().unwrap());
        let entry = |(number, part): (&u32, &Object)| {
            let fields = element("PartNumber", number) + &element("Size", part.content.len());
            element("Part", fields + &element("ETag", &part.etag))
        };
        Ok(document("ListPartsResult", &parts.range(after + 1..).take(1).map(entry).collect::<String>()))
    }

    fn delete_many(&mut self, listed: &str) -> Response {
        let deleted = texts(listed, "Key").inspect(|key| drop(self.objects.remove(&self.quirks.key(key.clone()))));
        document("DeleteResult", &deleted.map(|key| element("Deleted", element("Key", key))).collect::<String>())
    }
}

impl Object {
    fn id(&self) -> String {
        self.etag.replace('"', "")
    }

    fn new(content: Content, etag: String) -> Object {
        let checksum = (content.len() <= SUMMED_MAX_BYTES).then(|| checksum(CrcAlgorithm::Crc64Nvme, &content.bytes()));
        Object { content, etag, checksum }
    }
}

/// As S3 writes it.
pub fn checksum(algorithm: CrcAlgorithm, bytes: &[u8]) -> String {
    let width = if algorithm == CrcAlgorithm::Crc64Nvme { 8 } else { 4 };
    STANDARD.encode(&crc_fast::checksum(algorithm, bytes).to_be_bytes()[8 - width..])
}

pub(super) fn key_of(path: &str) -> String {
    decode(path.splitn(3, '/').nth(2).unwrap_or_default())
}

/// AWS reads a bare plus as a space, in paths too.
fn decode(text: &str) -> String {
    percent_decode_str(&text.replace('+', " ")).decode_utf8().unwrap().into_owned()
}

fn upload_id(request: &Request) -> String {
    decode(request.query("uploadId").unwrap())
}

fn parse_range(header: &str, size: u64) -> Answer<Range<u64>> {
    let (first, last) = header.strip_prefix("bytes=").unwrap().split_once('-').unwrap();
    let range = match (first.parse::<u64>(), last.parse::<u64>()) {
        (Ok(first), Ok(last)) => first..size.min(last + 1),
        (Ok(first), _) => first..size,
        (_, len) => size.saturating_sub(len.unwrap())..size,
    };
    require(!range.is_empty(), 416, "InvalidRange").map(|()| range)
}

fn require(holds: bool, status: u16, code: &str) -> Answer<()> {
    if holds { Ok(()) } else { Err(Response::error(status, code)) }
}

fn no_such_upload() -> Response {
    Response::error(404, "NoSuchUpload")
}

fn element(name: &str, inner: impl std::fmt::Display) -> String {
    format!("<{name}>{inner}</{name}>")
}

fn document(root: &str, inner: &str) -> Response {
    Response::new(200, format!("<?xml version=\"1.0\"?>{}", element(root, inner)))
}

fn texts(document: &str, name: &str) -> impl Iterator<Item = String> {
    let text = |rest: &str| rest.split('<').next().unwrap().replace("&quot;", "\"");
    document.split(&format!("<{name}>")).skip(1).map(text).collect::<Vec<_>>().into_iter()
}
