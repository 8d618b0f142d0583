//! The variables and files that go with the ranks to their hosts.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use mortise_link::env::{JOB_SECRET, PARAMETER_PREFIX};

use crate::error::{Context, Result};
use crate::options::{App, Options, exported};
use crate::parameters::{ENV_LIST, ENV_LIST_DELIMITER, ENV_PREFIXES};
use crate::placement::Placement;
use crate::protocol::{AppSpec, CarriedFile, Variables};

pub fn app_spec(app: &App) -> AppSpec {
    let name = Path::new(&app.command[0]).file_name().unwrap_or_default();
    let mut variables = vec![("OMPI_COMMAND".into(), name.into())];
    let arguments = app.command[1..].join(OsStr::new(" "));
    // The kernel refuses a variable of more than 128 KiB.
    if arguments.len() < 100_000 {
        variables.push(("OMPI_ARGV".into(), arguments));
    }
    variables.extend(app.exports.iter().cloned());
    AppSpec { command: app.command.clone(), wdir: app.wdir.clone().map(Into::into), variables }
}

/// The variables that all ranks get, wherever they run. Later ones win.
pub fn variables(options: &Options, placement: &Placement) -> Result<Variables> {
    let ours = |name: &OsString| {
        ["OMPI_", "MORTISE_"].iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
    };
    let mut variables: Variables = env::vars_os().filter(|(name, _)| ours(name)).collect();
    let (list, delimiter) = (ENV_LIST.text(options), ENV_LIST_DELIMITER.text(options));
    for item in list.split(|c| delimiter.contains(c)).filter(|item| !item.is_empty()) {
        variables.extend(exported(item.as_ref())?);
    }
    variables.extend(options.exports.iter().cloned());
    for (name, value) in &options.mca {
        variables.push((format!("{PARAMETER_PREFIX}{name}").into(), value.into()));
    }
    let secret = mortise_auth::random::<32>().doing("make the job's secret")?;
    let size = placement.ranks.len().to_string();
    let facts = [
        (JOB_SECRET, secret.map(|byte| format!("{byte:02x}")).concat()),
        ("PMI_SIZE", size.clone()),
        ("OMPI_COMM_WORLD_SIZE", size.clone()),
        ("OMPI_WORLD_SIZE", size),
        (
            "OMPI_UNIVERSE_SIZE",
            placement.universe_size.unwrap_or(placement.ranks.len()).to_string(),
        ),
        ("OMPI_NUM_APP_CTX", options.apps.len().to_string()),
    ];
    variables.extend(facts.map(|(name, value)| (name.into(), value.into())));
    Ok(variables)
}

/// The files that the options name, and those that parameters such as `..._rules_filename` do.
pub fn carried_files(options: &Options, with_content: bool) -> Result<Vec<CarriedFile>> {
    let from_env = env::vars_os().filter_map(|(name, value)| {
        let name = name.into_string().ok()?;
        ENV_PREFIXES.iter().any(|prefix| name.starts_with(prefix)).then_some(())?;
        Some((name, value.into_string().ok()?))
    });
    let in_settings = (options.mca.iter().cloned().chain(from_env))
        .filter(|(name, _)| name.ends_with("_filename") || name.ends_with("_files"))
        .flat_map(|(_, list)| list.split(',').map(PathBuf::from).collect::<Vec<_>>());
    let named = [&options.tune, &options.plugins, &options.files].into_iter().flatten().cloned();
    let mut paths: Vec<_> = named.chain(in_settings).filter(|path| path.is_file()).collect();
    paths.sort();
    paths.dedup();
    let carry = |spelling: &PathBuf| -> io::Result<_> {
        let content = with_content.then(|| fs::read(spelling)).transpose()?;
        let path = std::path::absolute(spelling)?.into();
        Ok(CarriedFile { spelling: spelling.into(), path, content })
    };
    paths.iter().map(|path| carry(path).doing(format_args!("read `{}`", path.display()))).collect()
}
