//! Bytes that are damaged between a real server and the client.

use crate::site::Site;
use crate::support::MIB;
use crate::support::content::{assert_same, object};
use objring::{ChecksumAlgorithm, ErrorKind};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

pub async fn small_and_large_downloads_are_verified_and_a_flipped_byte_fails(site: Site) {
    // The large object is damaged on a connection that carries a ranged part, or the first part of all.
    for (len, flip_at) in [(4096, 3000), (100 * MIB, 3 * MIB)] {
        let (at, bytes) = (site.at(&format!("checked-{len}")), object(9, len));
        site.client.put(&at, bytes.clone()).await.unwrap();
        let read = site.client.get(&at).await.unwrap();
        assert_same(read.bytes(), &bytes);
        assert_eq!(read.report().verified(), Some(ChecksumAlgorithm::Crc64Nvme));

        let client = site.builder().endpoint(start_relay(&site.endpoint, flip_at)).build().unwrap();
        assert_eq!(client.get(&at).await.unwrap_err().kind(), ErrorKind::ChecksumMismatch);
        assert_same(client.get(&at).await.expect("the relay flips only once").bytes(), &bytes);
    }
}

/// Relays to `endpoint`, and flips one bit in the first connection whose replies reach `flip_at` bytes.
fn start_relay(endpoint: &str, flip_at: usize) -> String {
    let (listener, upstream) = (TcpListener::bind("127.0.0.1:0").unwrap(), endpoint.replace("http://", ""));
    let (url, flipped) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(AtomicBool::new(false)));
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (mut server, flipped) = (TcpStream::connect(&upstream).unwrap(), Arc::clone(&flipped));
            let (mut requests, mut onward) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            thread::spawn(move || (io::copy(&mut requests, &mut onward), onward.shutdown(Shutdown::Both)));
            thread::spawn(move || {
                let (mut block, mut passed) = (vec![0; 1 << 16], 0);
                while let Ok(count @ 1..) = server.read(&mut block) {
                    if (passed..passed + count).contains(&flip_at) && !flipped.swap(true, Ordering::SeqCst) {
                        block[flip_at - passed] ^= 1;
                    }
                    passed += count;
                    let _ = client.write_all(&block[..count]);
                }
            });
        }
    });
    url
}
