//! GPUs and their nearest NIC, on the test doubles of both libraries.

use crate::gpu::{Double, OUT_OF_MEMORY, Vendor};
use crate::harness::{Host, examine};
use crate::sysfs::{AMD_GPU, NVIDIA_GPU, Sysfs};

#[test]
fn one_vendors_gpus_meet_the_requirement_if_they_give_memory() {
    let host = Host::new();
    for vendor in Vendor::BOTH {
        let (double, name, other) = (Double::new(vendor), vendor.pick("CUDA", "HIP"), vendor.pick("HIP", "CUDA"));
        let with = |options: &str, switches: &str| examine(double.lend_to(&mut host.doctor(options), switches));
        let findings = with("--require gpu", "devices=2");
        findings.passed().has("gpu", "ok", &[&format!("{name} 1: "), "0000:2"]).has(
            "library",
            "lack",
            &[other, "absent"],
        );
        assert_eq!(findings.of("gpu").len(), 2);

        with("--require gpu", "devices=0").failed(1, "gpu").has("library", "ok", &[name, "no device"]);
        let full = format!("alloc.error={OUT_OF_MEMORY}");
        with("--require gpu", &full).failed(1, "gpu").has("gpu", "fail", &["GPU 0 gives no memory", "nvidia-smi"]);
        assert_eq!(with("", &full).passed().of("gpu").len(), 1, "it opened a GPU that was not required");
    }
}

#[test]
fn each_absent_or_incomplete_library_has_its_remedy() {
    let host = Host::new();
    let findings = host.examine("");
    for words in [
        ["verbs:", "libibverbs1"],
        ["rdmacm:", "librdmacm1"],
        ["mlx5:", "ibverbs-providers"],
        ["CUDA:", "OBJRING_CUDA_LIBRARY"],
        ["HIP:", "OBJRING_HIP_LIBRARY"],
    ] {
        findings.has("library", "lack", &words);
    }
    let double = Double::without(Vendor::Cuda, &["cuMemAlloc_v2"]);
    let findings = examine(double.lend_to(&mut host.doctor("--require gpu"), ""));
    findings.failed(1, "gpu").has("library", "warn", &["lacks the symbol cuMemAlloc_v2", "upgrade"]);
}

#[test]
#[ignore = "needs user namespaces"]
fn each_of_eight_gpus_has_its_nearest_nic() {
    for vendor in Vendor::BOTH {
        let (double, sysfs) = (Double::new(vendor), Sysfs::two_sockets(vendor.pick(NVIDIA_GPU, AMD_GPU)));
        let host = Host::new().showing(sysfs.root(), "/sys");
        let findings = examine(double.lend_to(&mut host.doctor(""), "devices=8"));
        for index in 0..8 {
            let place = format!("NUMA node {}, PCI 0000:{}a:00.0", index / 4, index + 1);
            let nic = format!("nearest NIC: eth{} (same PCIe switch)", index / 2 + 1);
            findings.has("gpu", "ok", &[&place, &nic, &format!("RDMA device: mlx5_{} (same PCIe switch)", index / 2)]);
        }

        for device in ["mlx5_2", "mlx5_3"] {
            sysfs.write(&format!("class/infiniband/{device}/ports/1"), &[("state", "1: DOWN")]);
        }
        let findings = examine(double.lend_to(&mut host.doctor(""), "devices=8"));
        findings.passed().has("gpu", "ok", &["PCI 0000:4a:00.0"]);
        findings.has("gpu", "warn", &["PCI 0000:5a:00.0", "mlx5_0, mlx5_1 (same host)", "cross between NUMA nodes"]);
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_gpu_without_its_library_is_told_from_no_gpu() {
    for (sysfs, words) in [
        (Sysfs::bare(), ["no GPU was found", "the PCI bus shows none"]),
        (Sysfs::two_sockets(AMD_GPU), ["the PCI bus has AMD 0000:1a:00.0", "install the vendor's driver"]),
    ] {
        Host::new().showing(sysfs.root(), "/sys").examine("").passed().has("gpu", "lack", &words);
    }
}
