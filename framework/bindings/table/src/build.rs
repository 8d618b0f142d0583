//! What the build scripts of the bindings share.

use std::path::Path;
use std::process::Command;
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

/// Links a library that calls the one called `needed`, which is installed beside it.
pub fn link_as_shim(soname: &str, needed: &str) {
    // Cargo cannot link one shared library to another, so we link an empty stub with that soname.
    let stand_in = Path::new(&env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join(needed);
    let mut cc = Command::new(env::var_os("RUSTC_LINKER").unwrap_or("cc".into()));
    cc.args(["-shared", "-nostdlib", "-xc", "/dev/null", &format!("-Wl,-soname,{needed}"), "-o"]);
    assert!(cc.arg(&stand_in).status().is_ok_and(|status| status.success()), "{cc:?} failed");
    let stand_in = format!("--push-state,--no-as-needed,{},--pop-state", stand_in.display());
    for flag in [&format!("-soname,{soname}"), "-rpath,$ORIGIN", &stand_in] {
        println!("cargo::rustc-cdylib-link-arg=-Wl,{flag}");
    }
}
