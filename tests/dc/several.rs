//! Several devices: transfers spread over them, go around one that fails, and take the one nearest to a GPU.

use crate::gpu::{Double, Vendor};
use crate::prelude::*;
use crate::sysfs::Sysfs;
use objring::{Gpu, GpuVendor};

on_the_double!(
    parts_spread_over_the_devices_that_are_named,
    parts_follow_what_each_device_delivers,
    a_device_that_fails_is_set_aside_and_tried_again,
    naming_a_nic_chooses_its_device,
);

const LEN: usize = 32 * PART;
const BOTH: &str = "mlx5_0,mlx5_1";

/// The transfers that the server saw from mlx5_0 and from mlx5_1, which has a LID.
fn by_device(bucket: &Bucket) -> [usize; 2] {
    let lids: Vec<u16> = transfers(bucket).iter().map(|request| window(request).unwrap().lid).collect();
    [0, 0x2a].map(|lid| lids.iter().filter(|seen| **seen == lid).count())
}

async fn parts_spread_over_the_devices_that_are_named(driver: Driver) {
    let bucket = conforming(driver).holding(LEN);
    assert_by_dc(&read(&client(&bucket), LEN).await);
    assert_eq!(by_device(&bucket), [32, 0], "unasked, the second may be on another fabric");

    let bucket = conforming(driver).holding(LEN);
    let client = auto(&bucket).rdma_device("mlx5_0, mlx5_1,MLX5_0:1").build().unwrap();
    assert_by_dc(&read(&client, LEN).await);
    assert!(by_device(&bucket).iter().all(|&count| count >= 2), "{:?}", by_device(&bucket));
    assert_by_dc(&write(&client, &bucket, 2 * UPLOAD_PART).await);
    let devices = client.snapshot().rdma_devices;
    assert_eq!(devices.iter().map(|device| &*device.name).collect::<Vec<_>>(), ["mlx5_0:1", "mlx5_1:1"]);
    // The probe has read one byte.
    assert_eq!(devices[0].bytes_received + devices[1].bytes_received, LEN as u64 + 1);
    assert!(devices[0].bytes_sent + devices[1].bytes_sent >= 2 * UPLOAD_PART as u64);
}

async fn parts_follow_what_each_device_delivers(driver: Driver) {
    let wires = [Mutex::new(10), Mutex::new(250)];
    let bucket = once_proven(driver, move |turn, window| {
        let milliseconds = wires[usize::from(window.lid != 0)].lock().unwrap();
        std::thread::sleep(Duration::from_millis(*milliseconds));
        transfer(turn, window)?.send(turn.peer)
    });
    let bucket = bucket.holding(LEN);
    assert_by_dc(&read(&auto(&bucket).rdma_device(BOTH).build().unwrap(), LEN).await);
    assert!((1..12).contains(&by_device(&bucket)[1]), "{:?}", by_device(&bucket));
}

async fn a_device_that_fails_is_set_aside_and_tried_again(driver: Driver) {
    let bucket = once_proven(driver, |turn, _| {
        if turn.is(Call::Get, 12) {
            raise("lose_port");
        }
        serve(turn)
    });
    let bucket = bucket.holding(LEN);
    let client = auto(&bucket).rdma_device(BOTH).concurrency(4).build().unwrap();
    assert_by_dc(&read(&client, LEN).await);
    assert_by_dc(&read(&client, LEN).await);
    assert_by_dc(&write(&client, &bucket, MULTIPART).await);
    let devices = client.snapshot().rdma_devices;
    assert!(devices[0].set_aside && devices[0].failures > 0 && !devices[1].set_aside, "{devices:?}");

    set("ports_down", 0);
    for _ in 0..400 {
        assert_by_dc(&read(&client, LEN).await);
        if !client.snapshot().rdma_devices[0].set_aside {
            return assert_at_rest(&client).await;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("it was never tried again");
}

async fn naming_a_nic_chooses_its_device(driver: Driver) {
    let bucket = conforming(driver);
    let open = |builder: ClientBuilder| -> Vec<String> {
        builder.build().unwrap().snapshot().rdma_devices.into_iter().map(|device| device.name).collect()
    };
    assert_eq!(open(auto(&bucket).nics("lo")), ["mlx5_0:1", "mlx5_1:1", "rxe0:1"]);
    set("on_loopback", 0b100);
    assert_eq!(open(auto(&bucket).nics("lo")), ["rxe0:1"]);
    assert_eq!(open(auto(&bucket).nics("lo").rdma_device("mlx5_1")), ["mlx5_1:1"]);
}

#[test]
#[ignore = "needs libibverbs-dev and root"]
fn a_gpu_takes_the_nearest_device() {
    crate::double::run(module_path!(), "a_gpu_takes_the_nearest_device", async {
        for driver in [Driver::Uring, Driver::Epoll] {
            take_the_nearest(driver).await;
        }
    });
}

/// GPU 0 shares a switch with mlx5_1, and GPU 1 one with mlx5_0.
async fn take_the_nearest(driver: Driver) {
    let double = Double::new(Vendor::Cuda);
    double.set("devices", 2).set("pinnable", 1);
    let gpus = [0, 1].map(|index| Gpu::builder().library(GpuVendor::Cuda, &double.path).open(index).unwrap());
    let sysfs = Sysfs::replace();
    for (node, (gpu, device)) in gpus.iter().zip(["mlx5_1", "mlx5_0"]).enumerate() {
        let (address, switch) = (gpu.pci_address().to_lowercase(), format!("0000:e{node}:00.0"));
        sysfs.plug(&format!("bus/pci/devices/{address}"), &format!("{switch}/{address}"), node as u32);
        sysfs.plug(&format!("class/infiniband/{device}"), &format!("{switch}/0000:f{node}:00.0"), node as u32);
    }
    let fetch = async |builder: fn(&Bucket) -> ClientBuilder, gpu: usize, ports_down: i32| {
        set("ports_down", 0);
        let bucket = conforming(driver).holding(LARGE);
        let client = builder(&bucket).gpu_staging(false).build().unwrap();
        set("ports_down", ports_down);
        let filled = client.get(OBJECT).fill(gpus[gpu].alloc(LARGE).await.unwrap()).await.unwrap();
        assert_by_dc(filled.report());
        by_device(&bucket)
    };
    assert_eq!(fetch(auto, 0, 0).await, [0, 5]);
    assert_eq!(fetch(auto, 1, 0).await, [5, 0]);
    assert_eq!(fetch(|bucket| auto(bucket).rdma_device(BOTH), 0, 0).await, [0, 5]);
    assert_eq!(fetch(|bucket| auto(bucket).rdma_device("mlx5_0"), 0, 0).await, [5, 0]);
    assert_eq!(fetch(auto, 0, 0b010).await[0], 5, "the farther one takes over");
}
