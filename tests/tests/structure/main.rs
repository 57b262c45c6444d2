//! The shape of the source: imports run one way.

mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use shakedown_tests::{repository, run};

type Graph = BTreeMap<PathBuf, BTreeSet<PathBuf>>;

fn packages() -> Vec<Value> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
    let metadata = run(cargo.current_dir(repository(""))).exits(0).stdout;
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    metadata["packages"].as_array().unwrap().clone()
}

fn relative(path: &Value) -> &Path {
    let path = Path::new(path.as_str().unwrap());
    path.strip_prefix(repository("")).unwrap()
}

#[test]
fn only_drivers_and_tests_depend_on_drivers() {
    let packages = packages();
    assert!(packages.len() > 10);
    for package in packages {
        let manifest = relative(&package["manifest_path"]);
        if manifest.starts_with("drivers") || manifest.starts_with("tests") {
            continue;
        }
        let dependencies = package["dependencies"].as_array().unwrap().iter();
        for dependency in dependencies.filter(|each| each["path"].is_string()) {
            let path = relative(&dependency["path"]);
            assert!(
                !path.starts_with("drivers"),
                "{manifest:?} depends on {path:?}"
            );
        }
    }
}

/// The shortest way from `start` back to itself.
fn circle<'a>(graph: &'a Graph, start: &'a PathBuf) -> Option<Vec<&'a PathBuf>> {
    let (mut ways, mut seen) = (vec![vec![start]], BTreeSet::new());
    while !ways.is_empty() {
        let way = ways.remove(0);
        for next in &graph[way[way.len() - 1]] {
            if next == start {
                return Some(way);
            } else if seen.insert(next) {
                ways.push([&way[..], &[next]].concat());
            }
        }
    }
    None
}

fn circles(root: &Path) -> BTreeSet<String> {
    let graph = imports::graph(root);
    let circles = graph.keys().filter_map(|file| circle(&graph, file));
    let describe = |mut files: Vec<&PathBuf>| {
        let first = (0..files.len()).min_by_key(|&at| files[at]).unwrap();
        files.rotate_left(first);
        let folder = root.parent().unwrap();
        let names = files
            .iter()
            .map(|file| file.strip_prefix(folder).unwrap().to_str().unwrap());
        names.collect::<Vec<_>>().join(" > ")
    };
    circles.map(describe).collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut found = String::new();
    for package in packages() {
        let targets = package["targets"].as_array().unwrap().iter();
        for target in targets.filter(|target| target["kind"][0] != "test") {
            let root = relative(&target["src_path"]);
            for circle in circles(&repository("").join(root)) {
                found += &format!("{}: {circle}\n", root.parent().unwrap().display());
            }
        }
    }
    assert!(found.is_empty(), "\n{found}");
}

#[test]
fn a_circle_is_seen_through_re_exports_but_not_in_comments_or_tests() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        (
            "lib.rs",
            "mod a; mod b; mod c; pub use a::A; pub struct Root; fn f() { c::g() }",
        ),
        (
            "a.rs",
            "use crate::{b::{self, B}}; pub struct A; mod inner { use super::Own; } // crate::Root",
        ),
        (
            "b.rs",
            "fn f(_: crate::A) { '\"'; \"crate::Root\"; }\n#[cfg(test)]\nmod tests { use crate::Root; }",
        ),
        ("c.rs", "use super::Root;"),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let found = circles(&folder.path().join("lib.rs"));
    assert_eq!(Vec::from_iter(found), ["a.rs > b.rs", "c.rs > lib.rs"]);
}
