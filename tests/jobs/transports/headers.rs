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

/// UCX's structs go by their typedefs. C++ can also take the type of a function apart.
#[test]
fn ucx() {
    const SIZES: &str = r#"
        #include <ucp/api/ucp.h>
        #include <ucs/debug/log_def.h>
        #include <utility>
        template <class T> constexpr size_t size = sizeof(T);
        template <> constexpr size_t size<void> = 0;
        template <class R, class... A> std::index_sequence<size<R>, size<A>...> sizes(R (*)(A...));
    "#;
    let facts = mortise_pml_ucx::ffi::facts().into_iter().map(|fact| fact.replace("struct ", ""));
    check("ucx", &["ucp/api/ucp.h", "ucs/debug/log_def.h"], facts.collect());
    if !(super::require_ucx() && mortise_tests::require("c++")) {
        return;
    }
    let mut source = SIZES.to_owned();
    for (name, arguments, result) in mortise_pml_ucx::ffi::signatures() {
        let sizes: String = arguments.iter().map(|size| format!(", {size}")).collect();
        let types = format!("decltype(sizes({name})), std::index_sequence<{result}{sizes}>");
        source += &format!("static_assert(std::is_same_v<{types}>, \"{name}\");\n");
    }
    let compile = "c++ -std=c++17 -fsyntax-only $(pkg-config --cflags ucx) functions.cpp";
    Job::new("sh").arg("-c").arg(compile).file("functions.cpp", source).run().success();
}
