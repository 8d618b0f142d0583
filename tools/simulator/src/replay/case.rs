//! A case as a script.

use mortise_abi::coll::{Form, Neighbor, Root};
use mortise_plugin::Result;
use mortise_trace::{self as trace, Collective, Event, Ranks, Side, Team};

use super::Script;
use crate::reference::{Block, Reference};
use crate::{Among, Arithmetic};

impl Reference<'_> {
    /// That of one of the case's members, or of a rank that takes no part.
    pub fn script(&self, member: Option<usize>) -> Script<'_> {
        Script { events: self.events(member), collectives: &[] }
    }

    fn events(&self, member: Option<usize>) -> Box<dyn Iterator<Item = Result<Event>> + '_> {
        let Some(rank) = member else {
            return Box::new([Ok(Event::End { computed: 0 })].into_iter());
        };
        let ((own, peers), case) = (self.groups(rank), self.case);
        let ranks = |group: std::ops::Range<usize>| match case.members.is_empty() {
            true => Ranks::run(group.start as u32, group.len() as u32),
            false => Ranks::of(group.map(|member| case.member(member) as u32)),
        };
        let remote =
            if matches!(case.among, Among::TwoGroups(_)) { ranks(peers) } else { Ranks::default() };
        let team = Team { context: 0, local: ranks(own), remote };
        let calls = 0..case.calls as u32;
        let start =
            move |request| Event::Collective { request, team: 0, call: self.call(rank, request) };
        let wait = |request| Event::Wait { request };
        let work: Box<dyn Iterator<Item = Event>> = match case.form {
            Form::Nonblocking => Box::new(calls.clone().map(start).chain(calls.map(wait))),
            _ => Box::new(calls.flat_map(move |call| [start(call), wait(call)])),
        };
        Box::new(
            [Event::Team(team)].into_iter().chain(work).chain([Event::End { computed: 0 }]).map(Ok),
        )
    }

    fn call(&self, rank: usize, number: u32) -> Collective {
        let (case, element) = (self.case, self.numbers.element.size());
        let side = |blocks: Option<Vec<Block>>| match blocks {
            Some(blocks) => Side::of(blocks.iter().map(|block| (block.len * element) as u64)),
            None => Side::Absent,
        };
        let (send, receive) = (side(self.sent(rank)), side(self.received(rank)));
        let edges = |edges: Vec<Neighbor>| edges.iter().map(|edge| (edge.rank, edge.tag)).collect();
        let neighbors = case.is_neighborhood().then(|| self.neighbors(rank));
        let (sources, destinations) = neighbors.unwrap_or_default();
        Collective {
            operation: case.operation.index() as u8,
            form: match case.form {
                Form::Blocking => trace::Form::Blocking,
                Form::Nonblocking => trace::Form::Nonblocking,
                Form::Persistent => trace::Form::Persistent(number.into()),
            },
            root: match self.root(rank) {
                Root::None => trace::Root::None,
                Root::Rank(rank) => trace::Root::Rank(rank),
                Root::Here => trace::Root::Here,
                Root::Beside => trace::Root::Beside,
            },
            in_place: case.is_in_place()
                && case.operation != crate::Operation::BCAST
                && send != Side::Absent
                && receive != Side::Absent,
            item: if case.reduces() { element as u64 } else { 1 },
            is_commutative: case.arithmetic != Arithmetic::NonCommutative,
            is_predefined: case.arithmetic.builtin().is_some(),
            sources: edges(sources),
            destinations: edges(destinations),
            send,
            receive,
        }
    }
}
