//! The daemons directly below this one.
//!
//! One started through ssh is reached over ssh's own standard input and output. That needs no port,
//! no choice of interface and no secret, and the daemon sees an end of file if we die.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use super::heartbeat::{Heartbeat, MissedHeartbeats};
use super::launch_agent::LaunchAgent;
use super::srun::SrunLaunch;
use crate::error::{Context, Error, Result};
use crate::hosts::HostId;
use crate::parameters::HEARTBEAT_TIMEOUT;
use crate::protocol::{self, Agent, Down, GREETING, Host, Up, VERSION};
use crate::sys::endpoint::{Endpoint, Flow};
use crate::sys::poller::{self, Poller};

/// How long a daemon that was told to leave may stay silent, after a good job and after a bad one.
const FINISHING_TIME: Duration = Duration::from_secs(30);
const TERMINATING_TIME: Duration = Duration::from_secs(3);

const ADVICE: &str = "the host must let you log in without a password,\n\
                      and have Mortise in the same place or where `--prefix` says";

/// A token is twice a child's index, plus one for its launch agent's stderr; or this.
const SRUN_LAUNCH: usize = usize::MAX;

struct Child {
    name: String,
    /// Its own host and all below it.
    hosts: HashSet<HostId>,
    channel: Endpoint,
    launch_agent: Option<LaunchAgent>,
    greeted: bool,
    silence: MissedHeartbeats,
}

pub struct Tree {
    poller: Poller,
    children: Vec<Option<Child>>,
    srun_launch: Option<SrunLaunch>,
    /// Set once they have been told to leave.
    exit_timeout: Option<Duration>,
    last_heard: Instant,
    pub heartbeat: Heartbeat,
}

impl Tree {
    pub fn new() -> Result<Self> {
        let poller = Poller::new().doing("watch other hosts")?;
        Ok(Self {
            poller,
            children: Vec::new(),
            srun_launch: None,
            exit_timeout: None,
            last_heard: Instant::now(),
            heartbeat: Heartbeat::default(),
        })
    }

    /// Splits `hosts` into even parts, and starts the first of each, which starts the rest.
    pub fn start_by_agent(&mut self, mut hosts: &[Host], agent: &Agent) -> Result<()> {
        let parts = agent.radix.min(hosts.len());
        crate::sys::allow_descriptors(256 + 3 * parts);
        for left in (1..=parts).rev() {
            let (part, rest) = hosts.split_at(hosts.len().div_ceil(left));
            hosts = rest;
            let name = &part[0].name;
            let words = agent.command.iter().chain([name]).map(OsString::from);
            let command: Vec<_> = words.chain([agent.daemon.clone()]).collect();
            LaunchAgent::run(&command)
                .and_then(|(launch_agent, channel)| {
                    self.adopt(part, agent, channel, Some(launch_agent))
                })
                .doing(format_args!("run `{}` to reach {name}", command[0].display()))?;
        }
        Ok(())
    }

    /// Starts all of `hosts` with one `srun`.
    pub fn start_by_srun(&mut self, hosts: &[Host], command: &[OsString]) -> Result<()> {
        let srun_launch = SrunLaunch::open(hosts, command).doing("start daemons with `srun`")?;
        self.poller.watch(&srun_launch, SRUN_LAUNCH).doing("watch other hosts")?;
        self.srun_launch = Some(srun_launch);
        Ok(())
    }

    fn adopt(
        &mut self,
        part: &[Host],
        agent: &Agent,
        mut channel: Endpoint,
        launch_agent: Option<LaunchAgent>,
    ) -> io::Result<()> {
        let token = 2 * self.children.len();
        self.poller.watch(&channel, token)?;
        if let Some(LaunchAgent { stderr_pipe: Some(stderr_pipe), .. }) = &launch_agent {
            self.poller.watch(stderr_pipe, token + 1)?;
        }
        let (host, below, silence) = (part[0].id, part[1..].into(), self.heartbeat.limit);
        let setup = Down::Setup { host, below, agent: agent.clone(), silence };
        channel.send(&protocol::encode(&setup));
        self.poller.follow_backlog(&mut channel, token);
        let (name, hosts) = (part[0].name.clone(), part.iter().map(|host| host.id).collect());
        let silence = MissedHeartbeats::default();
        self.children.push(Some(Child {
            name,
            hosts,
            channel,
            launch_agent,
            greeted: false,
            silence,
        }));
        Ok(())
    }

    /// Sends each child its share of a message.
    pub fn forward(&mut self, message: &Down) {
        if matches!(message, Down::Finish { .. } | Down::Terminate) {
            let finishing = matches!(message, Down::Finish { .. });
            self.exit_timeout = Some(if finishing { FINISHING_TIME } else { TERMINATING_TIME });
            (self.last_heard, self.heartbeat) = (Instant::now(), Heartbeat::default());
            // Those still logging in have started nothing, and may never answer.
            self.children.iter_mut().for_each(|slot| drop(slot.take_if(|child| !child.greeted)));
            self.srun_launch.iter_mut().for_each(SrunLaunch::expect_end);
        }
        let mut common = None;
        for (index, child) in self.children.iter_mut().enumerate() {
            let Some(Child { hosts, channel, .. }) = child else { continue };
            match message {
                Down::Setup { .. } => {}
                Down::Input { host, .. } if !hosts.contains(host) => {}
                Down::Launch { job, ranks } => {
                    let ranks = ranks.iter().filter(|rank| hosts.contains(&rank.host));
                    let share = Down::Launch { job: job.clone(), ranks: ranks.cloned().collect() };
                    channel.send(&protocol::encode(&share));
                }
                _ => channel.send(common.get_or_insert_with(|| protocol::encode(message))),
            }
            self.poller.follow_backlog(channel, 2 * index);
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        poller::earliest([self.exit_deadline(), self.heartbeat.deadline()])
    }

    fn exit_deadline(&self) -> Option<Instant> {
        self.exit_timeout
            .filter(|_| !self.is_empty())
            .map(|exit_timeout| self.last_heard + exit_timeout)
    }

    pub fn is_empty(&self) -> bool {
        self.srun_launch.is_none() && self.children.iter().all(Option::is_none)
    }

    pub fn progress(&mut self, ready: bool, up: &mut Vec<Up>) {
        for token in ready.then(|| self.poller.ready()).into_iter().flatten() {
            let attended = match token {
                SRUN_LAUNCH => self.progress_srun(),
                _ => self.progress_child(token, up),
            };
            up.extend(attended.err().map(Up::Failed));
        }
        if self.heartbeat.is_due() {
            self.send_heartbeat(up);
        }
        if ready {
            self.last_heard = Instant::now();
        } else if poller::has_passed(self.exit_deadline()) {
            self.srun_launch = None;
            for child in self.children.drain(..).flatten() {
                up.push(Up::Failed(Error::new(format!("host {} stopped answering", child.name))));
            }
        }
    }

    fn send_heartbeat(&mut self, up: &mut Vec<Up>) {
        let limit = self.heartbeat.limit.unwrap_or_default().as_secs();
        for slot in &mut self.children {
            if let Some(lost) = slot.take_if(|child| child.greeted && child.silence.miss_one()) {
                let error = Error::new(format!("lost host {}", lost.name))
                    .because(format!("nothing has come from it for about {limit} s"))
                    .help(format!(
                        "check it and the network, or raise `{}`",
                        HEARTBEAT_TIMEOUT.name
                    ));
                up.push(Up::Failed(error));
            }
        }
        self.forward(&Down::Heartbeat);
    }

    fn progress_srun(&mut self) -> Result<()> {
        let Some(mut srun_launch) = self.srun_launch.take() else { return Ok(()) };
        let Some(arrivals) = srun_launch.progress()? else { return Ok(()) };
        self.srun_launch = Some(srun_launch);
        for (host, channel) in arrivals {
            self.adopt(&[host], &Agent::default(), channel, None).doing("watch other hosts")?;
        }
        Ok(())
    }

    fn progress_child(&mut self, token: usize, up: &mut Vec<Up>) -> Result<()> {
        let slot = &mut self.children[token / 2];
        let Some(child) = slot else { return Ok(()) };
        if token % 2 == 1 {
            child.launch_agent.iter_mut().for_each(LaunchAgent::listen);
            return Ok(());
        }
        child.channel.flush();
        self.poller.follow_backlog(&mut child.channel, token);
        let heard = child.receive(up);
        if heard != Ok(true) {
            *slot = None;
        }
        heard.map(drop)
    }
}

impl Child {
    /// Passes on what the daemon has said, and tells whether it is still there.
    fn receive(&mut self, up: &mut Vec<Up>) -> Result<bool> {
        let held = self.channel.received.len();
        let flow = self.channel.drain();
        if self.channel.received.len() > held {
            self.silence = MissedHeartbeats::default();
        }
        if self.greeted || self.find_greeting()? {
            let messages = protocol::decode(&mut self.channel.received);
            for message in messages.doing(format_args!("understand host {}", self.name))? {
                match message {
                    Up::Goodbye => return Ok(false),
                    Up::Heartbeat => {}
                    message => up.push(message),
                }
            }
        }
        if flow != Flow::Closed {
            return Ok(true);
        }
        let cause = self
            .launch_agent
            .as_mut()
            .map_or("its connection closed".into(), LaunchAgent::describe_exit);
        Err(match self.greeted {
            true => Error::new(format!("lost the daemon on host {}", self.name)).because(cause),
            false => Error::new(format!("cannot start a daemon on host {}", self.name))
                .because(cause)
                .help(ADVICE),
        })
    }

    fn find_greeting(&mut self) -> Result<bool> {
        let received = &mut self.channel.received;
        while let Some(end) = received.iter().position(|&byte| byte == b'\n') {
            let line: Vec<_> = received.drain(..=end).collect();
            match String::from_utf8_lossy(&line[..end]).split_once(GREETING) {
                None => {}
                Some((_, VERSION)) => {
                    self.greeted = true;
                    break;
                }
                Some((_, other)) => {
                    return Err(Error::new(format!("host {} has another Mortise", self.name))
                        .because(format!("it has {other}, and this one is {VERSION}"))
                        .help("install the same version everywhere, or name it with `--prefix`"));
                }
            }
        }
        Ok(self.greeted)
    }
}

impl AsFd for Tree {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.poller.as_fd()
    }
}
