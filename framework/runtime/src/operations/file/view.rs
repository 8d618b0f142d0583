//! The one mapping between positions in a view and bytes of the file.

use std::ops::ControlFlow;

use mortise_abi::{Buffer, Class};
use mortise_datatype::Predefined;
use mortise_plugin::{Error, Result};

use super::Representation;
use crate::objects::Type;
use crate::progress::lock::RuntimeLock;

/// The part of a file that a rank sees. Positions in it count etypes.
pub struct View {
    pub displacement: u64,
    pub etype: Type,
    pub filetype: Type,
    pub representation: Representation,
    /// How many views the file has had before.
    pub(super) number: u64,
    /// The file type and the size of the etype as they are in the file.
    stored_filetype: Type,
    etype_size: u64,
}

impl View {
    /// The view that a file starts with.
    pub(super) fn bytes() -> Self {
        let byte = Type::predefined(Predefined::Byte);
        let [etype, filetype, stored_filetype] = [(); 3].map(|()| byte.clone());
        let representation = Representation::Native;
        Self {
            displacement: 0,
            etype,
            filetype,
            representation,
            number: 0,
            stored_filetype,
            etype_size: 1,
        }
    }

    pub(super) fn new(
        displacement: u64,
        etype: &Type,
        filetype: &Type,
        representation: Representation,
        number: u64,
        writable: bool,
        lock: &RuntimeLock,
    ) -> Result<Self> {
        etype.bytes_in(1).and(filetype.bytes_in(1))?;
        let etype_size = representation.lay_out(etype, lock)?.size() as u64;
        let stored_filetype = representation.lay_out(filetype, lock)?;
        let size = stored_filetype.size() as u64;
        if etype_size == 0 {
            return Err(Class::TYPE.error("etype holds no data"));
        }
        if !size.is_multiple_of(etype_size) {
            let fault = format!(
                "filetype has {size} bytes, which is no multiple of the etype's {etype_size}"
            );
            return Err(Class::TYPE.error(fault));
        }
        require_ascending(&stored_filetype, writable)?;
        let (etype, filetype) = (etype.clone(), filetype.clone());
        Ok(Self {
            displacement,
            etype,
            filetype,
            representation,
            number,
            stored_filetype,
            etype_size,
        })
    }

    /// How many etypes `bytes` of the file's data are.
    pub(super) fn etypes_in(&self, bytes: usize) -> Result<u64> {
        let etype_size = self.etype_size;
        let partial = || {
            format!(
                "the access has {bytes} bytes, which is no multiple of the etype's {etype_size}"
            )
        };
        let whole = (bytes as u64).is_multiple_of(etype_size).then(|| bytes as u64 / etype_size);
        whole.ok_or_else(|| Class::TYPE.error(partial()))
    }

    /// The file's bytes for `len` bytes of data from `position` on; none if the view is empty.
    pub(super) fn range(&self, position: u64, len: usize) -> Result<Buffer> {
        let len = if self.stored_filetype.size() == 0 { 0 } else { len };
        let start = self.stream_offset(position, len)?;
        let base = std::ptr::without_provenance_mut(self.displacement as usize);
        Ok(Buffer::with_layout(base, start + len, self.stored_filetype.layout()).slice(start, len))
    }

    /// The byte of the file at which the etype at `position` starts.
    pub fn byte_offset(&self, position: u64) -> Result<u64> {
        let displacement = self.stored_filetype.displacement_of(self.stream_offset(position, 0)?);
        Ok(self.displacement + displacement.unwrap_or(0) as u64)
    }

    /// The first position whose etype starts at or past the end of a file of `size` bytes.
    pub(super) fn end(&self, size: u64) -> u64 {
        let offset =
            self.stored_filetype.position_of(size.saturating_sub(self.displacement) as isize);
        (offset.unwrap_or(0) as u64).div_ceil(self.etype_size)
    }

    /// Where `position` lies in the file type's stream, if `len` bytes from there fit in a file.
    fn stream_offset(&self, position: u64, len: usize) -> Result<usize> {
        let start = u128::from(position) * u128::from(self.etype_size);
        let whole_filetypes = (start + len as u128) / self.stored_filetype.size().max(1) as u128;
        let last_filetype =
            whole_filetypes.saturating_mul(self.stored_filetype.extent().unsigned_abs() as u128);
        let reach = self.stored_filetype.true_lb().unsigned_abs()
            + self.stored_filetype.true_extent().unsigned_abs();
        let end =
            last_filetype.max(start).saturating_add(u128::from(self.displacement) + reach as u128);
        if end > i64::MAX as u128 { Err(too_far(position)) } else { Ok(start as usize) }
    }
}

/// Such a type is a valid datatype and only unfit for a file, so the error is one of I/O.
fn require_ascending(stored_filetype: &Type, writable: bool) -> Result<()> {
    let fault = if stored_filetype.size() > 0
        && (stored_filetype.true_lb() < 0 || stored_filetype.extent() < 0)
    {
        "filetype has a negative displacement or extent"
    } else if !stored_filetype.is_nondecreasing() && blocks_go_back(stored_filetype) {
        "the displacements in filetype decrease"
    } else if writable && !stored_filetype.is_item_monotonic() {
        "parts of filetype overlap, and the file is open for writing"
    } else {
        return Ok(());
    };
    Err(Class::IO.error(fault))
}

/// Whether a block of one item starts before the last. One that starts inside it only overlaps.
fn blocks_go_back(stored_filetype: &Type) -> bool {
    let (mut last, mut goes_back) = (isize::MIN, false);
    stored_filetype.blocks(0, stored_filetype.size(), |start, _| {
        (goes_back, last) = (start < last, start);
        if goes_back { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    goes_back
}

fn too_far(position: u64) -> Error {
    Class::ARG.error(format!("offset is {position}, which lies past the end of the largest file"))
}
