//! The plots, as inline SVG. Colours come from the page's classes.

use std::collections::BTreeSet;

use maud::{Markup, html};
use mortise_plugin::ByteSize;
use mortise_statistics::{Estimate, quantile};

use crate::compare::report::{Comparison, Report, VariantResult};
use crate::page::scale::{Scale, thinned};
use crate::page::{label, line, svg, tick};
use crate::units::Unit;

const WIDTH: f64 = 460.0;
const HEIGHT: f64 = 270.0;
/// The edges of the area inside a plot's axes.
const LEFT: f64 = 58.0;
const RIGHT: f64 = WIDTH - 16.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = HEIGHT - 26.0;

/// The width of the little plots of intervals in a table's rows.
const INTERVAL_WIDTH: f64 = 170.0;

/// How many colours `page.css` has for variants, beside the baseline's.
const COLOURS: usize = 9;

/// The class that gives the variant at `index` its colour.
pub fn colour(index: usize) -> String {
    format!("c{}", index.checked_sub(1).map_or(0, |other| 1 + other % COLOURS))
}

fn dot(x: f64, y: f64, radius: f64, tip: &str) -> Markup {
    html! { circle cx=(x) cy=(y) r=(radius) { title { (tip) } } }
}

fn points(all: impl IntoIterator<Item = (f64, f64)>) -> String {
    all.into_iter().map(|(x, y)| format!("{x},{y} ")).collect()
}

fn axis_below(bottom: f64, ticks: impl IntoIterator<Item = (f64, String)>) -> Markup {
    html! {
        @for (x, text) in ticks {
            (line("grid", [x, TOP, x, bottom])) (label(x, bottom + 17.0, "middle", &text))
        }
    }
}

fn axis_left(scale: &Scale, unit: Unit) -> Markup {
    html! {
        @for value in scale.ticks(7) {
            @let y = scale.at(value);
            (line("grid", [LEFT, y, RIGHT, y]))
            (label(LEFT - 7.0, y + 4.0, "end", &tick(unit, value)))
        }
    }
}

/// The scale that the intervals in one table share.
pub fn interval_scale<'a>(all: impl Iterator<Item = &'a Comparison>) -> Scale {
    let ends = all.filter_map(|each| each.estimate).flat_map(|it| [it.low, it.ratio, it.high]);
    Scale::around(ends.chain([0.98, 1.02]), 6.0..INTERVAL_WIDTH - 6.0).logarithmic()
}

/// A ratio and its interval, beside the line of no difference.
pub fn interval(comparison: &Comparison, scale: &Scale) -> Markup {
    let one = scale.at(1.0);
    let body = html! {
        (line("one", [one, 0.0, one, 24.0]))
        @if let Some(Estimate { ratio, low, high }) = comparison.estimate {
            (line("span", [scale.at(low), 12.0, scale.at(high), 12.0]))
            (dot(scale.at(ratio), 12.0, 3.5, &comparison.ratio_text()))
        }
    };
    svg(INTERVAL_WIDTH, 24.0, &comparison.ratio_text(), body)
}

/// A row for each variant: its runs, over a box from the first to the third quartile.
pub fn distributions(report: &Report) -> Markup {
    let rows: Vec<_> = with_samples(report).collect();
    let row_height = ((BOTTOM - TOP) / rows.len() as f64).max(44.0).floor();
    let bottom = TOP + row_height * rows.len() as f64;
    let scale = Scale::around(all_samples(report), 20.0..RIGHT - 4.0);
    let ticks = scale.ticks(6).into_iter().map(|at| (scale.at(at), tick(report.unit, at)));
    let half = (row_height / 2.0 - 12.0).min(22.0);
    let body = html! {
        (axis_below(bottom, ticks))
        @for (row, (index, variant)) in rows.into_iter().enumerate() {
            @let middle = TOP + row_height * (row as f64 + 0.5) + 7.0;
            @let [first, median, third] = quartiles(&variant.samples).map(|value| scale.at(value));
            @let (width, top) = (format!("{:.1}", (third - first).max(1.0)), middle - half);
            g.(colour(index)) {
                rect x=(first) y=(top) width=(width) height=(2.0 * half) rx="2" {}
                @for (round, &value) in variant.samples.iter().enumerate() {
                    // Steps of the golden ratio spread the dots evenly.
                    @let y = middle + ((round as f64 * 0.618).fract() - 0.5) * 1.6 * half;
                    (dot(scale.at(value), y.round(), 2.4, &report.unit.show(value)))
                }
                (line("median", [median, top, median, middle + half]))
                (label(4.0, top - 5.0, "start", &shortened(variant)))
            }
        }
    };
    svg(WIDTH, bottom + 26.0, "The distribution of each variant's runs", body)
}

/// Each run against when it began, which shows drift.
pub fn history(report: &Report) -> Markup {
    let latest = report.variants.iter().flat_map(|each| &each.started).copied().fold(0.0, f64::max);
    let across = Scale::linear(latest, LEFT..RIGHT);
    let up = Scale::around(all_samples(report), BOTTOM..TOP);
    let ticks = across.ticks(6).into_iter().map(|at| (across.at(at), tick(Unit::Seconds, at)));
    let body = html! {
        (axis_below(BOTTOM, ticks)) (axis_left(&up, report.unit))
        @for (index, variant) in with_samples(report) {
            @let runs = || variant.started.iter().zip(&variant.samples);
            g.(colour(index)) {
                polyline.thin points=(points(runs().map(|(&x, &y)| (across.at(x), up.at(y))))) {}
                @for (&began, &value) in runs() {
                    @let tip = format!("{}: {}", variant.label, report.unit.show(value));
                    (dot(across.at(began), up.at(value), 2.4, &tip))
                }
            }
        }
    };
    svg(WIDTH, HEIGHT, "The runs in the order of time", body)
}

/// The median at each message size of one operation, in a band between the quartiles.
pub fn against_size(report: &Report, operation: &str) -> Markup {
    let curve = |variant: &VariantResult| -> Vec<(usize, [f64; 3])> {
        let own = variant.parts.iter().filter(|each| each.part.operation == operation);
        own.filter_map(|each| {
            let samples: Vec<_> = each.samples.iter().flatten().copied().collect();
            Some((each.part.bytes?, quartiles(&samples)))
        })
        .collect()
    };
    let curves: Vec<_> = report.variants.iter().map(curve).collect();
    let sizes: BTreeSet<_> = curves.iter().flatten().map(|(bytes, _)| *bytes).collect();
    // A logarithmic axis has no zero, so an empty message is drawn at half a byte.
    let place = |bytes: usize| (bytes as f64).max(0.5);
    let across = Scale::around(sizes.iter().map(|&bytes| place(bytes)), LEFT..RIGHT).logarithmic();
    let up = Scale::around(curves.iter().flatten().flat_map(|(_, values)| *values), BOTTOM..TOP);
    let x = |bytes: usize| across.at(place(bytes));
    let ticks = thinned(Vec::from_iter(sizes), 7).into_iter();
    let body = html! {
        (axis_below(BOTTOM, ticks.map(|bytes| (x(bytes), ByteSize(bytes).to_string()))))
        (axis_left(&up, report.unit))
        @for (index, curve) in curves.iter().enumerate() {
            @let (x, up, name) = (&x, &up, &report.variants[index].label);
            @let along = |q: usize| curve.iter().map(move |(at, all)| (x(*at), up.at(all[q])));
            g.(colour(index)) {
                polygon points=(points(along(0).chain(along(2).rev()))) {}
                polyline points=(points(along(1))) {}
                @for &(bytes, [_, median, _]) in curve {
                    @let (size, value) = (ByteSize(bytes), report.unit.show(median));
                    (dot(x(bytes), up.at(median), 2.8, &format!("{name} at {size}: {value}")))
                }
            }
        }
    };
    svg(WIDTH, HEIGHT, &format!("{operation} against message size"), body)
}

pub fn with_samples(report: &Report) -> impl Iterator<Item = (usize, &VariantResult)> {
    report.variants.iter().enumerate().filter(|(_, variant)| !variant.samples.is_empty())
}

fn all_samples(report: &Report) -> impl Iterator<Item = f64> {
    report.variants.iter().flat_map(|variant| &variant.samples).copied()
}

fn quartiles(samples: &[f64]) -> [f64; 3] {
    [0.25, 0.5, 0.75].map(|share| quantile(samples.iter().copied(), share).unwrap_or(1.0))
}

/// Long labels differ at their ends, where values and file names are.
fn shortened(variant: &VariantResult) -> String {
    const MOST: usize = 64;
    match variant.label.chars().count().checked_sub(MOST) {
        Some(excess) => ['…'].into_iter().chain(variant.label.chars().skip(excess + 1)).collect(),
        None => variant.label.clone(),
    }
}
