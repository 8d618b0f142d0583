//! The listing as the lines of `ompi_info --parsable`.

use mortise_mca::Source;

use super::listing::{Listing, Parameter};

pub fn render(listing: &Listing) -> String {
    let mut lines: Vec<_> = listing.facts.iter().map(|fact| line(&fact.key, &fact.value)).collect();
    for (framework, component) in listing.components() {
        let key = format!("mca:{}:{}", framework.name, component.name);
        if let Some(version) = &component.version {
            let format = format!("{}.0.0", mortise_plugin::raw::Header::FORMAT);
            let interface = format!("{}.0", framework.interface);
            for (part, version) in [("mca", &format), ("api", &interface), ("component", version)] {
                lines.push(line(&format!("{key}:version"), &format!("{part}:{version}")));
            }
        }
        lines.extend(component.absent.iter().map(|reason| line(&format!("{key}:absent"), reason)));
        lines.extend(component.failure.iter().map(|reason| line(&format!("{key}:failed"), reason)));
    }
    for parameter in &listing.parameters {
        let synonyms = parameter.synonyms.iter().map(|name| (name, false));
        let former = parameter.deprecated_names.iter().map(|name| (name, true));
        for (name, deprecated) in
            [(&parameter.name, false)].into_iter().chain(synonyms).chain(former)
        {
            let key = format!("mca:{}:{}:param:{name}", parameter.framework, parameter.component);
            let fields = fields(parameter, name, deprecated);
            lines
                .extend(fields.iter().map(|(field, value)| line(&format!("{key}:{field}"), value)));
        }
    }
    lines.concat()
}

/// Open MPI's name for the parameter's type.
pub fn type_name(parameter: &Parameter) -> &'static str {
    match parameter.r#type {
        "integer" | "enum" => "int",
        "size" => "size_t",
        "boolean" => "bool",
        _ => "string",
    }
}

fn fields(parameter: &Parameter, name: &str, deprecated: bool) -> Vec<(String, String)> {
    let value = match parameter.number {
        Some(bytes) if parameter.r#type == "size" => bytes.to_string(),
        _ => parameter.value.clone(),
    };
    let source = match (parameter.origin.source, parameter.origin.line) {
        (Source::Default, _) => "default".to_owned(),
        (_, Some(line)) => format!("file ({}:{line})", parameter.origin.place),
        (Source::CommandLine, _) => "command line".to_owned(),
        _ => "environment".to_owned(),
    };
    let field = |key: &str, value: &str| (key.to_owned(), value.to_owned());
    let mut fields = vec![
        field("value", &value),
        field("source", &source),
        field("status", if parameter.writable { "writeable" } else { "read-only" }),
        field("level", &parameter.level.to_string()),
        field("help", &parameter.help),
    ];
    let choices = parameter.choices.iter();
    fields.extend(choices.map(|(number, name)| field(&format!("enumerator:value:{number}"), name)));
    fields.push(field("deprecated", if deprecated { "yes" } else { "no" }));
    fields.push(field("type", type_name(parameter)));
    fields.extend((name != parameter.name).then(|| field("synonym_of:name", &parameter.name)));
    fields.push(field("disabled", "false"));
    fields
}

fn line(key: &str, value: &str) -> String {
    let value = value.replace('\n', " ");
    match value.contains(':') {
        true => format!("{key}:\"{}\"\n", value.replace('"', "\\\"")),
        false => format!("{key}:{value}\n"),
    }
}
