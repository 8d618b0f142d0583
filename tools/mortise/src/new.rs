//! `mortise new`: a project for a component.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;
use clap::{Parser, ValueEnum};
use mortise_launcher::{Error, Result};
use mortise_scaffold::{C_TEMPLATES, INSTALLED_SDK, Project, TEMPLATES};

/// Makes the folder NAME: a project with a small component that works.
#[derive(Parser)]
#[command(bin_name = "mortise new")]
struct Arguments {
    /// The kind of component
    #[arg(value_parser = PossibleValuesParser::new(TEMPLATES.iter().map(|each| each.framework)))]
    framework: String,
    /// Its name: lower-case letters, digits and underscores
    name: String,
    /// Its language. Rust is built with cargo, the others with make
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    lang: Language,
    /// For Rust: put a copy of the SDK into the project, which then builds anywhere (the default)
    #[arg(long)]
    copy_sdk: bool,
    /// For Rust: use this installation's SDK where it is, and so follow its upgrades
    #[arg(long, conflicts_with = "copy_sdk")]
    installed_sdk: bool,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Language {
    #[default]
    Rust,
    C,
    #[value(name = "c++", aliases = ["cpp", "cxx"])]
    Cxx,
}

pub fn main(_: &str, arguments: Vec<OsString>) -> Result<u8> {
    let arguments: Arguments = crate::arguments::parse(arguments, &[]);
    let Arguments { framework, name, .. } = &arguments;
    require_valid(name)?;
    let Project { files, source, build, plugin, run } = project(&arguments)?;

    let cannot = |cause| Error::new(format!("cannot make the folder `{name}`")).because(cause);
    fs::create_dir(name).map_err(|cause| match cause.kind() {
        std::io::ErrorKind::AlreadyExists => {
            cannot(cause).help("choose another name, or remove it")
        }
        _ => cannot(cause),
    })?;
    for (path, content) in files {
        let path = Path::new(name).join(path);
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        folder.and_then(|()| fs::write(&path, content)).map_err(cannot)?;
    }
    crate::print(&format!(
        "Made the {framework} component `{name}`, in {name}/{source}. Next:\n\n  \
         cd {name} && {build}\n  \
         mortise check {plugin}\n  \
         {run}\n"
    ))
}

fn project(arguments: &Arguments) -> Result<Project> {
    let &Arguments { ref framework, ref name, lang, copy_sdk, installed_sdk } = arguments;
    let templates = if lang == Language::Rust { TEMPLATES } else { C_TEMPLATES };
    let template = templates.iter().find(|each| each.framework == framework).ok_or_else(|| {
        let others: Vec<_> = templates.iter().map(|each| each.framework).collect();
        Error::usage(format!("the framework `{framework}` has no C interface"))
            .help(format!("write it in Rust; these have one: {}", others.join(", ")))
    })?;
    match lang {
        Language::Rust => {
            let sdk = installed_sdk.then(find_installed_sdk).transpose()?;
            Ok(template.cargo_project(name, sdk.as_deref()))
        }
        _ if copy_sdk || installed_sdk => {
            Err(Error::usage("only a Rust project has a choice of SDK")
                .because("C and C++ are built against the Mortise on PATH"))
        }
        Language::C => Ok(template.make_project(name, "c")),
        Language::Cxx => Ok(template.make_project(name, "cpp")),
    }
}

fn find_installed_sdk() -> Result<PathBuf> {
    let sdk = crate::prefix()?.join(INSTALLED_SDK);
    if !sdk.join("Cargo.toml").is_file() {
        return Err(Error::new(format!("there is no SDK in {}", sdk.display()))
            .help("leave out `--installed-sdk`, and the project gets a copy"));
    }
    Ok(sdk)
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
