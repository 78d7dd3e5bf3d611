//! Device memory by itself, with no client.

use crate::prelude::*;

on_any_gpu!(allocations_are_aligned, parts_of_a_buffer_are_written_and_read, shared_bytes_become_a_buffer_when_alone);
on_the_doubles!(the_last_part_frees_the_memory, a_full_device_gives_its_code, the_last_user_releases_the_device);

async fn allocations_are_aligned(rig: &Rig) {
    let gpu = rig.card().gpu;
    for len in [0, 1, 255, 4097, 3 * MIB] {
        let buffer = gpu.alloc(len).await.unwrap();
        assert_eq!((buffer.len(), buffer.is_empty(), buffer.as_ptr().addr() % 256), (len, len == 0, 0));
    }
}

async fn parts_of_a_buffer_are_written_and_read(rig: &Rig) {
    let (card, content) = (rig.card(), object(1, 9 * MIB + 5));
    let (mut middle, guards) = card.guarded(content.len()).await;
    let (front, back) = (middle.split_to(3), middle.split_off(9 * MIB));
    let (front, middle, back) = tokio::join!(
        front.write(content.slice(..3)),
        middle.write(content.slice(3..9 * MIB + 3)),
        back.write(content.slice(9 * MIB + 3..)),
    );
    let mut whole = front.unwrap();
    whole.unsplit(middle.unwrap()).unwrap();
    whole.unsplit(back.unwrap()).unwrap();
    assert_same(&card.peek(&whole), &content);
    assert_same(&whole.read().await.unwrap(), &content);

    whole.truncate(5);
    let whole = whole.write("ab".into()).await.unwrap();
    assert_same(&card.peek(&whole), &[b"ab", &content[2..5]].concat());
    let error = whole.write("too long".into()).await.unwrap_err();
    assert!(error.code().is_none() && error.to_string().contains('8'), "{error}");
    card.assert_intact(&guards);
}

async fn shared_bytes_become_a_buffer_when_alone(rig: &Rig) {
    let (card, content) = (rig.card(), object(1, 1000));
    let bytes = card.holding(&content).await;
    let slice = bytes.slice(7..900);
    assert_eq!((slice.as_ptr().addr(), slice.len()), (bytes.as_ptr().addr() + 7, 893));
    assert_same(&slice.read().await.unwrap(), &content[7..900]);
    let bytes = bytes.try_into_buffer().unwrap_err();
    drop(slice);
    assert_same(&card.peek(&bytes.try_into_buffer().unwrap()), &content);
}

async fn the_last_part_frees_the_memory(rig: &Rig) {
    let (gpu, double) = (rig.card().gpu, rig.double());
    let mut back = gpu.alloc(1000).await.unwrap();
    let front = back.split_to(1).into_bytes();
    drop(back);
    a_moment().await;
    assert_eq!(double.seen("allocations"), 1);
    drop(front);
    eventually("the memory is freed", || double.seen("allocations") == 0).await;
}

async fn a_full_device_gives_its_code(rig: &Rig) {
    let gpu = rig.card().gpu;
    rig.double().set("capacity", MIB as i64);
    for len in [MIB + 1, isize::MAX as usize, usize::MAX] {
        let error = gpu.alloc(len).await.unwrap_err();
        let name = rig.library.vendor.pick("CUDA_ERROR_OUT_OF_MEMORY", "hipErrorOutOfMemory");
        assert!(error.code() == Some(OUT_OF_MEMORY) && error.to_string().contains(name), "{error}");
        assert_gpu_error(&error.into(), OUT_OF_MEMORY);
    }
    assert_eq!(gpu.alloc(MIB).await.unwrap().len(), MIB);
}

async fn the_last_user_releases_the_device(rig: &Rig) {
    let (double, bucket) = (rig.double(), rig.bucket().holding(LARGE));
    let (client, gpu) = (bucket.client(), double.settings().open(0).unwrap());
    let buffer = gpu.alloc(LARGE).await.unwrap();
    drop(gpu);
    let buffer = client.get(OBJECT).fill(buffer).await.unwrap().into_buffer();
    assert_same(&buffer.read().await.unwrap(), &object(1, LARGE));
    drop(buffer);
    let held = || ["allocations", "pinned_bytes", "streams", "contexts"].map(|counter| double.seen(counter));
    eventually("the device is released, though the client lives", || held() == [0; 4]).await;
}
