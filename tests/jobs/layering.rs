//! Components and add-ons see only the SDK, the core names no component, and the runtime is in layers.

use std::path::{Path, PathBuf};
use std::process::Command;

use mortise_tests::repository;
use serde_json::Value;

const BUILTIN: &str = "framework/builtin";

/// What components import: for MPI, and for the simulator's networks.
const SDKS: [&str; 2] = ["framework/sdk", "framework/network"];

/// A dependency of one of our packages on another. Folders are relative to the repository.
#[derive(Debug)]
struct Edge {
    from: PathBuf,
    to: PathBuf,
    for_tests: bool,
}

fn edges() -> Vec<Edge> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository()).args(["metadata", "--format-version=1", "--no-deps"]);
    let metadata: Value = serde_json::from_slice(&cargo.output().unwrap().stdout).unwrap();
    let root = metadata["workspace_root"].as_str().unwrap();
    let relative = |path: &str| Path::new(path).strip_prefix(root).unwrap().to_owned();
    let mut edges = Vec::new();
    for package in metadata["packages"].as_array().unwrap() {
        let from =
            relative(package["manifest_path"].as_str().unwrap()).parent().unwrap().to_owned();
        for dependency in package["dependencies"].as_array().unwrap() {
            match dependency["path"].as_str() {
                Some(path) => {
                    let for_tests = dependency["kind"] == "dev";
                    edges.push(Edge { from: from.clone(), to: relative(path), for_tests });
                }
                None => assert!(
                    dependency["source"].as_str().unwrap().ends_with("crates.io-index"),
                    "{} takes {} from outside crates.io",
                    from.display(),
                    dependency["name"]
                ),
            }
        }
    }
    assert!(edges.iter().any(|edge| edge.to == Path::new("framework/link")), "no edges were found");
    edges
}

/// Helpers are held to the same rule, or they would be a way around it.
#[test]
fn components_and_add_ons_depend_only_on_the_sdk_and_helpers() {
    let mut edges = edges();
    assert!(edges.iter().any(|edge| edge.from.starts_with("plugins")), "no add-ons were found");
    edges.retain(|Edge { from, to, for_tests }| {
        ["components", "plugins", "helpers"].iter().any(|folder| from.starts_with(folder))
            && !(*for_tests || SDKS.map(Path::new).contains(&&**to) || to.starts_with("helpers"))
    });
    assert!(edges.is_empty(), "{edges:#?}");
}

/// `framework/builtin` is the list for programs that link components in, and they must ask for it.
#[test]
fn the_core_depends_on_no_component() {
    let mut edges = edges();
    edges.retain(|Edge { from, to, for_tests }| {
        let has_the_feature =
            ["framework/bindings/rust", "framework/bindings/c"].map(Path::new).contains(&&**from);
        let allowed = from == Path::new(BUILTIN) || (has_the_feature && to == Path::new(BUILTIN));
        let names_one =
            to.starts_with("components") || to.starts_with("plugins") || to == Path::new(BUILTIN);
        from.starts_with("framework") && names_one && !for_tests && !allowed
    });
    assert!(edges.is_empty(), "{edges:#?}");
}

#[test]
fn every_component_can_be_linked_in() {
    let mut edges = edges();
    edges.retain(|edge| edge.from.starts_with("components"));
    assert!(!edges.is_empty(), "no components were found");
    let source = std::fs::read_to_string(repository().join(BUILTIN).join("src/lib.rs")).unwrap();
    for Edge { from, .. } in &edges {
        let name = from.strip_prefix("components").unwrap().to_str().unwrap().replace('/', "_");
        let line = format!("use mortise_{name} as _;");
        assert!(source.contains(&line), "{BUILTIN} lacks `{line}`");
    }
}

#[test]
fn no_layer_of_the_runtime_uses_one_above_it() {
    const LAYERS: [&str; 6] =
        ["process", "progress", "objects", "operations", "lifecycle", "reports"];
    // The crate's root names things of all layers, so only these may be taken from there.
    const BASICS: [&str; 7] =
        ["Status", "ANY_SOURCE", "ANY_TAG", "PROC_NULL", "ROOT", "TAG_UB", "describe_waits"];
    for (level, layer) in LAYERS.iter().enumerate() {
        let folder = repository().join("framework/runtime/src").join(layer);
        let mut grep = Command::new("grep");
        let found = grep.args(["-rP", "^(?! *//).*crate::"]).arg(folder).output().unwrap().stdout;
        assert!(!found.is_empty(), "nothing was found in {layer}");
        for line in String::from_utf8(found).unwrap().lines() {
            for path in line.split("crate::").skip(1) {
                let mut names = path
                    .split(|c: char| !c.is_alphanumeric() && c != '_')
                    .filter(|it| !it.is_empty());
                let is_allowed = |name| LAYERS[..=level].contains(&name) || BASICS.contains(&name);
                let count = if path.starts_with('{') { usize::MAX } else { 1 };
                assert!(names.by_ref().take(count).all(is_allowed), "{line}");
            }
        }
    }
}

/// Many ranks can live in one process, and a static would be shared by all of them.
#[test]
fn the_runtime_and_the_components_keep_no_statics() {
    let mut grep = Command::new("grep");
    // One without a value is the C library's.
    grep.args(["-rnP", "--include=*.rs", r"^\s*(pub\S* )?static .*=|thread_local!"]);
    let statics = |grep: &mut Command| String::from_utf8(grep.output().unwrap().stdout).unwrap();
    let found =
        statics(grep.current_dir(repository()).args(["framework/runtime/src", "components"]));
    assert_eq!(found, "");
    assert_ne!(
        statics(grep.arg("framework/bindings/common")),
        "",
        "the search finds nothing at all"
    );
}
