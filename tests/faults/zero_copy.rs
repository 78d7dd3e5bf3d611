//! Large bodies are tried without a copy. Loopback always copies, so each connection goes back to plain sends.

use crate::prelude::*;
use objring::Bytes;

on_both_drivers!(
    a_connection_tries_once_and_the_call_returns_the_bytes,
    a_cancel_gets_the_bytes_back_from_a_server_that_reads_nothing,
);

async fn a_connection_tries_once_and_the_call_returns_the_bytes(driver: Driver) {
    let bucket = Bucket::start(driver);
    let client = bucket.builder().connections(1).probe_server(false).build().unwrap();
    client.put(OBJECT, object(1, SMALL)).await.unwrap();
    assert_eq!(client.snapshot().zero_copy_fallbacks, 0);
    for number in 2..5 {
        let bytes = Bytes::from(object(number, MIB).to_vec());
        client.put(OBJECT, bytes.clone()).await.unwrap();
        assert!(bytes.is_unique());
        assert_same(&bucket.bytes(KEY), &bytes);
    }
    let (now, tries) = (client.snapshot(), client.driver().has_zero_copy());
    assert_eq!((now.zero_copy_bytes, now.zero_copy_fallbacks, tries), (0, tries.into(), driver == Driver::Uring));
}

async fn a_cancel_gets_the_bytes_back_from_a_server_that_reads_nothing(driver: Driver) {
    // It accepts nothing, and has room for less than the trial.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    rustix::net::sockopt::set_socket_recv_buffer_size(&listener, 4096).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let client = crate::support::builder(&url, driver).upload_checksums(false).build().unwrap();
    let bytes = Bytes::from(vec![1; 4 * MIB]);
    failure(client.put(OBJECT, bytes.clone()).timeout(A_WHILE).await, ErrorKind::TimedOut);
    eventually("the kernel lets go", || bytes.is_unique()).await;
}
