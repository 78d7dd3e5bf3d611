//! The optional libraries. The checks of RDMA and GPUs say whether a lack here matters.

use super::finding::Finding;
use objring::{Library, LibraryState};

const CHECK: &str = "library";

pub fn check() -> impl Iterator<Item = Finding> {
    objring::libraries().into_iter().map(|library| match library.state() {
        LibraryState::Absent => Finding::optional(CHECK, &library, how_to_get(&library)),
        LibraryState::Incomplete => Finding::warn(CHECK, &library, format!("upgrade it to {}", library.built_for())),
        _ => Finding::ok(CHECK, library),
    })
}

fn how_to_get(library: &Library) -> &'static str {
    match library.name() {
        "verbs" => "for RDMA, install rdma-core: libibverbs1 and ibverbs-providers on Debian",
        "rdmacm" => "for the rc-v3 dialect, install rdma-core: librdmacm1 on Debian",
        "mlx5" => "for the dc dialect, install rdma-core: ibverbs-providers on Debian",
        "CUDA" => "for NVIDIA GPUs, install the driver, give a container its GPUs, or set OBJRING_CUDA_LIBRARY",
        _ => "for AMD GPUs, install ROCm's HIP runtime, or set OBJRING_HIP_LIBRARY",
    }
}
