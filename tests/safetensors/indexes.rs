//! Folders, and the index of a sharded model.

use crate::models::{assert_error, assert_holds, assert_loads, file, landed, on_host};
use crate::support::bucket::{Bucket, Call};
use crate::support::on_both_drivers;
use objring::safetensors::Model;
use objring::{Driver, ErrorKind};
use safetensors::Dtype::F32;
use safetensors::SafeTensors;
use serde_json::json;

on_both_drivers!(an_index_is_followed, a_folder_is_searched, a_wrong_index_is_refused);

const INDEX: &str = "s3://bucket/llm/model.safetensors.index.json";

async fn an_index_is_followed(driver: Driver) {
    let bucket = Bucket::start(driver);
    let client = bucket.client();
    let first = file(1, &[("a", F32, vec![5]), ("b", F32, vec![5]), ("c", F32, vec![2]), ("unnamed", F32, vec![1])]);
    let second = file(2, &[("a", F32, vec![5])]);
    client.put("s3://bucket/llm/1 of 2.safetensors", first.clone()).await.unwrap();
    client.put("s3://bucket/llm/more/2%", second.clone()).await.unwrap();
    let weight_map = json!({"a": "more/2%", "b": "./1 of 2.safetensors", "c": "1 of 2.safetensors"});
    let index = json!({"metadata": {"total_size": 48}, "weight_map": weight_map});
    client.put(INDEX, index.to_string()).await.unwrap();

    for location in [INDEX, "s3://bucket/llm", "s3://bucket/llm/", "S3://bucket/llm//"] {
        let model = Model::open(&client, location).await.unwrap();
        assert_eq!((model.location().to_string(), &*model.metadata()["version"]), (INDEX.to_owned(), "1"));
        assert!(model.tensors().iter().map(|tensor| tensor.name()).eq(["b", "c", "a"]));
        for (tensor, file) in landed(on_host(&model), 3).await.iter().zip([&first, &first, &second]) {
            assert_holds(&SafeTensors::deserialize(file).unwrap(), tensor, &None, tensor.bytes().unwrap());
        }
    }
}

async fn a_folder_is_searched(driver: Driver) {
    // As S3 answers one who may not list the bucket.
    let bucket = Bucket::scripted(driver, |turn| match turn.call == Call::Get && turn.key() == "denied" {
        true => turn.refuse(403, "AccessDenied"),
        false => turn.serve(),
    });
    let client = bucket.client();
    client.put("s3://bucket/marked", "").await.unwrap();
    let places = [("", "model.safetensors"), ("weights", "weights"), ("A.SAFETENSORS", "A.SAFETENSORS")];
    let folders = [("denied", "denied/model.safetensors"), ("marked", "marked/model.safetensors")];
    for (version, (given, key)) in (1..).zip(places.into_iter().chain(folders)) {
        let file = file(version, &[("w", F32, vec![9])]);
        client.put(("bucket", key), file.clone()).await.unwrap();
        assert_loads(&Model::open(&client, ("bucket", given)).await.unwrap(), &file).await;
    }
    let error = Model::open(&client, "s3://bucket/nothing").await.unwrap_err();
    assert_error(&error, ErrorKind::NotFound, &["s3://bucket/nothing ", "model.safetensors.index.json"]);
}

async fn a_wrong_index_is_refused(driver: Driver) {
    let bucket = Bucket::start(driver);
    let client = bucket.client();
    let refusal = async |index: String| {
        client.put(INDEX, index).await.unwrap();
        Model::open(&client, "s3://bucket/llm/").await.unwrap_err()
    };
    let naming = |shard: &str| json!({"weight_map": {"lost": shard}}).to_string();
    for shard in ["../x", "a/../../x", "/x", "s3://bucket/x", "..\\x", "", ".", "a/", &"x".repeat(1024)] {
        assert_error(&refusal(naming(shard)).await, ErrorKind::InvalidModel, &[INDEX, "'lost'", "index's folder"]);
    }
    assert!(bucket.requests(Call::Get).iter().all(|get| get.path().contains("/llm/model.safetensors")));

    assert_error(&refusal(naming("shard")).await, ErrorKind::NotFound, &["s3://bucket/llm/shard"]);
    client.put("s3://bucket/llm/shard", file(1, &[("w", F32, vec![1])])).await.unwrap();
    assert_error(&refusal(naming("shard")).await, ErrorKind::InvalidModel, &["'lost' is not in s3://bucket/llm/shard"]);
    let twice = r#"{"weight_map": {"w": "shard", "w": "other"}}"#;
    for (index, cause) in [(twice, "'w': the name appears twice"), ("{}", "weight_map"), ("", "malformed")] {
        assert_error(&refusal(index.to_owned()).await, ErrorKind::InvalidModel, &[INDEX, cause]);
    }
    let crowd: serde_json::Map<_, _> = (0..10_001).map(|n| (n.to_string(), n.to_string().into())).collect();
    assert_error(&refusal(json!({"weight_map": crowd}).to_string()).await, ErrorKind::LimitExceeded, &["10000 files"]);
}
