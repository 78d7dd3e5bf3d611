//! A blocking HTTP client that sends exactly what it is told to.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest, Md5};
use objring::Driver;
use objring::server::{Server, ServerBuilder};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(20);

pub fn on_both_drivers(test: impl Fn(&Server, &mut Peer)) {
    on_both_drivers_with(Server::builder(), test);
}

/// `Auto` is io_uring wherever the host allows it.
pub fn on_both_drivers_with(builder: ServerBuilder, test: impl Fn(&Server, &mut Peer)) {
    for driver in [Driver::Auto, Driver::Epoll] {
        println!("driver {driver}");
        let server = builder.clone().driver(driver).start().unwrap();
        test(&server, &mut Peer::connect(&server));
    }
}

pub struct Peer(BufReader<TcpStream>);

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Peer {
    pub fn connect(server: &Server) -> Peer {
        Peer::over(TcpStream::connect(server.address()).unwrap())
    }

    pub fn over(stream: TcpStream) -> Peer {
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Peer(BufReader::new(stream))
    }

    /// `line` is the method and the target.
    pub fn ask(&mut self, line: &str, headers: &[&str]) -> Answer {
        self.send(line, headers, "")
    }

    pub fn send(&mut self, line: &str, headers: &[&str], body: impl AsRef<[u8]>) -> Answer {
        self.write_head(line, headers, body.as_ref().len());
        self.write(body);
        self.read(!line.starts_with("HEAD"))
    }

    /// Stores an object in the bucket `test`, and returns its ETag. The key is percent-encoded already.
    pub fn put(&mut self, key: &str, body: impl AsRef<[u8]>) -> String {
        self.send(&format!("PUT /test/{key}"), &[], body).ok().header("etag").unwrap().to_owned()
    }

    pub fn get(&mut self, key: &str) -> Answer {
        self.ask(&format!("GET /test/{key}"), &[])
    }

    /// Opens an upload, and returns the target that names it.
    pub fn create_upload(&mut self, key: &str, headers: &[&str]) -> String {
        let id = self.ask(&format!("POST /test/{key}?uploads"), headers).ok().elements("UploadId").remove(0);
        format!("/test/{key}?uploadId={id}")
    }

    pub fn delete_objects(&mut self, document: &str) -> Answer {
        self.send("POST /test?delete", &[&content_md5(document.as_bytes())], document)
    }

    pub fn write_head(&mut self, line: &str, headers: &[&str], body_len: usize) {
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        self.write(format!("{line} HTTP/1.1\r\nhost: server\r\n{headers}content-length: {body_len}\r\n\r\n"));
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    pub fn read(&mut self, with_body: bool) -> Answer {
        let mut lines = (&mut self.0).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let status_line = lines.next().expect("the server closed without a reply");
        let status = status_line.strip_prefix("HTTP/1.1 ").expect(&status_line)[..3].parse().unwrap();
        let split = |line: String| line.split_once(": ").map(|(name, value)| (name.into(), value.into())).unwrap();
        let mut answer = Answer { status, headers: lines.map(split).collect(), body: Vec::new() };
        if with_body {
            answer.body = vec![0; answer.header("content-length").map_or(0, |len| len.parse().unwrap())];
            self.0.read_exact(&mut answer.body).unwrap();
        }
        answer
    }

    /// All that comes until the server closes.
    pub fn read_to_end(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        self.0.read_to_end(&mut rest).unwrap();
        rest
    }

    /// Whether the server closes with nothing more to say.
    pub fn is_closed(&mut self) -> bool {
        matches!(self.0.read(&mut [0]), Ok(0))
    }
}

impl Answer {
    #[track_caller]
    pub fn ok(self) -> Answer {
        assert!((200..300).contains(&self.status), "{}: {}", self.status, self.text());
        self
    }

    /// The status and the S3 code, such as `404 NoSuchKey`.
    pub fn error(&self) -> String {
        format!("{} {}", self.status, self.elements("Code").concat())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// What stands within each element of that name, still escaped.
    pub fn elements(&self, name: &str) -> Vec<String> {
        let (open, close) = (format!("<{name}>"), format!("</{name}>"));
        self.text().split(&open).skip(1).map(|rest| rest.split_once(&close).unwrap().0.to_owned()).collect()
    }
}

pub fn random_bytes(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

pub fn content_md5(bytes: &[u8]) -> String {
    format!("content-md5: {}", STANDARD.encode(Md5::digest(bytes)))
}

pub fn crc64(bytes: &[u8]) -> String {
    STANDARD.encode(crc_fast::checksum(crc_fast::CrcAlgorithm::Crc64Nvme, bytes).to_be_bytes())
}

#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        std::thread::sleep(Duration::from_millis(2));
    }
}
