//! Imports point one way, as docs/architecture.md draws them: between the layers, and within each folder.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

/// A module may use those before it. The program in `cli` is another crate, and sees only the public API.
const LAYERS: &[&[&str]] = &[
    &["error", "location", "libraries", "units"],
    &["protocol"],
    &["histogram", "report"],
    &["data", "endpoint", "server"],
    &["engine"],
    &["client"],
    &["bulk", "safetensors", "store"],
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

/// The path of a module from `src`, or a path as code writes it.
type Names<'a> = Vec<&'a str>;
/// A child of a folder, and another that it uses. The folder's own mod.rs or main.rs is `mod`.
type Edge<'a> = (&'a str, &'a str);

/// Splits code into words, `::` and single marks, without its comments and literals.
fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let past = |from: usize, end: &str| text[from..].find(end).map_or(text.len(), |at| from + at + end.len());
        let word = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
        let quote = text.len() - text[word..].trim_start_matches('#').len();
        let (length, is_code) = match first {
            '/' if text.starts_with("//") => (past(2, "\n"), false),
            '/' if text.starts_with("/*") => (past(2, "*/"), false),
            '\'' if text.starts_with("'\\") => (past(3, "'"), false),
            '\'' if text.chars().nth(2) == Some('\'') => (past(1, "'"), false),
            '"' => {
                let mut end = 1;
                while text.as_bytes()[end] != b'"' {
                    end += if text.as_bytes()[end] == b'\\' { 2 } else { 1 };
                }
                (end + 1, false)
            }
            _ if matches!(&text[..word], "r" | "br") && text[quote..].starts_with('"') => {
                (past(quote + 1, &format!("\"{}", &text[word..quote])), false)
            }
            ':' if text.starts_with("::") => (2, true),
            _ => (word.max(first.len_utf8()), !first.is_whitespace()),
        };
        tokens.extend(is_code.then(|| &text[..length]));
        text = &text[length..];
    }
    tokens
}

/// Takes one path or `use` tree from `code`, and gives each path in it with the name that it binds.
fn take_paths<'a>(code: &mut &[&'a str], mut path: Names<'a>) -> Vec<(Names<'a>, &'a str)> {
    let mut paths = Vec::new();
    match *code.split_off_first().unwrap() {
        "{" => {
            while code[0] != "}" {
                paths.extend(take_paths(code, path.clone()));
                *code = code.strip_prefix(&[","]).unwrap_or(code);
            }
            *code = &code[1..];
            return paths;
        }
        "self" if !path.is_empty() => {}
        name => path.push(name),
    }
    let name = match **code {
        ["::", ..] => {
            *code = &code[1..];
            return take_paths(code, path);
        }
        ["as", alias, "," | ";" | "}", ..] => {
            *code = &code[2..];
            alias
        }
        _ => path[path.len() - 1],
    };
    vec![(path, name)]
}

#[derive(Default)]
struct Module<'a> {
    /// What its `mod x;` lines declare.
    children: Names<'a>,
    /// What its `use` lines bind.
    imports: BTreeMap<&'a str, Names<'a>>,
    /// Every path and lone word in its code.
    named: Vec<Names<'a>>,
}

fn parse(text: &str, is_root_of_folder: bool) -> Module<'_> {
    let tokens = tokens(text);
    let (mut module, mut code) = (Module::default(), &tokens[..]);
    // The depth of braces, and the inline modules that are open with the depth of each.
    let (mut depth, mut inline) = (0, Vec::new());
    while !code.is_empty() {
        let before = &tokens[..tokens.len() - code.len()];
        match (before, code[0]) {
            (_, "{") => {
                if let [.., "mod", name] = before {
                    inline.push((*name, depth));
                }
                depth += 1;
            }
            (_, "}") => {
                depth -= 1;
                inline.pop_if(|(_, opened)| *opened == depth);
            }
            ([.., "mod", name], ";") => module.children.push(name),
            ([.., "." | "::" | "mod" | "fn"], _) if !before.ends_with(&[".", "."]) => {}
            (_, word) if words(word).next().is_some() && !inline.iter().any(|(name, _)| *name == "tests") => {
                let is_export = is_root_of_folder && matches!(before, [.., "pub" | ")", "use"]);
                for (mut path, name) in take_paths(&mut code, Vec::new()) {
                    path.drain(..path.iter().take(inline.len()).take_while(|name| **name == "super").count());
                    if before.ends_with(&["use"]) {
                        module.imports.insert(name, path.clone());
                    }
                    module.named.extend((!is_export).then_some(path));
                }
                continue;
            }
            _ => {}
        }
        code = &code[1..];
    }
    module
}

/// The module that defines what `path` names in the module `at`. A module's name alone leads to nothing.
fn home<'a>(modules: &BTreeMap<Names<'a>, Module<'a>>, at: &[&'a str], path: &[&'a str]) -> Option<Names<'a>> {
    let (&name, rest) = path.split_first()?;
    let module = modules.get(at)?;
    let is_child = module.children.contains(&name);
    // `use log::log` would lead back to itself, unless `log` is a child.
    let import = module.imports.get(name).filter(|import| is_child || import[0] != name);
    match (name, import) {
        ("crate", _) => home(modules, if at.starts_with(&["cli"]) { &["cli"] } else { &[] }, rest),
        ("super", _) => home(modules, at.split_last()?.1, rest),
        ("self", _) => home(modules, at, rest),
        (_, Some(import)) if !is_child || rest.is_empty() => home(modules, at, &[import, rest].concat()),
        _ if is_child => home(modules, &[at, &[name]].concat(), rest),
        _ => Some(at.to_vec()),
    }
}

/// Describes the circles among the children of each folder, given the text of each file by its path from `src`.
fn circles(files: &[(String, String)]) -> Vec<String> {
    let mut modules = BTreeMap::new();
    for (file, text) in files {
        let mut path: Names = file.trim_end_matches(".rs").split('/').collect();
        let is_root_of_folder = path.pop_if(|name| matches!(*name, "mod" | "main" | "lib")).is_some();
        modules.insert(path, parse(text, is_root_of_folder));
    }

    // For each folder, which child uses which, and the first name that shows it.
    let mut folders: BTreeMap<String, BTreeMap<Edge, String>> = BTreeMap::new();
    for (from, module) in &modules {
        for path in &module.named {
            let Some(to) = home(&modules, from, path).filter(|to| to != from) else { continue };
            let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            let [user, used] = [from, &to].map(|path| path.get(shared).copied().unwrap_or("mod"));
            folders.entry(from[..shared].join("/")).or_default().entry((user, used)).or_insert(path.join("::"));
        }
    }
    // `no_import_points_upward` has the rules of the top folder.
    folders.remove("");

    let mut circles = Vec::new();
    for (folder, edges) in &folders {
        let mut shown = BTreeSet::new();
        for &edge in edges.keys() {
            if let Some(circle) = shortest_circle(edges, edge).filter(|_| !shown.contains(&edge)) {
                let steps: String = circle.iter().map(|edge| format!(" -> {} ({})", edge.1, edges[edge])).collect();
                circles.push(format!("src/{folder}: {}{steps}", edge.0));
                shown.extend(circle);
            }
        }
    }
    circles
}

fn shortest_circle<'a>(edges: &BTreeMap<Edge<'a>, String>, first: Edge<'a>) -> Option<Vec<Edge<'a>>> {
    let (mut walks, mut seen) = (VecDeque::from([vec![first]]), BTreeSet::new());
    loop {
        let walk = walks.pop_front()?;
        let end = walk[walk.len() - 1].1;
        if end == first.0 {
            return Some(walk);
        }
        let onward = edges.keys().filter(|edge| edge.0 == end && seen.insert(edge.1));
        walks.extend(onward.map(|&edge| [&walk[..], &[edge]].concat()));
    }
}

/// The path from `root` and the text of each file below `path`, less the tests.
fn files(root: &Path, path: &Path) -> Vec<(String, String)> {
    match std::fs::read_dir(path) {
        _ if path.file_stem().is_some_and(|name| name == "tests") => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| files(root, &entry.unwrap().path())).collect(),
        Err(_) => {
            vec![(path.strip_prefix(root).unwrap().display().to_string(), std::fs::read_to_string(path).unwrap())]
        }
    }
}

#[test]
fn no_folder_has_an_import_circle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let circles = circles(&files(&root, &root));
    assert!(circles.is_empty(), "each step has a name that makes it:\n{}", circles.join("\n"));
}

#[test]
fn a_made_up_circle_is_found() {
    let with_leaf = |leaf: &str| {
        let files = [
            ("lib.rs", "mod top; pub use top::A;"),
            ("top/mod.rs", "mod a; mod b; pub use a::A; pub(crate) use b::B; struct Root(B);"),
            ("top/a.rs", "use super::{b::{self, B}}; pub struct A(B);"),
            ("top/b/mod.rs", "mod leaf; pub use leaf::Leaf as B;"),
            ("top/b/leaf.rs", leaf),
        ];
        circles(&files.map(|(path, text)| (path.to_owned(), text.to_owned())))
    };
    assert_eq!(with_leaf("pub struct Leaf(crate::A);"), ["src/top: a -> b (super::b::B) -> a (crate::A)"]);
    assert_eq!(with_leaf("use super::super::Root;"), ["src/top: b -> mod (super::super::Root) -> b (B)"]);
    let no_code = r#"const C: (char, &str) = ('"', "\" crate::A"); mod tests { use crate::A; } // crate::A"#;
    assert_eq!(with_leaf(no_code), [""; 0]);
}
