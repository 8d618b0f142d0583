//! `cargo xtask arm`: builds the tree for AArch64, and runs the C tests and the kit under qemu-user.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::checklist::Checklist;
use crate::install::{self, Platform};
use crate::workspace::{Profile, Workspace, cargo, output};

const TRIPLE: &str = "aarch64-unknown-linux-gnu";
const CC: &str = "aarch64-linux-gnu-gcc";
/// Where Debian puts the C library for that compiler.
const LIBRARIES: &str = "/usr/aarch64-linux-gnu";

/// Has the kernel start AArch64 programs in qemu, within a user namespace of their own.
const EMULATE: &str = r#"
mount -t binfmt_misc binfmt_misc /proc/sys/fs/binfmt_misc || {
    echo "only Linux 6.7 and later let a namespace have its own binfmt_misc" >&2
    exit 1
}
# An ELF file of 64 bits, little-endian, for machine 0xb7.
magic='\x7fELF\x02\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xb7\x00'
mask='\xff\xff\xff\xff\xff\xff\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff'
qemu=$(command -v qemu-aarch64) || { echo "install qemu-user" >&2; exit 1; }
printf %s ":aarch64:M::$magic:$mask:$qemu:P" >/proc/sys/fs/binfmt_misc/register
"#;

/// Programs of `tests/c`. Each runs on one node, and on two unless it expects one.
const PROGRAMS: [&str; 18] = [
    "strides",
    "api_point_to_point",
    "api_datatypes",
    "api_collectives",
    "api_communicators",
    "api_conversions",
    "api_environment",
    "api_errors",
    "api_topologies",
    "conformance",
    "partitioned",
    "threads",
    "links traffic",
    "window_model 5 3 created allocated dynamic",
    "window_rules",
    "file_views 1 3",
    "file_rules",
    "sessions",
];

/// Plugins that need another library, and the add-ons, each of which would repeat the whole kit.
const LEFT_OUT: [&str; 4] = ["btl_ofi", "pml_ucx", "pmi_pmix", "addon_"];

/// A file of the tree, and instructions of NEON that its kernels must have.
const NEON: [(&str, &[&str]); 2] = [
    ("lib/mortise/mca_op_cpu.so", &["fadd\tv", "fmul\tv", "smax\tv", "umin\tv", "eor\tv"]),
    ("lib/libmpi_abi.so.1", &["ld2\t{v", "ld3\t{v", "ld4\t{v"]),
];

#[derive(clap::Args)]
pub struct Options {
    /// Build the standard library from this `library` folder, for want of rustup's target
    #[arg(long, value_name = "DIR")]
    rust_src: Option<PathBuf>,
    /// Run only checks whose name contains one of these
    filters: Vec<String>,
}

pub fn run(workspace: &Workspace, options: Options) -> Result<()> {
    let folder = workspace.target.join("arm");
    let prefix = folder.join("installed");
    let rust_src = options.rust_src.map(fs::canonicalize).transpose()?;
    let cargo = |command: &str| cross_cargo(command, &folder, rust_src.as_deref());
    install::for_platform(workspace, &prefix, Profile::Quick, &Platform { cargo: &cargo, cc: CC })?;
    check_neon(&prefix)?;

    let mut list = Checklist::new(&prefix, &folder.join("programs"), options.filters);
    for words in PROGRAMS {
        list.job("one node", "-n 2 --oversubscribe", words, "^ok");
        if words != "api_communicators" {
            list.job("two nodes", "-n 2 --virtual-nodes 2 -x SEVERAL_NODES=1", words, "^ok");
        }
    }
    for plugin in
        plugins(&prefix)?.iter().filter(|name| !LEFT_OUT.iter().any(|it| name.starts_with(it)))
    {
        list.kit("one case", plugin, "--cases 1");
    }
    let lib = prefix.join("lib");
    list.compile(&workspace.root, || {
        let mut cc = Command::new(CC);
        cc.arg("-I").arg(prefix.join("include")).args(["-Xlinker", "-rpath", "-Xlinker"]).arg(&lib);
        cc.arg("-Wl,--no-as-needed").arg(lib.join("libmpi_abi.so"));
        cc
    })?;
    let mut shell = Command::new("unshare");
    shell.args(["--map-root-user", "--mount", "sh", "-c"]).arg(EMULATE.to_owned() + &list.script());
    list.judge(shell.env("QEMU_LD_PREFIX", LIBRARIES))
}

fn cross_cargo(command: &str, folder: &Path, rust_src: Option<&Path>) -> Command {
    let mut cargo = cargo();
    cargo.args([command, "--target", TRIPLE]).env("CARGO_TARGET_DIR", folder);
    cargo.arg("--config").arg(format!("target.{TRIPLE}.linker='{CC}'"));
    if let Some(library) = rust_src {
        cargo.arg("-Zbuild-std").env("RUSTC_BOOTSTRAP", "1");
        // Cargo has no other way to take the source from outside the toolchain.
        cargo.env("__CARGO_TESTS_ONLY_SRC_ROOT", library);
    }
    cargo
}

fn check_neon(prefix: &Path) -> Result<()> {
    for (file, instructions) in NEON {
        let mut objdump = Command::new(CC.replace("gcc", "objdump"));
        let code = output(objdump.args(["-d", "--no-show-raw-insn"]).arg(prefix.join(file)))?;
        for instruction in instructions {
            ensure!(code.contains(instruction), "{file} has no `{instruction}…` of NEON");
        }
        println!("{file} uses NEON");
    }
    Ok(())
}

/// Such as `btl_sm`.
fn plugins(prefix: &Path) -> Result<Vec<String>> {
    let files = fs::read_dir(prefix.join("lib/mortise")).context("cannot list the plugins")?;
    let name = |file: &str| Some(file.strip_prefix("mca_")?.strip_suffix(".so")?.to_owned());
    let mut names: Vec<_> =
        files.flatten().filter_map(|it| name(it.file_name().to_str()?)).collect();
    names.sort();
    Ok(names)
}
