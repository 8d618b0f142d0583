//! Another product's names for parameters and components. Mortise fills this with Open MPI's.

use mortise_plugin::parse_bool;

/// The names under which users of another product know the same things. The default has none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dialect {
    /// Further prefixes for environment variables, weakest first, and weaker than the program's own.
    pub environment_prefixes: &'static [&'static str],
    /// `STEM.conf` and `STEM-override.conf` are read beside the program's own files, and are weaker.
    pub file_stem: Option<&'static str>,
    /// A command that lists the parameters here, for a user who has named an unknown one.
    pub listing_command: Option<&'static str>,
    /// What may stand in front of any parameter's name.
    pub name_prefixes: &'static [&'static str],
    /// A parameter's other name, and its name here.
    pub parameter_aliases: &'static [(&'static str, &'static str)],
    /// Parameters that another program reads, or sets for its own ends. They draw no warning.
    /// In these tables a `*` at either end of a name matches anything.
    pub ignored_parameters: &'static [&'static str],
    /// Settings that ask for what happens here anyway, as `name=value`. The value `true` stands for
    /// all that are true; `off` for false, `none` and a `^` list; and `*` for any.
    pub satisfied_settings: &'static [&'static str],
    /// Parameters that are put differently here, each with the settings that a value of it stands for.
    pub translations: &'static [(&'static str, Translation)],
    /// Parameters that have no effect here, and what to do instead. The first match counts.
    pub ineffective_parameters: &'static [(&'static [&'static str], &'static str)],
    /// A framework, and its other word for `priority`.
    pub priority_synonyms: &'static [(&'static str, &'static str)],
    /// A framework, a component's other name, and its name here.
    pub component_aliases: &'static [(&'static str, &'static str, &'static str)],
    /// For each framework, components that may be missing: turning them off is quiet.
    pub absent_components: PerFramework,
    /// A framework, some absent components, and those that serve when a list asks for one of them.
    pub counterparts: &'static [(&'static str, &'static [&'static str], &'static [&'static str])],
    /// For each framework, components whose work others do here: an include list may name them.
    pub merged_components: PerFramework,
    /// For each framework, components that no list removes.
    pub essential_components: PerFramework,
    /// Frameworks whose components stay unloaded until a list names them, `--plugin` gives them or
    /// one of their parameters is set.
    pub optional_frameworks: &'static [&'static str],
}

type Translation = fn(&str) -> &'static [(&'static str, &'static str)];

type PerFramework = &'static [(&'static str, &'static [&'static str])];

pub(crate) fn is_listed(table: PerFramework, framework: &str, component: &str) -> bool {
    table.iter().any(|(known, names)| *known == framework && names.contains(&component))
}

/// What follows `prefix` and an underscore in `name`.
pub(crate) fn after_prefix<'a>(name: &'a str, prefix: &str) -> Option<&'a str> {
    name.strip_prefix(prefix)?.strip_prefix('_')
}

impl Dialect {
    /// Our name for the parameter that the user called `spelling`.
    pub(crate) fn parameter(&self, spelling: &str) -> String {
        let bare = self.name_prefixes.iter().find_map(|prefix| spelling.strip_prefix(prefix));
        let bare = bare.unwrap_or(spelling);
        let mut aliases = self.parameter_aliases.iter();
        if let Some((_, ours)) = aliases.find(|(alias, _)| [spelling, bare].contains(alias)) {
            return (*ours).to_owned();
        }
        let renamed = self.component_aliases.iter().find_map(|(framework, alias, ours)| {
            Some(format!(
                "{framework}_{ours}_{}",
                after_prefix(after_prefix(bare, framework)?, alias)?
            ))
        });
        renamed.unwrap_or_else(|| bare.replace('.', "_"))
    }

    /// Our name for the component that the user called `spelling`.
    pub fn component<'a>(&self, framework: &str, spelling: &'a str) -> &'a str {
        let mut aliases = self.component_aliases.iter();
        aliases.find(|alias| (alias.0, alias.1) == (framework, spelling)).map_or(spelling, |a| a.2)
    }

    /// The components that serve in place of the absent `component`.
    pub(crate) fn counterparts(&self, framework: &str, component: &str) -> &[&'static str] {
        let mut rows = self.counterparts.iter();
        let row =
            rows.find(|(known, theirs, _)| *known == framework && theirs.contains(&component));
        row.map_or(&[], |(.., ours)| ours)
    }

    /// Whether a setting that nothing here declares needs no word.
    pub(crate) fn is_quiet(&self, name: &str, value: &str) -> bool {
        let (value, flag) = (value.trim(), parse_bool(value));
        let is_off = flag == Some(false) || ["", "none"].contains(&value) || value.starts_with('^');
        let is_satisfied = |setting: &&str| {
            setting.split_once('=').is_some_and(|(pattern, wanted)| {
                matches(pattern, name)
                    && match wanted {
                        "*" => true,
                        "true" => flag == Some(true),
                        "off" => is_off,
                        _ => wanted == value,
                    }
            })
        };
        self.ignored_parameters.iter().any(|pattern| matches(pattern, name))
            || self
                .translations
                .iter()
                .any(|(known, ours)| *known == name && !ours(value).is_empty())
            || self.satisfied_settings.iter().any(is_satisfied)
            || is_off && self.is_of_absent_component(name)
    }

    /// What to do instead, if `name` belongs to the other product alone.
    pub(crate) fn advice(&self, name: &str) -> Option<&'static str> {
        let mut rows = self.ineffective_parameters.iter();
        let row = rows.find(|(patterns, _)| patterns.iter().any(|pattern| matches(pattern, name)));
        let absent = "remove it: this library does not have that component";
        row.map(|(_, advice)| *advice).or(self.is_of_absent_component(name).then_some(absent))
    }

    fn is_of_absent_component(&self, name: &str) -> bool {
        self.absent_components.iter().chain(self.merged_components).any(
            |(framework, components)| {
                let rest = after_prefix(name, framework).unwrap_or_default();
                components.iter().any(|component| after_prefix(rest, component).is_some())
            },
        )
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(end), _) => name.ends_with(end),
        (_, Some(start)) => name.starts_with(start),
        _ => name == pattern,
    }
}
