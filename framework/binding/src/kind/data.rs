//! Buffers with their counts and datatypes.
//!
//! The functions that take them from an entry point are `unsafe`, because from then on the program's
//! word is trusted: the memory is as large, and lives as long, as the standard asks for that call.

use mortise_datatype::Predefined;
use mortise_runtime::coll::Arg;
pub(crate) use mortise_runtime::coll::Role;
use mortise_runtime::window::Target;
use mortise_runtime::{Data, Type};

use crate::constants::{MPI_DATATYPE_NULL, MPI_IN_PLACE};
use crate::{Class, Error, Pointer, Process, Result, Value};

/// Some items of a committed datatype in the program's memory.
pub struct Items {
    pub(crate) address: *mut u8,
    pub(crate) count: usize,
    pub(crate) bytes: usize,
    pub(crate) datatype: Type,
}

impl Items {
    #[inline(always)]
    pub(crate) fn data(&self) -> Data<'_> {
        // SAFETY: `Block::items` had these parts from `Data::new`.
        unsafe { Data::from_parts(self.address, self.bytes, &self.datatype) }
    }
}

/// A buffer, a count and a datatype that have not been looked at.
#[derive(Clone, Copy)]
pub struct Block {
    buffer: Value,
    count: Value,
    datatype: Value,
}

impl Block {
    #[inline(always)]
    pub(crate) fn is_in_place(self) -> bool {
        self.buffer.is(MPI_IN_PLACE)
    }

    #[inline(always)]
    pub(crate) fn items(self, mpi: &Process) -> Result<Items> {
        let count = super::count(mpi, self.count)?;
        let datatype = match mpi.types.find(self.datatype.number) {
            Some(datatype) => datatype,
            // Programs name no type for no data, and other libraries let them.
            None if count == 0 && self.datatype.is(MPI_DATATYPE_NULL) => {
                mpi.predefined_type(Predefined::Byte)
            }
            None => return Err(mpi.types.refuse(self.datatype)),
        };
        if self.is_in_place() {
            return Err(self.buffer.invalid(Class::BUFFER, "that is not allowed here"));
        }
        let address = super::address(mpi, self.buffer)?;
        // SAFETY: the program vouches for the memory; see the top of this file.
        match unsafe { Data::new(address, count, &datatype) }.map(|data| data.len()) {
            Ok(bytes) => Ok(Items { address, count, bytes, datatype }),
            Err(error) => Err(self.explain(error)),
        }
    }

    /// The runtime's complaint, under the names that this call has for its arguments.
    #[inline(always)]
    fn explain(self, error: Error) -> Error {
        match Class::of(&error) {
            Class::TYPE => {
                self.datatype.invalid(Class::TYPE, "MPI_Type_commit has not been called on it")
            }
            Class::COUNT => self.count.invalid(Class::COUNT, "so many items do not fit in memory"),
            _ => self.buffer.invalid(Class::BUFFER, "there are data to move"),
        }
    }

    /// The same buffer and datatype with another count.
    pub(crate) fn with_count(self, count: usize) -> Self {
        Self { count: Value { number: count as i64, ..self.count }, ..self }
    }
}

/// # Safety
/// See the top of this file.
#[inline(always)]
pub unsafe fn data(mpi: &Process, buffer: Value, count: Value, datatype: Value) -> Result<Items> {
    Block { buffer, count, datatype }.items(mpi)
}

/// Like [`data`], but the body is given the error, because other ranks may be waiting for it.
///
/// # Safety
/// See the top of this file.
pub unsafe fn tried_data(
    mpi: &Process,
    buffer: Value,
    count: Value,
    datatype: Value,
) -> Result<Result<Items>> {
    Ok(Block { buffer, count, datatype }.items(mpi))
}

/// The first partition of a buffer, and how many there are.
pub type Partitions = (Items, usize);

/// # Safety
/// See the top of this file.
pub unsafe fn partitions(
    mpi: &Process,
    buffer: Value,
    partitions: Value,
    count: Value,
    datatype: Value,
) -> Result<Partitions> {
    Ok((Block { buffer, count, datatype }.items(mpi)?, super::length(mpi, partitions)?))
}

/// The target of a one-sided call.
pub struct Remote {
    pub(crate) rank: i32,
    displacement: isize,
    count: usize,
    datatype: Type,
}

impl Remote {
    #[inline(always)]
    pub(crate) fn target(&self) -> Target<'_> {
        let Self { rank, displacement, count, ref datatype } = *self;
        Target { rank, displacement, count, ty: datatype }
    }
}

#[inline(always)]
pub fn target(
    mpi: &Process,
    rank: Value,
    displacement: Value,
    count: Value,
    datatype: Value,
) -> Result<Remote> {
    let (count, datatype) = (super::count(mpi, count)?, mpi.types.get(datatype)?);
    Ok(Remote {
        rank: rank.number as i32,
        displacement: displacement.number as isize,
        count,
        datatype,
    })
}

/// What a rank sends or receives in a collective, not yet looked at.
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
    pub(crate) fn require_apart(&self, other: &Self, rank: usize) -> Result<()> {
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

/// The arguments of a reduction, not yet looked at.
#[derive(Clone, Copy)]
pub struct Operands {
    pub(crate) send: Block,
    pub(crate) receive: Block,
    pub(crate) op: Value,
}

impl Operands {
    /// Refuses one buffer on both sides, where it holds data.
    #[inline(always)]
    pub(crate) fn require_apart(self) -> Result<()> {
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
/// See the top of this file.
pub unsafe fn operands_v(
    mpi: &Process,
    send: Value,
    receive: Value,
    counts: Pointer,
    datatype: Value,
    op: Value,
) -> Result<(Operands, Pointer)> {
    let count = Value::new(counts.abi, counts.set, 0, counts.name);
    // SAFETY: the same contract.
    Ok((unsafe { operands(mpi, send, receive, count, datatype, op) }?, counts))
}
