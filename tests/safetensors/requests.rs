//! What a load asks of the server, and what it does when the server or the file misbehaves.

use crate::models::*;
use crate::support::bucket::{Bucket, Call, Gate};
use crate::support::{MIB, assert_at_rest, eventually, on_both_drivers};
use objring::safetensors::{Model, Placement};
use objring::{Driver, ErrorKind};
use safetensors::Dtype::{F32, U8};
use safetensors::SafeTensors;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

on_both_drivers!(
    tiny_tensors_share_requests,
    only_what_is_chosen_is_fetched,
    a_tensor_is_handed_over_before_an_earlier_one,
    the_read_ahead_bounds_what_is_fetched,
    a_replaced_file_is_an_error,
    a_file_with_no_strong_etag_is_refused,
);

fn megabytes(version: u64, count: usize) -> bytes::Bytes {
    file(version, &(0..count).map(|n| (format!("{n:02}"), U8, vec![MIB])).collect::<Vec<_>>())
}

async fn tiny_tensors_share_requests(driver: Driver) {
    let file = file(1, &(0..5000).map(|n| (format!("t{n}"), U8, vec![n % 97 + 1])).collect::<Vec<_>>());
    let bucket = Bucket::start(driver);
    let model = stored(&bucket.builder().part_size(8 << 20).build().unwrap(), &file).await;
    let before = bucket.count(Call::Get);
    assert_loads(&model, &file).await;
    assert_eq!(bucket.count(Call::Get) - before, 2);
}

async fn only_what_is_chosen_is_fetched(driver: Driver) {
    let file = file(1, &[("a", F32, vec![3]), ("experts", F32, vec![4, 512, 512]), ("z", F32, vec![3])]);
    let ((_bucket, client, model), expected) = (opened(driver, &file).await, SafeTensors::deserialize(&file).unwrap());
    let experts = |dimension, range| ("experts", Some((dimension, range)));
    for (wanted, bytes, gathered) in [
        (vec![("z", None), ("a", None)], 24, true),
        (vec![experts(0, 1..3)], 2 * MIB, false),
        (vec![experts(1, 128..256)], MIB, false),
        (vec![experts(1, 0..256), experts(1, 256..512)], 4 * MIB, false),
        (vec![experts(1, 7..9)], 4 * 4096, true),
        (vec![experts(2, 0..256), experts(2, 256..512)], 4 * MIB, true),
        (vec![("experts", None); 3], 4 * MIB, true),
    ] {
        let before = client.snapshot().bytes_received;
        let load = model.load(wanted.iter().map(|(name, slice)| sliced(Placement::host(*name), slice)));
        for (tensor, (_, slice)) in landed(load, wanted.len()).await.iter().zip(&wanted) {
            assert_holds(&expected, tensor, slice, tensor.bytes().unwrap());
            assert_eq!(tensor.gathered(), gathered, "{wanted:?}");
            assert!(tensor.reports().map(|report| report.bytes()).sum::<u64>() >= tensor.size());
        }
        assert_eq!(client.snapshot().bytes_received - before, bytes as u64, "{wanted:?}");
    }
}

async fn a_tensor_is_handed_over_before_an_earlier_one(driver: Driver) {
    let (file, (gate, held)) = (megabytes(1, 2), Gate::pair());
    let first = format!("bytes={}-", file.len() - 2 * MIB);
    let bucket = Bucket::scripted(driver, move |turn| {
        if turn.request.header("range").is_some_and(|range| range.starts_with(&first)) {
            held.wait();
        }
        turn.serve()
    });
    let mut tensors = on_host(&stored(&bucket.client(), &file).await).stream();
    assert_eq!(tensors.next().await.unwrap().unwrap().name(), "01");
    gate.open();
    assert_eq!(tensors.next().await.unwrap().unwrap().name(), "00");
}

async fn the_read_ahead_bounds_what_is_fetched(driver: Driver) {
    let (file, (gate, held)) = (megabytes(1, 12), Gate::pair());
    let data_start = file.len() - 12 * MIB;
    let later = [1, 2].map(|nth| format!("bytes={}-", data_start + nth * MIB));
    let bucket = Bucket::scripted(driver, move |turn| {
        if turn.request.header("range").is_some_and(|range| later.iter().any(|start| range.starts_with(start))) {
            held.wait();
        }
        turn.serve()
    });
    let client = bucket.builder().part_size(8 << 20).build().unwrap();
    let model = stored(&client, &file).await;
    let mut tensors = on_host(&model).read_ahead(3 * MIB as u64).stream();
    assert_eq!(tensors.next().await.unwrap().unwrap().name(), "00");
    eventually("the header and three tensors are asked for", || bucket.count(Call::Get) >= 4).await;

    // Dropping the stream cancels the two that the server holds.
    drop(tensors);
    assert_at_rest(&client).await;
    assert_eq!(bucket.count(Call::Get), 4);
    gate.open();
    landed(on_host(&model).read_ahead(0), 12).await;
}

async fn a_replaced_file_is_an_error(driver: Driver) {
    let ignores_if_match = Arc::new(AtomicBool::new(false));
    let ignoring = Arc::clone(&ignores_if_match);
    let bucket = Bucket::scripted(driver, move |turn| match ignoring.load(Relaxed) {
        true => turn.answer_ignoring(&["if-match"])?.without("etag").send(turn.peer),
        false => turn.serve(),
    });
    let client = bucket.builder().part_size(8 << 20).build().unwrap();
    for fault in ["replaced", "removed", "hidden"] {
        let model = stored(&client, &megabytes(1, 3)).await;
        let mut tensors = on_host(&model).read_ahead(0).stream();
        tensors.next().await.unwrap().unwrap();
        client.put(FILE, megabytes(2, 3)).await.unwrap();
        if fault == "removed" {
            bucket.remove("model.safetensors");
        }
        ignores_if_match.store(fault == "hidden", Relaxed);
        assert_error(&tensors.next().await.unwrap().unwrap_err(), ErrorKind::ObjectChanged, &[FILE]);
        assert!(tensors.next().await.is_none());
        let banded = model.load([Placement::host("00").slice(0, 0..9)]);
        assert_error(&refusal(banded).await, ErrorKind::ObjectChanged, &[FILE]);
        assert!(bucket.requests(Call::Get).last().unwrap().header("if-match").is_some());
    }
}

async fn a_file_with_no_strong_etag_is_refused(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| turn.answer()?.with("etag", "W/\"1\"").send(turn.peer));
    let client = bucket.client();
    client.put(FILE, raw_file("{}", 0)).await.unwrap();
    assert_error(&Model::open(&client, FILE).await.unwrap_err(), ErrorKind::Protocol, &[FILE, "ETag"]);
}
