//! The parameters that this crate reads itself.

use std::path::PathBuf;

use mortise_plugin::{Kind, ParamSpec, ParamType, Params, Value};

pub const PREFIX: &str = "mca_base";
pub const COMPONENT_PATH: &str = "mca_base_component_path";
pub const PLUGINS: &str = "mca_base_plugins";
pub const PARAM_FILES: &str = "mca_base_param_files";
pub const TUNE_FILES: &str = "mca_base_tune_files";

#[derive(Default, Params)]
pub struct Base {
    /// Make an error of an unknown parameter, or of an unknown component in a `^` list.
    #[param(level = 2)]
    pub strict: bool,
    /// Folders to search for plugins before the usual ones, separated by colons.
    #[param(level = 2, deprecated = "mca_component_path")]
    pub component_path: Option<PathBuf>,
    /// Plugin files that beat all others of their name, separated by colons. `--plugin` sets it.
    #[param(level = 3)]
    pub plugins: Option<PathBuf>,
    /// Warn of a plugin that cannot be loaded, even if no list asks for it.
    #[param(default = true, level = 3)]
    pub component_show_load_errors: bool,
    /// Drop a setting quietly when the site's override file has another value.
    #[param(level = 3)]
    pub suppress_override_warning: bool,
    /// How much to log from outside any framework.
    #[param(level = 8, deprecated = "mca_verbose")]
    pub verbose: Verbosity,
}

/// These two say which files to read, so `Sources` reads them before `Base` exists.
pub fn file_lists() -> [ParamSpec; 2] {
    [
        ParamSpec::new("param_files", Kind::LIST).level(3).help(
            "Files to read in place of the user's and the site's, strongest first, or `none`.",
        ),
        ParamSpec::new("tune_files", Kind::LIST)
            .level(3)
            .help("Files to read as `--tune` does, for a job under another launcher."),
    ]
}

/// How much to log: a number, or a name for one.
#[derive(Clone, Copy, Default)]
pub struct Verbosity(pub i32);

impl ParamType for Verbosity {
    fn spec(name: &str) -> ParamSpec {
        let names = [
            (-1, "none"),
            (0, "error"),
            (10, "component"),
            (20, "warn"),
            (40, "info"),
            (60, "trace"),
            (80, "debug"),
            (100, "max"),
        ];
        ParamSpec { choices: ParamSpec::choice(name, names).choices, ..i32::spec(name) }
    }

    fn from_value(value: &Value) -> Self {
        Self(i32::from_value(value))
    }

    fn to_text(&self) -> String {
        self.0.to_string()
    }
}

/// `<framework>` itself.
pub fn list(framework: &str) -> ParamSpec {
    ParamSpec::new(framework, Kind::LIST).level(1).agreed().help(&format!(
        "The {framework} components to choose from (`a,b`), or those to leave out (`^a,b`)."
    ))
}

/// `<framework>_base_preference`.
pub fn preference() -> ParamSpec {
    ParamSpec::new("preference", Kind::LIST)
        .level(3)
        .agreed()
        .help("Components to put first, in order, then those to leave out: `a,b,^c,d`.")
}

/// `<framework>_base_verbose`.
pub fn verbose() -> ParamSpec {
    Verbosity::spec("verbose").level(8).help("How much to log. Selection is traced from 10.")
}

/// `<framework>_<component>_priority`.
pub fn priority(default: i32) -> ParamSpec {
    i32::spec("priority")
        .default(&default.to_string())
        .level(2)
        .agreed()
        .help("Its bid: the highest wins, and a negative one withdraws.")
}
