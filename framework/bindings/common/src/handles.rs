//! The numbers by which a program knows its objects.
//!
//! A handle is a 30-bit positive number, so every ABI can carry it. Less its kind's null handle, it is
//! `kind << 26 | generation << 20 | slot`; a predefined handle has only the slot. A look-up compares the
//! whole number, so one that was freed, is of another kind or is wild finds nothing.
//!
//! Invariant: a table is borrowed only through its `RefCell`, except in [`Handles::find`]. There nothing
//! but an object's `clone` runs during the borrow, and no `clone` of an [`Object`] reaches a table. Nor
//! does anything that runs while a table is being changed. A slot whose `key` is in its place holds an object.
//!
//! A look-up counts a reference, which is four instructions. A bare borrow would have to put off every
//! free while any thread waits inside a call, and a thread may wait for as long as the program runs.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::hash::BuildHasherDefault;

use mortise_runtime::WordMap;
use parking_lot::{ReentrantMutex, ReentrantMutexGuard};

use crate::{Class, Error, Process, Result, Value};

const SLOT_BITS: u32 = 20;
const GENERATION_BITS: u32 = 6;
const SLOTS: u32 = 1 << SLOT_BITS;
const GENERATION_MASK: u32 = ((1 << GENERATION_BITS) - 1) << SLOT_BITS;
/// Freed slots wait in a queue this long, so that a stale handle is still refused much later.
const QUARANTINE: usize = 256;

/// Something that has handles.
pub trait Object: Clone {
    const KIND: Kind;

    fn handles(mpi: &Process) -> &Handles<Self>;

    /// Equal for clones of one object, and different for any two that are alive together.
    fn identity(&self) -> usize;
}

/// What tells the handles of one type of object from those of another.
pub struct Kind {
    /// Between 1 and 14, and different for each type.
    pub tag: u32,
    pub null: i32,
    /// The class of the error for a bad handle.
    pub class: Class,
    /// With its article: "a communicator".
    pub noun: &'static str,
    /// Any thread may use such handles at any time, so their table has a lock of its own.
    pub any_thread: bool,
}

pub struct Handles<T> {
    table: RefCell<Table<T>>,
    /// Taken only for a kind that is [`Kind::any_thread`].
    mutex: ReentrantMutex<()>,
}

struct Table<T> {
    slots: Vec<Slot<T>>,
    free: VecDeque<u32>,
    by_identity: WordMap<usize, i32>,
}

struct Slot<T> {
    /// The handle. While the slot is empty it is the last one, changed so that it names another slot.
    key: i64,
    /// How often the program has been given the handle and not freed it.
    references: u32,
    object: Option<T>,
}

impl<T> Slot<T> {
    fn vacate(&mut self) {
        (self.key, self.object) = (self.key ^ i64::from(SLOTS / 2), None);
    }
}

impl<T: Object> Handles<T> {
    pub const fn new() -> Self {
        let by_identity = WordMap::with_hasher(BuildHasherDefault::new());
        let table = Table { slots: Vec::new(), free: VecDeque::new(), by_identity };
        Self { table: RefCell::new(table), mutex: ReentrantMutex::new(()) }
    }

    #[inline(always)]
    fn lock(&self) -> Option<ReentrantMutexGuard<'_, ()>> {
        if T::KIND.any_thread { Some(self.mutex.lock()) } else { None }
    }

    #[inline(always)]
    fn slot_of(handle: i64) -> usize {
        ((handle as u32).wrapping_sub(T::KIND.null as u32) % SLOTS) as usize
    }

    pub fn is_predefined(handle: i32) -> bool {
        ((handle - T::KIND.null) as u32) < SLOTS
    }

    /// Binds a constant to an object. If other handles may exist by then, its slot must have been reserved.
    pub fn define(&self, handle: i32, object: T) {
        let _lock = self.lock();
        let mut table = self.table.borrow_mut();
        let slot = Self::slot_of(handle.into());
        table.reserve(slot + 1);
        table.by_identity.insert(object.identity(), handle);
        let new = Slot { key: handle.into(), references: 1, object: Some(object) };
        let _old = std::mem::replace(&mut table.slots[slot], new);
        drop(table);
    }

    #[inline(always)]
    pub fn find(&self, handle: i64) -> Option<T> {
        let _lock = self.lock();
        // SAFETY: see the top of this file, for the borrow and for the object.
        unsafe {
            let slot = (&*self.table.as_ptr()).slots.get(Self::slot_of(handle))?;
            (slot.key == handle).then(|| slot.object.as_ref().unwrap_unchecked().clone())
        }
    }

    /// The object that an argument names.
    #[inline(always)]
    pub fn get(&self, argument: Value) -> Result<T> {
        match self.find(argument.number) {
            Some(object) => Ok(object),
            None => Err(self.refuse(argument)),
        }
    }

    /// The error for an argument that names no object.
    #[inline(always)]
    pub fn refuse(&self, argument: Value) -> Error {
        argument.invalid(T::KIND.class, self.fault(argument.number))
    }

    #[cold]
    #[inline(never)]
    fn fault(&self, handle: i64) -> String {
        let _lock = self.lock();
        let Kind { tag, null, noun, .. } = T::KIND;
        let ours =
            handle.wrapping_sub(null.into()) >> (SLOT_BITS + GENERATION_BITS) == i64::from(tag);
        if handle == i64::from(null) {
            format!("{noun} is needed")
        } else if ours && Self::slot_of(handle) < self.table.borrow().slots.len() {
            "it has been freed".into()
        } else {
            format!("that is not {noun}")
        }
    }

    /// The handle that the program holds for `object`, if any.
    pub fn handle_of(&self, object: &T) -> Option<i32> {
        let _lock = self.lock();
        self.table.borrow().by_identity.get(&object.identity()).copied()
    }

    /// The object that has this [`Object::identity`], if the program holds a handle for it.
    pub fn with_identity(&self, identity: usize) -> Option<T> {
        let _lock = self.lock();
        self.find((*self.table.borrow().by_identity.get(&identity)?).into())
    }

    /// Gives the program a reference to `object`, under the handle that it already has, if any.
    pub fn export(&self, object: T) -> Result<i32> {
        let _lock = self.lock();
        let known = self.handle_of(&object);
        let table = &mut *self.table.borrow_mut();
        if let Some(handle) = known {
            let slot = &mut table.slots[Self::slot_of(handle.into())];
            slot.references = slot.references.saturating_add(1);
            return Ok(handle);
        }
        let Kind { tag, null, noun, .. } = T::KIND;
        let index = table.free_slot().ok_or_else(|| {
            Error::new(
                Class::NO_MEM,
                format_args!("no handle is left for {noun}: {SLOTS} are in use"),
            )
            .help("free the objects that the program no longer needs")
        })?;
        let slot = &mut table.slots[index as usize];
        let generation =
            ((slot.key as i32).wrapping_sub(null) as u32).wrapping_add(SLOTS) & GENERATION_MASK;
        let handle = (tag << (SLOT_BITS + GENERATION_BITS) | generation | index) as i32 + null;
        table.by_identity.insert(object.identity(), handle);
        *slot = Slot { key: handle.into(), references: 1, object: Some(object) };
        Ok(handle)
    }

    /// Takes back one reference to `object`. A predefined handle stays.
    pub fn release(&self, object: &T) {
        let _lock = self.lock();
        let Some(handle) = self.handle_of(object).filter(|&h| !Self::is_predefined(h)) else {
            return;
        };
        let table = &mut *self.table.borrow_mut();
        let index = Self::slot_of(handle.into());
        let slot = &mut table.slots[index];
        slot.references -= 1;
        if slot.references == 0 {
            // The caller's clone outlives this, so no destructor runs while the table is borrowed.
            slot.vacate();
            table.by_identity.remove(&object.identity());
            table.free.push_back(index as u32);
        }
    }

    /// Reserves the slots up to that of `constant` for constants.
    pub fn reserve_constants(&self, constant: i32) {
        self.table.borrow_mut().reserve(Self::slot_of(constant.into()) + 1);
    }

    /// Unbinds the constant that stands for `object`.
    pub fn undefine(&self, object: &T) {
        let _lock = self.lock();
        let table = &mut *self.table.borrow_mut();
        if let Some(handle) = table.by_identity.remove(&object.identity()) {
            // The caller's clone outlives this, so no destructor runs while the table is borrowed.
            table.slots[Self::slot_of(handle.into())].vacate();
        }
    }

    /// How many objects the program has been given and not freed.
    pub fn unfreed(&self) -> usize {
        let table = self.table.borrow();
        table.by_identity.values().filter(|handle| !Self::is_predefined(**handle)).count()
    }

    /// Forgets every handle, predefined ones included.
    pub fn clear(&self) {
        let _lock = self.lock();
        drop(self.table.replace(Self::new().table.into_inner()));
    }
}

impl<T: Object> Default for Handles<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Object> Table<T> {
    fn reserve(&mut self, len: usize) {
        for index in self.slots.len()..len {
            let key = i64::from(T::KIND.null) + index as i64;
            self.slots.push_mut(Slot { key, references: 0, object: None }).vacate();
        }
    }

    fn free_slot(&mut self) -> Option<u32> {
        let len = self.slots.len();
        if self.free.len() > QUARANTINE || len == SLOTS as usize {
            return self.free.pop_front();
        }
        self.reserve(len + 1);
        Some(len as u32)
    }
}
