//! Imports point one way, as docs/architecture.md draws them.

use std::path::Path;

/// A module may use those before it. The program in `cli` is another crate, and sees only the public API.
const LAYERS: &[&[&str]] = &[
    &["error", "location", "libraries"],
    &["protocol"],
    &["report"],
    &["endpoint", "server"],
    &["engine"],
    &["client"],
    &["safetensors", "store"],
];

fn rank(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

fn sources(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => std::fs::read_to_string(path.with_extension("rs")).unwrap(),
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

#[test]
fn no_import_points_upward() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let exports = sources(&root.join("lib"));
    let exports: Vec<Vec<&str>> =
        exports.split("\npub use ").skip(1).map(|rest| words(rest.split(';').next().unwrap()).collect()).collect();
    let home = |name| exports.iter().find(|export| export[1..].contains(&name)).map_or(name, |export| export[0]);

    let (mut checked, mut upward) = (0, Vec::new());
    let texts: Vec<_> = LAYERS.concat().into_iter().map(|module| (module, sources(&root.join(module)))).collect();
    for (module, text) in &texts {
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        for path in code.flat_map(|line| line.split("crate::").skip(1)) {
            let names: Vec<&str> = words(path).take(if path.starts_with('{') { usize::MAX } else { 1 }).collect();
            for used in names.into_iter().map(|name| if rank(name).is_some() { name } else { home(name) }) {
                checked += 1;
                let sideways = rank(used) == rank(module) && used != *module && rank(used) != Some(0);
                if rank(used) > rank(module) || sideways {
                    upward.push(format!("{module} uses {used}"));
                }
            }
        }
    }
    assert!(checked > 500 && upward.is_empty(), "of {checked}: {upward:?}");
}
