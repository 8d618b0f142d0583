//! The buffers of collectives, which are checked only on the ranks where they matter.
//!
//! Invariant: the entry point promises the memory that the standard asks of this rank, and no more. So a
//! body checks a side only in the [`Role`] that the rank has, and that bounds what is read of its arrays.

use mortise_runtime::coll::Arg;
pub(crate) use mortise_runtime::coll::Role;

use super::{Array, Block, Items};
use crate::constants::MPI_IN_PLACE;
use crate::{Class, Error, Pointer, Process, Result, Value};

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
pub unsafe fn side(_: &Process, buffer: Value, count: Value, datatype: Value) -> Result<Side> {
    Ok(Side::Equal(Block { buffer, count, datatype }))
}

/// # Safety
/// See the top of this file.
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

/// A side that has been checked. It keeps the datatypes that an [`Arg`] borrows.
pub(crate) enum Checked {
    Absent,
    InPlace,
    One(Items),
    Equal(Items),
    Listed(Vec<Items>),
}

impl Side {
    pub(crate) fn check(self, mpi: &Process, role: Role) -> Result<Checked> {
        let (Self::Equal(Block { buffer, .. })
        | Self::Varied { buffer, .. }
        | Self::Mixed { buffer, .. }) = self;
        Ok(match (role, self) {
            (Role::Ignored, _) => Checked::Absent,
            _ if buffer.is(MPI_IN_PLACE) => Checked::InPlace,
            (Role::Single, _) => Checked::One(self.block(mpi, 0)?.items(mpi)?),
            (Role::Each(0), _) => Checked::Listed(Vec::new()),
            (Role::Each(_), Self::Equal(block)) => Checked::Equal(block.items(mpi)?),
            (Role::Each(ranks), _) => {
                let blocks = (0..ranks).map(|rank| self.block(mpi, rank)?.items(mpi));
                Checked::Listed(blocks.collect::<Result<_>>()?)
            }
        })
    }

    fn block(self, mpi: &Process, index: usize) -> Result<Block> {
        // SAFETY: the program gives an element for each rank of the role; see the top of this file.
        let element = |array: Pointer| Ok::<_, Error>(unsafe { array.required()?.element(index) });
        let (buffer, counts, displacements, datatype, unit) = match self {
            Self::Equal(block) => return Ok(block),
            Self::Varied { buffer, counts, displacements, datatype } => {
                let extent = mpi.types.find(datatype.number).map_or(0, |found| found.extent());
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

impl Checked {
    /// Refuses to copy this rank's own block, number `rank`, onto itself.
    #[inline(always)]
    pub(crate) fn require_no_alias(&self, other: &Self, rank: usize) -> Result<()> {
        match (self.block(rank), other.block(rank)) {
            (Some((from, sent)), Some((to, received)))
                if from == to && sent.bytes > 0 && sent.datatype.is(&received.datatype) =>
            {
                let error = Class::BUFFER.error("sendbuf is this rank's own block of recvbuf");
                Err(error.help("pass MPI_IN_PLACE for one of them"))
            }
            _ => Ok(()),
        }
    }

    /// The address of the block for `rank`, and its shape.
    #[inline(always)]
    fn block(&self, rank: usize) -> Option<(*mut u8, &Items)> {
        match self {
            Self::Absent | Self::InPlace => None,
            Self::One(items) => Some((items.address, items)),
            Self::Listed(blocks) => blocks.get(rank).map(|items| (items.address, items)),
            Self::Equal(items) => {
                let before = rank.wrapping_mul(items.count) as isize;
                Some((
                    items.address.wrapping_offset(before.wrapping_mul(items.datatype.extent())),
                    items,
                ))
            }
        }
    }

    #[inline(always)]
    pub(crate) fn arg(&self) -> Arg<'_> {
        match self {
            Self::Absent => Arg::Absent,
            Self::InPlace => Arg::InPlace,
            Self::One(items) => Arg::One(items.data()),
            Self::Equal(items) => Arg::Equal(items.data()),
            Self::Listed(blocks) => Arg::Listed(blocks.iter().map(Items::data).collect()),
        }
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
    /// Refuses one buffer on both sides, where it holds data.
    #[inline(always)]
    pub(crate) fn require_no_alias(self) -> Result<()> {
        let (send, receive) = (self.send.buffer, self.receive.buffer);
        if send.number == receive.number && !send.is(0) && !self.send.count.is(0) {
            let error = receive.invalid(Class::BUFFER, "that is the other buffer too");
            return Err(error.help("to reduce in place, send from MPI_IN_PLACE"));
        }
        Ok(())
    }
}

/// # Safety
/// See the top of this file.
#[inline(always)]
pub unsafe fn operands(
    _: &Process,
    send: Value,
    receive: Value,
    count: Value,
    datatype: Value,
    op: Value,
) -> Result<Operands> {
    let block = |buffer| Block { buffer, count, datatype };
    Ok(Operands { send: block(send), receive: block(receive), op })
}

/// The operands of `MPI_Reduce_scatter` with counts of zero, and the array of its real counts.
///
/// # Safety
/// See the top of this file. `counts` is null or has `ranks` elements.
pub unsafe fn operands_v(
    mpi: &Process,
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
        Ok((operands(mpi, send, receive, count, datatype, op)?, super::array(mpi, counts, ranks)?))
    }
}
