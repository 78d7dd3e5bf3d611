//! How much memory the process may use: the host's, or the lowest limit of its cgroup and of all above that.

use super::sysfs::{text, value};
use std::fs;
use std::path::{Component, Path, PathBuf};

/// In bytes. `root` is where `proc` and the cgroups' mount points are looked for: `/`, except in tests. This blocks.
pub fn usable_memory(root: impl AsRef<Path>) -> u64 {
    let root = root.as_ref();
    // The path of any mount may be in any encoding.
    let read = |file: &str| String::from_utf8_lossy(&fs::read(root.join(file)).unwrap_or_default()).into_owned();
    let (groups, mounts) = (read("proc/self/cgroup"), read("proc/self/mountinfo"));
    let folders = groups.lines().flat_map(|group| folders_of(group, &mounts));
    let limits = folders.flat_map(|folder| limits_in(&root.join(folder.strip_prefix("/").unwrap_or(&folder))));
    // In a system container, this file tells the container's share, and the system call does not.
    let total = number_after(&read("proc/meminfo"), "MemTotal:").map(|kibibytes| kibibytes.saturating_mul(1024));
    limits.flatten().fold(total.unwrap_or_else(installed), u64::min)
}

fn installed() -> u64 {
    let info = rustix::system::sysinfo();
    (info.totalram as u64).saturating_mul(info.mem_unit.into())
}

/// For a line of `/proc/self/cgroup`, the folders of that group and of those above it that are mounted.
fn folders_of(group: &str, mounts: &str) -> Vec<PathBuf> {
    let Some((controllers, path)) = group.split_once(':').and_then(|(_, rest)| rest.split_once(':')) else {
        return Vec::new();
    };
    let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let mount = |line: &str| {
        let (place, kind) = line.split_once(" - ")?;
        let is_ours = match kind.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => controllers.is_empty(),
            ["cgroup", _, options] => has_memory(controllers) && has_memory(options),
            _ => false,
        };
        let mut fields = place.split(' ').skip(3).map(unescape);
        is_ours.then(|| fields.next().zip(fields.next()))?
    };
    let mounts: Vec<(PathBuf, PathBuf)> = mounts.lines().filter_map(mount).collect();
    let mut folders = Vec::new();
    for (top, mount_point) in &mounts {
        let below = Path::new(path).strip_prefix(top).ok();
        let below = below.filter(|below| below.components().all(|name| name != Component::ParentDir));
        folders.extend(below.into_iter().flat_map(Path::ancestors).map(|group| mount_point.join(group)));
    }
    // A container may be shown its own group under a name that it cannot see.
    if folders.is_empty() { mounts.into_iter().map(|(_, mount_point)| mount_point).collect() } else { folders }
}

/// No limit is written as `max`, or in version 1 as a huge number.
fn limits_in(folder: &Path) -> [Option<u64>; 4] {
    let limit = |file: &str| value(folder.join(file));
    // It also covers the groups above the mount.
    let inherited = text(folder.join("memory.stat")).and_then(|all| number_after(&all, "hierarchical_memory_limit"));
    [limit("memory.max"), limit("memory.high"), limit("memory.limit_in_bytes"), inherited]
}

fn number_after(text: &str, name: &str) -> Option<u64> {
    text.split_whitespace().skip_while(|word| *word != name).nth(1)?.parse().ok()
}

fn unescape(field: &str) -> PathBuf {
    field.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\").into()
}
