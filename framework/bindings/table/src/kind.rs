//! The kinds of parameter, read from `data/kinds.txt`.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::text;

/// What one C parameter means.
#[derive(Debug)]
pub struct Kind {
    pub name: String,
    c_type: String,
    large_c_type: Option<String>,
    /// The set of constants that may stand here, or `Plain`.
    pub set: String,
    /// The function of `mortise_binding::kind` that checks an input.
    pub check: String,
}

impl Kind {
    pub fn c_type(&self, large: bool) -> &str {
        self.large_c_type.as_ref().filter(|_| large).unwrap_or(&self.c_type)
    }

    /// Whether a function with this parameter has a large-count form.
    pub fn widens(&self) -> bool {
        self.large_c_type.is_some()
    }

    /// Whether the binding reaches through an input of this kind. A `void *` is only passed on.
    pub fn is_pointer(&self) -> bool {
        self.c_type.ends_with(['*', ']']) && !self.c_type.ends_with("void *")
    }
}

/// Several C parameters that are checked together and reach the body as one.
pub(crate) struct Compound {
    pub check: String,
    /// The parameters, in the syntax of a row.
    pub parts: String,
}

#[derive(Default)]
struct Kinds {
    simple: HashMap<String, Kind>,
    compound: HashMap<String, Compound>,
}

static KINDS: LazyLock<Kinds> = LazyLock::new(|| {
    let mut kinds = Kinds::default();
    for row in text::rows(include_str!("../data/kinds.txt")) {
        kinds.add(&row).unwrap_or_else(|| panic!("bad kind: {row}"));
    }
    kinds
});

impl Kinds {
    fn add(&mut self, row: &str) -> Option<()> {
        if let Some((name, definition)) = row.split_once(" = ") {
            let (check, parts, _) = text::parenthesised(definition)?;
            let compound = Compound { check: check.into(), parts: parts.into() };
            return self.compound.insert(name.into(), compound).is_none().then_some(());
        }
        let columns = row.split("  ").map(str::trim).filter(|column| !column.is_empty());
        let [name, types, set, check] = columns.collect::<Vec<_>>().try_into().ok()?;
        let mut types = types.split('|').map(String::from);
        let kind = Kind {
            name: name.into(),
            c_type: types.next()?,
            large_c_type: types.next(),
            set: if set == "-" { "Plain" } else { set }.into(),
            check: check.into(),
        };
        self.simple.insert(name.into(), kind).is_none().then_some(())
    }
}

pub(crate) fn simple(name: &str) -> Option<&'static Kind> {
    KINDS.simple.get(name)
}

pub(crate) fn compound(name: &str) -> Option<&'static Compound> {
    KINDS.compound.get(name)
}
