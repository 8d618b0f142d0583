use std::{env, fs, path::Path};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Plugins point into the library, so it is never unloaded. Its calls to itself bypass profilers.
    for flag in ["-soname,libmpi_abi.so.1", "-z,nodelete", "-Bsymbolic-functions"] {
        println!("cargo::rustc-cdylib-link-arg=-Wl,{flag}");
    }
    let folder = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&folder).join("entries.rs"), mortise_table::rust_entries())
        .expect("OUT_DIR is writable");
}
