//! Our declarations of C libraries agree with their installed headers.

use std::process::Command;

use mortise_tests::{Job, skip};

fn check(package: &str, headers: &[&str], facts: Vec<String>) {
    let flags = Command::new("pkg-config").args(["--cflags", package]).output();
    let Some(flags) = flags.ok().filter(|output| output.status.success()) else {
        return skip(&format!("the headers of {package}"));
    };
    assert!(facts.len() > 20);
    let includes =
        ["stddef.h"].iter().chain(headers).map(|header| format!("#include <{header}>\n"));
    let checks = facts.iter().map(|fact| format!("_Static_assert({fact}, \"{fact}\");\n"));
    let source: String = includes.chain(checks).collect();
    let compiler = Job::new("cc").words(String::from_utf8(flags.stdout).unwrap().trim());
    compiler.file("facts.c", source).words("-fsyntax-only facts.c").run().success();
}

#[test]
fn libfabric() {
    let headers = ["rdma/fi_atomic.h", "rdma/fi_cm.h", "rdma/fi_errno.h", "rdma/fi_tagged.h"];
    check("libfabric", &headers, mortise_btl_ofi::ffi::facts());
}

#[test]
fn pmix() {
    check("pmix", &["pmix.h"], mortise_pmi_pmix::ffi::facts());
}
