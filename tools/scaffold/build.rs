//! Embeds the SDK's source, as a workspace of its own.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// What a component may depend on. The folders keep their places, so no manifest of theirs changes.
const FOLDERS: [&str; 6] = [
    "framework/abi",
    "framework/macros",
    "framework/network",
    "framework/plugin",
    "framework/sdk",
    "helpers",
];

fn main() -> io::Result<()> {
    let variable = |name| PathBuf::from(env::var_os(name).expect("cargo sets it"));
    let (root, out) = (variable("CARGO_MANIFEST_DIR").join("../.."), variable("OUT_DIR"));
    let mut files = Vec::new();
    for name in FOLDERS.into_iter().chain(["Cargo.lock"]) {
        println!("cargo::rerun-if-changed=../../{name}");
        list(&root, name.to_owned(), &mut files)?;
    }
    println!("cargo::rerun-if-changed=../../Cargo.toml");
    fs::write(
        out.join("workspace.toml"),
        workspace(&fs::read_to_string(root.join("Cargo.toml"))?),
    )?;
    files.push(("Cargo.toml".into(), out.join("workspace.toml")));
    files.sort();
    let entry = |(name, path): &(String, PathBuf)| format!("({name:?}, include_bytes!({path:?})),");
    fs::write(out.join("sdk.rs"), format!("&[{}]", files.iter().map(entry).collect::<String>()))
}

fn list(root: &Path, name: String, files: &mut Vec<(String, PathBuf)>) -> io::Result<()> {
    let path = root.join(&name);
    if !path.is_dir() {
        files.push((name, path));
        return Ok(());
    }
    path.read_dir()?
        .try_for_each(|entry| list(root, format!("{name}/{}", entry?.file_name().display()), files))
}

/// The tables of the repository's manifest that members inherit, less the crates that stay behind.
fn workspace(manifest: &str) -> String {
    let mut text =
        "[workspace]\nresolver = \"3\"\nmembers = [\"framework/*\", \"helpers/*\"]\n\n".to_owned();
    let mut is_inherited = false;
    for line in manifest.lines().filter(|line| !line.starts_with('#')) {
        if line.starts_with('[') {
            is_inherited = line.starts_with("[workspace.");
        }
        let path = line.split_once("path = \"").map(|(_, path)| path);
        if is_inherited && path.is_none_or(|path| FOLDERS.iter().any(|kept| path.starts_with(kept)))
        {
            text.extend([line, "\n"]);
        }
    }
    text
}
