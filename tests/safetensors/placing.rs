//! Slices, and the caller's own memory.

use crate::models::{Slice, assert_error, assert_holds, assert_holds_anywhere, file, landed, opened, refusal, sliced};
use crate::support::bucket::Call;
use crate::support::on_both_drivers;
use objring::safetensors::{Placement, TensorMemory};
use objring::{Buffer, Driver, ErrorKind};
use safetensors::Dtype::{BF16, F4, F6_E3M2, F32, U8};
use safetensors::SafeTensors;

on_both_drivers!(
    any_mixture_of_slices_lands,
    the_callers_memory_is_filled,
    a_wrong_placement_is_refused_by_name,
    another_client_can_load,
);

async fn any_mixture_of_slices_lands(driver: Driver) {
    // Each with the step of indices at which a slice starts on a byte.
    let tensors = [
        (("long runs", U8, vec![3, 700_001]), 1),
        (("short runs", F32, vec![301, 7, 53]), 1),
        (("vector", BF16, vec![300_001]), 1),
        (("tiny", U8, vec![2, 3, 2, 3]), 1),
        (("nibbles", F4, vec![6, 10]), 2),
        (("sixes", F6_E3M2, vec![8, 12]), 4),
    ];
    let file = file(1, &tensors.clone().map(|(tensor, _)| tensor));
    let ((_bucket, _, model), expected) = (opened(driver, &file).await, SafeTensors::deserialize(&file).unwrap());
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut choose = |_| {
            let ((name, _, shape), step) = &tensors[random.usize(..tensors.len())];
            let dimension = random.usize(..shape.len());
            let [one, other] = [(); 2].map(|()| random.usize(..=shape[dimension] / step) * step);
            (*name, (random.u8(..5) > 0).then_some((dimension, one.min(other)..one.max(other))))
        };
        let wanted: Vec<(&str, Slice)> = (0..=seed % 12).map(&mut choose).collect();
        let load = model.load(wanted.iter().map(|(name, slice)| sliced(Placement::host(*name), slice)));
        for (tensor, (name, slice)) in landed(load, wanted.len()).await.iter().zip(&wanted) {
            assert_eq!(tensor.name(), *name);
            assert_holds(&expected, tensor, slice, tensor.bytes().unwrap());
        }
    }
}

async fn the_callers_memory_is_filled(driver: Driver) {
    let file = file(1, &[("large", F32, vec![400, 1000]), ("small", F32, vec![9]), ("none", F32, vec![0])]);
    let ((_bucket, _, model), expected) = (opened(driver, &file).await, SafeTensors::deserialize(&file).unwrap());
    for (name, slice) in [("large", None), ("large", Some((1, 5..900))), ("small", None), ("none", None)] {
        let mut buffer = Buffer::new(2_000_000).split_off(4);
        buffer.fill(0xaa);
        let (address, len) = (buffer.as_ptr(), buffer.len());
        let tensor = landed(model.load([sliced(Placement::host_buffer(name, buffer), &slice)]), 1).await.remove(0);
        assert_holds_anywhere(&expected, &tensor, &slice, tensor.bytes().unwrap());
        assert_eq!(tensor.as_ptr(), address);
        let size = tensor.size() as usize;
        let TensorMemory::Host(buffer) = tensor.into_memory() else { panic!("it was given host memory") };
        assert!(buffer.len() == len && buffer[size..] == vec![0xaa; len - size]);
    }
}

async fn a_wrong_placement_is_refused_by_name(driver: Driver) {
    let file = file(1, &[("w", F32, vec![4, 6]), ("packed", F4, vec![2, 3])]);
    let (bucket, _, model) = opened(driver, &file).await;
    let (host, gets, (three, two)) = (Placement::host, bucket.count(Call::Get), (3, 2));
    for (placement, kind, cause) in [
        (host("W"), ErrorKind::NotFound, "'W' is not in the model"),
        (host("w").slice(2, 0..1), ErrorKind::InvalidInput, "'w' of the shape [4, 6] has no slice"),
        (host("w").slice(1, 0..7), ErrorKind::InvalidInput, "'w' of the shape [4, 6] has no slice"),
        (host("w").slice(1, three..two), ErrorKind::InvalidInput, "'w' of the shape [4, 6] has no slice"),
        (host("packed").slice(0, 0..1), ErrorKind::InvalidInput, "whole bytes"),
        (host("packed").slice(1, 0..2), ErrorKind::InvalidInput, "whole bytes"),
        (Placement::host_buffer("w", Buffer::new(95)), ErrorKind::BufferTooSmall, "'w' needs 96 bytes"),
        (Placement::host_buffer("w", Buffer::new(999).split_off(2)), ErrorKind::InvalidInput, "not aligned to 4"),
    ] {
        assert_error(&refusal(model.load([host("w"), placement])).await, kind, &[cause]);
    }
    assert_eq!(bucket.count(Call::Get), gets);
}

async fn another_client_can_load(driver: Driver) {
    let file = file(1, &[("w", F32, vec![400, 1000])]);
    let ((bucket, first, model), expected) = (opened(driver, &file).await, SafeTensors::deserialize(&file).unwrap());
    first.close(std::time::Duration::from_secs(5)).await.unwrap();
    assert_eq!(refusal(model.load([Placement::host("w")])).await.kind(), ErrorKind::Cancelled);
    let second = bucket.builder().build().unwrap();
    let tensor = landed(model.load([Placement::host("w")]).client(&second), 1).await.remove(0);
    assert_holds(&expected, &tensor, &None, tensor.bytes().unwrap());
}
