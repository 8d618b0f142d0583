//! Makes the calls of each rank's script.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::time::Duration;

use mortise_abi::pml::Envelope;
use mortise_abi::{Context, Peer};
use mortise_plugin::{Error, Result};
use mortise_runtime::local::Job;
use mortise_runtime::{Comm, Group, Request, State};
use mortise_trace::{Event, MAX_BYTES, Ranks, Team};

use super::costs::size_class;
use super::{Replayed, Script, Span};
use crate::Operation;
use crate::execution::Programs;
use crate::fabric::{Fabric, Time, duration, time};
use crate::phantom::{Types, operation_of, size_for_rules};

pub(crate) struct Player<'a, 's> {
    job: &'a Job,
    fabric: &'a RefCell<Fabric>,
    /// The script's contexts are taken as its children, so that no two runs share one.
    root: Context,
    ranks: Vec<Rank<'s>>,
    types: Types,
    /// The ranks of a team share its groups.
    groups: HashMap<Ranks, Group>,
    costs: Replayed,
    observe: &'a mut dyn FnMut(&Span<'_>),
}

struct Rank<'s> {
    script: Script<'s>,
    /// An event that could not be done yet.
    pending: Option<Event>,
    is_done: bool,
    functions: Vec<Rc<str>>,
    contexts: Vec<Context>,
    /// Those that have collectives to come, with how many.
    teams: HashMap<u32, (Comm, u64)>,
    teams_defined: u32,
    requests: HashMap<u32, Started>,
    call: Option<Call>,
    /// How many calls it has begun.
    calls: u64,
}

struct Started {
    request: Request,
    /// For a collective: its kind, its size and its start.
    collective: Option<(Operation, u64, Time)>,
}

struct Call {
    function: Rc<str>,
    start: Time,
    bytes: u64,
    /// Until it has done something, it may be a test that only makes progress.
    is_idle: bool,
}

impl<'a, 's> Player<'a, 's> {
    pub fn new(
        job: &'a Job,
        fabric: &'a RefCell<Fabric>,
        root: Context,
        scripts: Vec<Script<'s>>,
        observe: &'a mut dyn FnMut(&Span<'_>),
    ) -> Self {
        let rank = |script| Rank {
            script,
            pending: None,
            is_done: false,
            functions: Vec::new(),
            contexts: Vec::new(),
            teams: HashMap::new(),
            teams_defined: 0,
            requests: HashMap::new(),
            call: None,
            calls: 0,
        };
        let (ranks, (types, groups, costs)) =
            (scripts.into_iter().map(rank).collect(), Default::default());
        Self { job, fabric, root, ranks, types, groups, costs, observe }
    }

    pub fn into_costs(self) -> Replayed {
        self.costs
    }

    /// Returns `false` if the rank has to wait for it.
    fn perform(&mut self, index: usize, event: &Event) -> Result<bool> {
        let (job, rank) = (self.job, &mut self.ranks[index]);
        let envelope = |&mortise_trace::Envelope { context, source, tag }| Envelope {
            context: rank.contexts[context as usize],
            source,
            tag,
        };
        match event {
            Event::Function(name) => rank.functions.push(name[..].into()),
            Event::Context(context) => rank.contexts.push(self.root.derive(*context)),
            Event::Team(team) => self.define_team(index, team)?,
            Event::Call { function, computed } => {
                let function = rank.functions[*function as usize].clone();
                let start = self.compute(index, *computed)?;
                self.ranks[index].call = Some(Call { function, start, bytes: 0, is_idle: true });
                self.ranks[index].calls += 1;
            }
            Event::End { computed } => {
                self.compute(index, *computed)?;
                self.ranks[index].is_done = true;
            }
            Event::Send { request, envelope: own, to, bytes, synchronous } => {
                let data = self.types.bytes(*bytes)?;
                let send = job.send((index, Peer(*to)), envelope(own), data, *synchronous)?;
                self.keep(index, *request, Started { request: send, collective: None }, *bytes)?;
            }
            Event::Receive { request, envelope: pattern } => {
                let receive =
                    job.receive(index, envelope(pattern), self.types.bytes(MAX_BYTES)?)?;
                self.keep(index, *request, Started { request: receive, collective: None }, 0)?;
            }
            Event::Probe(pattern) => {
                let has_found = job.probe(index, &envelope(pattern))?;
                rank.note_work(0);
                return Ok(has_found);
            }
            Event::Collective { request, team, call } => {
                let (comm, operation) = (&rank.use_team(*team)?, operation_of(call)?);
                let bytes = size_for_rules(operation, call, comm.size().into());
                let collective = Some((operation, bytes, self.fabric.borrow_mut().now(index)));
                let started = self.types.start(&job.ranks()[index], comm, call)?;
                self.keep(index, *request, Started { request: started, collective }, bytes)?;
            }
            Event::Wait { request } => return self.finish(index, *request),
            Event::Matched { .. } | Event::Cancelled { .. } | Event::Omitted { .. } => {}
        }
        Ok(true)
    }

    fn define_team(&mut self, index: usize, Team { context, local, remote }: &Team) -> Result<()> {
        let mut group = |ranks: &Ranks| {
            let new = || Group::from_peers(ranks.iter().map(Peer).collect());
            self.groups.entry(ranks.clone()).or_insert_with(new).clone()
        };
        let (local, remote) = (group(local), (remote.count() > 0).then(|| group(remote)));
        let comm =
            self.job.ranks()[index].world().sibling(self.root.derive(*context), local, remote)?;
        let Rank { script, teams, teams_defined, .. } = &mut self.ranks[index];
        let collectives = script.collectives.get(*teams_defined as usize).copied();
        teams.insert(*teams_defined, (comm, collectives.unwrap_or(u64::MAX)));
        *teams_defined += 1;
        Ok(())
    }

    /// Ends the present call, and has the rank compute. Returns until when.
    fn compute(&mut self, index: usize, nanoseconds: u64) -> Result<Time> {
        let call = self.ranks[index].call.take();
        if call.as_ref().is_some_and(|call| call.is_idle) {
            self.job.step(index)?;
        }
        let (mut fabric, computed) = (self.fabric.borrow_mut(), Duration::from_nanos(nanoseconds));
        let now = fabric.now(index);
        if let Some(Call { function, start, bytes, .. }) = call {
            let (start, took) = (duration(start), duration(now) - duration(start));
            (self.observe)(&Span { rank: index, function: &function, bytes, start, took });
            self.costs.calls.entry((function, size_class(bytes))).or_default().add(took);
        }
        self.costs.computed += computed;
        fabric.compute(index, time(computed));
        Ok(fabric.clock(index))
    }

    fn keep(&mut self, index: usize, number: u32, started: Started, bytes: u64) -> Result<()> {
        let rank = &mut self.ranks[index];
        rank.note_work(bytes);
        let freed = rank.requests.insert(number, started);
        freed.map_or(Ok(()), |freed| self.job.ranks()[index].free_request(freed.request))
    }

    fn finish(&mut self, index: usize, number: u32) -> Result<bool> {
        let (runtime, rank) = (&self.job.ranks()[index], &mut self.ranks[index]);
        rank.note_work(0);
        let Some(&Started { request, collective }) = rank.requests.get(&number) else {
            return Ok(true);
        };
        if runtime.state(request)? == State::Active {
            return Ok(false);
        }
        rank.requests.remove(&number);
        let finished = runtime.finish(request)?;
        if finished.persistent {
            runtime.free_request(request)?;
        }
        if let Some((operation, bytes, start)) = collective {
            let took = duration(self.fabric.borrow_mut().now(index) - start);
            self.costs.collectives.entry((operation, size_class(bytes))).or_default().add(took);
        }
        finished.result().map(|_| true)
    }
}

impl Rank<'_> {
    fn use_team(&mut self, number: u32) -> Result<Comm> {
        let Entry::Occupied(mut team) = self.teams.entry(number) else {
            return Err(Error::other("the trace has changed since it was checked"));
        };
        team.get_mut().1 -= 1;
        Ok(if team.get().1 == 0 { team.remove().0 } else { team.get().0.clone() })
    }

    fn note_work(&mut self, bytes: u64) {
        if let Some(call) = &mut self.call {
            (call.is_idle, call.bytes) = (false, call.bytes.max(bytes));
        }
    }
}

impl Programs for Player<'_, '_> {
    fn advance(&mut self, index: usize) -> Result<bool> {
        let mut moved = false;
        while !self.fabric.borrow().is_computing(index) {
            let rank = &mut self.ranks[index];
            let Some(event) =
                rank.pending.take().map(Ok).or_else(|| rank.script.events.next()).transpose()?
            else {
                break;
            };
            if !self.perform(index, &event)? {
                self.ranks[index].pending = Some(event);
                break;
            }
            moved = true;
        }
        Ok(moved)
    }

    fn is_done(&self, rank: usize) -> bool {
        self.ranks[rank].is_done
    }

    fn awaited(&self, rank: usize) -> Option<String> {
        let Rank { call, calls, .. } = &self.ranks[rank];
        call.as_ref().map(|call| format!("in {}, its call {calls} in the trace", call.function))
    }
}
