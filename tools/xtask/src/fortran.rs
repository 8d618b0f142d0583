//! Compiles the Fortran modules, which only the compiler that made them can read.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use mortise_table::fortran::{Source, modules};

use crate::workspace::{execute, output};

/// What the modules need beyond the entry points: the operators and the type tables of handles.
pub const ARCHIVE: &str = "libmpifort_modules.a";

/// The compiler, as `mpifort` chooses it.
pub fn compiler() -> OsString {
    let named = ["MORTISE_FC", "OMPI_FC"].into_iter().find_map(std::env::var_os);
    named.unwrap_or("gfortran".into())
}

/// The names of the files that programs `use`.
pub fn module_files() -> [String; 3] {
    modules().map(|module| format!("{}.mod", module.name))
}

/// The folder under `target` that holds [`module_files`] and [`ARCHIVE`], or `None` without gfortran.
pub fn build(target: &Path) -> Result<Option<PathBuf>> {
    let version = output(Command::new(compiler()).arg("--version"));
    let Some(version) = version.ok().filter(|version| version.starts_with("GNU Fortran")) else {
        return Ok(None);
    };
    let folder = target.join("fortran-modules");
    fs::create_dir_all(&folder)?;
    let lock = File::create(folder.join("lock"))?;
    lock.lock()?;

    let modules = modules();
    let inputs = modules.iter().fold(version, |all, module| all + &module.text);
    let stamp = folder.join("inputs");
    if !fs::read_to_string(&stamp).is_ok_and(|built| built == inputs) {
        fs::write(&stamp, "")?;
        compile(&modules, &folder)?;
        fs::write(&stamp, inputs)?;
    }
    Ok(Some(folder))
}

fn compile(modules: &[Source], folder: &Path) -> Result<()> {
    let mut archiver = Command::new("ar");
    archiver.current_dir(folder).args(["rcsD", ARCHIVE]);
    for Source { name, text } in modules {
        let source = format!("{name}.f90");
        fs::write(folder.join(&source), text)?;
        execute(
            Command::new(compiler()).current_dir(folder).args(["-c", "-O2", "-fPIC", &source]),
        )?;
        archiver.arg(format!("{name}.o"));
    }
    execute(&mut archiver)
}
