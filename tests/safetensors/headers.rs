//! What a header may and may not say.

use crate::models::{FILE, assert_error, assert_loads, file, opened, raw_file, stored};
use crate::support::bucket::{Bucket, Call, Content};
use crate::support::on_both_drivers;
use objring::safetensors::Model;
use objring::{Driver, ErrorKind};
use safetensors::Dtype::*;

on_both_drivers!(
    every_dtype_and_shape_loads,
    odd_but_legal_headers_load,
    a_wrong_tensor_is_refused_by_name,
    a_wrong_file_is_refused,
    a_header_takes_one_get_or_two_if_long,
);

async fn every_dtype_and_shape_loads(driver: Driver) {
    let floats = [F4, F6_E2M3, F6_E3M2, F8_E5M2, F8_E4M3, F8_E8M0, F8_E4M3FNUZ, F8_E5M2FNUZ, F16, BF16, F32, F64, C64];
    let dtypes = floats.into_iter().chain([BOOL, U8, I8, U16, I16, U32, I32, U64, I64]);
    let mut tensors: Vec<_> = dtypes.map(|dtype| (format!("{dtype} é/\n"), dtype, vec![3, 4])).collect();
    tensors.extend([("scalar", vec![]), ("empty", vec![4, 0, 2]), ("", vec![1])].map(|(n, s)| (n.into(), F32, s)));
    let file = file(7, &tensors);
    let (_bucket, _, model) = opened(driver, &file).await;
    assert_eq!(model.metadata(), &[("version".to_owned(), "7".to_owned())].into());
    let info = model.tensor("F6_E2M3 é/\n").unwrap();
    assert_eq!((info.dtype(), info.shape(), info.size()), (objring::safetensors::Dtype::F6E2M3, &[3, 4][..], 9));
    assert!(model.tensor("__metadata__").is_none());
    assert_loads(&model, &file).await;
}

async fn odd_but_legal_headers_load(driver: Driver) {
    let bucket = Bucket::start(driver);
    let unsorted = r#"{"a": {"dtype": "U8", "shape": [3], "data_offsets": [2, 5], "note": 1}, "__metadata__": null,
        "none": {"dtype": "U8", "shape": [0, 4611686018427387904, 8], "data_offsets": [2, 2]},
        "b": {"dtype": "I16", "shape": [], "data_offsets": [0, 2]}}   "#;
    for file in [raw_file("{}", 0), raw_file(unsorted, 5)] {
        assert_loads(&stored(&bucket.client(), &file).await, &file).await;
    }
}

async fn a_wrong_tensor_is_refused_by_name(driver: Driver) {
    let bucket = Bucket::start(driver);
    let (client, many) = (bucket.client(), format!("{}4", "1,".repeat(64)));
    for (name, dtype, shape, offsets, cause) in [
        ("bad", "U8", "4", "3,7", "overlaps 'good'"),
        ("bad", "U8", "0", "2,2", "overlaps 'good'"),
        ("bad", "U8", "5", "4,9", "pass the end"),
        ("bad", "U8", "4", "18446744073709551611,18446744073709551615", "overflow"),
        ("bad", "U8", "4", "4,18446744073709551616", "expected u64"),
        ("bad", "U8", "4", "-4,0", "expected u64"),
        ("bad", "U8", "4", "8,4", "end before they start"),
        ("bad", "F32", "4611686018427387905", "4,8", "overflows"),
        ("bad", "U8", "4294967296,4294967296", "4,4", "overflows"),
        ("bad", "F32", "2", "4,8", "takes 8 bytes"),
        ("bad", "F4", "9", "4,8", "no whole number of bytes"),
        ("bad", "U8", "2", "6,8", "follows 2 bytes"),
        ("bad", "f32", "1", "4,8", "unknown dtype 'f32'"),
        ("bad", "U8", &many, "4,8", "65 dimensions"),
        ("good", "U8", "4", "4,8", "appears twice"),
    ] {
        let second = format!(r#""{name}": {{"dtype": "{dtype}", "shape": [{shape}], "data_offsets": [{offsets}]}}"#);
        let header = format!(r#"{{"good": {{"dtype": "U8", "shape": [4], "data_offsets": [0, 4]}}, {second}}}"#);
        client.put(FILE, raw_file(&header, 8)).await.unwrap();
        let error = Model::open(&client, FILE).await.unwrap_err();
        assert_error(&error, ErrorKind::InvalidModel, &[FILE, &format!("'{name}'"), cause]);
    }
}

async fn a_wrong_file_is_refused(driver: Driver) {
    let bucket = Bucket::start(driver);
    let client = bucket.client();
    for (file, cause) in [
        ("".into(), "only 0 bytes"),
        ("1234567".into(), "only 7 bytes"),
        ("version https://git-lfs.github.com/spec/v1".into(), "passes its end"),
        (vec![0xff; 16].into(), "passes its end"),
        (raw_file("{}", 0).slice(..9), "passes its end"),
        (raw_file("{}", 3), "ends in 3 bytes"),
        (raw_file("[]", 0), "malformed"),
        (raw_file("{} {}", 0), "trailing"),
        (raw_file(r#"{"__metadata__": {"a": 1}}"#, 0), "'__metadata__'"),
        (raw_file(r#"{"__metadata__": null, "__metadata__": {}}"#, 0), "twice"),
        (raw_file(r#"{"w": {"dtype": "U8", "shape": []}}"#, 1), "'w': missing field `data_offsets`"),
    ] {
        client.put(FILE, file).await.unwrap();
        assert_error(&Model::open(&client, FILE).await.unwrap_err(), ErrorKind::InvalidModel, &[FILE, cause]);
    }

    let huge = Bucket::scripted(driver, |turn| {
        let mut reply = turn.answer()?;
        reply.body = Content::Stored([&100_000_001u64.to_le_bytes(), &reply.body.bytes()[8..]].concat().into());
        reply.send(turn.peer)
    });
    huge.generate("model.safetensors", 1, 1 << 30);
    assert_error(&Model::open(&huge.client(), FILE).await.unwrap_err(), ErrorKind::LimitExceeded, &["100000000"]);
}

async fn a_header_takes_one_get_or_two_if_long(driver: Driver) {
    const FIRST_READ: usize = 256 << 10;
    for (header_end, gets) in [(100, 1), (FIRST_READ, 1), (FIRST_READ + 1, 2), (3 * FIRST_READ, 2)] {
        let json = r#"{"w": {"dtype": "U8", "shape": [999999], "data_offsets": [0, 999999]}}"#;
        let file = raw_file(&(" ".repeat(header_end - 8 - json.len()) + json), 999_999);
        let bucket = Bucket::start(driver);
        let model = stored(&bucket.builder().part_size(8 << 20).build().unwrap(), &file).await;
        assert_eq!((bucket.count(Call::Get), bucket.count(Call::Head)), (gets, 0));
        assert!(bucket.requests(Call::Get).iter().all(|get| get.header("range").is_some()));
        assert_loads(&model, &file).await;
    }
}
