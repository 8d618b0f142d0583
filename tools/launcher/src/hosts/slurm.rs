//! The nodes of the Slurm allocation that we run in.

use std::env;

use super::hostfile::{HostEntry, checked_name};
use crate::error::{Error, Result};
use crate::ranges::{self, MAX_ITEMS};

pub fn allocation() -> Result<Option<Vec<HostEntry>>> {
    let first_set = |names: [&'static str; 2]| {
        names.into_iter().find_map(|name| Some((name, env::var(name).ok()?)))
    };
    let (Some(_), Some(nodes), Some(slots)) = (
        env::var_os("SLURM_JOB_ID"),
        first_set(["SLURM_JOB_NODELIST", "SLURM_NODELIST"]),
        first_set(["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"]),
    ) else {
        return Ok(None);
    };
    let unreadable = |(name, value): &(_, String)| {
        Error::new(format!("cannot understand Slurm's {name}=`{value}`"))
    };
    let names = expand_nodes(&nodes.1).ok_or_else(|| unreadable(&nodes))?;
    let counts = expand_counts(&slots.1).ok_or_else(|| unreadable(&slots))?;
    // With fewer tasks than nodes, Slurm lists no count for the last ones.
    let counts = counts.into_iter().chain(std::iter::repeat(0));
    let entry = |(name, slots): (String, usize)| {
        Ok(HostEntry { name: checked_name(&name)?, slots: Some(slots), max_slots: None })
    };
    names.into_iter().zip(counts).map(entry).collect::<Result<_>>().map(Some)
}

/// Expands `a[01-03,7],rack[1-2]n[1-2]`.
pub fn expand_nodes(list: &str) -> Option<Vec<String>> {
    let mut in_brackets = false;
    let patterns = list.split(|c| {
        in_brackets = c == '[' || in_brackets && c != ']';
        c == ',' && !in_brackets
    });
    let mut all = Vec::new();
    for mut pattern in patterns {
        let mut names = vec![String::new()];
        while let Some((stem, rest)) = pattern.split_once('[') {
            let (items, rest) = rest.split_once(']')?;
            let mut longer = Vec::new();
            for (name, item) in names.iter().flat_map(|n| items.split(',').map(move |i| (n, i))) {
                let width = item.find('-').unwrap_or(item.len()).min(20);
                let numbers = ranges::parse(item)?;
                if all.len() + longer.len() + numbers.len() > MAX_ITEMS {
                    return None;
                }
                longer.extend(numbers.iter().map(|number| format!("{name}{stem}{number:0width$}")));
            }
            (names, pattern) = (longer, rest);
        }
        all.extend(names.into_iter().map(|name| name + pattern));
    }
    Some(all)
}

/// Expands `4(x2),1`.
pub fn expand_counts(list: &str) -> Option<Vec<usize>> {
    let mut counts = Vec::new();
    for item in list.split(',') {
        let (count, times) = item.split_once("(x").unwrap_or((item, "1)"));
        let times = times.strip_suffix(')')?.parse().ok()?;
        let count: usize = count.parse().ok()?;
        if times > MAX_ITEMS - counts.len() || count > MAX_ITEMS {
            return None;
        }
        counts.extend(std::iter::repeat_n(count, times));
    }
    Some(counts)
}
