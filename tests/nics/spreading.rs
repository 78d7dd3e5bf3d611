//! One object over two NICs, by the interfaces' own counters.

use crate::network::{SERVER, counters};
use crate::prelude::*;
use crate::program::{json_lines, objring};
use crate::support::destination::WHOLE;
use std::net::{SocketAddr, TcpStream};
use std::sync::Mutex;

in_a_network!(
    a_download_uses_both_nics,
    an_upload_uses_both_nics,
    the_program_uses_the_nics_that_it_is_given,
    parts_follow_what_each_nic_delivers,
    whole_objects_follow_what_each_nic_delivers,
    lookups_and_credentials_stay_off_the_data_nics,
);

/// What the control link carries by itself: neighbour discovery and the like.
const CHATTER_BYTES: usize = 16 << 10;

/// Equal links, which are slower than a busy machine's CPUs.
fn shape_alike(network: &Network) {
    DATA.iter().for_each(|link| network.shape(link, 200));
}

async fn a_download_uses_both_nics(network: Network) {
    const LEN: usize = 8 * MIB + 1234;
    shape_alike(&network);
    let bucket = network.bucket().holding(LEN);
    let client = bucket.builder().nics(BOTH).part_size(256 << 10).build().unwrap();
    for destination in WHOLE {
        let before = DATA.map(|link| counters(link).0);
        destination.whole(client.get(OBJECT), LEN).await.gives(&object(1, LEN));
        let carried = [0, 1].map(|nic| counters(DATA[nic]).0 - before[nic]);
        assert!(carried.iter().all(|&bytes| bytes > LEN / 5), "{destination:?}: {carried:?}");
    }
    assert!(counters(CONTROL).0 < CHATTER_BYTES);
    assert_at_rest(&client).await;
    let nics = client.snapshot().nics;
    for (nic, name) in nics.iter().zip(DATA) {
        assert_eq!((&*nic.name, nic.failures, nic.set_aside), (name, 0, false));
        assert!((LEN / 2..=counters(name).0).contains(&(nic.bytes_received as usize)), "{nic:?}");
    }
    assert!(nics[0].bytes_received + nics[1].bytes_received > 4 * LEN as u64);
    assert_eq!(nics[0].requests + nics[1].requests, bucket.server.requests().len() as u64);
}

async fn an_upload_uses_both_nics(network: Network) {
    const LEN: usize = 6 * UPLOAD_PART;
    shape_alike(&network);
    let bucket = network.bucket();
    let client = bucket.builder().nics(BOTH).build().unwrap();
    write(&client, &bucket, LEN).await;
    for (nic, name) in client.snapshot().nics.iter().zip(DATA) {
        assert!((LEN / 4..=counters(name).1).contains(&(nic.bytes_sent as usize)), "{nic:?}");
    }
    assert!(counters(CONTROL).1 < CHATTER_BYTES);
}

async fn the_program_uses_the_nics_that_it_is_given(network: Network) {
    const LEN: usize = 8 * MIB;
    shape_alike(&network);
    let (bucket, folder) = (network.bucket().holding(LEN), tempfile::tempdir().unwrap());
    let copy = |nics: &str| {
        let (file, before) = (folder.path().join("copy"), DATA.map(|link| counters(link).0));
        let options = format!("--endpoint-url {} --part-size 256K --nic {nics}", bucket.server.url());
        json_lines(&mut objring(network.driver, &format!("cp {OBJECT} {} {options}", file.display())));
        assert_same(&std::fs::read(file).unwrap(), &object(1, LEN));
        [0, 1].map(|nic| counters(DATA[nic]).0 - before[nic] > LEN / 5)
    };
    assert_eq!(copy(BOTH), [true, true]);
    assert_eq!(copy(DATA[1]), [false, true]);
}

fn shape_four_to_one(network: &Network) {
    network.shape(DATA[0], 40);
    network.shape(DATA[1], 10);
}

/// The share of the second NIC in what `work` receives.
async fn share_of_second(work: impl Future) -> f64 {
    let before = DATA.map(|link| counters(link).0);
    work.await;
    let [first, second] = [0, 1].map(|nic| (counters(DATA[nic]).0 - before[nic]) as f64);
    println!("the NICs carried {first} and {second} bytes");
    second / (first + second)
}

async fn parts_follow_what_each_nic_delivers(network: Network) {
    const LEN: usize = 10 * MIB;
    shape_four_to_one(&network);
    let bucket = network.bucket().holding(LEN);
    let client = bucket.builder().nics(BOTH).part_size(128 << 10).build().unwrap();
    // The window has room for all parts at once: first with nothing known of the NICs, and then with their rates.
    for round in 0..2 {
        let share = share_of_second(read(&client, LEN)).await;
        assert!((0.08..0.36).contains(&share), "round {round}: the slow NIC carried {share}, where 0.2 is due");
    }
}

async fn whole_objects_follow_what_each_nic_delivers(network: Network) {
    const LEN: usize = 128 << 10;
    shape_four_to_one(&network);
    let bucket = network.bucket().holding(LEN);
    let client = bucket.builder().nics(BOTH).part_size(MIB as u64).concurrency(8).build().unwrap();
    let share = share_of_second(futures_util::future::join_all((0..100).map(|_| read(&client, LEN)))).await;
    assert!((0.08..0.36).contains(&share), "the slow NIC carried {share}, where 0.2 is due");
}

async fn lookups_and_credentials_stay_off_the_data_nics(network: Network) {
    let (bucket, sources) = (network.bucket().holding(MIB), Arc::new(Mutex::new(Vec::new())));
    let (address, noted) = (bucket.server.address(), Arc::clone(&sources));
    let call_out = move || noted.lock().unwrap().push(TcpStream::connect(address).unwrap().local_addr().unwrap());
    let (for_keys, for_name) = (call_out.clone(), call_out);
    let client = bucket
        .builder()
        .endpoint(format!("http://store.test:{}", address.port()))
        .credentials_provider(move || {
            for_keys();
            Ok(crate::support::credentials())
        })
        .resolver(move |_, port| {
            for_name();
            Ok(vec![SocketAddr::new(SERVER.parse().unwrap(), port)])
        });
    read(&client.nics(BOTH).build().unwrap(), MIB).await;
    let sources: Vec<String> = sources.lock().unwrap().iter().map(|source| source.ip().to_string()).collect();
    assert_eq!(sources, ["10.9.0.2"; 2]);
    assert!(counters(CONTROL).0 < CHATTER_BYTES);
}
