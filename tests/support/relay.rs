//! A TCP relay that damages what passes through it, and keeps the heads of the requests.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

/// Smaller bodies are documents or probes.
const DAMAGED_MIN_BYTES: usize = 1000;

pub struct Relay {
    pub url: String,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    uploads_to_damage: AtomicUsize,
    flip_reply_at: Option<usize>,
    flipped: AtomicBool,
    heads: Mutex<Vec<String>>,
}

impl Relay {
    pub fn start(endpoint: &str) -> Relay {
        Relay::serve(endpoint, Shared::default())
    }

    /// Flips one bit in the first connection whose replies reach `at` bytes.
    pub fn flipping_a_reply(endpoint: &str, at: usize) -> Relay {
        Relay::serve(endpoint, Shared { flip_reply_at: Some(at), ..Shared::default() })
    }

    /// Flips one bit in the body of each of the next `count` PUTs.
    pub fn damage_uploads(&self, count: usize) {
        self.shared.uploads_to_damage.store(count, SeqCst);
    }

    /// In lower case, since the last call.
    pub fn take_heads(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.heads.lock().unwrap())
    }

    fn serve(endpoint: &str, shared: Shared) -> Relay {
        let (listener, upstream) = (TcpListener::bind("127.0.0.1:0").unwrap(), endpoint.replace("http://", ""));
        let relay = Relay { url: format!("http://{}", listener.local_addr().unwrap()), shared: Arc::new(shared) };
        let shared = Arc::clone(&relay.shared);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect(&upstream).unwrap();
                for pass in [Shared::pass_requests, Shared::pass_replies] {
                    let (client, server, shared) = (client.try_clone(), server.try_clone(), Arc::clone(&shared));
                    thread::spawn(move || {
                        let ends = [client.unwrap(), server.unwrap()];
                        ends.iter().for_each(|end| drop(end.set_nodelay(true)));
                        let _ = pass(&shared, &ends[0], &ends[1]);
                        ends.iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
                    });
                }
            }
        });
        relay
    }
}

impl Shared {
    fn pass_requests(&self, client: &TcpStream, mut server: &TcpStream) -> io::Result<()> {
        let mut client = BufReader::new(client);
        loop {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                if client.read_line(&mut head)? == 0 {
                    return Ok(());
                }
            }
            let lower = head.to_ascii_lowercase();
            let len = lower.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; len.unwrap_or(0)];
            client.read_exact(&mut body)?;
            let take_one = || self.uploads_to_damage.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
            if head.starts_with("PUT") && body.len() >= DAMAGED_MIN_BYTES && take_one() {
                body[DAMAGED_MIN_BYTES / 2] ^= 1;
            }
            self.heads.lock().unwrap().push(lower);
            // A server that refuses early closes, and its reply is still to be passed on.
            let _ = server.write_all(head.as_bytes()).and_then(|()| server.write_all(&body));
        }
    }

    fn pass_replies(&self, mut client: &TcpStream, mut server: &TcpStream) -> io::Result<()> {
        let (mut block, mut passed) = (vec![0; 1 << 16], 0);
        while let count @ 1.. = server.read(&mut block)? {
            let here = self.flip_reply_at.filter(|at| (passed..passed + count).contains(at));
            if let Some(at) = here.filter(|_| !self.flipped.swap(true, SeqCst)) {
                block[at - passed] ^= 1;
            }
            passed += count;
            client.write_all(&block[..count])?;
        }
        Ok(())
    }
}
