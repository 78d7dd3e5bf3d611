//! Loading onto test doubles of GPUs. Their memory is read through the vendor's own calls.

use crate::gpu::{Double, ILLEGAL_ADDRESS, Vendor};
use crate::models::*;
use crate::support::bucket::{Bucket, Call};
use crate::support::scripted::Request;
use crate::support::{MIB, eventually, on_both_drivers};
use objring::safetensors::{Model, Placement, Tensor, TensorMemory};
use objring::{Driver, ErrorKind, Gpu, GpuVendor};
use safetensors::Dtype::{BF16, F32};
use safetensors::SafeTensors;
use serde_json::json;
use std::time::Duration;

on_both_drivers!(
    #[ignore = "slow"]
    a_sharded_model_loads_in_slices_onto_eight_gpus,
    tensors_that_wait_for_staging_are_asked_for_once,
    the_callers_gpu_memory_is_filled,
    a_failing_gpu_ends_the_load_and_frees_its_memory,
    nothing_is_staged_where_that_is_forbidden,
);

pub fn open(double: &Double, index: usize) -> Gpu {
    Gpu::builder().library(double.vendor.pick(GpuVendor::Cuda, GpuVendor::Hip), &double.path).open(index).unwrap()
}

pub fn peek(double: &Double, tensor: &Tensor) -> Vec<u8> {
    let device = double.device(tensor.gpu().unwrap().index());
    if tensor.size() == 0 { Vec::new() } else { device.peek(tensor.as_ptr().addr(), tensor.size() as usize) }
}

fn range_len(request: &Request) -> Option<u64> {
    let (first, last) = request.header("range")?.strip_prefix("bytes=")?.split_once('-')?;
    Some(last.parse::<u64>().ok()? + 1 - first.parse::<u64>().ok()?)
}

async fn a_sharded_model_loads_in_slices_onto_eight_gpus(driver: Driver) {
    // Each with the dimension along which it is divided. The others go whole to every GPU.
    let layer = [
        ("up", BF16, vec![2051, 1024], Some(0)),
        ("down", BF16, vec![1024, 4611], Some(1)),
        ("experts", BF16, vec![3, 1040, 1024], Some(1)),
        ("bias", F32, vec![5], Some(0)),
        ("router", BF16, vec![256, 1024], None),
        ("scale", F32, vec![], None),
    ];
    let bucket = Bucket::start(driver);
    let client = bucket.builder().part_size(8 * MIB as u64).build().unwrap();
    let (mut files, mut weight_map, mut wanted) = (Vec::new(), serde_json::Map::new(), Vec::new());
    for shard in 0..3 {
        let tensors = layer.clone().map(|(name, dtype, shape, _)| (format!("{shard}.{name}"), dtype, shape));
        let key = format!("model-{shard}.safetensors");
        files.push(file(shard as u64, &tensors));
        client.put(("bucket", format!("llm/{key}")), files[shard].clone()).await.unwrap();
        for ((name, _, shape), (.., divided)) in tensors.into_iter().zip(&layer) {
            let share = |rank: usize| divided.map(|d| (d, shape[d] * rank / 8..shape[d] * (rank + 1) / 8));
            wanted.extend((0..8).map(|rank| (shard, name.clone(), rank, share(rank))));
            weight_map.insert(name, key.clone().into());
        }
    }
    let index = json!({"weight_map": weight_map}).to_string();
    client.put("s3://bucket/llm/model.safetensors.index.json", index).await.unwrap();
    let size = files.iter().map(|file| file.len() as u64).sum::<u64>();

    for vendor in Vendor::BOTH {
        let double = Double::new(vendor);
        let gpus: Vec<Gpu> = (0..8).map(|index| open(double.set("devices", 8), index)).collect();
        let before = bucket.server.requests().len();
        let model = Model::open(&client, "s3://bucket/llm").await.unwrap();
        let placements = wanted.iter().map(|(_, name, rank, slice)| sliced(Placement::gpu(name, &gpus[*rank]), slice));
        let tensors = landed(model.load(placements), wanted.len()).await;
        assert_eq!(double.seen("copies_pending"), 0);
        for (tensor, (shard, name, rank, slice)) in tensors.iter().zip(&wanted) {
            assert_eq!((tensor.name(), tensor.gpu().unwrap().index(), tensor.bytes()), (&**name, *rank, None));
            assert_holds(&SafeTensors::deserialize(&files[*shard]).unwrap(), tensor, slice, &peek(&double, tensor));
        }
        // As the server saw it, so that a reply which was dropped counts too.
        let requests = bucket.server.requests().split_off(before);
        let fetched: u64 =
            requests.iter().filter(|request| request.path().contains("/model-")).filter_map(range_len).sum();
        println!("{vendor:?}: fetched {fetched} bytes for a model of {size}");
        assert!((size..=size + size / 10).contains(&fetched), "{fetched} of {size}");
    }
}

async fn tensors_that_wait_for_staging_are_asked_for_once(driver: Driver) {
    let file = file(1, &["a", "b", "c", "d", "e", "f"].map(|name| (name, F32, vec![1 << 17])));
    let (bucket, double) = (Bucket::start(driver), Double::new(Vendor::Cuda));
    let client = bucket.builder().part_size(8 * MIB as u64).build().unwrap();
    let (model, gpu) = (stored(&client, &file).await, double.settings().staging_size(MIB).open(0).unwrap());
    let before = bucket.count(Call::Get);
    double.set("stuck", 1);
    let loading = landed(model.load(["a", "b", "c", "d", "e", "f"].map(|name| Placement::gpu(name, &gpu))), 6);
    let release = async {
        // Longer than a reply is kept waiting.
        tokio::time::sleep(Duration::from_millis(600)).await;
        double.set("stuck", 0);
    };
    for tensor in tokio::join!(loading, release).0 {
        assert_holds(&SafeTensors::deserialize(&file).unwrap(), &tensor, &None, &peek(&double, &tensor));
    }
    assert_eq!(bucket.count(Call::Get) - before, 6);
}

async fn the_callers_gpu_memory_is_filled(driver: Driver) {
    let file = file(1, &[("w", F32, vec![300, 1000])]);
    let ((_bucket, _, model), expected) = (opened(driver, &file).await, SafeTensors::deserialize(&file).unwrap());
    let double = Double::new(Vendor::Hip);
    let (gpu, device) = (open(&double, 0), double.device(0));
    for slice in [None, Some((1, 3..500))] {
        let buffer = gpu.alloc(2 * MIB).await.unwrap().split_off(256);
        let (address, len) = (buffer.as_ptr().addr(), buffer.len());
        device.poke(address, &vec![0xaa; len]);
        let tensor = landed(model.load([sliced(Placement::gpu_buffer("w", buffer), &slice)]), 1).await.remove(0);
        let (after, size) = (device.peek(address, len), tensor.size() as usize);
        assert_holds(&expected, &tensor, &slice, &after[..size]);
        assert!(tensor.as_ptr().addr() == address && after[size..] == vec![0xaa; len - size]);
        assert!(matches!(tensor.into_memory(), TensorMemory::Gpu(buffer) if buffer.len() == len));
    }
    let misaligned = Placement::gpu_buffer("w", gpu.alloc(2 * MIB).await.unwrap().split_off(2));
    assert_error(&refusal(model.load([misaligned])).await, ErrorKind::InvalidInput, &["'w'", "not aligned"]);
}

async fn a_failing_gpu_ends_the_load_and_frees_its_memory(driver: Driver) {
    let (_bucket, _, model) = opened(driver, &file(1, &[("w", F32, vec![300, 1000])])).await;
    let double = Double::new(Vendor::Cuda);
    let gpu = open(double.set("capacity", 2 * MIB as i64), 0);
    let full = refusal(model.load([Placement::gpu("w", &gpu), Placement::gpu("w", &gpu)])).await;
    assert_error(&full, ErrorKind::Gpu, &["'w' got no memory"]);
    eventually("the first copy's memory is freed", || double.seen("allocated_bytes") == 0).await;

    double.set("device_error", ILLEGAL_ADDRESS.into());
    let broken = refusal(model.load([Placement::gpu("w", &gpu).slice(1, 0..9)])).await;
    assert_eq!(broken.gpu_code(), Some(ILLEGAL_ADDRESS), "{broken}");
}

async fn nothing_is_staged_where_that_is_forbidden(driver: Driver) {
    let (bucket, double) = (Bucket::start(driver), Double::new(Vendor::Hip));
    let client = bucket.builder().gpu_staging(false).transport(objring::TransportChoice::Tcp).build().unwrap();
    let (model, gpu) = (stored(&client, &file(1, &[("w", F32, vec![4, 6])])).await, open(&double, 0));
    let columns = refusal(model.load([Placement::gpu("w", &gpu).slice(1, 0..3)])).await;
    assert_error(&columns, ErrorKind::InvalidInput, &["'w'", "staging"]);
    assert!(refusal(model.load([Placement::gpu("w", &gpu)])).await.to_string().contains("staging"));
    assert_eq!(double.seen("bytes_to_device"), 0);
    landed(model.load([Placement::host("w").slice(1, 0..3)]), 1).await;
}
