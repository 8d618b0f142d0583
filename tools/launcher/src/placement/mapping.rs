//! Assigning processes to nodes, and putting them in rank order.

use std::collections::{HashMap, HashSet};

use super::{Mapped, Placer};
use crate::error::{Error, Result};
use crate::options::{App, Mapper, RankBy};
use crate::ranges::MAX_ITEMS;
use crate::topology::Level;

/// What earlier apps have taken.
struct Used {
    on_node: Vec<usize>,
    on_host: Vec<usize>,
}

impl Placer<'_> {
    /// The job's processes in rank order.
    pub(super) fn map(&self) -> Result<Vec<Mapped>> {
        let (nodes, hosts) = (self.pool.nodes.len(), self.pool.hosts.len());
        let mut used = Used { on_node: vec![0; nodes], on_host: vec![0; hosts] };
        let mut mapped = Vec::new();
        for index in 0..self.options.apps.len() {
            let processes = match self.policy.map.mapper {
                Mapper::Sequence | Mapper::Rankfile => self.map_from_file(index, mapped.len())?,
                _ => self.distribute(index, &mut used)?,
            };
            mapped.extend(processes);
        }
        Ok(mapped)
    }

    /// One process for each line of a file, going on where the previous app stopped.
    fn map_from_file(&self, app: usize, taken: usize) -> Result<Vec<Mapped>> {
        let lines: Vec<_> = match self.policy.map.mapper {
            Mapper::Rankfile => {
                self.pool.rank_entries.iter().map(|(node, _)| *node).skip(taken).collect()
            }
            _ if self.pool.app_nodes[app] == self.pool.app_nodes[0] => {
                self.pool.app_nodes[app].iter().copied().skip(taken).collect()
            }
            _ => self.pool.app_nodes[app].clone(),
        };
        let count = self.options.apps[app].ranks.unwrap_or(lines.len().max(1));
        let lines = lines.get(..count).ok_or_else(|| {
            Error::new(format!("the list of hosts has no line for rank {}", taken + lines.len()))
        })?;
        Ok(lines.iter().map(|&node| Mapped { app, node, object: None }).collect())
    }

    fn distribute(&self, app: usize, used: &mut Used) -> Result<Vec<Mapped>> {
        let mut seen = HashSet::new();
        let nodes: Vec<_> =
            self.pool.app_nodes[app].iter().copied().filter(|&n| seen.insert(n)).collect();
        let counts = self.counts(&self.options.apps[app], &nodes, &used.on_node)?;

        let mut keyed = Vec::new();
        for (position, (&node, count)) in nodes.iter().zip(counts).enumerate() {
            let mut on_object = HashMap::new();
            for local in 0..count {
                let on_host = &mut used.on_host[self.pool.nodes[node].host];
                let object = self.object_for(node, *on_host);
                *on_host += 1;
                let index = object.map_or(0, |(_, index)| index);
                let round = *on_object.entry(index).and_modify(|round| *round += 1).or_insert(0);
                let key = match self.policy.rank {
                    RankBy::Slot => [position, round, local],
                    RankBy::Node => [local, position, 0],
                    RankBy::Fill => [position, index, round],
                    RankBy::Span => [round, position, index],
                };
                keyed.push((key, Mapped { app, node, object }));
            }
            used.on_node[node] += count;
        }
        keyed.sort_by_key(|(key, _)| *key);
        Ok(keyed.into_iter().map(|(_, process)| process).collect())
    }

    /// The object for the process that comes after `earlier` others on its host.
    fn object_for(&self, node: usize, earlier: usize) -> Option<(Level, usize)> {
        let (level, each) = match self.policy.map.mapper {
            Mapper::Object(level) => (level, 1),
            Mapper::PerObject(each, level) if level != Level::Node => (level, each),
            _ => return None,
        };
        Some((level, earlier / each % self.topology(node).objects(level).len()))
    }

    /// How many of the app's processes each of `nodes` gets.
    fn counts(&self, app: &App, nodes: &[usize], used: &[usize]) -> Result<Vec<usize>> {
        let capacity = |limit: &dyn Fn(usize) -> usize| -> Vec<usize> {
            nodes.iter().map(|&node| limit(node).saturating_sub(used[node])).collect()
        };
        let (free, allowed) =
            (capacity(&|node| self.slots(node)), capacity(&|node| self.limit(node)));
        let pattern: Option<Vec<_>> = nodes.iter().map(|&node| self.pattern(app, node)).collect();
        let total = |counts: &[usize]| counts.iter().fold(0, |sum, n| n.saturating_add(sum));
        let wanted = app.ranks.unwrap_or(total(pattern.as_ref().unwrap_or(&free)).max(1));
        if wanted > MAX_ITEMS {
            return Err(Error::usage(format!("a job has at most {MAX_ITEMS} ranks, not {wanted}")));
        }

        let round_robin = self.policy.map.mapper == Mapper::Node || self.policy.map.span;
        let mut counts = vec![0; nodes.len()];
        if let Some(pattern) = pattern {
            let fill = if round_robin { spread } else { pack };
            if fill(&mut counts, &pattern, wanted) > 0 {
                return Err(Error::new(format!("{wanted} ranks do not fit the pattern"))
                    .because(format!("`-N` or `ppr` makes room for {}", total(&pattern))));
            }
            return match (0..nodes.len()).find(|&at| counts[at] > allowed[at]) {
                Some(at) => Err(self.too_few_slots(counts[at], &nodes[at..=at], allowed[at])),
                None => Ok(counts),
            };
        }
        let within_slots = match self.options.virtual_nodes {
            // Every virtual node is filled evenly, counting what earlier apps put there.
            Some(_) => return Ok(balance(used, wanted)),
            None if round_robin => spread,
            None => pack,
        };
        let left = within_slots(&mut counts, &free, wanted);
        match spread(&mut counts, &allowed, left) {
            0 => Ok(counts),
            _ => Err(self.too_few_slots(wanted, nodes, total(&allowed))),
        }
    }

    /// The number of processes that `-N` or `ppr` puts on a node.
    fn pattern(&self, app: &App, node: usize) -> Option<usize> {
        app.ranks_per_node.or_else(|| match self.policy.map.mapper {
            Mapper::PerObject(each, level) => Some(each * self.topology(node).objects(level).len()),
            _ => None,
        })
    }

    /// The most processes that a node may get.
    fn limit(&self, node: usize) -> usize {
        let stated = &self.pool.nodes[node];
        match (self.policy.oversubscribe, stated.slots) {
            (Some(false), _) | (None, Some(_)) => self.slots(node),
            (Some(true), _) | (None, None) => stated.max_slots.unwrap_or(usize::MAX),
        }
    }

    fn too_few_slots(&self, wanted: usize, nodes: &[usize], capacity: usize) -> Error {
        let place = match nodes {
            [only] => format!("{} has", self.pool.nodes[*only].name),
            _ => format!("the {} nodes have", nodes.len()),
        };
        let error = Error::new(format!("not enough slots for {wanted} ranks"))
            .because(format!("{place} room for {capacity}"));
        match self.policy.oversubscribe {
            Some(true) => error.help("ask for fewer ranks, or raise `max_slots`"),
            _ => error.help("ask for fewer ranks, state more slots, or add `--oversubscribe`"),
        }
    }
}

/// Fills one node after the other up to its limit, and returns how many processes are left.
fn pack(counts: &mut [usize], limits: &[usize], mut left: usize) -> usize {
    for (count, limit) in counts.iter_mut().zip(limits) {
        let more = left.min(limit.saturating_sub(*count));
        *count += more;
        left -= more;
    }
    left
}

/// Gives one to each node in turn up to its limit, and returns how many processes are left.
fn spread(counts: &mut [usize], limits: &[usize], mut left: usize) -> usize {
    let mut open: Vec<_> = (0..counts.len()).collect();
    while left > 0 && !open.is_empty() {
        open.retain(|&at| counts[at] < limits[at]);
        for &at in open.iter().take(left) {
            counts[at] += 1;
        }
        left = left.saturating_sub(open.len());
    }
    left
}

/// How many of `more` processes each node gets, so that the counts in `used` stay balanced.
fn balance(used: &[usize], more: usize) -> Vec<usize> {
    let total = used.iter().sum::<usize>() + more;
    let share = |at| total / used.len() + usize::from(at < total % used.len());
    let missing: Vec<_> =
        used.iter().enumerate().map(|(at, n)| share(at).saturating_sub(*n)).collect();
    let mut counts = vec![0; used.len()];
    pack(&mut counts, &missing, more);
    counts
}
