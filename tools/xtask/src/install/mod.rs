//! `cargo xtask install`.

mod tree;

use std::collections::{HashMap, HashSet};
use std::fs::{self};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use mortise_audit::{ABIS, FORWARDERS, MODULE};
use serde::Deserialize;

use self::tree::Tree;
use crate::workspace::{Profile, Target, Workspace, cargo, output};
use crate::{fortran, man};

/// The other names of `bin/mortise`, each with the command that it stands for.
const ALIASES: [(&str, &str); 10] = [
    ("mpirun", "run"),
    ("mpiexec", "run"),
    ("mpicc", "cc"),
    ("mpicxx", "c++"),
    ("mpic++", "c++"),
    ("mpiCC", "c++"),
    ("mpifort", "fortran"),
    ("mpif90", "fortran"),
    ("mpif77", "fortran"),
    ("ompi_info", "info"),
];

/// Shared libraries: the package, its target, and the installed file. Open MPI's lie apart, since `lib` may be
/// on the loader's path, and systems have programs that need the real ones.
const LIBRARIES: [(&str, &str, &str); 6] = [
    ("mortise-c", "mpi_abi", "lib/libmpi_abi.so.1"),
    ("mortise-mpich", "mpi", MPICH_C),
    ("mortise-openmpi", "mpi_openmpi", OPEN_MPI_C),
    ("mortise-fortran-standard", "mpifort_abi", "lib/libmpifort_abi.so.1"),
    ("mortise-fortran-mpich", "mpifort", MPICH_FORTRAN),
    ("mortise-fortran-openmpi", "mpifort_openmpi", OPEN_MPI_FORTRAN),
];

const MPICH_C: &str = "lib/libmpi.so.12";
const MPICH_FORTRAN: &str = "lib/libmpifort.so.12";
const OPEN_MPI_C: &str = "lib/mortise/abi/openmpi/libmpi.so.40";
const OPEN_MPI_FORTRAN: &str = "lib/mortise/abi/openmpi/libmpi_mpifh.so.40";

/// Further names under which programs ask for a library. Each is installed beside it.
const OTHER_SONAMES: [(&str, &str); 7] = [
    ("libmpich.so.12", MPICH_C),
    ("libmpicxx.so.12", MPICH_C),
    ("libmpichcxx.so.12", MPICH_C),
    ("libmpichfort.so.12", MPICH_FORTRAN),
    ("libmpi_cxx.so.40", OPEN_MPI_C),
    ("libmpi_usempi_ignore_tkr.so.40", OPEN_MPI_FORTRAN),
    ("libmpi_usempif08.so.40", OPEN_MPI_FORTRAN),
];

/// The site edits this, so installing again leaves it alone.
const SITE_SETTINGS: &str = "etc/mortise.toml";

/// What a tree is built for.
pub struct Platform<'a> {
    /// Makes one of cargo's commands, such as `build`.
    pub cargo: &'a dyn Fn(&str) -> Command,
    pub cc: &'a str,
}

pub fn run(workspace: &Workspace, prefix: &Path, profile: Profile) -> Result<()> {
    let cargo = |command: &str| {
        let mut cargo = cargo();
        cargo.arg(command);
        cargo
    };
    let platform = Platform { cargo: &cargo, cc: "cc" };
    for_platform(workspace, prefix, profile, &platform)?;
    let tree = Tree(prefix, &platform);
    install_fortran(&tree, &workspace.target)?;
    for (name, page) in man::pages(&prefix.join("bin/mortise"), &ALIASES)? {
        tree.write(format!("share/man/man1/{name}.1"), page.as_bytes(), 0o644)?;
    }
    let components = components(workspace).len();
    eprintln!("Installed Mortise and {components} components in {}", prefix.display());
    Ok(())
}

/// All that can be made for another machine too: no Fortran modules, and no manual pages.
pub fn for_platform(
    workspace: &Workspace,
    prefix: &Path,
    profile: Profile,
    platform: &Platform,
) -> Result<()> {
    let tree = Tree(prefix, platform);
    let components = components(workspace);
    let built = build(platform, &components, profile)?;
    let artifact = |name: &str| built.get(name).with_context(|| format!("cargo built no `{name}`"));

    tree.copy("bin/mortise", artifact("mortise")?)?;
    tree.link("bin/mortise-exec", "mortise")?;
    for (alias, _) in ALIASES {
        tree.link(format!("bin/{alias}"), "mortise")?;
    }
    for (_, name, file) in LIBRARIES {
        tree.copy(file, artifact(name)?)?;
    }
    tree.link("lib/libmpi_abi.so", "libmpi_abi.so.1")?;
    // `-lmpi` must link the ABI of our header. But programs that open `libmpi.so` as they run expect
    // MPICH's or Open MPI's, so this linker script has the name that only a linker looks for.
    tree.write("lib/libmpi.a", b"/* GNU ld script */\nINPUT(libmpi_abi.so.1)\n", 0o644)?;
    for (soname, library) in OTHER_SONAMES {
        tree.alias_library(soname, library, &workspace.target)?;
    }
    for (_, Target { name, .. }) in &components {
        tree.copy(format!("lib/mortise/{name}.so"), artifact(name)?)?;
    }
    tree.write("include/mpi.h", mortise_table::c_header().as_bytes(), 0o644)?;
    for name in ["mortise", "mpi", "mpi-c", "mpi-cxx"] {
        tree.write(
            format!("lib/pkgconfig/{name}.pc"),
            pkg_config("C and C++", "").as_bytes(),
            0o644,
        )?;
    }
    install_audit_module(&tree, &workspace.target)?;
    tree.copy_folder(Path::new("share/mortise"), &workspace.root.join("share"))?;
    let modulefile = concat!("share/modulefiles/mortise/", env!("CARGO_PKG_VERSION"));
    tree.write(modulefile, include_bytes!("../modulefile.tcl"), 0o644)?;
    install_sdk(&tree)?;
    install_c_adapter(&tree, &workspace.root, artifact("mortise_c_adapter")?)?;
    tree.copy_folder(Path::new("etc"), &workspace.root.join("etc"))
}

/// What makes the dynamic loader open our libraries in place of others. They must be installed.
fn install_audit_module(tree: &Tree, target: &Path) -> Result<()> {
    if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
        eprintln!("Left out the audit module, which is written for x86-64 and AArch64");
        return Ok(());
    }
    let mut cargo = (tree.1.cargo)("rustc");
    cargo.args(["--quiet", "--package=mortise-audit", "--features=module"]);
    cargo.args([
        "--profile=audit",
        "--crate-type=cdylib",
        "--message-format=json-render-diagnostics",
    ]);
    let built = artifacts(cargo.args(["--", "-Clink-arg=-nostdlib", "-Clink-arg=-Wl,-z,defs"]))?;
    let lib = Path::new("lib");
    tree.copy(
        lib.join(MODULE),
        built.get("mortise_audit").context("cargo built no audit module")?,
    )?;
    for abi in &ABIS {
        for soname in abi.sonames {
            let library = tree.0.join(lib).join(abi.folder).join(soname);
            if library.exists() {
                let forwarder = lib.join(FORWARDERS).join(soname);
                tree.empty_library(&forwarder, &[library.as_os_str()], target)?;
            }
        }
    }
    Ok(())
}

/// The tree that the user named, or else one installed now under `target/`.
pub fn unless_given(
    workspace: &Workspace,
    prefix: Option<PathBuf>,
    profile: Profile,
) -> Result<PathBuf> {
    let own = workspace.own_prefix(profile);
    prefix.map_or_else(|| run(workspace, &own, profile).map(|()| own.clone()), Ok)
}

/// A source file that an earlier version left behind could keep the SDK from compiling.
fn install_sdk(tree: &Tree) -> Result<()> {
    let mut written = HashSet::new();
    for (name, content) in mortise_scaffold::SDK {
        let name = Path::new(mortise_scaffold::INSTALLED_SDK).join(name);
        tree.write(&name, content, 0o644)?;
        written.insert(name);
    }
    tree.prune_sources(Path::new(mortise_scaffold::INSTALLED_SDK), &written)
}

/// What a component in C is built with.
fn install_c_adapter(tree: &Tree, root: &Path, archive: &Path) -> Result<()> {
    const HEADER: &str = "include/mortise_component.h";
    const EXPORTS: &str = "lib/mortise_component.map";
    tree.copy(HEADER, &root.join("helpers/c-adapter").join(HEADER))?;
    tree.copy("lib/libmortise_component.a", archive)?;
    tree.write(EXPORTS, b"{ global: mortise_plugin; local: *; };\n", 0o644)?;
    let flags =
        format!("-Wl,--version-script=${{prefix}}/{EXPORTS} -lmortise_component -lpthread -ldl");
    let text = pc_file("The interface for components in C and C++", &flags);
    tree.write("lib/pkgconfig/mortise-component.pc", text.as_bytes(), 0o644)
}

/// All of Fortran's part but its libraries. Only the modules need a compiler.
fn install_fortran(tree: &Tree, target: &Path) -> Result<()> {
    tree.link("lib/libmpifort_abi.so", "libmpifort_abi.so.1")?;
    tree.write("include/mpif.h", mortise_table::fortran::include_file().as_bytes(), 0o644)?;
    let built = fortran::build(target)?;
    let files = fortran::module_files().map(|file| ("include", file));
    for (folder, file) in files.into_iter().chain([("lib", fortran::ARCHIVE.into())]) {
        let name = Path::new(folder).join(&file);
        match &built {
            Some(built) => tree.copy(name, &built.join(file))?,
            // Those of an earlier install may not fit these libraries.
            None => drop(fs::remove_file(tree.0.join(name))),
        }
    }
    if built.is_none() {
        eprintln!(
            "Left out the Fortran modules `mpi` and `mpi_f08`: `{}` is missing, or is not GNU Fortran",
            fortran::compiler().display()
        );
    }
    let libraries =
        if built.is_some() { "-lmpifort_modules -lmpifort_abi " } else { "-lmpifort_abi " };
    let text = pkg_config("Fortran", libraries);
    ["mortise-fort", "mpi-fort"]
        .iter()
        .try_for_each(|name| tree.write(format!("lib/pkgconfig/{name}.pc"), text.as_bytes(), 0o644))
}

/// The package and the target of each plugin that ships: a component's example, or an add-on's library.
fn components(workspace: &Workspace) -> Vec<(&str, &Target)> {
    let folders = ["components", "plugins"].map(|name| workspace.root.join(name));
    let is_plugin =
        |target: &&Target| target.is_shared_library() && target.name.starts_with("mca_");
    let ships = |manifest: &Path| folders.iter().any(|folder| manifest.starts_with(folder));
    let packages = workspace.packages.iter().filter(|p| ships(&p.manifest_path));
    packages
        .flat_map(|p| p.targets.iter().filter(is_plugin).map(|target| (&*p.name, target)))
        .collect()
}

/// Builds everything at once, so that cargo keeps all cores busy, and gives each target's file.
///
/// Cargo strips the standard library's debug information whenever a profile asks for none.
fn build(
    platform: &Platform,
    components: &[(&str, &Target)],
    profile: Profile,
) -> Result<HashMap<String, PathBuf>> {
    let mut cargo = (platform.cargo)("build");
    cargo.args(["--message-format=json-render-diagnostics", "--profile", profile.name()]);
    // Without its default feature the program has no component linked in.
    cargo.args(["--package", "mortise-cli", "--bin", "mortise", "--no-default-features"]);
    cargo.args(LIBRARIES.iter().flat_map(|(package, ..)| ["--package", package])).arg("--lib");
    cargo.args(["--package", "mortise-c-adapter"]);
    cargo.args(components.iter().flat_map(|(package, _)| ["--package", package]));
    let examples = components.iter().filter(|(_, target)| target.is("example"));
    cargo.args(examples.flat_map(|(_, target)| ["--example", &target.name]));
    artifacts(&mut cargo)
}

/// Runs a build that reports in JSON, and gives the file of each program and C library.
fn artifacts(cargo: &mut Command) -> Result<HashMap<String, PathBuf>> {
    #[derive(Deserialize)]
    struct Artifact {
        target: Target,
        filenames: Vec<PathBuf>,
    }

    let messages = output(cargo)?;
    let artifacts = messages.lines().filter_map(|line| serde_json::from_str::<Artifact>(line).ok());
    let files = artifacts.filter_map(|Artifact { target, filenames }| {
        let wanted = |file: &PathBuf| {
            target.is("bin")
                || target.is("staticlib")
                || target.is_shared_library() && file.extension() == Some("so".as_ref())
        };
        let file = filenames.into_iter().find(wanted)?;
        Some((target.name, file))
    });
    Ok(files.collect())
}

fn pkg_config(languages: &str, libraries: &str) -> String {
    pc_file(
        &format!("An MPI library with the standard ABI, for {languages}"),
        &format!("-Wl,-rpath,${{libdir}} {libraries}-lmpi_abi"),
    )
}

fn pc_file(description: &str, libraries: &str) -> String {
    format!(
        "prefix=${{pcfiledir}}/../..\n\
         includedir=${{prefix}}/include\n\
         libdir=${{prefix}}/lib\n\
         \n\
         Name: Mortise\n\
         Description: {description}\n\
         Version: {}\n\
         Cflags: -I${{includedir}}\n\
         Libs: -L${{libdir}} {libraries}\n",
        env!("CARGO_PKG_VERSION")
    )
}
