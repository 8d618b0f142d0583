//! `mortise new`: a project for a component.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use mortise_launcher::{Error, Result};
use mortise_scaffold::{INSTALLED_SDK, TEMPLATES};

/// Makes the folder NAME: a Cargo project with a small component that works.
#[derive(Parser)]
#[command(bin_name = "mortise new")]
struct Arguments {
    /// The kind of component
    #[arg(value_parser = PossibleValuesParser::new(TEMPLATES.iter().map(|each| each.framework)))]
    framework: String,
    /// Its name: lower-case letters, digits and underscores
    name: String,
    /// Put a copy of the SDK into the project, so that it builds where Mortise is not installed
    #[arg(long)]
    copy_sdk: bool,
}

pub fn main(_: &str, arguments: Vec<OsString>) -> Result<u8> {
    let Arguments { framework, name, copy_sdk } = crate::arguments::parse(arguments, &[]);
    require_valid(&name)?;
    let sdk = crate::prefix()?.join(INSTALLED_SDK);
    let sdk = (!copy_sdk && sdk.join("Cargo.toml").is_file()).then_some(&*sdk);
    let templates = TEMPLATES.iter().filter(|each| each.framework == framework);

    let cannot = |cause| Error::new(format!("cannot make the folder `{name}`")).because(cause);
    fs::create_dir(&name).map_err(|cause| match cause.kind() {
        std::io::ErrorKind::AlreadyExists => {
            cannot(cause).help("choose another name, or remove it")
        }
        _ => cannot(cause),
    })?;
    for (path, content) in templates.flat_map(|template| template.project(&name, sdk)) {
        let path = Path::new(&name).join(path);
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        folder.and_then(|()| fs::write(&path, content)).map_err(cannot)?;
    }
    let plugin = format!("target/release/libmca_{framework}_{name}.so");
    crate::print(&format!(
        "Made the {framework} component `{name}`, in {name}/src/lib.rs. Next:\n\n  \
         cd {name} && cargo build --release\n  \
         mortise check {plugin}\n  \
         mpirun -n 4 --plugin {plugin} --explain PROGRAM\n"
    ))
}

/// The name becomes part of a file's name and of its parameters' names.
fn require_valid(name: &str) -> Result<()> {
    let fits = |letter| matches!(letter, 'a'..='z' | '0'..='9' | '_');
    let fault = if name == "base" {
        "`base` names the parameters of the framework itself"
    } else if !name.starts_with(|first: char| first.is_ascii_lowercase()) || !name.chars().all(fits)
    {
        "a name starts with a lower-case letter, and holds only those, digits and underscores"
    } else {
        return Ok(());
    };
    Err(Error::usage(format!("`{name}` cannot be a component's name")).because(fault))
}
