//! The bandwidth ceiling, by the interfaces' own counters, and beside the stall timeout.

use crate::network::{SERVER, counters};
use crate::prelude::*;
use crate::program::{json_lines, objring};
use crate::support::scripted::Scripted;
use crate::support::tls::{Authority, Manner, https_url};
use futures_util::future::join_all;

in_a_network!(
    it_holds_over_tcp,
    it_holds_over_tls,
    it_holds_for_small_objects,
    the_lowest_is_reached_by_small_objects,
    it_holds_for_chunked_replies,
    it_holds_for_the_program,
);
on_both_drivers!(waiting_for_it_is_not_a_stall, a_stall_is_still_noticed);

const RATE: usize = 4 * MIB;
/// Over two seconds' worth, and two parts of an upload.
const LEN: usize = 10 * MIB;

fn received() -> usize {
    DATA.iter().map(|link| counters(link).0).sum()
}

fn sent() -> usize {
    DATA.iter().map(|link| counters(link).1).sum()
}

/// While `work` moves bytes, `counter` must reach the ceiling within 10 %, and in no second pass it by more.
/// A busy machine can only lower the overall rate.
async fn assert_holds(counter: fn() -> usize, work: impl Future) {
    assert_holds_at(RATE, counter, work).await;
}

async fn assert_holds_at(rate: usize, counter: fn() -> usize, work: impl Future) {
    let (mut samples, mut work) = (Vec::new(), std::pin::pin!(work));
    // A reading lies between its two times.
    let mut sample = || samples.push((Instant::now(), counter(), Instant::now()));
    sample();
    while tokio::time::timeout(Duration::from_millis(10), &mut work).await.is_err() {
        sample();
    }
    sample();
    let share = |from: &(Instant, usize, Instant), to: &(Instant, usize, Instant)| {
        (to.1 - from.1) as f64 / (to.2 - from.0).as_secs_f64() / rate as f64
    };
    // Making and checking the bytes takes time at both ends.
    let (least, most) = (samples[0].1 + rate / 8, samples.last().unwrap().1 - rate / 8);
    let moving: Vec<_> = samples.iter().filter(|sample| (least..most).contains(&sample.1)).collect();
    assert!(moving.len() > 20, "it was over at once");
    let overall = share(moving[0], moving.last().unwrap());
    let seconds = samples
        .iter()
        .filter_map(|from| Some(share(from, samples.iter().find(|to| to.0 >= from.2 + Duration::from_secs(1))?)));
    let peak = seconds.fold(0.0, f64::max);
    println!("of the ceiling: {overall:.3} overall, and {peak:.3} in the busiest second");
    assert!((0.9..=1.1).contains(&peak) && (0.7..=1.1).contains(&overall));
}

/// Few sockets, since all of their buffers refill at once after a pause of the server's.
fn limited(bucket: &Bucket) -> objring::ClientBuilder {
    bucket.builder().nics(BOTH).max_bandwidth(RATE as u64).part_size(256 << 10).concurrency(4)
}

async fn holds_both_ways(client: Client, bucket: &Bucket) {
    let content = object(1, LEN);
    assert_holds(received, async { assert_same(client.get(OBJECT).await.unwrap().bytes(), &content) }).await;
    assert_holds(sent, async { client.put("s3://bucket/written", content.clone()).await.unwrap() }).await;
    assert_same(&bucket.bytes("written"), &content);
    assert_eq!(client.snapshot().retries, 0);
}

async fn it_holds_over_tcp(network: Network) {
    let bucket = network.bucket().holding(LEN);
    holds_both_ways(limited(&bucket).build().unwrap(), &bucket).await;
}

async fn it_holds_over_tls(network: Network) {
    let authority = Arc::new(Authority::generate());
    let (issuer, manner) = (Arc::clone(&authority), Manner { names: &[SERVER], ..Manner::default() });
    let bucket = network.bucket_on(move |address, script| issuer.serve_on(address, manner, script)).holding(LEN);
    let builder = limited(&bucket).endpoint(https_url(&bucket.server)).ca_bundle(authority.bundle());
    holds_both_ways(builder.build().unwrap(), &bucket).await;
}

async fn it_holds_for_small_objects(network: Network) {
    const SMALL: usize = 24 << 10;
    let bucket = network.bucket().holding(SMALL);
    let client = limited(&bucket).concurrency(8).build().unwrap();
    let caller = || async {
        for _ in 0..LEN / SMALL / 64 {
            read(&client, SMALL).await;
        }
    };
    assert_holds(received, join_all((0..64).map(|_| caller()))).await;
}

async fn the_lowest_is_reached_by_small_objects(network: Network) {
    const LOWEST: usize = 256 << 10;
    let bucket = network.bucket().holding(4096);
    let client = limited(&bucket).max_bandwidth(LOWEST as u64).build().unwrap();
    assert_holds_at(LOWEST, received, join_all((0..200).map(|_| read(&client, 4096)))).await;
}

async fn it_holds_for_chunked_replies(network: Network) {
    let response = Response::new(200, object(1, LEN));
    let script = move |_: &_, peer: &mut _| response.send_chunked(peer);
    let bucket = network.bucket_on(|address, _| Scripted::start_on(address, |socket| Box::new(socket), script));
    assert_holds(received, read(&limited(&bucket).build().unwrap(), LEN)).await;
}

async fn it_holds_for_the_program(network: Network) {
    let (bucket, folder) = (network.bucket().holding(LEN), tempfile::tempdir().unwrap());
    let file = folder.path().join("copy");
    // With no NIC named, the routes choose the control link.
    let options = format!("--endpoint-url {} --max-bandwidth 4MB/s", bucket.server.url());
    let mut copy = objring(network.driver, &format!("cp {OBJECT} {} {options}", file.display()));
    assert_holds(|| counters(CONTROL).0, tokio::task::spawn_blocking(move || json_lines(&mut copy))).await;
    assert_same(&std::fs::read(file).unwrap(), &object(1, LEN));
}

async fn waiting_for_it_is_not_a_stall(driver: Driver) {
    // Each of 36 uploads waits over two seconds for its turn, which is longer than a stall.
    const EACH: usize = 20 << 10;
    let bucket = Bucket::start(driver).holding(EACH);
    let builder = bucket.builder().max_bandwidth(256 << 10).stall_timeout(Duration::from_secs(1)).max_attempts(1);
    let (client, started) = (builder.build().unwrap(), Instant::now());
    let writes = join_all((0..36).map(|_| write(&client, &bucket, EACH)));
    tokio::join!(writes, join_all((0..24).map(|_| read(&client, EACH))));
    assert!(started.elapsed() > Duration::from_secs(2), "the ceiling held nothing back");
    assert_eq!(client.snapshot().retries, 0);
    assert_at_rest(&client).await;
}

async fn a_stall_is_still_noticed(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        if turn.is(Call::Get, 0) {
            turn.answer()?.send_only(turn.peer, PART as u64 / 2)?;
        }
        turn.peer.stay_silent()
    })
    .holding(PART);
    let builder = bucket.builder().max_bandwidth(MIB as u64).stall_timeout(Duration::from_millis(200));
    let client = builder.max_attempts(1).build().unwrap();
    assert_eq!(client.get(OBJECT).await.unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!(client.put(OBJECT, object(2, PART)).await.unwrap_err().kind(), ErrorKind::TimedOut);
}
