//! The listing for people.

use std::io::stdout;

use super::listing::{Component, Framework, Listing, Parameter};
use crate::table::{bold, columns};

pub fn render(listing: &Listing) -> String {
    let facts = listing.facts.iter().map(|fact| format!("{}: {}\n", fact.label, fact.value));
    let mut sections = vec![facts.collect::<String>()];
    sections.extend(listing.frameworks.iter().map(framework));
    sections.extend(listing.parameters.iter().map(parameter));
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

fn framework(framework: &Framework) -> String {
    let row = |component: &Component| {
        let place = match (&component.failure, &component.file) {
            (Some(reason), _) => format!("cannot be loaded: {reason}"),
            (None, Some(file)) => file.display().to_string(),
            (None, None) => "linked in".to_owned(),
        };
        let absence = component.absent.iter().map(|reason| format!(" (absent: {reason})"));
        let place = place + &absence.collect::<String>();
        let priority = component.priority.map(|priority| format!("priority {priority}"));
        let off = if component.selectable || component.failure.is_some() { "" } else { "off" };
        let version = component.version.clone().unwrap_or_default();
        [component.name.clone(), version, priority.unwrap_or_default(), off.to_owned(), place]
    };
    let Framework { name, help, interface, components } = framework;
    let name = bold(name, &stdout());
    format!("{name}: {help} (interface {interface})\n{}", columns(components.iter().map(row)))
}

fn parameter(parameter: &Parameter) -> String {
    let Parameter { value, source, help, valid, level, .. } = parameter;
    let mut notes = vec![format!("Takes {valid}"), format!("Level {level}")];
    notes.extend(parameter.given.then(|| format!("Default {:?}", parameter.default)));
    notes.extend(parameter.agreed.then(|| "Equal on all ranks".to_owned()));
    notes.extend(parameter.synonyms.iter().map(|name| format!("Also {name}")));
    notes.extend(parameter.deprecated_names.iter().map(|name| format!("Formerly {name}")));
    let name = bold(&parameter.name, &stdout());
    format!("{name} = {value:?} ({source})\n    {help}\n    {}.\n", notes.join(". "))
}
