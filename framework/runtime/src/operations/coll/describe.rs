//! Turns a collective's arguments into the descriptor that components see.

use mortise_abi::coll::{Call, Form, Neighbor, Operation, Side};
use mortise_abi::{Buffer, Class};
use mortise_plugin::{Error, Result};

use super::{Arg, Collective};
use crate::objects::{Data, Type};
use crate::progress::task::Task;

impl Collective<'_> {
    /// Writes the descriptor into `task`, which has not been launched, and has it keep all that
    /// the descriptor points to.
    #[inline(always)]
    pub(super) fn describe(&self, task: &Task, form: Form) -> Result<()> {
        use Operation as O;
        let team = task.team();
        let (rank, targets) = (team.rank as usize, team.targets().len());
        let scatters = matches!(self.operation, O::REDUCE_SCATTER | O::REDUCE_SCATTER_BLOCK);
        let (to, from) = match self.neighbors {
            Some((sources, destinations)) => (destinations.len(), sources.len()),
            None if scatters => (team.shape.size as usize, targets),
            None => (targets, targets),
        };
        // SAFETY: the task has no routine yet.
        let call = unsafe { task.call_mut() };
        call.reset(self.operation, self.root);
        self.send.describe(&mut call.send, to, task)?;
        self.receive.describe(&mut call.receive, from, task)?;
        if team.watched {
            self.send.sign(&mut call.send, task)?;
            self.receive.sign(&mut call.receive, task)?;
        }
        self.send.keep_layouts(task, form);
        self.receive.keep_layouts(task, form);

        if matches!(self.send, Arg::InPlace) || matches!(self.receive, Arg::InPlace) {
            resolve_in_place(
                call,
                matches!(self.send, Arg::InPlace),
                rank,
                team.shape.remote_size > 0,
            )?;
        } else if scatters {
            call.in_place = self.send.base() == self.receive.base();
        }
        if self.operation == O::EXSCAN && rank == 0 {
            call.receive = Side::ABSENT;
        }
        if let (Some(op), Some(data)) = (self.op, self.send.first().or(self.receive.first())) {
            call.reduction = op.bind(&team.engine, data.ty(), |bound| task.keep(bound))?;
        }
        if let Some((sources, destinations)) = self.neighbors {
            call.set_neighbors(kept_neighbors(sources, destinations, task)?, sources.len());
        }
        Ok(())
    }
}

/// Points the side that `MPI_IN_PLACE` stood for, which is the sending one if `sends`, into the other.
#[inline]
fn resolve_in_place(call: &mut Call, sends: bool, rank: usize, inter: bool) -> Result<()> {
    use Operation as O;
    let other = if sends { call.receive } else { call.send };
    let usable = !inter && other.is_present();
    match call.operation {
        O::GATHER | O::GATHERV | O::ALLGATHER | O::ALLGATHERV if usable && sends => {
            call.send = Side::single(other.block(rank));
        }
        O::SCATTER | O::SCATTERV if usable && !sends => {
            call.receive = Side::single(other.block(rank));
        }
        O::ALLTOALL | O::ALLTOALLV | O::ALLTOALLW if usable && sends => call.send = other,
        O::REDUCE | O::ALLREDUCE | O::SCAN | O::EXSCAN if usable && sends => call.send = other,
        _ => return Err(misplaced(if sends { "sendbuf" } else { "recvbuf" })),
    }
    call.in_place = true;
    Ok(())
}

/// Only parts of an `Arg` go to calls that are not inlined, so that none needs a place in memory.
impl<'a> Arg<'a> {
    #[inline(always)]
    fn first(self) -> Option<Data<'a>> {
        match self {
            Self::Absent | Self::InPlace => None,
            Self::One(data) | Self::Equal(data) | Self::Cut(data, _) => Some(data),
            Self::Listed(blocks) => blocks.first().copied(),
        }
    }

    #[inline(always)]
    fn base(self) -> Option<*mut u8> {
        self.first().map(|data| data.base())
    }

    #[inline(always)]
    fn describe<'t>(self, side: &mut Side<'t>, blocks: usize, task: &'t Task) -> Result<()> {
        match self {
            Self::Absent | Self::InPlace => *side = Side::ABSENT,
            Self::One(data) => *side = Side::single(data.buffer()),
            Self::Equal(data) => *side = Side::equal(data.repeated(blocks)?, blocks, data.len()),
            Self::Listed(list) => *side = Side::listed(buffers(list, blocks, task)?),
            Self::Cut(data, counts) => {
                let whole = data.buffer();
                *side = Side::cut(whole, parts(whole, data.ty().item_len(), counts, blocks, task)?);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn sign<'t>(self, side: &mut Side<'t>, task: &'t Task) -> Result<()> {
        match self {
            Self::Absent | Self::InPlace => Ok(()),
            Self::One(data) | Self::Equal(data) => {
                side.sign(std::slice::from_ref(task.keep_one(data.ty().signature_of(data.len()))?));
                Ok(())
            }
            Self::Listed(list) => sign_listed(side, &|index| list[index].ty().clone(), task),
            Self::Cut(data, _) => {
                let ty = data.ty().clone();
                sign_listed(side, &move |_| ty.clone(), task)
            }
        }
    }

    /// Another thread may free a type even during a blocking call.
    #[inline(always)]
    fn keep_layouts(self, task: &Task, form: Form) {
        #[inline(always)]
        fn keep(ty: &Type, task: &Task, form: Form) {
            if !ty.is_contiguous()
                && (form != Form::Blocking || task.team().engine.lock.is_shared())
            {
                task.keep_layout(ty.layout());
            }
        }
        match self {
            Self::Absent | Self::InPlace => {}
            Self::One(data) | Self::Equal(data) | Self::Cut(data, _) => keep(data.ty(), task, form),
            Self::Listed(list) => {
                for data in list {
                    keep(data.ty(), task, form);
                }
            }
        }
    }
}

#[inline(never)]
fn kept_neighbors<'t>(
    sources: &[Neighbor],
    destinations: &[Neighbor],
    task: &'t Task,
) -> Result<&'t [Neighbor]> {
    let at =
        |index: usize| *sources.get(index).unwrap_or_else(|| &destinations[index - sources.len()]);
    task.keep_list((0..sources.len() + destinations.len()).map(at))
}

#[inline(never)]
fn buffers<'t>(list: &[Data<'_>], blocks: usize, task: &'t Task) -> Result<&'t [Buffer]> {
    require_count(list.len(), blocks)?;
    task.keep_list(list.iter().map(Data::buffer))
}

#[inline(never)]
fn parts<'t>(
    whole: Buffer,
    item: usize,
    counts: &[usize],
    blocks: usize,
    task: &'t Task,
) -> Result<&'t [Buffer]> {
    require_count(counts.len(), blocks)?;
    let mut start = 0;
    task.keep_list(counts.iter().map(|count| {
        start += count * item;
        whole.slice(start - count * item, count * item)
    }))
}

#[inline(always)]
fn require_count(given: usize, blocks: usize) -> Result<()> {
    #[cold]
    fn wrong(given: usize, blocks: usize) -> Error {
        Class::ARG.error(format!("{given} blocks were given for {blocks}"))
    }
    if given == blocks { Ok(()) } else { Err(wrong(given, blocks)) }
}

#[inline(never)]
fn sign_listed<'t>(side: &mut Side<'t>, ty: &dyn Fn(usize) -> Type, task: &'t Task) -> Result<()> {
    let of_block = |index| ty(index).signature_of(side.block(index).len());
    side.sign(task.keep_list((0..side.count()).map(of_block))?);
    Ok(())
}

#[cold]
fn misplaced(argument: &str) -> Error {
    Class::BUFFER.error(format!("{argument} is MPI_IN_PLACE, which is not allowed here"))
}
