//! `mpi_show_mca_params`.

use std::path::PathBuf;

use mortise_mca::{Mca, Source};
use mortise_plugin::{Error, Params, Result, parse_bool};

#[derive(Params)]
pub(crate) struct ShowParams {
    /// Rank 0 prints, at the start, the values from these sources: `all`, or some of `default`,
    /// `file`, `enviro` (which includes `--mca`) and `api`.
    #[param(level = 3)]
    show_mca_params: Vec<String>,
    /// Write those values to this file instead, in a form that `--tune` reads.
    #[param(level = 3)]
    show_mca_params_file: Option<PathBuf>,
}

pub(crate) fn show_parameters(mca: &Mca) -> Result<()> {
    let ShowParams { show_mca_params: words, show_mca_params_file: file } = mca.params("mpi")?;
    let mut wanted = Vec::new();
    for word in &words {
        let name = parse_bool(word).map_or(&**word, |on| if on { "all" } else { "none" });
        wanted.extend(match &*name.to_lowercase() {
            "none" => &[][..],
            "all" => &["default", "file", "enviro", "api"],
            "default" => &["default"],
            "file" => &["file"],
            "api" => &["api"],
            other if other.starts_with("env") => &["enviro"],
            _ => {
                let error = format!("{word:?} is not a valid value for `mpi_show_mca_params`");
                return Err(Error::other(error).help("give all, default, file, enviro or api"));
            }
        });
    }
    if wanted.is_empty() {
        return Ok(());
    }
    mca.load_all()?;
    let mut text = String::new();
    for parameter in mca.parameters() {
        let setting = mca.setting(&parameter)?;
        let (name, value, origin) = (&setting.name, &setting.value.text, &setting.origin);
        match file {
            _ if !wanted.contains(&&word_for(origin.source)) => {}
            Some(_) if name.starts_with("mpi_show_") => {}
            Some(_) => text += &format!("{name} = {value} # {origin}\n"),
            None => text += &format!("{name}={value} ({origin})\n"),
        }
    }
    let Some(file) = file else {
        mca.log(&text);
        return Ok(());
    };
    std::fs::write(&file, text)
        .map_err(|cause| Error::other(format!("cannot write {}", file.display())).because(cause))
}

fn word_for(source: Source) -> &'static str {
    match source {
        Source::Default => "default",
        Source::SiteFile | Source::UserFile | Source::TuneFile | Source::OverrideFile => "file",
        Source::ForeignEnvironment | Source::Environment | Source::CommandLine => "enviro",
        Source::Program | Source::Object => "api",
    }
}
