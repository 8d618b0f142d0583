//! What the build scripts of the bindings share.

use std::path::Path;
use std::{env, fs};

/// Writes a generated file for `include!`.
pub fn write(name: &str, source: &str) {
    println!("cargo::rerun-if-changed=build.rs");
    let folder = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&folder).join(name), source).expect("OUT_DIR is writable");
}

/// Links a library that holds the runtime.
pub fn link_as(soname: &str) {
    // Plugins point into the library, so it is never unloaded. Its calls to itself bypass profilers.
    for flag in [&format!("-soname,{soname}"), "-z,nodelete", "-Bsymbolic-functions"] {
        println!("cargo::rustc-cdylib-link-arg=-Wl,{flag}");
    }
}
