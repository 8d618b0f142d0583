//! The program of one rank: it makes a case's calls as soon as it can.

use std::rc::Rc;

use mortise_abi::coll::{Form, Neighbor, Operation, Root};
use mortise_abi::{Context, Peer};
use mortise_op::Builtin;
use mortise_plugin::Result;
use mortise_runtime::coll::Collective;
use mortise_runtime::{Comm, Group, Op, Request, Runtime, State, Type};

use crate::buffers::{Buffers, Workshop};
use crate::reference::Reference;
use crate::{Among, Arithmetic};

pub(crate) struct Player<'a> {
    runtime: &'a Runtime,
    reference: &'a Reference<'a>,
    rank: usize,
    comm: Comm,
    op: &'a Op,
    /// Those of each call.
    pub buffers: Vec<Buffers<'a>>,
    /// A persistent request and the buffers that it is bound to.
    persistent: Option<(Request, Buffers<'a>)>,
    started: usize,
    active: Vec<Request>,
}

impl<'a> Player<'a> {
    /// `context` is new, and is for a communicator other than the world.
    pub fn new(
        runtime: &'a Runtime,
        workshop: &mut Workshop<'a>,
        op: &'a Op,
        context: Context,
    ) -> Result<Self> {
        let (reference, rank) = (workshop.reference, runtime.me().index());
        let comm = match reference.case.among {
            Among::TwoGroups(_) => {
                let (own, other) = reference.groups(rank);
                let [own, other] = [own, other]
                    .map(|ranks| Group::from_peers(ranks.map(|rank| Peer(rank as u32)).collect()));
                runtime.world().sibling(context, own, Some(other))?
            }
            _ => runtime.world().clone(),
        };
        let buffers = (0..reference.case.calls).map(|call| workshop.make(rank, call)).collect();
        let (persistent, started, active) = Default::default();
        Ok(Self { runtime, reference, rank, comm, op, buffers, persistent, started, active })
    }

    /// How many of its calls have ended.
    pub fn ended(&self) -> usize {
        self.started - self.active.len()
    }

    pub fn is_done(&self) -> bool {
        self.ended() == self.buffers.len()
    }

    /// Collects the calls that have ended and starts those that may follow. Returns whether there
    /// were any.
    ///
    /// # Safety
    /// Once the player is dropped with calls under way, its runtime makes no more progress.
    pub unsafe fn advance(&mut self) -> Result<bool> {
        let (runtime, form) = (self.runtime, self.reference.case.form);
        let mut moved = false;
        while let Some(&request) = self.active.last()
            && runtime.state(request)? != State::Active
        {
            runtime.finish(request)?.result()?;
            if let Some((_, bound)) = &self.persistent {
                self.buffers[self.ended()].copy_from(bound);
            }
            self.active.pop();
            moved = true;
        }
        while self.started < self.buffers.len()
            && (self.active.is_empty() || form == Form::Nonblocking)
        {
            // SAFETY: the same contract.
            let request = unsafe { self.start(form) }?;
            self.active.push(request);
            self.started += 1;
            moved = true;
        }
        if self.is_done()
            && let Some((request, _)) = self.persistent.take()
        {
            runtime.free_request(request)?;
        }
        Ok(moved)
    }

    /// # Safety
    /// As for `advance`.
    unsafe fn start(&mut self, form: Form) -> Result<Request> {
        let next = &self.buffers[self.started];
        // SAFETY: the player keeps all its buffers.
        let call = |buffers, how| unsafe { self.call(buffers, how) };
        let (request, bound) = match (form, &self.persistent) {
            (Form::Blocking, _) => return call(next, Comm::begin_as_blocking),
            (Form::Nonblocking, _) => return call(next, Comm::icollective),
            (Form::Persistent, Some(persistent)) => persistent,
            (Form::Persistent, None) => {
                let bound = next.clone();
                let request = call(&bound, Comm::collective_init)?;
                &*self.persistent.insert((request, bound))
            }
        };
        bound.copy_from(next);
        self.runtime.start_request(*request).map(|()| *request)
    }

    /// # Safety
    /// `buffers` outlive the request.
    unsafe fn call(
        &self,
        buffers: &Buffers<'a>,
        how: fn(&Comm, &Collective<'_>) -> Result<Request>,
    ) -> Result<Request> {
        let case = self.reference.case;
        // SAFETY: the same contract.
        let (send, receive) = unsafe { buffers.arguments(self.reference) }?;
        let neighbors = case.is_neighborly().then(|| self.neighbors());
        let collective = Collective {
            op: case.reduces().then_some(self.op),
            neighbors: neighbors.as_ref().map(|(sources, targets)| (&sources[..], &targets[..])),
            ..Collective::new(case.operation, send, receive).rooted(self.root())
        };
        how(&self.comm, &collective)
    }

    fn root(&self) -> Root {
        use Operation as O;
        let (case, (_, peers)) = (self.reference.case, self.reference.groups(self.rank));
        match case.operation {
            O::BCAST | O::GATHER | O::GATHERV | O::REDUCE | O::SCATTER | O::SCATTERV => {}
            _ => return Root::None,
        }
        match case.root {
            root if peers.contains(&root) => Root::Rank((root - peers.start) as u32),
            root if root == self.rank => Root::Here,
            _ => Root::Beside,
        }
    }

    /// A grid's edges are told apart by their direction, and a graph's by their order.
    fn neighbors(&self) -> (Vec<Neighbor>, Vec<Neighbor>) {
        let is_grid = matches!(self.reference.case.among, Among::Grid(_));
        let neighbor = |edge: Option<(usize, usize)>| match edge {
            Some((rank, place)) => {
                Neighbor { rank: rank as i32, tag: if is_grid { place as u32 } else { 0 } }
            }
            None => Neighbor { rank: mortise_runtime::PROC_NULL, tag: 0 },
        };
        let destinations = (0..).zip(&self.reference.destinations[self.rank]);
        (
            self.reference.sources[self.rank].iter().copied().map(neighbor).collect(),
            destinations.map(|(place, rank)| neighbor(rank.map(|rank| (rank, place)))).collect(),
        )
    }
}

/// The operation of the workshop's case.
pub(crate) fn operation(workshop: &Workshop<'_>) -> Op {
    let (arithmetic, shape) = (workshop.reference.arithmetic(), workshop.common_shape());
    if matches!(arithmetic, Arithmetic::Sum | Arithmetic::FloatSum) {
        return Op::Builtin(Builtin::Sum);
    }
    let (words, per_item) = (shape.words(), shape.offsets.len());
    let function = move |input: *mut u8, inout: *mut u8, items: usize, _: &Type| {
        for at in words.clone().take(items * per_item) {
            // SAFETY: the runtime passes `items` aligned items of this shape in each.
            unsafe {
                let (left, right) = (input.cast::<u32>().add(at), inout.cast::<u32>().add(at));
                *right = arithmetic.apply(*left, *right);
            }
        }
    };
    Op::User { function: Rc::new(function), commutative: arithmetic != Arithmetic::NonCommutative }
}
