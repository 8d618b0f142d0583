//! Reads and checks the settings of a command line, before any rank starts.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use mortise_compare::failure;
use mortise_launcher::{Options, Result, options, parameters};
use mortise_mca::{Mca, Source, Sources};
use mortise_plugin::{Kind, ParamSpec};
use mortise_runtime::account;
use mortise_runtime::conventions::{DIALECT, LAUNCHER_DIALECT, NAME, declare_all};
use mortise_runtime::local::{Job, Plan};

/// The settings that ranks will have.
pub struct Settings {
    sources: Sources,
    pub mca: Mca,
}

impl Settings {
    /// Reads `--mca`, `--tune`, `--plugin`, `-x`, the environment and the files, and adds the tune
    /// files' `-x` options to `options`. It opens no plugin.
    pub fn read(options: &mut Options) -> Result<Self> {
        let mut sources = Sources::of_process(NAME, Some(&crate::prefix()?));
        let mut exports = Vec::new();
        for file in &options.tune {
            for item in sources.tune(&find_tune_file(file)?).map_err(failure)? {
                exports.extend(options::exported(item.as_ref())?);
            }
        }
        options.exports.splice(0..0, exports);
        for (name, value) in &options.mca {
            sources.mca(name, value).map_err(failure)?;
        }
        for file in &mut options.plugins {
            sources.plugin(file).map_err(failure)?;
            // Under this spelling the launcher carries it to other hosts.
            *file = std::path::absolute(&*file).unwrap_or_else(|_| file.clone());
        }
        let text = |word: &OsString| word.to_string_lossy().into_owned();
        for (name, value) in &options.exports {
            sources.environment.retain(|(other, _)| name != other.as_str());
            sources.environment.push((text(name), text(value)));
        }
        let mca = Mca::new(&sources, LAUNCHER_DIALECT).map_err(failure)?;
        declare_all(&mca);
        declare_launcher_parameters(&mca);
        Ok(Self { sources, mca })
    }

    /// Reads and validates the settings, prints any warnings, and makes `options` hand them to the
    /// ranks. Call it before every `mortise_launcher::run`.
    pub fn prepare(options: &mut Options) -> Result<Self> {
        let settings = Self::read(options)?;
        settings.validate()?;
        settings.check_rule_files()?;
        settings.check_learnt_rules()?;
        settings.resolve_launcher_parameters(options)?;
        options.files.extend(settings.named_files()?);
        // Virtual nodes need no port that other machines can reach.
        let assignments = settings.mca.assignments();
        let has_interfaces = assignments.iter().any(|given| given.name.starts_with("btl_tcp_if_"));
        if options.virtual_nodes.is_some() && !has_interfaces {
            options.exports.push(("OMPI_MCA_btl_tcp_if_include".into(), "lo".into()));
        }
        if options.explain {
            options.exports.push((account::TOPIC.into(), "1".into()));
        }
        let forwarded = settings.sources.forwarded(&settings.mca).into_iter();
        options.exports.extend(forwarded.map(|(name, value)| (name.into(), value.into())));
        Ok(settings)
    }

    /// Checks every name and value, and prints any warnings.
    pub fn validate(&self) -> Result<()> {
        let verdict = self.mca.validate();
        for warning in self.mca.take_warnings() {
            eprintln!("mortise: warning: {warning}");
        }
        verdict.map_err(failure)
    }

    /// The launcher reads no file and knows no dialect, so it is given its parameters' values.
    fn resolve_launcher_parameters(&self, options: &mut Options) -> Result<()> {
        for declared in parameters::ALL {
            let Some(parameter) = self.mca.parameter(declared.name) else { continue };
            let setting = self.mca.setting(&parameter).map_err(failure)?;
            let pair = (setting.name, setting.value.text.to_string());
            match setting.origin.source {
                Source::Default => {}
                Source::SiteFile | Source::UserFile | Source::TuneFile => {
                    options.file_settings.push(pair)
                }
                _ => options.mca.push(pair),
            }
        }
        Ok(())
    }

    /// The files that settings name and all ranks must agree on. They travel to hosts that lack them.
    fn named_files(&self) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for parameter in self.mca.parameters().iter().filter(|each| each.spec.kind == Kind::PATH) {
            let setting = self.mca.setting(parameter).map_err(failure)?;
            if setting.given && parameter.spec.agreed {
                files.push(PathBuf::from(&*setting.value.text));
            }
        }
        Ok(files)
    }

    /// The file of `--autotune` may be missing or empty, and may name plugins that this job lacks.
    fn check_learnt_rules(&self) -> Result<()> {
        let given = self.mca.assignments().into_iter().rfind(|it| it.name == "addon_autotune_file");
        let Some(name) = given.map(|given| given.text) else { return Ok(()) };
        let path = Path::new(&name);
        let Some(Ok(text)) = path.is_file().then(|| mortise_mca::read_text(path)) else {
            return Ok(());
        };
        mortise_rules::Rules::parse(&text, &name, None).map(drop).map_err(failure)
    }

    /// Has one rank inside this process read the rule files that are here, as the job's will. Its
    /// other complaints may be true of this machine only, and are left to the real ranks.
    fn check_rule_files(&self) -> Result<()> {
        let names_rules =
            |name: &str| name == "coll_base_rules" || name.ends_with("_rules_filename");
        let assignments = self.mca.assignments();
        let given = assignments.iter().filter(|given| names_rules(&given.name));
        let files: Vec<_> =
            given.map(|given| &*given.text).filter(|file| Path::new(file).is_file()).collect();
        if files.is_empty() {
            return Ok(());
        }
        let mca = Mca::new(&self.sources, DIALECT).map_err(failure)?;
        declare_all(&mca);
        match Job::start(&Plan::new(mca, vec![0])).map_err(failure) {
            Err(error) if files.iter().any(|file| error.to_string().contains(file)) => Err(error),
            _ => Ok(()),
        }
    }
}

/// A relative name that is not in the working directory may be one of the installation's.
fn find_tune_file(name: &Path) -> Result<PathBuf> {
    let installed = crate::prefix()?.join("etc").join(name);
    Ok(if !name.exists() && installed.exists() { installed } else { name.to_owned() })
}

/// The launcher checks their values itself, as it reads them.
fn declare_launcher_parameters(mca: &Mca) {
    for parameter in parameters::ALL {
        let kind = match parameter.default {
            "true" | "false" => Kind::BOOLEAN,
            number if number.parse::<u32>().is_ok() => Kind::INTEGER,
            _ => Kind::TEXT,
        };
        let spec = ParamSpec::new(parameter.name, kind).default(parameter.default);
        let spec = spec.help(parameter.help).level(3);
        mca.declare_spec(parameter.synonyms.iter().fold(spec, |spec, name| spec.synonym(name)));
    }
}
