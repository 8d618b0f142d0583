//! The reference of all parameters: `docs/parameters.md`.

use super::listing::{Listing, Parameter};

const PREAMBLE: &str = "# Parameters

`cargo xtask docs` writes this page from `mortise info --markdown`. [Choosing components](components.md)
says how to set a parameter, and how values are written.

Levels 1 to 3 are for users, 4 to 6 for tuners and 7 to 9 for developers. A parameter marked
*agreed* must have the same value on all ranks.
";

pub fn render(listing: &Listing) -> String {
    let mut page = PREAMBLE.to_owned();
    let group = |each: &Parameter| (each.framework.clone(), each.component.clone());
    for parameters in listing.parameters.chunk_by(|a, b| group(a) == group(b)) {
        let (framework, component) = group(&parameters[0]);
        let (title, help) = if component == "base" {
            let known = listing.frameworks.iter().find(|known| known.name == framework);
            (framework, known.map(|known| known.help))
        } else {
            let known =
                listing.components().find(|(f, c)| f.name == framework && c.name == component);
            (format!("{framework}/{component}"), known.and_then(|(_, known)| known.help.as_deref()))
        };
        page += &format!("\n## {title}\n\n");
        page.extend(help.map(|help| format!("{help}\n\n")));
        page += "| Name | Default | Takes | Level | Meaning |\n|---|---|---|---|---|\n";
        page.extend(parameters.iter().map(row));
    }
    page
}

fn row(parameter: &Parameter) -> String {
    let code = |text: &str| if text.is_empty() { String::new() } else { format!("`{text}`") };
    let mut meaning = parameter.help.clone();
    meaning.extend(parameter.synonyms.iter().map(|name| format!(" Also `{name}`.")));
    meaning.extend(parameter.deprecated_names.iter().map(|name| format!(" Formerly `{name}`.")));
    let level = format!("{}{}", parameter.level, if parameter.agreed { ", agreed" } else { "" });
    let cells =
        [code(&parameter.name), code(&parameter.default), parameter.valid.clone(), level, meaning];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|").replace('\n', " ")).join(" | "))
}
