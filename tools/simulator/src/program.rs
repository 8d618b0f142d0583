//! The program of one rank: it makes a case's calls as soon as it can.
//!
//! Invariant: a program owns the buffers of its calls, and frees them only once all have ended. If
//! it is dropped sooner, it leaks them. Its user operation is only ever given items of the case's
//! shape.

use mortise_runtime::Data;
use std::cell::OnceCell;
use std::rc::Rc;

use mortise_abi::coll::{Form, Operation};
use mortise_abi::{Context, Peer};
use mortise_plugin::Result;
use mortise_runtime::coll::{Arg, Collective};
use mortise_runtime::{Comm, Group, Op, Request, Runtime, State, Type};

use crate::buffers::{BufferFactory, Buffers};
use crate::execution::Programs;
use crate::memory::{Access, Memory};
use crate::reference::Reference;
use crate::{Among, Arithmetic};

pub(crate) struct Program<'a> {
    runtime: &'a Runtime,
    reference: &'a Reference<'a>,
    rank: usize,
    comm: Comm,
    op: &'a Op,
    /// Those of each call.
    buffers: Vec<Buffers<'a>>,
    /// A persistent request and the buffers that it is bound to.
    persistent: Option<(Request, Buffers<'a>)>,
    started: usize,
    /// Each with the number of its call.
    active: Vec<(usize, Request)>,
}

impl<'a> Program<'a> {
    /// `context` is new, and is for a communicator other than the world.
    pub fn new(
        runtime: &'a Runtime,
        factory: &mut BufferFactory<'a>,
        op: &'a Op,
        context: Context,
    ) -> Result<Self> {
        let (reference, case, me) =
            (factory.reference, factory.reference.case, runtime.me().index());
        let place = case.members.iter().position(|&member| member == me);
        let (rank, takes_part) = (place.unwrap_or(me), place.is_some() || case.members.is_empty());
        let is_inter = matches!(case.among, Among::TwoGroups(_));
        let comm = if takes_part && (is_inter || place.is_some()) {
            let peer = |rank| Peer(case.member(rank) as u32);
            let (own, other) = reference.groups(rank);
            let [own, other] = [own, other].map(|it| Group::from_peers(it.map(peer).collect()));
            runtime.world().sibling(context, own, is_inter.then_some(other))?
        } else {
            runtime.world().clone()
        };
        let calls = if takes_part { case.calls } else { 0 };
        let buffers = (0..calls).map(|call| factory.make(rank, call)).collect();
        let (persistent, started, active) = Default::default();
        Ok(Self { runtime, reference, rank, comm, op, buffers, persistent, started, active })
    }

    pub fn buffers(&self, call: usize) -> &Buffers<'a> {
        &self.buffers[call]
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
    pub fn advance(&mut self) -> Result<bool> {
        let (runtime, form) = (self.runtime, self.reference.case.form);
        let mut moved = false;
        while let Some(&(call, request)) = self.active.last()
            && runtime.state(request)? != State::Active
        {
            runtime.finish(request)?.result()?;
            if let Some((_, bound)) = &self.persistent {
                self.buffers[call].copy_from(bound);
                bound.protect(Access::None, Access::None);
            }
            self.buffers[call].protect(Access::None, Access::None);
            self.active.pop();
            moved = true;
        }
        while self.started < self.buffers.len()
            && (self.active.is_empty() || form == Form::Nonblocking)
        {
            let request = self.start(form)?;
            self.active.push((self.started, request));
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

    fn start(&mut self, form: Form) -> Result<Request> {
        let next = &self.buffers[self.started];
        if form != Form::Persistent {
            next.protect(Access::ReadOnly, Access::ReadWrite);
        }
        // SAFETY: the program frees no buffers before all its calls have ended.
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
        bound.protect(Access::ReadWrite, Access::ReadWrite);
        bound.copy_from(next);
        bound.protect(Access::ReadOnly, Access::ReadWrite);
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
        let lists = Default::default();
        // SAFETY: the same contract.
        let (send, receive) = unsafe { self.arguments(buffers, &lists) }?;
        let root = self.reference.root(self.rank);
        let neighbors = case.is_neighborhood().then(|| self.reference.neighbors(self.rank));
        let collective = Collective {
            op: case.reduces().then_some(self.op),
            neighbors: neighbors.as_ref().map(|(sources, targets)| (&sources[..], &targets[..])),
            ..Collective::new(case.operation, send, receive).rooted(root)
        };
        how(&self.comm, &collective)
    }

    /// The sending and the receiving side of a call.
    ///
    /// # Safety
    /// `buffers` outlive the runtime's use of them.
    unsafe fn arguments<'l>(
        &self,
        buffers: &Buffers<'a>,
        lists: &'l [Lists<'a>; 2],
    ) -> Result<(Arg<'l>, Arg<'l>)> {
        use Operation as O;
        let case = self.reference.case;
        // SAFETY: by the contract above; each count below is that of blocks of the memory.
        let data = |memory: &Memory<'a>, block, items| unsafe { memory.data(block, items) };
        let side = |memory: &Option<Memory<'a>>,
                    has_blocks: bool,
                    lists: &'l Lists<'a>|
         -> Result<Arg<'l>> {
            let Some(memory) = memory else {
                let is_resolved = buffers.in_place && case.operation != O::BCAST;
                return Ok(if is_resolved { Arg::InPlace } else { Arg::Absent });
            };
            let block = |index| data(memory, index, memory.items(index));
            let counts = (0..memory.blocks()).map(|index| memory.items(index));
            Ok(match (has_blocks, case.has_counts()) {
                (false, _) => Arg::One(block(0)?),
                (true, false) => Arg::Equal(block(0)?),
                (true, true) if case.reduces() => Arg::Cut(
                    data(memory, 0, counts.clone().sum())?,
                    lists.counts.get_or_init(|| counts.collect()),
                ),
                (true, true) => {
                    let blocks = (0..memory.blocks()).map(block).collect::<Result<_>>()?;
                    Arg::Listed(lists.blocks.get_or_init(|| blocks))
                }
            })
        };
        let name = case.operation.name();
        let sends_blocks = name.contains("scatter") || name.contains("alltoall");
        let receives_blocks = name.contains("gather") || name.contains("alltoall");
        match &buffers.receive {
            // The result of a reduce-scatter in place replaces the start of its input.
            Some(memory) if buffers.in_place && case.reduces() && sends_blocks => {
                let own = data(memory, 0, memory.items(self.rank))?;
                Ok((side(&buffers.receive, true, &lists[0])?, Arg::One(own)))
            }
            _ => Ok((
                side(&buffers.send, sends_blocks, &lists[0])?,
                side(&buffers.receive, receives_blocks, &lists[1])?,
            )),
        }
    }
}

impl Programs for Vec<Program<'_>> {
    fn advance(&mut self, rank: usize) -> Result<bool> {
        self[rank].advance()
    }

    fn is_done(&self, rank: usize) -> bool {
        self[rank].is_done()
    }
}

/// What the arguments of a `v` form borrow.
#[derive(Default)]
struct Lists<'a> {
    blocks: OnceCell<Vec<Data<'a>>>,
    counts: OnceCell<Vec<usize>>,
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // After a failure the runtime may still point into the buffers.
        if !self.is_done() {
            std::mem::forget((std::mem::take(&mut self.buffers), self.persistent.take()));
        }
    }
}

/// The operation of the factory's case.
pub(crate) fn operation(factory: &BufferFactory<'_>) -> Op {
    let (case, shape) = (factory.reference.case, factory.common_shape());
    let arithmetic = if case.reduces() { case.arithmetic } else { Arithmetic::Sum };
    if let Some(op) = arithmetic.builtin() {
        return Op::Builtin(op);
    }
    let (runs, extent) = (shape.runs.clone(), shape.extent);
    let function = move |input: *mut u8, inout: *mut u8, items: usize, _: &Type| {
        let words = runs.iter().flat_map(|run| run.clone().step_by(size_of::<u32>()));
        for at in (0..items).flat_map(|item| words.clone().map(move |at| item * extent + at)) {
            // SAFETY: the runtime passes `items` aligned items of this shape in each.
            unsafe {
                let (left, right) = (input.add(at).cast::<u32>(), inout.add(at).cast::<u32>());
                *right = arithmetic.on_words(*left, *right);
            }
        }
    };
    Op::User { function: Rc::new(function), commutative: arithmetic != Arithmetic::NonCommutative }
}
