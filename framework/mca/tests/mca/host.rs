//! The tests' host, and its linked-in components.

use std::fs;
use std::path::{Path, PathBuf};

use mortise_mca::{Dialect, Mca, Overrides, Sources};
use mortise_plugin::{ByteSize, Error, Params, Result, component};
use tempfile::TempDir;

current_greet_framework!();

struct Hall;

impl Room for Hall {
    fn guest(&self) -> String {
        "Ada".into()
    }
}

pub fn hall() -> RoomRef {
    RoomRef::new(Hall)
}

#[derive(Params)]
struct Plain {
    /// What to say.
    #[param(default = "hello", synonym = "greeting", deprecated = "greet_word")]
    word: String,
    /// How much to say.
    #[param(default = "8KiB", range = "64B..=1MiB", agreed)]
    limit: ByteSize,
}

impl Greeter for Plain {
    fn hello(&self) -> String {
        format!("{} within {}", self.word, self.limit)
    }
}

fn decline(room: &RoomRef, (): ()) -> Result<Plain> {
    Err(Error::declined(format!("{} is a stranger", room.guest())))
}

component! {
    /// Says a word.
    Greet, "plain", priority = 10, open = |_, params: Plain| Ok(params)
}

component! {
    /// Ties with `plain`.
    Greet, "curt", priority = 10, open = decline
}

component! {
    /// Bids high, and declines.
    Greet, "shy", priority = 50, open = decline
}

pub const DIALECT: Dialect = Dialect {
    environment_prefixes: &["OTHER_MCA_"],
    file_stem: Some("mca-params"),
    listing_command: Some("mortise info --all"),
    name_prefixes: &["other_"],
    parameter_aliases: &[("other_favourites", "greet_base_preference")],
    ignored_parameters: &["wave_*"],
    satisfied_settings: &["smile_wide=true", "smile_kind=off"],
    translations: &[],
    ineffective_parameters: &[(&["smile_*"], "wave instead")],
    priority_synonyms: &[("greet", "rank")],
    component_aliases: &[("greet", "simple", "plain")],
    absent_components: &[("greet", &["bow", "salute"])],
    counterparts: &[("greet", &["salute"], &["curt"])],
    merged_components: &[("greet", &["nod"])],
    essential_components: &[],
    optional_frameworks: &[],
};

/// An installation and a user's folder, both empty at first.
pub struct Site {
    root: TempDir,
    pub sources: Sources,
}

impl Site {
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        let mut sources = Sources::new("Mortise");
        sources.prefix = Some(root.path().to_owned());
        sources.user_folder = Some(root.path().join("user"));
        Self { root, sources }
    }

    pub fn with(pairs: &[(&str, &str)]) -> Self {
        let mut site = Self::new();
        pairs.iter().for_each(|(name, value)| site.sources.mca(name, value).unwrap());
        site
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn mca(&self) -> Result<Mca> {
        let mca = Mca::new(&self.sources, DIALECT)?;
        mca.declare_framework::<Greet>();
        Ok(mca)
    }

    /// `text` without the name of the temporary folder.
    pub fn tidy(&self, text: impl ToString) -> String {
        text.to_string().replace(&format!("{}/", self.root.path().display()), "")
    }

    /// The candidates' names, or the error.
    pub fn ranked(&self) -> String {
        let ranked = self.mca().and_then(|mca| names(&mca, &Overrides::default()));
        ranked.unwrap_or_else(|error| self.tidy(error))
    }

    /// The warnings of a validation, or its error after `error: `.
    pub fn complaints(&self) -> String {
        match self.mca().and_then(|mca| mca.validate().map(|()| mca)) {
            Ok(mca) => self.tidy(warnings(&mca)),
            Err(error) => self.tidy(format!("error: {error}")),
        }
    }
}

pub fn names(mca: &Mca, overrides: &Overrides) -> Result<String> {
    let candidates = mca.rank::<Greet>(overrides)?.candidates;
    Ok(candidates.iter().map(|candidate| candidate.name()).collect::<Vec<_>>().join(" "))
}

pub fn warnings(mca: &Mca) -> String {
    mca.take_warnings().iter().map(Error::to_string).collect::<Vec<_>>().join("\n")
}

pub fn open(mca: &Mca, name: &str, overrides: &Overrides) -> GreeterRef {
    let candidates = mca.rank::<Greet>(overrides).unwrap().candidates;
    candidates.iter().find(|candidate| candidate.name() == name).unwrap().open(&hall()).unwrap()
}
