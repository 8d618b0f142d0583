//! `unsafe` stands in small modules that state their invariant.

use std::fs;
use std::path::{Path, PathBuf};

use mortise_tests::repository;

const PRODUCT: [&str; 6] = ["components", "examples", "framework", "helpers", "plugins", "tools"];

/// Blank lines, comments and the module's tests do not count.
const MOST_LINES: usize = 200;

/// A file of the product that has an `unsafe` block or `impl`.
struct Module {
    path: PathBuf,
    lines_of_code: usize,
    states_invariant: bool,
}

fn collect(folder: &Path, modules: &mut Vec<Module>) {
    // A crate that forbids it can still have the word in the code that it generates.
    let root = fs::read_to_string(folder.join("src/lib.rs")).unwrap_or_default();
    if root.contains("#![forbid(unsafe_code)]") {
        return;
    }
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() && !["tests", "benches", "target"].iter().any(|name| path.ends_with(name))
        {
            collect(&path, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            modules.extend(examine(path));
        }
    }
}

fn examine(path: PathBuf) -> Option<Module> {
    let text = fs::read_to_string(&path).unwrap();
    let product = text.split("\n#[cfg(test)]\nmod tests").next().unwrap();
    let is_code = |line: &&str| !line.is_empty() && !line.starts_with("//");
    let code: Vec<_> = product.lines().map(str::trim).filter(is_code).collect();
    let is_unsafe = |line: &&str| line.contains("unsafe {") || line.contains("unsafe impl");
    code.iter().any(is_unsafe).then(|| Module {
        lines_of_code: code.len(),
        states_invariant: product.lines().any(|line| line.starts_with("//! Invariant")),
        path,
    })
}

fn offenders(offends: impl Fn(&Module) -> bool) -> Vec<PathBuf> {
    let mut modules = Vec::new();
    for folder in PRODUCT {
        collect(&repository().join(folder), &mut modules);
    }
    assert!(modules.iter().any(|module| module.path.ends_with("lane.rs")), "nothing was read");
    modules.into_iter().filter(offends).map(|module| module.path).collect()
}

#[test]
fn stands_in_small_modules() {
    let long = offenders(|module| module.lines_of_code > MOST_LINES);
    assert!(long.is_empty(), "move the unsafe code of these to a module of its own: {long:#?}");
}

#[test]
fn states_its_invariant() {
    let silent = offenders(|module| !module.states_invariant);
    assert!(silent.is_empty(), "give these a paragraph `//! Invariant: ...`: {silent:#?}");
}
