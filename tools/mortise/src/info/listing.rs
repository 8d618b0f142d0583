//! All that `mortise info` knows, as data. Every format is made from this.

use std::path::{Path, PathBuf};

use mortise_mca::{ComponentSummary, FrameworkSummary, Mca, Origin, type_name, valid_values};
use mortise_plugin::Result;
use serde::Serialize;

#[derive(Serialize)]
pub struct Listing {
    /// Of the JSON form.
    version: u32,
    pub facts: Vec<Fact>,
    pub frameworks: Vec<Framework>,
    /// By framework, then by component.
    pub parameters: Vec<Parameter>,
}

/// Something about the installation as a whole.
#[derive(Serialize)]
pub struct Fact {
    /// As in `ompi_info --parsable`.
    pub key: String,
    pub label: &'static str,
    pub value: String,
}

#[derive(Serialize)]
pub struct Framework {
    pub name: &'static str,
    pub help: &'static str,
    pub interface: String,
    pub components: Vec<Component>,
}

#[derive(Serialize)]
pub struct Component {
    pub name: String,
    pub version: Option<String>,
    pub help: Option<String>,
    pub priority: Option<i64>,
    /// `None` if it is linked in.
    pub file: Option<PathBuf>,
    /// Neither a list nor its priority leaves it out.
    pub selectable: bool,
    /// Why it cannot be loaded.
    pub failure: Option<String>,
    /// What this machine lacks for it to work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub absent: Option<String>,
}

#[derive(Serialize)]
pub struct Parameter {
    pub name: String,
    pub framework: String,
    pub component: String,
    pub r#type: &'static str,
    /// The default, if what was given is not valid.
    pub value: String,
    /// The value of a type that has a number: bytes, nanoseconds, 0 or 1, an enum's number.
    pub number: Option<i64>,
    pub default: String,
    pub source: String,
    #[serde(skip)]
    pub origin: Origin,
    pub given: bool,
    pub valid: String,
    pub choices: Vec<(i64, String)>,
    pub level: u8,
    /// All ranks must have the same value.
    pub agreed: bool,
    pub writable: bool,
    pub synonyms: Vec<String>,
    pub deprecated_names: Vec<String>,
    pub help: String,
}

impl Listing {
    /// Loads every plugin.
    pub fn of(mca: &Mca) -> Result<Self> {
        let frameworks = mca.load_all()?;
        let mut parameters: Vec<_> =
            mca.parameters().iter().map(|each| parameter(mca, each)).collect::<Result<_>>()?;
        parameters.sort_by_key(|each| {
            let place = frameworks.iter().position(|framework| framework.name == each.framework);
            let framework = (place.unwrap_or(usize::MAX), each.framework.clone());
            (framework, each.component != "base", each.component.clone())
        });
        let frameworks =
            frameworks.into_iter().map(|each| framework(mca, each, &parameters)).collect();
        Ok(Self { version: 1, facts: facts(mca), frameworks, parameters })
    }

    pub fn components(&self) -> impl Iterator<Item = (&Framework, &Component)> {
        self.frameworks.iter().flat_map(|each| each.components.iter().map(move |c| (each, c)))
    }

    pub fn keep_selectable(&mut self) {
        for Framework { name, components, .. } in &mut self.frameworks {
            for gone in components.extract_if(.., |component| !component.selectable) {
                self.parameters
                    .retain(|each| each.framework != *name || each.component != gone.name);
            }
        }
    }
}

fn facts(mca: &Mca) -> Vec<Fact> {
    let fact = |key: &str, label, value: &str| Fact { key: key.into(), label, value: value.into() };
    let prefix = mca.prefix().unwrap_or(Path::new(""));
    let path = |name: &str, label, below: &str| {
        let folder = prefix.join(below).display().to_string();
        fact(&format!("path:{name}"), label, folder.trim_end_matches('/'))
    };
    let searched: Vec<_> = mca.search_path().iter().map(|f| f.display().to_string()).collect();
    let (arch, system) = (std::env::consts::ARCH, std::env::consts::OS);
    vec![
        fact("package", "Package", "Mortise"),
        fact("ompi:version:full", "Version", crate::VERSION),
        fact("mpi-api:version:full", "MPI standard", "5.0.0"),
        path("prefix", "Prefix", ""),
        path("bindir", "Programs", "bin"),
        path("libdir", "Libraries", "lib"),
        path("incdir", "Headers", "include"),
        path("pkglibdir", "Components", "lib/mortise"),
        path("sysconfdir", "Site files", "etc"),
        fact("config:component_path", "Plugins searched in", &searched.join(":")),
        fact("config:arch", "Architecture", &format!("{arch}-{system}")),
        fact("config:debug", "Debug build", if cfg!(debug_assertions) { "yes" } else { "no" }),
        fact("config:host", "Host", &rustix::system::uname().nodename().to_string_lossy()),
    ]
}

fn framework(mca: &Mca, summary: FrameworkSummary, parameters: &[Parameter]) -> Framework {
    let component = |found: ComponentSummary| {
        let absent = found.probe(mca).map(|error| error.summary());
        let ComponentSummary { name, file, about, admitted, .. } = found;
        let priority = format!("{}_{name}_priority", summary.name);
        let priority = parameters.iter().find(|each| each.name == priority).and_then(|p| p.number);
        Component {
            name,
            version: about.as_ref().ok().map(|about| about.version.to_string()),
            help: about.as_ref().ok().map(|about| about.help.to_string()),
            priority,
            file,
            selectable: admitted && priority >= Some(0),
            absent,
            failure: about.err().map(|error| error.summary()),
        }
    };
    Framework {
        name: summary.name,
        help: summary.help,
        interface: summary.version.to_string(),
        components: summary.components.into_iter().map(component).collect(),
    }
}

fn parameter(mca: &Mca, parameter: &mortise_mca::Parameter) -> Result<Parameter> {
    let (spec, default) = (&parameter.spec, parameter.default_value()?);
    let (value, origin, given) = match mca.setting(parameter) {
        Ok(setting) => (setting.value, setting.origin, setting.given),
        Err(_) => (default.clone(), Origin::default(), false),
    };
    let aliases = |deprecated| {
        let aliases = spec.aliases.iter().filter(|alias| alias.deprecated == deprecated);
        aliases.map(|alias| alias.name.to_string()).collect()
    };
    Ok(Parameter {
        name: spec.name.to_string(),
        framework: parameter.framework.clone(),
        component: parameter.component.clone(),
        r#type: type_name(spec.kind),
        value: value.text.to_string(),
        number: parameter.is_numeric().then_some(value.number),
        default: default.text.to_string(),
        source: origin.to_string(),
        origin,
        given,
        valid: valid_values(spec),
        choices: spec
            .choices
            .iter()
            .map(|choice| (choice.number, choice.name.to_string()))
            .collect(),
        level: spec.level,
        agreed: spec.agreed,
        writable: parameter.is_writable(),
        synonyms: aliases(false),
        deprecated_names: aliases(true),
        help: spec.help.to_string(),
    })
}
