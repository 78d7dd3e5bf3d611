//! What the host allows: sockets, descriptors and io_uring.

use crate::child;
use crate::stand_ins::{OBJECT, assert_error, assert_hello, hello};
use crate::support::scripted::Scripted;
use crate::support::{assert_at_rest, builder, credentials, eventually, on_both_drivers, run};
use futures_util::future::{join, join_all};
use objring::{Client, Driver, ErrorKind};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

on_both_drivers!(
    sockets_stay_within_the_limit_over_threads_and_endpoints,
    sockets_and_files_fit_a_low_descriptor_limit
);

async fn sockets_stay_within_the_limit_over_threads_and_endpoints(driver: Driver) {
    const LIMIT: usize = 3;
    let (busy, most_busy) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let servers = [(); 4].map(|()| {
        let (busy, most_busy) = (Arc::clone(&busy), Arc::clone(&most_busy));
        Scripted::start(move |request, peer| {
            most_busy.fetch_max(busy.fetch_add(1, SeqCst) + 1, SeqCst);
            std::thread::sleep(Duration::from_millis(2));
            busy.fetch_sub(1, SeqCst);
            hello(request, peer)
        })
    });
    let first = builder(&servers[0].url(), driver).threads(4).connections(LIMIT).build().unwrap();
    let sharing =
        |server: &Scripted| Client::builder().endpoint(server.url()).credentials(credentials()).share_with(&first);
    let clients = servers.each_ref().map(|server| sharing(server).build().unwrap());
    join_all(clients.iter().cycle().take(200).map(async |client| {
        assert_hello(client).await;
        assert!(client.snapshot().connections <= LIMIT);
    }))
    .await;
    assert_eq!(servers.each_ref().map(|server| server.requests().len()), [50; 4]);
    assert!(most_busy.load(SeqCst) <= LIMIT);
    eventually("the rest close", || servers.iter().map(Scripted::connections_open).sum::<usize>() <= LIMIT).await;
    assert_at_rest(&first).await;
}

async fn sockets_and_files_fit_a_low_descriptor_limit(driver: Driver) {
    const LIMIT: u64 = 64;
    // The server stays in the parent, so that only the client's descriptors count.
    let Some(endpoint) = child::argument() else {
        let server = Scripted::start(|request, peer| {
            std::thread::sleep(Duration::from_millis(5));
            hello(request, peer)
        });
        return child::pass_in_child(&server.url());
    };
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("source"), "hello").unwrap();
    setrlimit(Resource::Nofile, Rlimit { current: Some(LIMIT), ..getrlimit(Resource::Nofile) }).unwrap();

    let client = builder(&endpoint, driver).connections(1000).max_attempts(1).build().unwrap();
    let downloads = join_all((0..200).map(|index| client.get(OBJECT).to_file(folder.path().join(index.to_string()))));
    let uploads = join_all((0..200).map(|_| client.put_file(OBJECT, folder.path().join("source")).into_future()));
    let ((downloads, uploads), _) =
        join(join(downloads, uploads), join_all((0..200).map(|_| assert_hello(&client)))).await;
    downloads.into_iter().for_each(|saved| assert_eq!(saved.unwrap().report().bytes(), 5));
    uploads.into_iter().for_each(|written| assert_eq!(written.unwrap().report().bytes(), 5));
    assert_eq!(getrlimit(Resource::Nofile).current, Some(LIMIT));
}

/// The filter binds only this test's thread, and those that it starts.
#[test]
fn a_refused_ring_falls_back_to_epoll_and_says_why() {
    let (rules, refuse) = ([(libc::SYS_io_uring_setup, Vec::new())].into(), SeccompAction::Errno(libc::EPERM as u32));
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into().unwrap());
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();

    let server = Scripted::start(hello);
    let client = builder(&server.url(), Driver::Auto).build().unwrap();
    assert_eq!(client.driver().driver(), Driver::Epoll);
    assert!(client.driver().fallback_reason().unwrap().contains("io_uring"), "{:?}", client.driver());
    run(assert_hello(&client));
    assert_error(&builder(&server.url(), Driver::Uring).build().unwrap_err(), ErrorKind::Io, "io_uring");
}
