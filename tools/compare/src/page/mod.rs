//! What the HTML pages share. Each is one file, with no script and nothing to fetch.

pub mod scale;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::units::Unit;

/// The page of `mortise COMMAND` about `program`.
pub fn page(
    command: &str,
    program: &str,
    format_version: u32,
    [header, body]: [Markup; 2],
) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="format-version" content=(format_version);
                title { "mortise " (command) ": " (program) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { header { p.brand { "mortise " (command) } (header) } (body) }
        }
    };
    page.into_string() + "\n"
}

pub fn section(title: &str, note: &str, body: Markup) -> Markup {
    html! { section { h2 { (title) } p.muted { (note) } (body) } }
}

/// A section with a table, or nothing if there are no rows.
pub fn table(title: &str, note: &str, head: &[&str], rows: Markup) -> Markup {
    if rows.0.is_empty() {
        return rows;
    }
    let head = html! { tr { @for title in head { th { (title) } } } };
    section(title, note, html! { div.scroll { table { (head) (rows) } } })
}

pub fn svg(width: f64, height: f64, description: &str, body: Markup) -> Markup {
    let view = format!("0 0 {width} {height}");
    html! { svg viewBox=(view) role="img" aria-label=(description) { (body) } }
}

pub fn line(class: &str, [x1, y1, x2, y2]: [f64; 4]) -> Markup {
    html! { line class=(class) x1=(x1) y1=(y1) x2=(x2) y2=(y2) {} }
}

pub fn label(x: f64, y: f64, anchor: &str, text: &str) -> Markup {
    html! { text x=(x) y=(y) text-anchor=(anchor) { (text) } }
}

/// A round number needs no zeros after its point.
pub fn tick(unit: Unit, value: f64) -> String {
    let shown = if value == 0.0 { "0".into() } else { unit.show(value) };
    let (number, name) = shown.split_at(shown.find([' ', 'e']).unwrap_or(shown.len()));
    let has_point = number.contains('.');
    let number =
        if has_point { number.trim_end_matches('0').trim_end_matches('.') } else { number };
    format!("{number}{name}")
}
