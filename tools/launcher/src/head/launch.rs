//! From options to the messages that start daemons and ranks.

use std::collections::HashMap;
use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::console::Console;
use super::display;
use super::environment::{app_spec, carried_files, preloaded_files, variables};
use super::method::{Method, qrsh};
use crate::daemon::{Daemon, pmi};
use crate::error::{Context, Error, Result};
use crate::hosts::{HostId, Pool, THIS_HOST};
use crate::options::{Options, Stdin};
use crate::parameters::{
    DAEMON_WRAPPER, HEARTBEAT_TIMEOUT, LAUNCH_TIMEOUT, NO_TREE, RADIX, SSH_AGENT, SSH_ARGS,
    is_for_launcher,
};
use crate::placement::{Placement, Placer, Policy};
use crate::protocol::{Agent, CarriedFile, Host, Job, RankSpec, Variables};
use crate::sys;
use crate::topology::{Snapshot, Topology};

/// For a real ssh. The user's own arguments come first, and so win.
const SSH_DEFAULTS: &str = "-x -T -o BatchMode=yes -o ConnectTimeout=20 -o ServerAliveInterval=15";

pub struct Launch {
    pub job: Job,
    pub ranks: Vec<RankSpec>,
}

pub struct Plan<'a> {
    pub name: String,
    /// How long to wait for the next daemon.
    pub launch_timeout: Duration,
    options: &'a Options,
    policies: Vec<Policy>,
    pool: Pool,
    method: Method,
    files: Vec<CarriedFile>,
    preloaded: Vec<CarriedFile>,
    /// The hostname and topology of each host that has answered.
    answers: HashMap<HostId, (String, Topology)>,
}

impl<'a> Plan<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        if options.apps.is_empty() || options.apps.iter().any(|app| app.command.is_empty()) {
            return Err(Error::usage("no program to run").help("try `mpirun -n 4 ./program`"));
        }
        let policies = Policy::of(options)?;
        let pool = Pool::gather(options, &policies)?;
        let patience = LAUNCH_TIMEOUT.read(options, |text| crate::text::count("it", text, 0))?;
        let patience = patience.filter(|seconds| *seconds > 0).unwrap_or(u32::MAX as usize);
        let here = (pool.hosts[THIS_HOST].name.clone(), Topology::of_this_machine());
        Ok(Self {
            name: format!("mortise-{}-{}", here.0, std::process::id()),
            launch_timeout: Duration::from_secs(patience as u64),
            files: carried_files(options, pool.hosts.len() > 1)?,
            preloaded: preloaded_files(options)?,
            method: Method::choose(options, &pool)?,
            options,
            policies,
            pool,
            answers: HashMap::from([(THIS_HOST, here)]),
        })
    }

    pub fn hosts(&self) -> usize {
        self.pool.hosts.len()
    }

    pub fn is_ready(&self) -> bool {
        self.answers.len() == self.hosts()
    }

    pub fn host_is_ready(&mut self, host: HostId, hostname: String, topology: Snapshot) {
        self.answers.insert(host, (hostname, topology.into()));
    }

    pub fn silent_hosts(&self) -> Error {
        let silent = (0..self.hosts()).filter(|host| !self.answers.contains_key(host));
        let names: Vec<_> = silent.map(|host| &self.pool.hosts[host].name[..]).collect();
        let shown = names[..names.len().min(8)].join(", ");
        let more =
            if names.len() > 8 { format!(" and {} more", names.len() - 8) } else { "".into() };
        Error::new(format!(
            "no answer from host {shown}{more} in {} s",
            self.launch_timeout.as_secs()
        ))
        .help(format!("check that it can be reached, or raise `{}`", LAUNCH_TIMEOUT.name))
    }

    pub fn start_daemons(&self, root: &mut Daemon) -> Result<()> {
        let options = self.options;
        let name = format!("`{}`", HEARTBEAT_TIMEOUT.name);
        let silence = crate::text::count(&name, &HEARTBEAT_TIMEOUT.text(options), 0)?;
        // A debugger may keep us stopped for any length of time.
        let silence = if sys::mpir::is_debugged() { 0 } else { silence };
        root.set_heartbeat_timeout((silence > 0).then(|| Duration::from_secs(silence as u64)));
        let others = self.pool.hosts.iter().enumerate().skip(1);
        let hosts: Vec<_> = others
            .map(|(id, host)| Host { id, name: host.name.clone(), port: host.port })
            .collect();
        let daemon = self.daemon_command()?;
        match self.method.step(options, &self.pool, &[&daemon[..], &["--slurm".into()]].concat())? {
            Some(step) => root.tree.start_by_srun(&hosts, &step),
            None => root.tree.start_by_agent(&hosts, &self.agent(&daemon)?),
        }
    }

    fn daemon_command(&self) -> Result<Vec<OsString>> {
        let mut wrapper = DAEMON_WRAPPER.words(self.options)?;
        if wrapper
            .pop()
            .is_some_and(|last| !["prted", "orted"].iter().any(|it| Path::new(&last).ends_with(it)))
        {
            let value = DAEMON_WRAPPER.text(self.options);
            return Err(DAEMON_WRAPPER.invalid(&value, "a command that ends in the word `prted`"));
        }
        let program = self.prefix().map_or("mortise".into(), |_| self.daemon_program());
        Ok(wrapper.into_iter().map(Into::into).chain([program.into(), "daemon".into()]).collect())
    }

    /// How each daemon starts `daemon` on the hosts below it.
    fn agent(&self, daemon: &[OsString]) -> Result<Agent> {
        let options = self.options;
        // Open MPI allows alternatives, as in `ssh : rsh`.
        let by_qrsh = self.method == Method::Qrsh;
        let words = if by_qrsh { qrsh() } else { SSH_AGENT.words(options)? };
        let mut choices = words.split(|word| word == ":").filter(|choice| !choice.is_empty());
        let first = choices.clone().next().ok_or_else(|| SSH_AGENT.invalid("", "a command"))?;
        let installed = choices.find(|choice| sys::program::Program::tool(choice).is_ok());
        let mut command = installed.unwrap_or(first).to_vec();
        command.extend(SSH_ARGS.words(options)?.into_iter().filter(|_| !by_qrsh));
        if Path::new(&command[0]).ends_with("ssh") {
            command.extend(SSH_DEFAULTS.split(' ').map(String::from));
        }
        let quoted = shlex::bytes::try_join(daemon.iter().map(|word| word.as_bytes()))
            .map_err(io::Error::other)
            .doing("name the daemon")?;
        let radix = if by_qrsh || NO_TREE.flag(options)? {
            self.hosts() - 1
        } else {
            RADIX.count(options)?
        };
        Ok(Agent { command, daemon: OsString::from_vec(quoted), radix })
    }

    /// Where Mortise is installed on the other hosts, unless their `PATH` is to say.
    fn prefix(&self) -> Option<PathBuf> {
        let own = || Some(env::current_exe().ok()?.parent()?.parent()?.into());
        self.options.prefix.clone().or_else(|| own().filter(|_| !self.options.no_prefix))
    }

    fn daemon_program(&self) -> PathBuf {
        match &self.options.prefix {
            Some(prefix) => prefix.join("bin/mortise"),
            None => env::current_exe().unwrap_or_default().with_file_name("mortise"),
        }
    }

    /// Places the ranks, now that every host has answered.
    pub fn launch(&mut self, console: &mut Console) -> Result<Launch> {
        let synthetic = self.options.synthetic_topology.as_ref().map(Topology::synthetic);
        let topology = |host| synthetic.as_ref().unwrap_or(&self.answers[&host].1);
        let topologies = (0..self.hosts()).map(topology).collect();
        let placer = Placer {
            options: self.options,
            policies: &self.policies,
            pool: &self.pool,
            topologies,
        };
        let mut placement = placer.place()?;
        placement.warnings.extend(Method::warning(self.options, &self.pool));
        let mut ranks = self.rank_specs(&placement);
        choose_readers(&self.options.stdin, &mut ranks)?;
        if let Some((machine, whole)) =
            self.options.synthetic_topology.as_ref().zip(synthetic.as_ref())
        {
            for rank in &mut ranks {
                let cpus = rank.cpus.take();
                rank.synthetic = Some(machine.assignment(cpus.as_deref().unwrap_or(whole.cpus())));
            }
        }
        display::print(&placer, &placement, &ranks, console);
        Ok(Launch { job: self.job(&placement)?, ranks })
    }

    fn rank_specs(&self, placement: &Placement) -> Vec<RankSpec> {
        let mut uses = HashMap::<_, usize>::new();
        self.answers.values().for_each(|(hostname, _)| *uses.entry(hostname).or_default() += 1);
        // A node goes by what it calls itself, where that tells it from the others.
        let name = |node: usize| {
            let node = &placement.nodes[node];
            let own = &self.answers[&node.host].0;
            if node.host != THIS_HOST && uses[own] == 1 { own } else { &node.name }
        };
        let mut on_node = vec![0; placement.nodes.len()];
        let specs = placement.ranks.iter().enumerate().map(|(rank, placed)| {
            on_node[placed.node] += 1;
            RankSpec {
                rank,
                app: placed.app,
                host: placement.nodes[placed.node].host,
                node_name: name(placed.node).clone(),
                local_rank: on_node[placed.node] - 1,
                local_size: 0,
                cpus: placed.cpus.clone(),
                synthetic: None,
                reads_stdin: false,
            }
        });
        let mut specs: Vec<_> = specs.collect();
        for (spec, placed) in specs.iter_mut().zip(&placement.ranks) {
            spec.local_size = on_node[placed.node];
        }
        specs
    }

    /// Where the job's own parents are, and where its children may go.
    fn spawn_variables(&self, placement: &Placement) -> Variables {
        /// The kernel refuses a variable of more than 128 KiB.
        const MAX_HOSTS: usize = 400;
        let is_full = placement.spare_slots.iter().all(|slots| *slots == 0);
        let spare = (placement.nodes.iter().zip(&placement.spare_slots))
            .filter(|(_, slots)| is_full || **slots > 0)
            .map(|(node, slots)| {
                let host = &self.pool.hosts[node.host];
                let port = host.port.map(|port| format!(" port={port}")).unwrap_or_default();
                format!("{}{port}:{}", host.name, slots.max(&1))
            });
        let spare = (self.hosts() > 1).then(|| spare.take(MAX_HOSTS).collect::<Vec<_>>().join(","));
        let parent = self.options.parent_port.as_ref().map(|port| format!("{} {port}", self.name));
        [(mortise_link::env::PARENT, parent), (mortise_link::env::SPARE_SLOTS, spare)]
            .into_iter()
            .filter_map(|(name, value)| Some((name.into(), value?.into())))
            .collect()
    }

    fn job(&mut self, placement: &Placement) -> Result<Job> {
        let (options, size) = (self.options, placement.ranks.len());
        // An unfinished line may be a prompt, if somebody watches. A spawned job reads no answer.
        let terminal =
            !options.output.capture && options.parent_port.is_none() && io::stdout().is_terminal();
        let flush_delay = match options.output.raw || size == 1 {
            true => Some(Duration::ZERO),
            false => terminal.then_some(Duration::from_millis(100)),
        };
        Ok(Job {
            name: self.name.clone(),
            size,
            universe_size: placement.universe_size,
            mapping: pmi::process_mapping(placement.ranks.iter().map(|rank| rank.node)),
            apps: options.apps.iter().map(|app| app_spec(options, app)).collect::<Result<_>>()?,
            cwd: env::current_dir().doing("find the working directory")?.into(),
            variables: [
                variables(options, placement, &self.pool, self.method)?,
                self.spawn_variables(placement),
            ]
            .concat(),
            prefix: (self.hosts() > 1).then(|| self.prefix()).flatten().map(Into::into),
            files: std::mem::take(&mut self.files),
            preloaded: std::mem::take(&mut self.preloaded),
            has_settings: options.mca.iter().any(|(name, _)| !is_for_launcher(name)),
            is_profiled: options.profile,
            merge_stderr: options.output.merge_stderr,
            flush_delay,
            kill_delay: kill_delay(options)?,
        })
    }
}

fn kill_delay(options: &Options) -> Result<Option<Duration>> {
    use crate::parameters::KILL_DELAY;
    const MAX_SECONDS: f64 = 86_400.0;
    let text = KILL_DELAY.text(options);
    match text.trim().parse() {
        Ok(seconds @ 0.0..=MAX_SECONDS) => Ok(Some(Duration::from_secs_f64(seconds))),
        _ if text.is_empty() => Ok(None),
        _ => Err(KILL_DELAY.invalid(&text, &format!("from 0 to {MAX_SECONDS} seconds"))),
    }
}

fn choose_readers(stdin: &Stdin, ranks: &mut [RankSpec]) -> Result<()> {
    let size = ranks.len();
    let readers = match stdin {
        Stdin::First => vec![0],
        Stdin::Ranks(list) => list.iter().collect(),
        Stdin::All => (0..size).collect(),
        Stdin::Nobody => Vec::new(),
    };
    for rank in readers {
        let missing = || Error::usage(format!("`--stdin {rank}` in a job of {size} ranks"));
        ranks.get_mut(rank).ok_or_else(missing)?.reads_stdin = true;
    }
    Ok(())
}
