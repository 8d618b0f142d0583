//! Generates the header from the Rust source, and holds the one in `include/` to it.

mod translate;
mod values;

use std::path::{Path, PathBuf};
use std::{env, fs};

use syn::{File, Item};
use translate::{comment, docs, type_name};

/// This crate's modules, each after those whose types it holds by value.
const MODULES: &str =
    "error buffer param host component coll/call coll/steps coll/nested coll/mod op btl addon";

/// The SDK's structs that C sees as they are, by their files in `framework/abi`.
const SHARED: [(&str, &[&str]); 4] = [
    ("coll/mod", &["TeamShape", "CallShape"]),
    ("coll/call", &["Neighbor", "Tuning"]),
    ("btl/mod", &["Limits", "Completion", "Remote", "Atomic"]),
    ("pml/mod", &["Envelope", "Receipt"]),
];

/// What C has only pointers to.
const INCOMPLETE: [&str; 5] = ["Error", "Host", "TeamRef", "Delivery", "ComponentRef"];

fn path(relative: &str) -> PathBuf {
    Path::new(&env::var_os("CARGO_MANIFEST_DIR").unwrap()).join(relative)
}

fn parse(folder: &str, module: &str) -> File {
    syn::parse_file(&fs::read_to_string(path(&format!("{folder}/{module}.rs"))).unwrap()).unwrap()
}

/// The public constants, all of which are negative numbers.
fn constant(item: &Item) -> Option<String> {
    let Item::Const(it @ syn::ItemConst { vis: syn::Visibility::Public(_), .. }) = item else {
        return None;
    };
    let syn::Expr::Unary(syn::ExprUnary { op: syn::UnOp::Neg(_), expr, .. }) = &*it.expr else {
        panic!("`{}` is no negative number", it.ident);
    };
    let syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(number), .. }) = &**expr else {
        panic!("`{}` is no plain number", it.ident);
    };
    Some(format!("{}#define MORTISE_{} (-{number})\n\n", comment(&docs(&it.attrs), ""), it.ident))
}

fn generate() -> String {
    let mut body = values::all();
    for (module, names) in SHARED {
        let file = parse("../../framework/abi/src", module);
        let is_shared = |item: &&Item| matches!(item, Item::Struct(it) if names.iter().any(|name| it.ident == name));
        body.extend(file.items.iter().filter(is_shared).filter_map(translate::item));
    }
    for module in MODULES.split(' ') {
        let file = parse("src", module);
        body += &format!("/* {} */\n{}\n", "-".repeat(94), comment(&docs(&file.attrs), ""));
        body.extend(
            file.items.iter().filter_map(|it| translate::item(it).or_else(|| constant(it))),
        );
    }
    let defined = body.lines().filter_map(|line| line.strip_prefix("struct ")?.strip_suffix(" {"));
    let structs = INCOMPLETE.map(type_name).into_iter().chain(defined.map(String::from));
    let names: String = structs.map(|name| format!("typedef struct {name} {name};\n")).collect();
    include_str!("frame.h").replace("/* GENERATED */\n", &format!("{names}\n{body}"))
}

#[test]
fn the_header_is_what_the_source_says() {
    let (file, generated) = (path("include/mortise_component.h"), generate());
    if env::var_os("MORTISE_TEST_RECORD").is_some() {
        fs::write(&file, &generated).unwrap();
    }
    assert!(
        fs::read_to_string(&file).unwrap() == generated,
        "{} is out of date: run `MORTISE_TEST_RECORD=1 cargo test -p mortise-c-adapter`",
        file.display()
    );
}

/// A new module must not be forgotten in `MODULES`.
#[test]
fn every_exported_function_is_in_the_header() {
    let (header, mut folders, mut count) = (generate(), vec![path("src")], 0);
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
                continue;
            }
            for rest in fs::read_to_string(&path).unwrap().split("#[unsafe(no_mangle)]").skip(1) {
                let name = rest.split_once(" fn ").unwrap().1.split_inclusive('(').next().unwrap();
                assert!(header.contains(name), "the header lacks `{name})` of {}", path.display());
                count += 1;
            }
        }
    }
    assert!(count > 0, "no function was found");
}
