//! Turns batches into leads, and prints them as Markdown.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use mortise_statistics::{median, quantile};

use super::calls::{Batch, Point};
use super::libraries::Library;

/// A point with a smaller lead is a loss.
const LEVEL: f64 = 0.9;

/// Cores that share a cache pass a line in at most this many times the shortest time seen.
const NEAR: f64 = 1.7;

struct Row<'a> {
    point: &'a Point,
    /// For each library.
    times: Vec<Option<f64>>,
    /// The best other library's time over Mortise's.
    lead: f64,
}

pub fn print(libraries: &[Library], batches: &[Batch], all: bool) -> Result<()> {
    let rows = rows(libraries.len(), batches);
    ensure!(!rows.is_empty(), "no point was timed on both Mortise and another library");
    let mut shown: Vec<_> = rows.iter().filter(|row| all || row.lead < LEVEL).collect();
    if !all {
        shown.sort_by(|one, other| one.lead.total_cmp(&other.lead));
    }
    let names: Vec<_> = libraries.iter().map(|library| library.name).collect();
    println!("| Group | Microseconds for | Bytes | {} | Lead |", names.join(" | "));
    println!("|---|---|{}", "--:|".repeat(names.len() + 2));
    for Row { point: Point { group, name, bytes }, times, lead } in shown {
        let times: Vec<_> =
            times.iter().map(|time| time.map_or("-".into(), three_digits)).collect();
        println!("| {group} | {name} | {bytes} | {} | {lead:.2} |", times.join(" | "));
    }

    println!("\n| Group | Points | Lead | Over 10% behind | Least lead |\n|---|--:|--:|--:|--:|");
    for group in rows.chunk_by(|one, next| one.point.group == next.point.group) {
        summarise(&group[0].point.group, group.iter());
    }
    summarise("All but the start", rows.iter().filter(|row| row.point.group != "start"));
    Ok(())
}

fn summarise<'a>(title: &str, rows: impl Iterator<Item = &'a Row<'a>>) {
    let leads: Vec<_> = rows.map(|row| row.lead).collect();
    let Some(least) = leads.iter().copied().reduce(f64::min) else { return };
    let mean = (leads.iter().map(|lead| lead.ln()).sum::<f64>() / leads.len() as f64).exp();
    let behind = leads.iter().filter(|lead| **lead < LEVEL).count();
    println!("| {title} | {} | {mean:.2} | {behind} | {least:.2} |", leads.len());
}

fn three_digits(number: f64) -> String {
    format!("{number:.*}", (2.0 - number.log10().floor()).max(0.0) as usize)
}

/// In the order in which Mortise, the last library, has run them.
fn rows(libraries: usize, batches: &[Batch]) -> Vec<Row<'_>> {
    let lines = batches.iter().map(|batch| batch.line_microseconds).filter(|line| *line > 0.0);
    let near = NEAR * quantile(lines, 0.02).unwrap_or(0.0);
    let mut cells: HashMap<&Point, Vec<Vec<&Batch>>> = HashMap::new();
    let mut points = Vec::new();
    for batch in batches {
        let cell =
            &mut cells.entry(&batch.point).or_insert(vec![Vec::new(); libraries])[batch.library];
        if cell.is_empty() && batch.library + 1 == libraries {
            points.push(&batch.point);
        }
        cell.push(batch);
    }
    points.into_iter().filter_map(|point| row(point, &cells[point], near)).collect()
}

/// Libraries are compared only in one state of the machine: that with a shared cache, if all have met it.
fn row<'a>(point: &'a Point, cells: &[Vec<&Batch>], near: f64) -> Option<Row<'a>> {
    let times_in = |is_near: Option<bool>| -> Option<Vec<Option<f64>>> {
        let counts =
            |batch: &&&Batch| is_near.is_none_or(|it| it == (batch.line_microseconds <= near));
        let time = |cell: &Vec<&Batch>| {
            let time = median(cell.iter().filter(counts).map(|batch| batch.microseconds));
            (time.is_some() || cell.is_empty()).then_some(time)
        };
        cells.iter().map(time).collect()
    };
    let times = [Some(true), Some(false), None].into_iter().find_map(times_in)?;
    let (own, others) = times.split_last()?;
    let lead = others.iter().flatten().copied().reduce(f64::min)? / (*own)?;
    Some(Row { point, times, lead })
}
