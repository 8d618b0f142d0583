//! Which nodes a job may use, from a scheduler, hostfiles and `--host`.

pub mod hostfile;
pub mod rankfile;
pub mod slurm;

use std::collections::HashMap;
use std::net::IpAddr;

use self::hostfile::HostEntry;
use self::rankfile::RankEntry;
use crate::error::{Error, Result};
use crate::options::{App, MapBy, Mapper, Options};
use crate::sys;

/// An index into [`Pool::hosts`].
pub type HostId = usize;

/// The machine that the launcher runs on. It need not have a node.
pub const THIS_HOST: HostId = 0;

/// A set of ranks that share memory: a whole host, or a virtual part of this one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    pub host: HostId,
    /// As given by the user or the scheduler. `None` means one for each core, and no limit.
    pub slots: Option<usize>,
    pub max_slots: Option<usize>,
}

#[derive(Debug, Default)]
pub struct Pool {
    /// The real machines, by the names that reach them.
    pub hosts: Vec<String>,
    pub nodes: Vec<Node>,
    /// For each app, its nodes in the order in which they were listed, repeats included.
    pub app_nodes: Vec<Vec<usize>>,
    /// The lines of the rankfile in rank order, each with its node.
    pub rank_entries: Vec<(usize, RankEntry)>,
    pub in_slurm: bool,
    by_name: HashMap<String, usize>,
}

impl Pool {
    pub fn gather(options: &Options, map: &MapBy) -> Result<Self> {
        let mut pool = Self { hosts: vec![sys::hostname()], ..Self::default() };
        let allocation = slurm::allocation()?;
        pool.in_slurm = allocation.is_some();
        pool.add(allocation.as_deref().unwrap_or_default(), None)?;

        let mut listed = Vec::new();
        for app in &options.apps {
            let path = map.file.as_ref().filter(|_| map.mapper == Mapper::Sequence);
            let path = path.or(app.hostfile.as_ref()).or(options.apps[0].hostfile.as_ref());
            let entries = path.map(|path| hostfile::read(path)).transpose()?.unwrap_or_default();
            listed.push(pool.add(&entries, pool.in_slurm.then_some("the allocation"))?);
        }
        pool.add_host_options(&options.apps, listed)?;
        if map.mapper == Mapper::Rankfile {
            pool.add_rankfile(map)?;
        }
        if pool.nodes.is_empty() {
            pool.node_named("localhost", None)?;
        }
        if let Some(count) = options.virtual_nodes {
            pool.split(count)?;
        }
        for nodes in &mut pool.app_nodes {
            if nodes.is_empty() {
                nodes.extend(0..pool.nodes.len());
            }
            nodes.retain(|&node| !map.no_local || pool.nodes[node].host != THIS_HOST);
            if nodes.is_empty() {
                return Err(Error::usage("`nolocal` leaves no node to run on"));
            }
        }
        Ok(pool)
    }

    /// Adds one list of hosts, and sets their slots.
    fn add(&mut self, entries: &[HostEntry], within: Option<&str>) -> Result<Vec<usize>> {
        let nodes = entries.iter().map(|entry| self.node_named(&entry.name, within));
        let nodes = nodes.collect::<Result<Vec<_>>>()?;
        let mut by_node = HashMap::<_, Vec<_>>::new();
        for (&node, entry) in nodes.iter().zip(entries) {
            by_node.entry(node).or_default().push(entry);
        }
        for (node, entries) in by_node {
            let node = &mut self.nodes[node];
            // A host listed once without slots has no limit. Otherwise each entry adds its slots, or one.
            if !matches!(entries[..], [HostEntry { slots: None, .. }]) {
                node.slots = Some(entries.iter().map(|m| m.slots.unwrap_or(1)).sum());
            }
            node.max_slots = entries.iter().filter_map(|m| m.max_slots).max().or(node.max_slots);
        }
        Ok(nodes)
    }

    /// `--host` picks from an allocation or a hostfile; without those it sets slots.
    fn add_host_options(&mut self, apps: &[App], listed: Vec<Vec<usize>>) -> Result<()> {
        let within = match self.nodes.is_empty() {
            true => None,
            false if self.in_slurm => Some("the allocation"),
            false => Some("the hostfile"),
        };
        let items = apps.iter().flat_map(|app| &app.hosts);
        let mut entries = items.map(|item| hostfile::parse(item)).collect::<Result<Vec<_>>>()?;
        if within.is_none() {
            entries.iter_mut().for_each(|entry| entry.slots = entry.slots.or(Some(1)));
        }
        let mut picked = self.add(&entries, within)?.into_iter();
        for (app, listed) in apps.iter().zip(listed) {
            let picked: Vec<_> = picked.by_ref().take(app.hosts.len()).collect();
            self.app_nodes.push(if picked.is_empty() { listed } else { picked });
        }
        Ok(())
    }

    fn add_rankfile(&mut self, map: &MapBy) -> Result<()> {
        let missing = || Error::usage("`--map-by rankfile` needs `:file=FILE`");
        let within = (!self.nodes.is_empty()).then_some("the job's hosts");
        for entry in rankfile::read(map.file.as_ref().ok_or_else(missing)?)? {
            let node = match entry.host.strip_prefix("+n") {
                Some(index) => (index.parse().ok().filter(|&index| index < self.nodes.len()))
                    .ok_or_else(|| Error::usage(format!("the job has no node `{}`", entry.host)))?,
                None => self.node_named(&hostfile::checked_name(&entry.host)?, within)?,
            };
            self.rank_entries.push((node, entry));
        }
        Ok(())
    }

    /// Finds or adds a node. If `within` names a list, the node must be known already.
    fn node_named(&mut self, name: &str, within: Option<&str>) -> Result<usize> {
        let local = is_this_host(name, &self.hosts[THIS_HOST]);
        let key = if local { "localhost".into() } else { name.to_ascii_lowercase() };
        if let Some(&node) = self.by_name.get(&key) {
            return Ok(node);
        }
        if let Some(within) = within {
            return Err(Error::usage(format!("host `{name}` is not in {within}")));
        }
        let host = if local { THIS_HOST } else { self.hosts.len() };
        if !local {
            self.hosts.push(name.into());
        }
        let name = self.hosts[host].clone();
        self.by_name.insert(key, self.nodes.len());
        self.nodes.push(Node { name, host, slots: None, max_slots: None });
        Ok(self.nodes.len() - 1)
    }

    fn split(&mut self, count: usize) -> Result<()> {
        if let Some(other) = self.hosts.get(1) {
            return Err(Error::usage("`--virtual-nodes` splits a job on this machine only")
                .because(format!("the job also has host `{other}`")));
        }
        let name = |index| format!("{}-v{index}", self.hosts[THIS_HOST]);
        let node =
            |index| Node { name: name(index), host: THIS_HOST, slots: None, max_slots: None };
        self.nodes = (0..count).map(node).collect();
        self.app_nodes.iter_mut().for_each(Vec::clear);
        Ok(())
    }
}

/// Decides without asking DNS, which can take seconds.
fn is_this_host(name: &str, hostname: &str) -> bool {
    if let Ok(address) = name.parse::<IpAddr>() {
        return ["127.0.0.1", "::1"].contains(&name) || sys::addresses().contains(&address);
    }
    let extends = |long: &str, short: &str| {
        long.split('.').next().is_some_and(|first| first.eq_ignore_ascii_case(short))
    };
    name.eq_ignore_ascii_case("localhost")
        || name.eq_ignore_ascii_case(hostname)
        || extends(name, hostname)
        || extends(hostname, name)
        || std::env::var_os("SLURMD_NODENAME").is_some_and(|own| own == name)
}
