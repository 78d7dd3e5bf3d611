//! A relay that counts how far each part of one transfer gets, and stops when a chosen number of bytes have passed.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::thread;

pub struct Gauge {
    pub url: String,
    shared: Arc<Shared>,
}

struct Shared {
    part_size: usize,
    tally: Mutex<Tally>,
    run_ended: Condvar,
}

#[derive(Default)]
struct Tally {
    run: usize,
    /// How many bytes of each part have passed, in any earlier run and in this one.
    earlier: Vec<usize>,
    now: Vec<usize>,
    limit: usize,
    has_stopped: bool,
}

impl Gauge {
    pub fn start(endpoint: &str, part_size: usize, parts: usize) -> Gauge {
        let (listener, upstream) = (TcpListener::bind("127.0.0.1:0").unwrap(), endpoint.replace("http://", ""));
        let tally = Mutex::new(Tally { earlier: vec![0; parts], now: vec![0; parts], ..Tally::default() });
        let shared = Arc::new(Shared { part_size, tally, run_ended: Condvar::new() });
        let gauge = Gauge { url: format!("http://{}", listener.local_addr().unwrap()), shared: Arc::clone(&shared) };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (shared, server) = (Arc::clone(&shared), TcpStream::connect(&upstream).unwrap());
                let run = shared.tally.lock().unwrap().run;
                thread::spawn(move || shared.connect(run, &client, &server));
            }
        });
        gauge
    }

    /// The next run is stopped once `limit` different bytes have passed, over all runs.
    pub fn stop_at(&self, limit: usize) {
        self.shared.tally.lock().unwrap().limit = limit;
    }

    pub fn has_stopped(&self) -> bool {
        self.shared.tally.lock().unwrap().has_stopped
    }

    /// Gives the bytes of this run that had passed before.
    pub fn end_run(&self) -> usize {
        let tally = &mut *self.shared.tally.lock().unwrap();
        let mut again = 0;
        for (earlier, now) in tally.earlier.iter_mut().zip(&mut tally.now) {
            again += (*now).min(*earlier);
            *earlier = std::mem::take(now).max(*earlier);
        }
        (tally.run, tally.has_stopped) = (tally.run + 1, false);
        self.shared.run_ended.notify_all();
        again
    }

    /// What has passed is of no use any more.
    pub fn forget(&self) {
        self.shared.tally.lock().unwrap().earlier.fill(0);
    }
}

impl Shared {
    fn connect(&self, run: usize, client: &TcpStream, server: &TcpStream) {
        let (asked, asks) = mpsc::channel();
        let close = |_| [client, server].iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
        [client, server].iter().for_each(|end| drop(end.set_nodelay(true)));
        thread::scope(|scope| {
            scope.spawn(|| close(self.pass_requests(run, client, server, asked)));
            close(self.pass_replies(run, client, server, asks));
        });
    }

    /// Tells the other direction which part each GET asks for.
    fn pass_requests(
        &self,
        run: usize,
        client: &TcpStream,
        mut server: &TcpStream,
        asked: mpsc::Sender<usize>,
    ) -> io::Result<()> {
        let mut client = BufReader::new(client);
        loop {
            let head = read_head(&mut client)?;
            let len = number_after(&head, "\ncontent-length: ").unwrap_or(0);
            if head.starts_with("GET") && !head.contains(".objring-probe") {
                let _ = asked.send(number_after(&head, "\nrange: bytes=").unwrap_or(0) / self.part_size);
            }
            server.write_all(head.as_bytes())?;
            match number_after(&head, "partnumber=") {
                Some(number) => self.pass_part(run, number - 1, len, &mut client, server)?,
                None => drop(io::copy(&mut (&mut client).take(len as u64), &mut server)?),
            }
        }
    }

    fn pass_replies(
        &self,
        run: usize,
        mut client: &TcpStream,
        server: &TcpStream,
        asks: mpsc::Receiver<usize>,
    ) -> io::Result<()> {
        let mut server = BufReader::new(server);
        while let count @ 1.. = server.fill_buf()?.len() {
            let Ok(part) = asks.try_recv() else {
                client.write_all(server.buffer())?;
                server.consume(count);
                continue;
            };
            let head = read_head(&mut server)?;
            let len = number_after(&head, "\ncontent-length: ").expect("an object has a length");
            client.write_all(head.as_bytes())?;
            self.pass_part(run, part, len.min(self.part_size), &mut server, client)?;
            if len > self.part_size {
                // The first reply is of the whole object, and the client closes it after one part.
                return io::copy(&mut server, &mut io::sink()).map(drop).and_then(|()| self.wait_out(run));
            }
        }
        Ok(())
    }

    fn pass_part(
        &self,
        run: usize,
        part: usize,
        len: usize,
        from: &mut impl Read,
        mut to: &TcpStream,
    ) -> io::Result<()> {
        let (mut block, mut passed) = (vec![0; len.min(256 << 10)], 0);
        while passed < len {
            let wanted = block.len().min(len - passed);
            let count = from.read(&mut block[..wanted])?;
            let allowed = self.tally.lock().unwrap().admit(run, part, passed, count);
            to.write_all(&block[..allowed])?;
            passed += allowed;
            if count == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            } else if allowed < count {
                return self.wait_out(run);
            }
        }
        Ok(())
    }

    fn wait_out(&self, run: usize) -> io::Result<()> {
        drop(self.run_ended.wait_while(self.tally.lock().unwrap(), |tally| tally.run == run));
        Err(io::ErrorKind::ConnectionAborted.into())
    }
}

impl Tally {
    /// How many of the `count` bytes at `offset` in `part` may pass.
    fn admit(&mut self, run: usize, part: usize, offset: usize, count: usize) -> usize {
        if run != self.run || self.has_stopped {
            return 0;
        }
        let reached = |part: usize| self.earlier[part].max(self.now[part]);
        let left = self.limit.saturating_sub((0..self.now.len()).map(reached).sum());
        let allowed = count.min((reached(part) - offset).saturating_add(left));
        self.now[part] = self.now[part].max(offset + allowed);
        self.has_stopped = allowed < count;
        allowed
    }
}

fn read_head(from: &mut impl BufRead) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if from.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

fn number_after(head: &str, start: &str) -> Option<usize> {
    head.to_ascii_lowercase().split_once(start)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
