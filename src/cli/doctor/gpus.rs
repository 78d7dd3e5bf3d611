//! The GPUs, and the NIC nearest to each.

use super::finding::{Finding, Need};
use objring_runtime::topology::Topology;

pub fn check(topology: &Topology) -> Vec<Finding> {
    let detail = format!("{} on the PCI bus, and none that objring can use", topology.gpus().len());
    vec![Finding::lack("gpu", Need::Gpu, detail, "use host memory")]
}
