//! Datatypes as MPI objects, and the data that a call names with one.

use std::cell::Cell;
use std::ops::{ControlFlow, Deref};
use std::rc::Rc;

use mortise_abi::{Buffer, Class, Layout, LayoutRef, Reduction, Run};
use mortise_datatype::{Datatype, Predefined};
use mortise_op::Builtin;
use mortise_plugin::{Error, Result};

use crate::op::predefined_reduction;
use crate::{Annotated, Annotations, ObjectKind};

/// A datatype as a program holds it. Clones are the same object.
#[derive(Clone)]
pub struct Type(Rc<TypeState>);

struct TypeState {
    size: usize,
    /// Where the data start, if any number of items are one run of bytes.
    solid: Option<isize>,
    committed: Cell<bool>,
    datatype: Datatype,
    layout: LayoutRef,
    /// The last predefined operation on it, and its kernel.
    last_op: Cell<Option<Builtin>>,
    last_reduction: Cell<Reduction>,
    large: Cell<bool>,
    annotations: Annotations,
}

impl Type {
    /// A derived type, not yet committed.
    pub fn new(datatype: Datatype) -> Self {
        Self(Rc::new(TypeState {
            size: datatype.size(),
            solid: datatype.solid_offset(2),
            committed: Cell::new(false),
            last_op: Cell::new(None),
            last_reduction: Cell::new(Reduction::NONE),
            layout: LayoutRef::new(TypeLayout(datatype.clone())),
            datatype,
            large: Cell::new(false),
            annotations: Annotations::default(),
        }))
    }

    /// A predefined type.
    pub fn predefined(element: Predefined) -> Self {
        let ty = Self::new(Datatype::predefined(element));
        // Of two synonyms, a type is named after the one that the standard lists first.
        ty.annotations().set_name(match element.name() {
            "MPI_LONG_LONG" => "MPI_LONG_LONG_INT",
            "MPI_C_FLOAT_COMPLEX" => "MPI_C_COMPLEX",
            name => name,
        });
        ty.committed()
    }

    /// Makes it usable in communication.
    pub fn commit(&self) {
        self.0.committed.set(true);
    }

    /// The same type, committed.
    #[must_use]
    pub fn committed(self) -> Self {
        self.commit();
        self
    }

    /// Whether it is usable in communication.
    #[inline]
    pub fn is_committed(&self) -> bool {
        self.0.committed.get()
    }

    /// The bytes of `count` items, which must be fit for communication.
    #[inline(always)]
    pub(crate) fn bytes_in(&self, count: usize) -> Result<usize> {
        if !self.is_committed() {
            let error = Class::TYPE.error("the datatype is not committed");
            return Err(error.help("call MPI_Type_commit on it first"));
        }
        let len = count.checked_mul(self.0.size).filter(|len| *len as isize >= 0);
        len.ok_or_else(|| too_large(count, self.0.size))
    }

    /// Whether a large-count constructor made it, which changes how it is decoded.
    pub fn is_large(&self) -> bool {
        self.0.large.get()
    }

    /// See [`Type::is_large`].
    pub fn set_large(&self, large: bool) {
        self.0.large.set(large);
    }

    /// Whether both are the same object.
    #[inline(always)]
    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    /// The type as components see it.
    pub fn layout(&self) -> &LayoutRef {
        &self.0.layout
    }

    /// Where the data start, if any number of items are one run of bytes.
    #[inline(always)]
    pub(crate) fn solid_start(&self) -> Option<isize> {
        self.0.solid
    }

    /// `op` on its elements; `None` if they are of several types.
    #[inline(always)]
    pub(crate) fn reduction(&self, op: Builtin) -> Result<Option<Reduction>> {
        Ok(self.prepare_reduction(op)?.then(|| self.last_reduction()))
    }

    /// Makes `op` the [`Type::last_reduction`], unless its elements are of several types.
    #[inline(always)]
    pub(crate) fn prepare_reduction(&self, op: Builtin) -> Result<bool> {
        Ok(self.is_prepared_for(op) || self.learn_reduction(op)?)
    }

    #[inline(always)]
    pub(crate) fn is_prepared_for(&self, op: Builtin) -> bool {
        self.0.last_op.get() == Some(op)
    }

    /// Apart from its check, because a copy through a `Result` is taken to pieces.
    #[inline(always)]
    pub(crate) fn last_reduction(&self) -> Reduction {
        self.0.last_reduction.get()
    }

    #[inline(never)]
    fn learn_reduction(&self, op: Builtin) -> Result<bool> {
        let Some(element) = self.uniform() else { return Ok(false) };
        self.0.last_reduction.set(predefined_reduction(op, element)?);
        self.0.last_op.set(Some(op));
        Ok(true)
    }

    /// Whether its buffers never need its layout.
    #[inline]
    pub(crate) fn is_solid(&self) -> bool {
        self.0.solid.is_some()
    }

    /// The first `len` bytes of the items at `base`. The type must outlive the result.
    #[inline(always)]
    pub(crate) fn buffer(&self, base: *mut u8, len: usize) -> Buffer {
        match self.0.solid.or_else(|| self.single_item_start(len)) {
            Some(offset) => Buffer::contiguous(base.wrapping_offset(offset), len),
            None => Buffer::with_layout(base, len, &self.0.layout),
        }
    }

    #[cold]
    fn single_item_start(&self, len: usize) -> Option<isize> {
        (len <= self.0.size).then(|| self.solid_offset(1))?
    }
}

impl Annotated for Type {
    const OBJECT_KIND: ObjectKind = ObjectKind::Type;

    fn annotations(&self) -> &Annotations {
        &self.0.annotations
    }
}

impl Deref for Type {
    type Target = Datatype;

    #[inline]
    fn deref(&self) -> &Datatype {
        &self.0.datatype
    }
}

/// Some items of a committed type in memory.
#[derive(Clone, Copy)]
pub struct Data<'a> {
    base: *mut u8,
    len: usize,
    ty: &'a Type,
}

impl<'a> Data<'a> {
    /// `count` items at `base`, which may be null (`MPI_BOTTOM`) if the type holds addresses.
    ///
    /// # Safety
    /// The items stay alive and unaliased by references until every operation given this data has
    /// ended, and are writable where they are received into. Where they stand for equal blocks,
    /// that holds for every block.
    #[inline]
    pub unsafe fn new(base: *mut u8, count: usize, ty: &'a Type) -> Result<Self> {
        match count.checked_mul(ty.0.size) {
            Some(len) if ty.is_committed() && len as isize >= 0 && !base.is_null() => {
                Ok(Self { base, len, ty })
            }
            _ => Self::unusual(base, count, ty),
        }
    }

    /// No items.
    pub fn empty(ty: &'a Type) -> Self {
        Self { base: std::ptr::dangling_mut(), len: 0, ty }
    }

    /// The data that has this base, length and type.
    ///
    /// # Safety
    /// They are those of a result of [`Data::new`], whose contract still holds.
    #[inline]
    pub unsafe fn from_parts(base: *mut u8, len: usize, ty: &'a Type) -> Self {
        Self { base, len, ty }
    }

    #[cold]
    fn unusual(base: *mut u8, count: usize, ty: &'a Type) -> Result<Self> {
        let len = ty.bytes_in(count)?;
        if len > 0 && ty.true_lb() == 0 {
            return Err(Class::BUFFER.error(format!("the buffer is NULL, but count is {count}")));
        }
        Ok(Self { base, len, ty })
    }

    /// Bytes of data.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether `count` items of its type have as many bytes.
    #[inline(always)]
    pub(crate) fn has_count(&self, count: usize) -> bool {
        count.checked_mul(self.ty.0.size) == Some(self.len)
    }

    /// The address of item 0.
    #[inline]
    pub fn base(&self) -> *mut u8 {
        self.base
    }

    /// The type of its items.
    #[inline]
    pub fn ty(&self) -> &'a Type {
        self.ty
    }

    /// The data as components see it. It is valid while the type lives.
    #[inline(always)]
    pub fn buffer(&self) -> Buffer {
        self.ty.buffer(self.base, self.len)
    }

    /// This data and as many more blocks like it as make `blocks`.
    pub(crate) fn repeated(&self, blocks: usize) -> Result<Buffer> {
        let len = self.len.checked_mul(blocks).ok_or_else(|| too_large(blocks, self.len))?;
        Ok(self.ty.buffer(self.base, len))
    }
}

/// A copy of `buffer` without its gaps.
///
/// # Safety
/// The buffer is alive.
pub(crate) unsafe fn packed(buffer: &Buffer) -> Result<Vec<u8>> {
    let mut bytes = Vec::<u8>::new();
    bytes.try_reserve_exact(buffer.len()).map_err(|_| no_memory(buffer.len()))?;
    // SAFETY: the read fills the room that was just reserved.
    unsafe {
        buffer.read(0, bytes.as_mut_ptr(), buffer.len());
        bytes.set_len(buffer.len());
    }
    Ok(bytes)
}

fn too_large(count: usize, size: usize) -> Error {
    Class::COUNT.error(format!("count is {count}, and that many of {size} bytes overflow"))
}

#[cold]
pub(crate) fn no_memory(len: usize) -> Error {
    Class::no_memory(format!("cannot allocate {len} bytes"))
}

/// The datatype engine behind the boundary.
struct TypeLayout(Datatype);

impl Layout for TypeLayout {
    fn size(&self) -> usize {
        self.0.size()
    }

    fn extent(&self) -> isize {
        self.0.extent()
    }

    unsafe fn pack(&self, base: *const u8, offset: usize, out: *mut u8, len: usize) {
        // SAFETY: the same contract.
        unsafe { self.0.pack(base, offset, out, len) }
    }

    unsafe fn unpack(&self, base: *mut u8, offset: usize, from: *const u8, len: usize) {
        // SAFETY: the same contract.
        unsafe { self.0.unpack(base, offset, from, len) }
    }

    fn runs(&self, offset: usize, len: usize, runs: &mut [Run]) -> usize {
        let mut count = 0;
        self.0.blocks(offset, len, |displacement, len| {
            let Some(run) = runs.get_mut(count) else { return ControlFlow::Break(()) };
            *run = Run { displacement, len };
            count += 1;
            ControlFlow::Continue(())
        });
        count
    }

    fn signature(&self, count: usize) -> u64 {
        self.0.signature(count)
    }

    fn is_monotonic(&self) -> bool {
        self.0.is_monotonic()
    }

    fn position_of(&self, displacement: isize) -> Option<usize> {
        self.0.position_of(displacement)
    }

    fn serialize(&self) -> Vec<u8> {
        self.0.serialize()
    }
}
