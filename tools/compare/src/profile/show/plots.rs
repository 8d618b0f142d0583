//! The plots, as inline SVG. In a large job, neighbouring ranks share a row.

use std::collections::BTreeMap;

use maud::{Markup, html};
use mortise_link::profile::Traffic;

use super::time;
use crate::page::scale::{Scale, thinned};
use crate::page::{label, line, svg, tick};
use crate::profile::report::{Report, Run, Split};
use crate::units::{Unit, size};

const WIDTH: f64 = 460.0;
/// The edges of the area inside a plot's axes.
const LEFT: f64 = 58.0;
const TOP: f64 = 6.0;
const BOTTOM: f64 = 246.0;

const MAX_ROWS: usize = 60;
const MAX_LABELS: usize = 12;

/// The class and the name of each part of a rank's time.
pub const PARTS: [(&str, &str); 3] =
    [("outside", "outside MPI"), ("waiting", "waiting"), ("transfer", "transfer")];

fn rectangle(class: &str, area: [f64; 4], opacity: Option<f64>, tip: &str) -> Markup {
    let [x, y, width, height] = area.map(|length| format!("{length:.1}"));
    let style = opacity.map(|opacity| format!("fill-opacity:{opacity:.2}"));
    html! {
        rect.part.(class) x=(x) y=(y) width=(width) height=(height) style=[style] { title { (tip) } }
    }
}

/// The [`PARTS`] side by side.
fn stack(seconds: [f64; 3], scale: &Scale, (top, height): (f64, f64), owner: &str) -> Markup {
    html! {
        @for (at, (class, name)) in PARTS.into_iter().enumerate().filter(|it| seconds[it.0] > 0.0) {
            @let start: f64 = seconds[..at].iter().sum();
            @let (left, right) = (scale.at(start), scale.at(start + seconds[at]));
            @let tip = format!("{owner}{} {name}", time(seconds[at]));
            (rectangle(class, [left, top, right - left, height], None, &tip))
        }
    }
}

fn span(first: usize, last: usize) -> String {
    if first == last { first.to_string() } else { format!("{first}–{last}") }
}

/// A bar for a table's row, which `longest` would fill.
pub fn bar(Split { mpi, waiting, transfer }: Split, longest: f64) -> Markup {
    let scale = Scale::linear(longest, 0.0..120.0);
    svg(120.0, 12.0, &time(mpi), stack([0.0, waiting, transfer], &scale, (0.0, 12.0), ""))
}

pub fn ranks(report: &Report) -> Markup {
    let groups = report.ranks.chunks(report.ranks.len().div_ceil(MAX_ROWS));
    let rows: Vec<_> =
        groups.map(|it| (span(it[0].rank, it[it.len() - 1].rank), Run::mean(it.iter()))).collect();
    let longest = rows.iter().map(|(_, run)| run.seconds).fold(0.0, f64::max);
    let scale = Scale::linear(longest, LEFT..WIDTH - 16.0);
    let height = (BOTTOM - TOP) / rows.len() as f64;
    let (thickness, middle) = ((0.8 * height).min(44.0), |row| TOP + height * (row as f64 + 0.5));
    let body = html! {
        @for value in scale.ticks(6) {
            @let x = scale.at(value);
            (line("grid", [x, TOP, x, BOTTOM]))
            (label(x, BOTTOM + 17.0, "middle", &tick(Unit::Seconds, value)))
        }
        @for (row, (name, Run { outside, inside, .. })) in rows.iter().enumerate() {
            @let place = (middle(row) - thickness / 2.0, thickness);
            @let owner = format!("rank {name}: ");
            (stack([*outside, inside.waiting, inside.transfer], &scale, place, &owner))
        }
        @for row in thinned((0..rows.len()).collect(), MAX_LABELS) {
            (label(LEFT - 7.0, (middle(row) + 4.0).round(), "end", &rows[row].0))
        }
    };
    svg(WIDTH, BOTTOM + 24.0, "The time of each rank", body)
}

/// A matrix whose cells are the darker, the more bytes they stand for.
pub fn traffic(report: &Report, kind: Traffic) -> Markup {
    let flows = || report.traffic.iter().filter(|flow| flow.kind == kind);
    let peers = flows().map(|flow| flow.from.max(flow.to) as usize);
    let count = 1 + peers.chain(report.ranks.iter().map(|rank| rank.rank)).max().unwrap_or(0);
    let group = count.div_ceil(MAX_ROWS);
    let mut cells = BTreeMap::<_, u64>::new();
    for flow in flows() {
        *cells.entry((flow.from as usize / group, flow.to as usize / group)).or_default() +=
            flow.bytes;
    }
    let (most, rows) = (cells.values().copied().max().unwrap_or(0), count.div_ceil(group));
    let (side, left, key) = ((BOTTOM - TOP) / rows as f64, LEFT + 20.0, LEFT + 290.0);
    let name = |row: usize| span(row * group, ((row + 1) * group).min(count) - 1);
    let shade = |share: f64| Some(0.08 + 0.92 * share);
    let body = html! {
        (rectangle("outside", [left, TOP, BOTTOM - TOP, BOTTOM - TOP], Some(0.12), "nothing"))
        @for (&(from, to), &bytes) in &cells {
            @let area = [left + side * to as f64, TOP + side * from as f64, side, side];
            @let tip = format!("{} to {}: {}", name(from), name(to), size(bytes));
            (rectangle("transfer", area, shade(bytes as f64 / most.max(1) as f64), &tip))
        }
        @for row in thinned((0..rows).collect(), MAX_LABELS * 2 / 3) {
            @let (middle, first) = ((side * (row as f64 + 0.5)).round(), (row * group).to_string());
            (label(left - 7.0, TOP + middle + 4.0, "end", &first))
            (label(left + middle, BOTTOM + 17.0, "middle", &first))
        }
        @for (row, share) in [1.0, 0.5, 0.0].into_iter().enumerate() {
            @let (top, bytes) = (TOP + 20.0 * row as f64, size((most as f64 * share) as u64));
            (rectangle("transfer", [key, top, 14.0, 14.0], shade(share), &bytes))
            (label(key + 20.0, top + 11.0, "start", &bytes))
        }
    };
    svg(WIDTH, BOTTOM + 24.0, "The bytes between each pair of ranks", body)
}
