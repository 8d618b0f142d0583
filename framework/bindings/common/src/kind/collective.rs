//! The buffers of collectives, which are checked only on the ranks where they matter.
//!
//! Invariant: the entry point promises the memory that the standard asks of this rank, and no more. So a
//! body checks a side only in the [`Role`] that the rank has, and that bounds what is read of its arrays.

use std::mem::ManuallyDrop;

use mortise_runtime::coll::Arg;
pub(crate) use mortise_runtime::coll::Role;

use mortise_runtime::{Comm, Data, Type};
use smallvec::SmallVec;

use super::{Array, Block, Items};
use crate::constants::{MPI_BAND, MPI_IN_PLACE, MPI_INT, Set};
use crate::{Abi, Class, Pointer, Process, Result, Value};

/// What a rank sends or receives in a collective, not yet checked.
#[derive(Clone, Copy)]
pub enum Side {
    Equal(Block),
    /// Displacements count extents of the datatype.
    Varied {
        buffer: Value,
        counts: Pointer,
        displacements: Pointer,
        datatype: Value,
    },
    /// Displacements count bytes.
    Mixed {
        buffer: Value,
        counts: Pointer,
        displacements: Pointer,
        datatypes: Pointer,
    },
}

/// # Safety
/// See the top of this file.
#[inline(always)]
pub unsafe fn side(_: &Process, buffer: Value, count: Value, datatype: Value) -> Result<Side> {
    Ok(Side::Equal(Block { buffer, count, datatype }))
}

/// # Safety
/// See the top of this file.
#[inline(always)]
pub unsafe fn side_v(
    _: &Process,
    buffer: Value,
    counts: Pointer,
    displacements: Pointer,
    datatype: Value,
) -> Result<Side> {
    Ok(Side::Varied { buffer, counts, displacements, datatype })
}

/// # Safety
/// See the top of this file.
pub unsafe fn side_w(
    _: &Process,
    buffer: Value,
    counts: Pointer,
    displacements: Pointer,
    datatypes: Pointer,
) -> Result<Side> {
    Ok(Side::Mixed { buffer, counts, displacements, datatypes })
}

/// The datatypes of a side, which its [`Arg`] borrows. It is two words, which stay in registers.
#[derive(Default)]
pub(crate) struct Types {
    /// That of all its blocks.
    one: Option<Type>,
    each: Option<Listed>,
}

impl Types {
    #[inline(always)]
    fn one(ty: Type) -> Self {
        Self { one: Some(ty), each: None }
    }
}

#[expect(clippy::box_collection, reason = "it is to be one word")]
struct Listed(ManuallyDrop<Box<Vec<Type>>>);

/// As for a [`Type`], this keeps its owner's address from being taken.
impl Drop for Listed {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        drop(unsafe { ManuallyDrop::take(&mut self.0) });
    }
}

/// Room for the blocks of a `v` or `w` form.
pub(crate) type Blocks<'a> = SmallVec<[Data<'a>; 16]>;

impl Side {
    #[inline(always)]
    fn is_in_place(self) -> bool {
        let (Self::Equal(Block { buffer, .. })
        | Self::Varied { buffer, .. }
        | Self::Mixed { buffer, .. }) = self;
        buffer.is(MPI_IN_PLACE)
    }

    /// The one block of a side that cannot be in place, if it `matters` on this rank.
    #[inline(always)]
    pub(crate) fn items(self, mpi: &Process, matters: bool) -> Result<Option<Items>> {
        if matters { self.block(0, 0)?.items(mpi).map(Some) } else { Ok(None) }
    }

    #[inline(always)]
    pub(crate) fn types(&self, mpi: &Process, role: Role) -> Result<Types> {
        match (role, self) {
            (Role::Ignored | Role::Each(0), _) => Ok(Types::default()),
            _ if self.is_in_place() => Ok(Types::default()),
            (_, Self::Equal(block)) => block.datatype(mpi).map(Types::one),
            (_, Self::Varied { datatype, .. })
                if let Some(ty) = mpi.types.find(datatype.number) =>
            {
                Ok(Types::one(ty))
            }
            (Role::Single, _) => Ok(Types { one: None, each: Some(self.listed_types(mpi, 1)?) }),
            (Role::Each(ranks), _) => {
                Ok(Types { one: None, each: Some(self.listed_types(mpi, ranks)?) })
            }
        }
    }

    #[inline(never)]
    fn listed_types(self, mpi: &Process, ranks: usize) -> Result<Listed> {
        let mut each = Box::new(Vec::with_capacity(ranks));
        for rank in 0..ranks {
            each.push(self.block(rank, 0)?.datatype(mpi)?);
        }
        Ok(Listed(ManuallyDrop::new(each)))
    }

    /// Checks it. `types` are its own, in the same role.
    #[inline(always)]
    pub(crate) fn arg<'t, 'b>(
        &self,
        mpi: &Process,
        role: Role,
        types: &'t Types,
        blocks: &'b mut Blocks<'t>,
    ) -> Result<Arg<'b>> {
        Ok(match (role, self, &types.one) {
            (Role::Ignored, ..) => Arg::Absent,
            _ if self.is_in_place() => Arg::InPlace,
            (Role::Single, Self::Equal(block), Some(ty)) => Arg::One(block.data(mpi, ty)?),
            (Role::Each(_), Self::Equal(block), Some(ty)) => Arg::Equal(block.data(mpi, ty)?),
            (_, Self::Equal(_), None) => Arg::Listed(&[]),
            (Role::Single, ..) => Arg::One(self.list(mpi, 1, types, blocks)?[0]),
            (Role::Each(ranks), ..) => Arg::Listed(self.list(mpi, ranks, types, blocks)?),
        })
    }

    #[inline(always)]
    fn list<'t, 'b>(
        &self,
        mpi: &Process,
        ranks: usize,
        types: &'t Types,
        blocks: &'b mut Blocks<'t>,
    ) -> Result<&'b [Data<'t>]> {
        if let (Self::Varied { buffer, counts, displacements, .. }, Some(ty)) = (self, &types.one)
            && !(counts.address.is_null() || displacements.address.is_null())
        {
            // It leaves a block that is wrong to `list_rest`, which knows the arguments' names.
            let extent = ty.extent() as i64;
            for rank in 0..ranks {
                // SAFETY: the program gives an element and a block for each rank; see the top of this file.
                let data = unsafe {
                    let offset = displacements.plain(rank).wrapping_mul(extent);
                    let address = buffer.number.wrapping_add(offset) as usize;
                    let Ok(count) = usize::try_from(counts.plain(rank)) else { break };
                    Data::new(std::ptr::with_exposed_provenance_mut(address), count, ty)
                };
                let Ok(data) = data else { break };
                blocks.push(data);
            }
        }
        if blocks.len() < ranks {
            self.list_rest(mpi, ranks, types, blocks)?;
        }
        Ok(blocks)
    }

    #[inline(never)]
    fn list_rest<'t>(
        self,
        mpi: &Process,
        ranks: usize,
        types: &'t Types,
        blocks: &mut Blocks<'t>,
    ) -> Result<()> {
        for rank in blocks.len()..ranks {
            let ty = types.each.as_ref().map(|all| &all.0[rank]).or(types.one.as_ref());
            let ty = ty.expect("a side with blocks has types");
            blocks.push(self.block(rank, ty.extent())?.data(mpi, ty)?);
        }
        Ok(())
    }

    #[inline(always)]
    fn block(&self, index: usize, extent: isize) -> Result<Block> {
        // SAFETY: the program gives an element for each rank of the role; see the top of this file.
        let element = |array: Pointer| unsafe { element(array, index) };
        let (buffer, counts, displacements, datatype, unit) = match *self {
            Self::Equal(block) => return Ok(block),
            Self::Varied { buffer, counts, displacements, datatype } => {
                (buffer, counts, displacements, datatype, extent as i64)
            }
            Self::Mixed { buffer, counts, displacements, datatypes } => {
                (buffer, counts, displacements, element(datatypes)?, 1)
            }
        };
        let count = element(counts)?;
        let offset =
            if count.is(0) { 0 } else { element(displacements)?.number.wrapping_mul(unit) };
        let buffer = Value { number: buffer.number.wrapping_add(offset), ..buffer };
        Ok(Block { buffer, count, datatype })
    }
}

/// # Safety
/// `array` is null, or has that element.
#[inline(always)]
unsafe fn element(array: Pointer, index: usize) -> Result<Value> {
    // SAFETY: the same contract.
    Ok(unsafe { array.required()?.element(index) })
}

/// The address of the block for `rank`, and a block of its shape.
#[inline(always)]
pub(crate) fn block_of(side: Arg<'_>, rank: usize) -> Option<(*mut u8, Data<'_>)> {
    match side {
        Arg::Absent | Arg::InPlace | Arg::Cut(..) => None,
        Arg::One(data) => Some((data.base(), data)),
        Arg::Listed(blocks) => blocks.get(rank).map(|data| (data.base(), *data)),
        Arg::Equal(data) => {
            let (len, size, extent) = (data.len(), data.ty().size(), data.ty().extent());
            let stride = match extent == size as isize {
                true => len as isize,
                false => (len.checked_div(size)? as isize).wrapping_mul(extent),
            };
            Some((data.base().wrapping_offset(stride.wrapping_mul(rank as isize)), data))
        }
    }
}

/// Whether this rank's own block, number `rank`, would be copied onto itself. Most ABIs refuse that.
#[inline(always)]
pub(crate) fn is_alias(
    mpi: &Process,
    send: Arg<'_>,
    receive: Arg<'_>,
    rank: usize,
) -> Result<bool> {
    match (block_of(send, rank), block_of(receive, rank)) {
        (Some((from, sent)), Some((to, received)))
            if from == to && !sent.is_empty() && sent.ty().is(received.ty()) =>
        {
            if mpi.dialect().takes_aliases {
                return Ok(true);
            }
            let error = Class::BUFFER.error("sendbuf is this rank's own block of recvbuf");
            Err(error.help("pass MPI_IN_PLACE for one of them"))
        }
        _ => Ok(false),
    }
}

/// The two sides of such a call, with `MPI_IN_PLACE` for one if that means the same.
#[cold]
pub(crate) fn in_place<'a>(send: Arg<'a>, receive: Arg<'a>, comm: &Comm) -> (Arg<'a>, Arg<'a>) {
    let memory = |side, rank: u32| {
        let block = block_of(side, rank as usize).filter(|(_, data)| !data.is_empty());
        block.map(|(address, data)| (address, data.len()))
    };
    let coincide = |rank| memory(send, rank) == memory(receive, rank);
    match (send, receive) {
        (Arg::One(_), _) if coincide(comm.rank()) => (Arg::InPlace, receive),
        (_, Arg::One(_)) if coincide(comm.rank()) => (send, Arg::InPlace),
        _ if (0..comm.size()).all(coincide) => (Arg::InPlace, receive),
        _ => (send, receive),
    }
}

/// The arguments of a reduction, not yet checked.
#[derive(Clone, Copy)]
pub struct Operands {
    pub(crate) send: Block,
    pub(crate) receive: Block,
    pub(crate) op: Value,
}

impl Operands {
    /// Whether one buffer is on both sides, where it holds data. Most ABIs refuse that.
    #[inline(always)]
    pub(crate) fn is_alias(self, mpi: &Process) -> Result<bool> {
        let (send, receive) = (self.send.buffer, self.receive.buffer);
        if send.number == receive.number && !send.is(0) && !self.send.count.is(0) {
            if mpi.dialect().takes_aliases {
                return Ok(true);
            }
            let error = receive.invalid(Class::BUFFER, "that is the other buffer too");
            return Err(error.help("to reduce in place, send from MPI_IN_PLACE"));
        }
        Ok(false)
    }
}

/// # Safety
/// See the top of this file.
#[inline(always)]
pub unsafe fn operands(
    _: &Process,
    abi: &Abi,
    send: Value,
    receive: Value,
    count: Value,
    datatype: Value,
    op: Value,
) -> Result<Operands> {
    let datatype =
        Value { number: abi.dialect.operand_type(datatype.number, op.number), ..datatype };
    let block = |buffer| Block { buffer, count, datatype };
    Ok(Operands { send: block(send), receive: block(receive), op })
}

/// The operands of `MPI_Reduce_scatter` with counts of zero, and the array of its real counts.
///
/// # Safety
/// See the top of this file. `counts` is null or has `ranks` elements.
#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub unsafe fn operands_v(
    mpi: &Process,
    abi: &Abi,
    send: Value,
    receive: Value,
    counts: Pointer,
    datatype: Value,
    op: Value,
    ranks: usize,
) -> Result<(Operands, Array)> {
    let count = Value::new(counts.abi, counts.set, 0, counts.name);
    // SAFETY: the same contract.
    unsafe {
        Ok((
            operands(mpi, abi, send, receive, count, datatype, op)?,
            super::array(mpi, counts, ranks)?,
        ))
    }
}

/// The operands that leave in `flag` the bitwise and of all ranks' flags.
///
/// # Safety
/// `flag` is null, or an `int` that stays writable until the operation ends.
pub unsafe fn agreed(_: &Process, flag: Pointer) -> Result<Operands> {
    let value = |set, number| Value { number, name: flag.name, set, index: None };
    let (count, datatype) = (value(Set::Plain, 1), value(Set::Datatype, MPI_INT.into()));
    let block = |address| Block { buffer: value(Set::Buffer, address), count, datatype };
    let receive = block(flag.required()?.address.expose_provenance() as i64);
    Ok(Operands { send: block(MPI_IN_PLACE.into()), receive, op: value(Set::Op, MPI_BAND.into()) })
}
