//! Choosing the CPUs of each rank. Virtual nodes share their host's.

use super::{Mapped, Placer};
use crate::error::{Error, Result};
use crate::hosts::rankfile::CoreGroup;
use crate::options::Mapper;
use crate::topology::{Cpus, Level, Topology, overlap};

impl Placer<'_> {
    /// The CPUs of each rank, or `None` where it is not bound.
    pub(super) fn bind(
        &self,
        mapped: &[Mapped],
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Option<Cpus>>> {
        let mut bindings = vec![None; mapped.len()];
        if self.policy.bind.is_some_and(|bind| bind.level.is_none()) {
            return Ok(bindings);
        }
        let mut by_host = vec![Vec::new(); self.pool.hosts.len()];
        for (rank, process) in mapped.iter().enumerate() {
            by_host[self.pool.nodes[process.node].host].push(rank);
        }
        for (host, ranks) in by_host.iter().enumerate().filter(|(_, ranks)| !ranks.is_empty()) {
            let mut machine = Machine {
                name: &self.pool.hosts[host],
                topology: self.topologies[host],
                unit: self.policy.unit,
                ranks: ranks.len(),
                load: Default::default(),
                overloaded: false,
            };
            for (local, &rank) in ranks.iter().enumerate() {
                bindings[rank] = self.bind_one(&mut machine, rank, local, mapped[rank])?;
            }
            let allowed = self.policy.bind.is_some_and(|bind| bind.overload_allowed);
            if machine.overloaded && !allowed && warnings.is_empty() {
                warnings.push(format!(
                    "several ranks are bound to the same CPUs of {}\n  help:     use `--bind-to \
                     none`, or add `:overload-allowed` to `--bind-to` if you mean it",
                    machine.name
                ));
            }
        }
        Ok(bindings)
    }

    fn bind_one(
        &self,
        machine: &mut Machine<'_>,
        rank: usize,
        local: usize,
        process: Mapped,
    ) -> Result<Option<Cpus>> {
        let (map, topology, unit) = (&self.policy.map, machine.topology, machine.unit);
        let asked = self.policy.bind.and_then(|bind| bind.level);
        let locale = match (&map.mapper, process.object) {
            (Mapper::Rankfile, _) => {
                let groups = self.pool.rank_entries[rank].1.cores.iter();
                let cpus =
                    groups.map(|group| machine.resolve(group)).collect::<Result<Vec<_>>>()?;
                return Ok((!cpus.is_empty()).then(|| union(cpus)));
            }
            (Mapper::Cores(list), _) => {
                let turn = local % list.len();
                let cores = if map.ordered { &list[turn..=turn] } else { &list[..] };
                let cpus =
                    machine.resolve(&CoreGroup { package: None, cores: Some(cores.into()) })?;
                if asked.is_none() && map.cpus_per_rank.is_none() {
                    return Ok(Some(cpus));
                }
                cpus
            }
            // One core cannot hold the several that `pe` asks for.
            (_, Some((level, index))) if level > Level::Core || map.cpus_per_rank.is_none() => {
                topology.objects(level)[index].clone()
            }
            _ => topology.cpus().to_vec(),
        };
        if let Some(count) = map.cpus_per_rank {
            let level = asked.filter(|&level| level == Level::Thread).unwrap_or(unit);
            return machine.take(level, count, &locale).map(Some);
        }
        let units = topology.objects(unit).len();
        match asked.or(process.object.map(|(level, _)| level)) {
            _ if asked.is_none() && machine.ranks > units => Ok(None),
            Some(level) => machine.take(level, 1, &locale).map(Some),
            // A lone rank may well be threaded, or one of several jobs side by side.
            None if machine.ranks == 1 => Ok(None),
            None if machine.ranks == 2 || machine.ranks == units => {
                machine.take(unit, 1, &locale).map(Some)
            }
            None => {
                let domains = topology.objects(Level::Numa);
                let domain = &domains[local * domains.len() / machine.ranks];
                Ok((domains.len() > 1).then(|| domain.clone()))
            }
        }
    }
}

/// A host whose CPUs are being handed out.
struct Machine<'a> {
    name: &'a str,
    topology: &'a Topology,
    unit: Level,
    ranks: usize,
    /// For each object of the one level that ranks are bound to: its ranks so far, and its capacity.
    load: Vec<(usize, usize)>,
    overloaded: bool,
}

impl Machine<'_> {
    /// Takes the first `count` objects in `locale` that have room, or else the least loaded.
    fn take(&mut self, level: Level, count: usize, locale: &[usize]) -> Result<Cpus> {
        let objects = self.topology.objects(level);
        if self.load.is_empty() {
            let units = self.topology.objects(self.unit);
            let capacity =
                |object: &Cpus| units.iter().filter(|unit| overlap(unit, object)).count();
            self.load = objects.iter().map(|object| (0, capacity(object))).collect();
        }
        let mut candidates: Vec<_> =
            (0..objects.len()).filter(|&at| overlap(&objects[at], locale)).collect();
        candidates.sort_by_key(|&at| self.load[at].0 / self.load[at].1);
        let chosen = candidates.get(..count).ok_or_else(|| {
            let (name, kind) = (self.name, level.name());
            Error::new(format!("cannot bind a rank to {count} {kind}s on {name}"))
                .because(format!("only {} may be used where it is mapped", candidates.len()))
        })?;
        for &at in chosen {
            let (taken, capacity) = &mut self.load[at];
            *taken += 1;
            self.overloaded |= taken > capacity;
        }
        Ok(union(chosen.iter().map(|&at| objects[at].clone())))
    }

    /// Turns logical core numbers into CPUs.
    fn resolve(&self, group: &CoreGroup) -> Result<Cpus> {
        let missing = |level: Level, index, count: usize| {
            Error::new(format!("cannot bind to {} {index} on {}", level.name(), self.name))
                .because(format!("only numbers 0 to {} may be used there", count - 1))
        };
        let packages = self.topology.objects(Level::Package);
        let within = match group.package {
            Some(at) => {
                packages.get(at).ok_or_else(|| missing(Level::Package, at, packages.len()))?
            }
            None => self.topology.cpus(),
        };
        let Some(cores) = &group.cores else { return Ok(within.to_vec()) };
        let units = self.topology.objects(self.unit).iter().filter(|unit| overlap(unit, within));
        let units: Vec<_> = units.collect();
        let pick = |&at: &usize| {
            units
                .get(at)
                .map(|unit| unit.to_vec())
                .ok_or_else(|| missing(self.unit, at, units.len()))
        };
        cores.iter().map(pick).collect::<Result<Vec<_>>>().map(union)
    }
}

fn union(sets: impl IntoIterator<Item = Cpus>) -> Cpus {
    let mut cpus: Cpus = sets.into_iter().flatten().collect();
    cpus.sort_unstable();
    cpus.dedup();
    cpus
}
