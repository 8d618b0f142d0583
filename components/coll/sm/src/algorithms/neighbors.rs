//! The neighbourhood collectives.

use std::collections::HashMap;
use std::rc::Rc;
use std::slice;
use std::task::{Poll, ready};

use mortise_sdk::Result;
use mortise_sdk::coll::{Neighbor, Neighborhood};

use super::round::{Outcome, Round, later};
use super::transfer::{check_truncation, copy_out};
use crate::link::Flow::BothWays;
use crate::link::Link;
use crate::team::{Team, share};

/// A block's index, and the number of the rank at the other end.
type Edge = (usize, u32);

/// A rank's edges. They are ordered by tag, so that both ends list those between them alike.
pub struct Edges {
    /// The sources and the destinations that they were made from.
    neighbors: [Vec<Neighbor>; 2],
    outgoing: Vec<Edge>,
    incoming: Vec<Edge>,
    /// The longest piece that goes along each edge at a time.
    share: usize,
    /// Each destination once, and the first edge from each source.
    readers: Vec<u32>,
    writers: Vec<Edge>,
    /// The blocks of the other edges, each with that of the first from the same source.
    repeats: Vec<(usize, usize)>,
}

impl Edges {
    #[inline(always)]
    fn of(link: &Link<'_>, call: &Neighborhood<'_>) -> Rc<Self> {
        let mut last = link.team.edges.borrow_mut();
        last.take_if(|it| {
            it.neighbors[0] != call.sources() || it.neighbors[1] != call.destinations()
        });
        last.get_or_insert_with(|| Rc::new(Self::new(link.team, call))).clone()
    }

    #[cold]
    fn new(team: &Team, call: &Neighborhood<'_>) -> Self {
        let edges = |neighbors: &[Neighbor]| {
            let mut present = Vec::from_iter((0..).zip(neighbors).filter(|(_, it)| it.rank >= 0));
            present.sort_by_key(|(_, neighbor)| neighbor.tag);
            Vec::from_iter(
                present.iter().map(|(block, it)| (*block, team.number(it.rank as usize))),
            )
        };
        let (outgoing, incoming): (Vec<Edge>, _) =
            (edges(call.destinations()), edges(call.sources()));
        let mut readers = Vec::from_iter(outgoing.iter().map(|(_, reader)| *reader));
        readers.sort_unstable();
        readers.dedup();
        let (mut firsts, mut writers, mut repeats) = (HashMap::new(), Vec::new(), Vec::new());
        for &(block, writer) in &incoming {
            match *firsts.entry(writer).or_insert(block) {
                first if first == block => writers.push((block, writer)),
                first => repeats.push((block, first)),
            }
        }
        let share = share(&team.membership, outgoing.len());
        let neighbors = [call.sources().to_vec(), call.destinations().to_vec()];
        Self { neighbors, outgoing, incoming, share, readers, writers, repeats }
    }

    /// Fills the blocks that repeat another.
    #[inline(always)]
    fn repeat(&self, link: &Link<'_>, call: &Neighborhood<'_>) -> Result<()> {
        self.repeats.iter().try_for_each(|&(block, first)| {
            let (data, into) = (call.receive.block(first).read_only(), call.receive.block(block));
            copy_out(link.cx, data, into, 0);
            check_truncation(data.len(), into.len())
        })
    }
}

/// A rank writes its block once, and each neighbour reads it once.
#[inline(always)]
pub fn allgather<'a>(mut round: Round<'_, 'a>, call: &Neighborhood<'a>) -> Outcome<'a> {
    let (link, edges) = (round.link, Edges::of(round.link, call));
    ready!(round.give(usize::from(!edges.readers.is_empty()), BothWays, |_| {
        (&edges.readers, call.send.block(0), link.team.stride())
    }))?;
    ready!(take(&mut round, call, &edges.writers))?;
    let Some(rest) = round.rest.take() else {
        return Poll::Ready(edges.repeat(link, call).map(|()| None));
    };
    later(link, async move |link, call| {
        rest.run(link).await?;
        edges.repeat(link, call)
    })
}

#[inline(always)]
pub fn alltoall<'a>(mut round: Round<'_, 'a>, call: &Neighborhood<'a>) -> Outcome<'a> {
    let edges = Edges::of(round.link, call);
    ready!(round.give(edges.outgoing.len(), BothWays, |index| {
        let (block, reader) = &edges.outgoing[index];
        (slice::from_ref(reader), call.send.block(*block), edges.share)
    }))?;
    ready!(take(&mut round, call, &edges.incoming))?;
    round.finish()
}

#[inline(always)]
fn take<'a>(
    round: &mut Round<'_, 'a>,
    call: &Neighborhood<'a>,
    edges: &[Edge],
) -> Poll<Result<()>> {
    round.take(edges.len(), BothWays, |index| {
        let (block, writer) = edges[index];
        (writer, call.receive.block(block))
    })
}
