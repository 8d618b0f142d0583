//! Gathers assignments from the command line, the environment and files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mortise_plugin::{Error, Result};

use super::{Assignment, Origin, Settings, Source, file, is_name};
use crate::{Dialect, Mca, own_params, value};

// Each of these follows the program's name, as in `MORTISE_MCA_`.
const ENVIRONMENT: &str = "_MCA_";
/// A launcher hands on its command line and its tune files in these, so that they keep their precedence.
const FORWARDED_OPTION: &str = "_OPTION_";
const FORWARDED_TUNE: &str = "_TUNED_";
/// Hashes of the assignments that the launcher has validated, and warned of where it had to.
const VALIDATED: &str = "_SETTINGS_VALIDATED";
/// Keeps that variable below the kernel's limit.
const MAX_VALIDATED: usize = 10_000;

/// Everywhere that one program's settings and plugins come from.
///
/// A program called `Spell` reads variables that start with `SPELL_MCA_`, files called `spell.toml`,
/// and plugins in `lib/spell/`. It reads none of another program's.
#[derive(Clone, Debug)]
pub struct Sources {
    /// The program's name, as messages show it.
    pub(crate) program: &'static str,
    /// The installation, with `etc/` and the program's folder in `lib/`.
    pub prefix: Option<PathBuf>,
    /// The user's folder, with their files and `components/`.
    pub user_folder: Option<PathBuf>,
    /// Environment variables.
    pub environment: Vec<(String, String)>,
    /// What options gave, in order.
    given: Vec<Assignment>,
}

impl Sources {
    /// Nowhere yet, for the program of that name.
    pub fn new(program: &'static str) -> Self {
        Self { program, prefix: None, user_folder: None, environment: vec![], given: vec![] }
    }

    /// This process's environment, the program's folder in `~/.config`, and the installation at `prefix`.
    pub fn of_process(program: &'static str, prefix: Option<&Path>) -> Self {
        let config = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
        let config = config.filter(|folder| folder.is_absolute());
        // Not `home_dir`: asking the user database can take a network round trip.
        let home = std::env::var_os("HOME").map(PathBuf::from).filter(|home| home.is_absolute());
        let config = config.or_else(|| Some(home?.join(".config")));
        let environment = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.to_string_lossy().into_owned()))
        });
        Self {
            prefix: prefix.map(Path::to_owned),
            user_folder: config.map(|folder| folder.join(program.to_lowercase())),
            environment: environment.collect(),
            ..Self::new(program)
        }
    }

    /// What the names of the program's variables start with.
    fn variable_stem(&self) -> String {
        self.program.to_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
    }

    /// Adds `--mca name value`. Of two values for one name, the later wins.
    pub fn mca(&mut self, name: &str, value: &str) -> Result<()> {
        if !is_name(name) {
            return Err(Error::other(format!("{name:?} is not a parameter's name"))
                .help("write `--mca NAME VALUE`, with a space between the two"));
        }
        // Ranks may start in another directory.
        let value = match name {
            own_params::COMPONENT_PATH => absolute_folders(value),
            _ => value.to_owned(),
        };
        self.given.push(Assignment::new(name, &value, option_origin(name)));
        Ok(())
    }

    /// Adds a value that the program itself gives, which beats the command line's.
    pub fn set(&mut self, name: &str, value: &str, place: &str) {
        self.given.push(Assignment::new(name, value, Origin::new(Source::Program, place)));
    }

    /// Adds `--plugin file`.
    pub fn plugin(&mut self, file: &Path) -> Result<()> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::other(format!("cannot use the plugin {}", file.display())).because(cause)
        };
        let file = std::path::absolute(file).map_err(|error| unusable(&error))?;
        let file = file.to_str().filter(|file| !file.contains(':'));
        let file = file.ok_or_else(|| unusable(&"its path holds a colon, or is not UTF-8"))?;
        let earlier = self.given.iter().rfind(|given| given.name == own_params::PLUGINS);
        let files = earlier.map_or(file.to_owned(), |given| format!("{}:{file}", given.text));
        self.given.retain(|given| given.name != own_params::PLUGINS);
        self.mca(own_params::PLUGINS, &files)
    }

    /// Adds `--tune file`, and returns the file's `-x` options: `NAME` or `NAME=value`.
    pub fn tune(&mut self, file: &Path) -> Result<Vec<String>> {
        let contents = self.read_named(file, Source::TuneFile)?;
        self.given.extend(contents.assignments);
        Ok(contents.exports)
    }

    /// The variables that hand the options on to other processes. These do not warn again of what
    /// `validated` has seen.
    pub fn forwarded(&self, validated: &Mca) -> Vec<(String, String)> {
        let stem = self.variable_stem();
        let variables =
            self.given.iter().map(|Assignment { name, text, origin, .. }| match origin.line {
                None => (format!("{stem}{FORWARDED_OPTION}{name}"), text.clone()),
                Some(line) => (
                    format!("{stem}{FORWARDED_TUNE}{name}"),
                    format!("{line}\n{}\n{text}", origin.place),
                ),
            });
        let hashes: BTreeSet<_> = validated.assignments().iter().map(Assignment::hash).collect();
        let hashes: Vec<_> = hashes.iter().take(MAX_VALIDATED).map(u32::to_string).collect();
        variables.chain([(format!("{stem}{VALIDATED}"), hashes.join(" "))]).collect()
    }

    pub(crate) fn validated(&self) -> BTreeSet<u32> {
        let variable = self.variable_stem() + VALIDATED;
        let lists = self.environment.iter().filter(|(name, _)| *name == variable);
        lists.flat_map(|(_, list)| list.split(' ')).filter_map(|hash| hash.parse().ok()).collect()
    }

    pub(crate) fn gather(&self, dialect: &Dialect) -> Result<Settings> {
        let respell = |mut assignment: Assignment| {
            assignment.name = dialect.parameter(&assignment.spelling);
            assignment
        };
        let stem = self.variable_stem();
        let read = |(name, value): &(String, String)| from_variable(name, value, &stem, dialect);
        let mut variables: Vec<_> = self.environment.iter().filter_map(read).collect();
        variables.sort_by_key(|given| {
            dialect.environment_prefixes.iter().position(|it| given.origin.place.starts_with(it))
        });
        let variables = variables.into_iter();
        let direct: Vec<_> = variables.chain(self.given.iter().cloned()).map(respell).collect();
        let mut all: Vec<_> = self.files(&direct, dialect)?.into_iter().map(respell).collect();
        all.extend(direct);
        let settings = Settings::layered(all)?;
        let translated =
            Vec::from_iter(dialect.translations.iter().flat_map(|(name, translate)| {
                settings.find([*name]).into_iter().flat_map(
                    |Assignment { text, origin, .. }| {
                        let ours = translate(text.trim()).iter();
                        ours.map(move |(name, value)| Assignment::new(name, value, origin.clone()))
                    },
                )
            }));
        match translated.is_empty() {
            true => Ok(settings),
            // They come first, so that what the same source sets by our names wins.
            false => Settings::layered([&translated, settings.all()].concat()),
        }
    }

    /// What the files hold. The `direct` assignments can name other files.
    fn files(&self, direct: &[Assignment], dialect: &Dialect) -> Result<Vec<Assignment>> {
        let direct = Settings::layered(direct.to_vec())?;
        let site = self.prefix.as_ref().map(|prefix| prefix.join("etc"));
        let mut folders = vec![(&site, "-override", Source::OverrideFile)];
        let mut all = Vec::new();
        let mut read_list = |list: &Assignment, files: Vec<&str>, source| -> Result<()> {
            for file in files {
                let contents = self.read_named(Path::new(file), source);
                all.extend(contents.map_err(|error| error.asked_by(list))?.assignments);
            }
            Ok(())
        };
        match &direct.find([own_params::PARAM_FILES]) {
            Some(list) if list.text == "none" => {}
            Some(list) => {
                let mut files: Vec<_> = value::split_list(&list.text).collect();
                files.reverse();
                read_list(list, files, Source::UserFile)?;
            }
            None => folders
                .extend([(&site, "", Source::SiteFile), (&self.user_folder, "", Source::UserFile)]),
        }
        if let Some(list) = &direct.find([own_params::TUNE_FILES]) {
            read_list(list, value::split_list(&list.text).collect(), Source::TuneFile)?;
        }
        for (folder, suffix, source) in folders {
            let Some(folder) = folder else { continue };
            let foreign = dialect.file_stem.map(|stem| format!("{stem}{suffix}.conf"));
            let own = format!("{}{suffix}.toml", self.program.to_lowercase());
            for name in foreign.into_iter().chain([own]) {
                let contents = file::read(&folder.join(name), source, self.program)?;
                all.extend(contents.unwrap_or_default().assignments);
            }
        }
        Ok(all)
    }

    fn read_named(&self, path: &Path, source: Source) -> Result<file::Contents> {
        file::read(path, source, self.program)?.ok_or_else(|| {
            file::malformed(
                &Origin::new(source, path.display().to_string()),
                "there is no such file",
            )
        })
    }
}

fn option_origin(name: &str) -> Origin {
    Origin::new(Source::CommandLine, if name == own_params::PLUGINS { "--plugin" } else { "--mca" })
}

fn absolute_folders(list: &str) -> String {
    let absolute = |folder: &str| match std::path::absolute(folder) {
        Ok(path) if folder != "." && !folder.starts_with('~') => path.display().to_string(),
        _ => folder.to_owned(),
    };
    list.split(':').map(absolute).collect::<Vec<_>>().join(":")
}

fn from_variable(variable: &str, text: &str, stem: &str, dialect: &Dialect) -> Option<Assignment> {
    let own = variable.strip_prefix(stem).unwrap_or_default();
    if let Some(name) = own.strip_prefix(FORWARDED_OPTION) {
        return Some(Assignment::new(name, text, option_origin(name)));
    }
    if let Some(name) = own.strip_prefix(FORWARDED_TUNE) {
        let (line, rest) = text.split_once('\n')?;
        let (file, text) = rest.split_once('\n')?;
        let origin = Origin::new(Source::TuneFile, file).at(line.parse().ok()?);
        return Some(Assignment::new(name, text, origin));
    }
    let (name, source) = match own.strip_prefix(ENVIRONMENT) {
        Some(name) => (name, Source::Environment),
        None => {
            let mut prefixes = dialect.environment_prefixes.iter();
            (prefixes.find_map(|prefix| variable.strip_prefix(prefix))?, Source::ForeignEnvironment)
        }
    };
    Some(Assignment::new(name, text, Origin::new(source, variable)))
}
