//! Another product's names for parameters and components. Mortise fills this with Open MPI's.

/// The names under which users of another product know the same things. The default has none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dialect {
    /// A second prefix for environment variables, weaker than `MORTISE_MCA_`.
    pub environment_prefix: Option<&'static str>,
    /// What may stand in front of any parameter's name.
    pub name_prefixes: &'static [&'static str],
    /// A parameter's other name, and its name here.
    pub parameter_aliases: &'static [(&'static str, &'static str)],
    /// Parameters that mean nothing here and draw no warning. A final `*` matches any rest.
    pub ignored_parameters: &'static [&'static str],
    /// A framework, and its other word for `priority`.
    pub priority_synonyms: &'static [(&'static str, &'static str)],
    /// A framework, a component's other name, and its name here.
    pub component_aliases: &'static [(&'static str, &'static str, &'static str)],
    /// For each framework, components that may be missing: excluding or setting them is quiet.
    pub absent_components: PerFramework,
    /// For each framework, components whose work others do here: an include list may name them.
    pub merged_components: PerFramework,
    /// For each framework, components that no list removes.
    pub essential_components: PerFramework,
    /// Frameworks whose components stay unloaded until a list names them, `--plugin` gives them or
    /// one of their parameters is set.
    pub optional_frameworks: &'static [&'static str],
}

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

    /// Whether `name` is one of the ignored parameters.
    pub(crate) fn lists(&self, name: &str) -> bool {
        self.ignored_parameters.iter().any(|known| match known.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == *known,
        })
    }

    /// Whether `name` belongs to the other product alone.
    pub(crate) fn ignores(&self, name: &str) -> bool {
        let mut foreign = self.absent_components.iter().chain(self.merged_components);
        self.lists(name)
            || foreign.any(|(framework, components)| {
                let rest = after_prefix(name, framework).unwrap_or_default();
                components.iter().any(|component| after_prefix(rest, component).is_some())
            })
    }
}
