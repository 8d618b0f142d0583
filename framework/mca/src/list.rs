//! Lists of components: `a,b`, `^a,b` and, for a preference, `a,b,^c,d`.

use crate::Dialect;
use crate::dialect::is_listed;
use crate::value::split_list;

/// The names before a list's first `^`, and those from there on.
#[derive(Default)]
pub(crate) struct NameList {
    pub wanted: Vec<String>,
    pub excluded: Vec<String>,
}

impl NameList {
    pub fn parse(dialect: &Dialect, framework: &str, text: &str) -> Self {
        let (wanted, excluded) = text.split_once('^').unwrap_or((text, ""));
        let names = |text| {
            let words = split_list(text).map(|word| word.trim_start_matches(['^', ' ']));
            let words = words.filter(|word| !word.is_empty());
            words.map(|word| dialect.component(framework, word).to_owned()).collect()
        };
        Self { wanted: names(wanted), excluded: names(excluded) }
    }

    pub fn wants(&self, name: &str) -> bool {
        self.wanted.iter().any(|wanted| wanted == name)
    }

    pub fn admits(&self, name: &str) -> bool {
        !self.excludes(name) && (self.wanted.is_empty() || self.wants(name))
    }

    pub fn excludes(&self, name: &str) -> bool {
        self.excluded.iter().any(|excluded| excluded == name)
    }
}

/// One spelling for all lists that choose the same components.
pub(crate) fn canonical(dialect: &Dialect, framework: &str, text: &str) -> String {
    let NameList { wanted, excluded } = NameList::parse(dialect, framework, text);
    let (mark, mut names) = if wanted.is_empty() { ("^", excluded) } else { ("", wanted) };
    let without_effect = [dialect.merged_components, dialect.essential_components];
    names.retain(|name| !without_effect.iter().any(|table| is_listed(table, framework, name)));
    names.sort();
    names.dedup();
    match (mark, names.is_empty()) {
        ("^", true) => String::new(),
        (_, true) => text.to_owned(),
        _ => format!("{mark}{}", names.join(",")),
    }
}
