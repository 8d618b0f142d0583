//! Puts slow waits in terms that mean the same to every process.

use std::collections::HashMap;
use std::rc::Rc;

use mortise_abi::Context;
use mortise_abi::pml::Envelope;
use mortise_link::detail;
use mortise_link::detail::{Detail, Message, Need, Operation, Run, Wait, World};

use crate::objects::comm::Communicators;
use crate::objects::{Annotated, Comm, Group};
use crate::progress::engine::Engine;
use crate::progress::request::{Kind, Record, Request};
use crate::progress::slow_waits::{Awaited, Entry};

/// The most operations of one wait that are listed.
const OPERATIONS: usize = 32;

/// The most unmatched messages that are looked at, and that are listed.
const UNMATCHED: (u32, usize) = (4096, 64);

struct Describer<'a> {
    engine: &'a Engine,
    comms: HashMap<Context, Comm>,
    detail: Detail,
}

pub(crate) fn describe_waits(engine: &Engine, entries: &[Rc<Entry>]) -> Detail {
    let comms = engine
        .state::<Communicators>()
        .alive()
        .into_iter()
        .map(|comm| (comm.context(), comm))
        .collect();
    let detail = Detail { threads: engine.lock.is_shared(), ..Detail::default() };
    let mut describer = Describer { engine, comms, detail };
    describer.detail.waits = entries.iter().map(|entry| describer.wait(entry)).collect();
    describer.detail.unmatched = describer.unmatched();
    describer.detail
}

impl Describer<'_> {
    fn wait(&mut self, entry: &Entry) -> Wait {
        let requests = &self.engine.requests;
        let is_active = |record: &&Record| record.is_active.get();
        let active = |all: &[Request]| -> Vec<_> {
            all.iter().filter_map(|each| requests.try_find(*each)).filter(is_active).collect()
        };
        let all_active = || requests.of_the_program().filter(is_active).collect();
        let (need, listed) = match &entry.awaited {
            Some(Awaited::All(all)) => (Need::All, active(all)),
            Some(Awaited::Any(all)) => (Need::Any, active(all)),
            Some(Awaited::Message(_)) => (Need::All, Vec::new()),
            Some(Awaited::Unknown) => (Need::Unknown, all_active()),
            None => (Need::Polling, all_active()),
        };
        let mut operations: Vec<_> =
            listed.iter().take(OPERATIONS).filter_map(|each| self.operation(each)).collect();
        let more = listed.len() - operations.len();
        if let Some(Awaited::Message(pattern)) = &entry.awaited {
            operations.extend(self.message(pattern, 0).map(Operation::Probe));
        }
        Wait { call: entry.call, since: entry.since, need, operations, more }
    }

    fn operation(&mut self, record: &Record) -> Option<Operation> {
        let comm = self.comm(&Comm::from_owner(record.owner()?)?);
        let (envelope, bytes) = (record.envelope.get(), record.capacity());
        Some(match record.kind.get() {
            Kind::Send { dest, .. } => {
                Operation::Send(self.message(&Envelope { source: dest, ..envelope }, bytes)?)
            }
            Kind::Receive => Operation::Receive(self.message(&envelope, bytes)?),
            Kind::Collective { operation, call } if !record.is_persistent() => {
                Operation::Collective {
                    comm,
                    name: operation.to_string(),
                    context: call.series.0,
                    number: call.number,
                }
            }
            Kind::Collective { .. } | Kind::Local => Operation::Other { comm },
        })
    }

    /// Those of collectives are left out: they travel in no communicator's own context.
    fn unmatched(&mut self) -> Vec<Message> {
        let all = self.engine.pml().unmatched(UNMATCHED.0).unwrap_or_default();
        let listed = all.iter().filter_map(|each| self.message(&each.envelope, each.len));
        listed.take(UNMATCHED.1).collect()
    }

    fn message(&mut self, envelope: &Envelope, bytes: usize) -> Option<Message> {
        let comm = self.comms.get(&envelope.context)?.clone();
        let (peer, tag) = (envelope.source.try_into().ok(), Some(envelope.tag).filter(|t| *t >= 0));
        Some(Message { comm: self.comm(&comm), peer, tag, bytes })
    }

    fn comm(&mut self, comm: &Comm) -> usize {
        let context = comm.context().0;
        self.detail.comms.iter().position(|known| known.context == context).unwrap_or_else(|| {
            let local = self.members(comm.group());
            let remote = comm.remote_group().map(|group| self.members(group)).unwrap_or_default();
            let name = comm.annotations().name();
            self.detail.comms.push(detail::Comm { context, name, local, remote });
            self.detail.comms.len() - 1
        })
    }

    fn members(&mut self, group: &Group) -> Vec<Run> {
        let (process, worlds) = (&self.engine.process, &mut self.detail.worlds);
        Run::fold(group.iter().map(|peer| {
            let id = process.id_of(peer);
            let world = match process.is_of_other_job(peer) {
                true => World::Numbered(id.job),
                false => World::Named(process.job.name.to_string()),
            };
            let known = worlds.iter().position(|known| *known == world).unwrap_or_else(|| {
                worlds.push(world);
                worlds.len() - 1
            });
            (known, id.rank)
        }))
    }
}
