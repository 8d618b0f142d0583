//! Datatypes as MPI objects.

use mortise_abi::coll::Signature;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::rc::Rc;

use mortise_abi::{Buffer, Class, LayoutRef};
use mortise_datatype::{Datatype, Predefined};
use mortise_plugin::Result;

use crate::objects::data::too_large;
use crate::objects::{Annotated, Annotations, ObjectKind};
use crate::progress::layout::layout_of;

/// A datatype as a program holds it. Clones are the same object.
#[derive(Clone)]
pub struct Type(ManuallyDrop<Rc<TypeState>>);

/// Dropped in place, `Rc` would pass on the handle's address, which keeps a call's arguments out of registers.
impl Drop for Type {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        drop(unsafe { ManuallyDrop::take(&mut self.0) });
    }
}

struct TypeState {
    size: usize,
    /// Where the data start, if any number of items are one run of bytes.
    contiguous_start: Option<isize>,
    /// Unless it is [behind](Type::behind) a layout that is not its own.
    has_data: bool,
    committed: Cell<bool>,
    datatype: Datatype,
    layout: LayoutRef,
    /// The type of all its elements, if they have one.
    element: Option<Predefined>,
    large: Cell<bool>,
    /// The last that was asked for, and its bytes.
    signature: Cell<Option<(usize, Signature)>>,
    annotations: Annotations,
}

impl Type {
    /// A derived type, not yet committed.
    pub fn new(datatype: Datatype) -> Self {
        let layout = layout_of(datatype.clone());
        Self::with_layout(datatype, layout, true)
    }

    /// A committed type whose every access goes through `layout`, for a simulation without payloads.
    ///
    /// # Safety
    /// It is used only for collectives whose witness takes all reductions, and for
    /// [`Job::send`](crate::local::Job::send) and [`Job::receive`](crate::local::Job::receive).
    pub unsafe fn behind(datatype: Datatype, layout: LayoutRef) -> Self {
        Self::with_layout(datatype, layout, false).committed()
    }

    fn with_layout(datatype: Datatype, layout: LayoutRef, has_data: bool) -> Self {
        Self(ManuallyDrop::new(Rc::new(TypeState {
            size: datatype.size(),
            contiguous_start: datatype.contiguous_offset(2).filter(|_| has_data),
            has_data,
            committed: Cell::new(false),
            element: datatype.uniform(),
            layout,
            datatype,
            large: Cell::new(false),
            signature: Cell::new(None),
            annotations: Annotations::default(),
        })))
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

    /// The bytes of one item, at one load less than [`Datatype::size`].
    #[inline(always)]
    pub(crate) fn item_len(&self) -> usize {
        self.0.size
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
    pub(crate) fn contiguous_start(&self) -> Option<isize> {
        self.0.contiguous_start
    }

    /// The type of all its elements, if they have one.
    #[inline(always)]
    pub(crate) fn element(&self) -> Option<Predefined> {
        self.0.element
    }

    /// The type signature of that many bytes of its items.
    #[inline(always)]
    pub(crate) fn signature_of(&self, bytes: usize) -> Signature {
        match self.0.signature.get() {
            Some((last, signature)) if last == bytes => signature,
            _ => self.clone().into_signature_of(bytes),
        }
    }

    #[inline(never)]
    fn into_signature_of(self, bytes: usize) -> Signature {
        let hash = self.signature(bytes.checked_div(self.size()).unwrap_or(0));
        let signature = Signature::new(hash, self.element().map_or("", |element| element.name()));
        self.0.signature.set(Some((bytes, signature)));
        signature
    }

    /// Whether its buffers never need its layout.
    #[inline]
    pub(crate) fn is_contiguous(&self) -> bool {
        self.0.contiguous_start.is_some()
    }

    /// The first `len` bytes of the items at `base`. The type must outlive the result.
    #[inline(always)]
    pub(crate) fn buffer(&self, base: *mut u8, len: usize) -> Buffer {
        match self.0.contiguous_start.or_else(|| self.0.single_item_start(len)) {
            Some(offset) => Buffer::contiguous(base.wrapping_offset(offset), len),
            None => Buffer::with_layout(base, len, &self.0.layout),
        }
    }
}

impl TypeState {
    #[cold]
    fn single_item_start(&self, len: usize) -> Option<isize> {
        (len <= self.size && self.has_data).then(|| self.datatype.contiguous_offset(1))?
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
