//! The memory that a process may use, on imitated trees of cgroups.

use objring_runtime::topology::usable_memory;
use std::fs;

const HOST_BYTES: u64 = 8 << 30;
const V2: &str = "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";
const V1: &str =
    "38 36 0:34 / /v1/cpu rw - cgroup cgroup rw,cpu\n40 36 0:36 / /v1/memory rw - cgroup cgroup rw,memory\n";
const V1_UNLIMITED: &str = "9223372036854771712";

fn usable(groups: &str, mounts: &str, files: &[(&str, &str)]) -> u64 {
    let root = tempfile::tempdir().unwrap();
    let own = [("proc/self/cgroup", groups), ("proc/self/mountinfo", mounts), ("proc/meminfo", "MemTotal: 8388608 kB")];
    for (file, text) in own.iter().chain(files) {
        let path = root.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }
    usable_memory(root.path())
}

#[test]
fn the_lowest_limit_above_the_process_counts() {
    let files = ["", "a/", "a/b:c/", "sibling/"].map(|group| format!("sys/fs/cgroup/{group}memory.max"));
    for (limits, expected) in [
        (["max", "max", "max", "1"], HOST_BYTES),
        (["max", "700", "900", "1"], 700),
        (["max", "900", "700", "1"], 700),
        (["500", "max", "nonsense", "1"], 500),
    ] {
        let files: Vec<_> = files.iter().map(String::as_str).zip(limits).collect();
        assert_eq!(usable("0::/a/b:c", V2, &files), expected);
    }
    assert_eq!(usable("0::/a", V2, &[("sys/fs/cgroup/a/memory.high", "600")]), 600);
}

#[test]
fn version_1_is_found_beside_version_2() {
    let (groups, mounts) = ("4:memory:/job/step\n1:cpu:/other\n0::/", [V1, V2].concat());
    let mut files = vec![
        ("v1/memory/memory.limit_in_bytes", V1_UNLIMITED),
        ("v1/memory/job/step/memory.limit_in_bytes", V1_UNLIMITED),
        ("v1/memory/other/memory.limit_in_bytes", "1"),
    ];
    assert_eq!(usable(groups, &mounts, &files), HOST_BYTES);
    files.push(("v1/memory/job/memory.limit_in_bytes", "700"));
    assert_eq!(usable(groups, &mounts, &files), 700);
    files.push(("v1/memory/job/step/memory.stat", "cache 1\nhierarchical_memory_limit 600"));
    assert_eq!(usable(groups, &mounts, &files), 600);
}

#[test]
fn a_container_may_see_only_a_part_of_the_tree() {
    let mounts = "40 36 0:36 /docker/1 /my\\040groups ro - cgroup cgroup rw,cpu,memory";
    let files = [("my groups/memory.limit_in_bytes", "900"), ("my groups/inner/memory.limit_in_bytes", "700")];
    for (path, expected) in [("/docker/1", 900), ("/docker/1/inner", 700), ("/", 900), ("/docker/1/../x", 900)] {
        assert_eq!(usable(&format!("4:cpu,memory:{path}"), mounts, &files), expected, "{path}");
    }
}

#[test]
fn without_proc_the_kernel_is_asked() {
    let (empty, only_meminfo) = (tempfile::tempdir().unwrap(), usable("", "", &[]));
    assert_eq!(only_meminfo, HOST_BYTES);
    assert!((usable_memory("/")..1 << 50).contains(&usable_memory(empty.path())));
}
