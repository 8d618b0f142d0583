//! The program's functions, as closures that call them with the lock released.
//!
//! A handle that goes by value is passed as a whole register, of which an ABI with `int` handles
//! reads the lower half.
//!
//! Invariant: a function has the type that the standard gives its kind of callback, in the language of its
//! [`Pointer`]'s ABI, and stays callable. The entry point promises that when it hands the pointer over.

use std::ffi::{c_int, c_void};
use std::mem::transmute_copy;
use std::rc::Rc;

use mortise_datatype::Predefined;
use mortise_runtime::attr::{Attribute, CopyFn, DeleteFn};
use mortise_runtime::errhandler::UserHandler;
use mortise_runtime::file::{Conversion, ExtentFunction};
use mortise_runtime::{ObjectKind, Type, UserFunction};

use super::fortran;
use crate::constants::Set;
use crate::constants::*;
use crate::guard::{locked, unlocked};
use crate::status::{Fields, Status};
use crate::{Abi, Class, Error, Pointer, Process, Result};

impl Pointer {
    /// # Safety
    /// `F` is the type of the function that this points to.
    pub(crate) unsafe fn function<F>(self) -> Result<F> {
        const { assert!(size_of::<F>() == size_of::<*mut u8>()) };
        // SAFETY: it is not null, and the caller vouches for its type.
        Ok(unsafe { transmute_copy(&self.required()?.address) })
    }

    /// The kind of object that a callback is for.
    fn object_kind(self) -> ObjectKind {
        match self.set {
            Set::Datatype => ObjectKind::Type,
            Set::Win => ObjectKind::Window,
            Set::File => ObjectKind::File,
            Set::Session => ObjectKind::Session,
            _ => ObjectKind::Comm,
        }
    }

    /// The owner and the key of an attribute, in the callback's ABI.
    fn names_of(self, attribute: &Attribute) -> (isize, c_int) {
        let owner = self.abi.encode(self.set, attribute.owner.into());
        (owner as isize, self.abi.encode(Set::Keyval, attribute.key.into()) as c_int)
    }
}

/// Calls a function of the program that returns an error code.
fn outcome(abi: &Abi, what: &str, call: impl FnOnce() -> c_int) -> Result<()> {
    match abi.decode(Set::Error, unlocked(call).into()) as i32 {
        MPI_SUCCESS => Ok(()),
        code => Err(Error::new(
            code.max(Error::OTHER),
            format_args!("the program's {what} returned {code}"),
        )),
    }
}

/// An attribute's copy function, which may be one of the predefined ones.
pub struct CopyFunction(Pointer);

/// # Safety
/// `function` is predefined, or a copy function for its set of handles.
pub unsafe fn copy_function(_: &Process, function: Pointer) -> Result<CopyFunction> {
    Ok(CopyFunction(function))
}

impl CopyFunction {
    pub(crate) fn kind(&self) -> ObjectKind {
        self.0.object_kind()
    }

    pub(crate) fn bind(&self, state: usize) -> CopyFn {
        type C = unsafe extern "C" fn(isize, c_int, usize, usize, *mut usize, *mut c_int) -> c_int;
        let pointer = self.0;
        if pointer.is(Set::Callback, MPI_NULL_COPY_FN) {
            return Box::new(|_| Ok(None));
        }
        if pointer.is(Set::Callback, MPI_DUP_FN) {
            return Box::new(|attribute| Ok(Some(attribute.value)));
        }
        Box::new(move |attribute| {
            let ((owner, key), mut copy, mut keep) = (pointer.names_of(&attribute), 0, 0);
            let language = pointer.abi.language;
            let value = language.view(&attribute.value);
            // SAFETY: `copy_function` was promised this type.
            let function: C = unsafe { pointer.function() }?;
            // SAFETY: the arguments are those that the standard lists.
            let call = || unsafe {
                match pointer.abi.is_fortran() {
                    true => fortran::copy(pointer, owner, key, state, value, &mut copy, &mut keep),
                    false => function(owner, key, state, value, &mut copy, &mut keep),
                }
            };
            outcome(pointer.abi, "attribute copy function", call)?;
            // A value that comes back as it was shown is still that of the language that cached it.
            let word = if copy == value { attribute.value } else { language.cache(copy) };
            Ok((keep != 0).then_some(word))
        })
    }
}

/// An attribute's delete function, which may be the predefined one.
pub struct DeleteFunction(Pointer);

/// # Safety
/// `function` is predefined, or a delete function for its set of handles.
pub unsafe fn delete_function(_: &Process, function: Pointer) -> Result<DeleteFunction> {
    Ok(DeleteFunction(function))
}

impl DeleteFunction {
    pub(crate) fn bind(&self, state: usize) -> DeleteFn {
        type C = unsafe extern "C" fn(isize, c_int, usize, usize) -> c_int;
        let pointer = self.0;
        if pointer.is(Set::Callback, MPI_NULL_DELETE_FN) {
            return Box::new(|_| Ok(()));
        }
        Box::new(move |attribute| {
            let (owner, key) = pointer.names_of(&attribute);
            let value = pointer.abi.language.view(&attribute.value);
            // SAFETY: `delete_function` was promised this type.
            let function: C = unsafe { pointer.function() }?;
            // SAFETY: the arguments are those that the standard lists.
            let call = || unsafe {
                match pointer.abi.is_fortran() {
                    true => fortran::delete(pointer, owner, key, value, state),
                    false => function(owner, key, value, state),
                }
            };
            outcome(pointer.abi, "attribute delete function", call)
        })
    }
}

/// A number that a callback takes by address, and may read as 32 bits or as 64.
#[repr(C)]
pub(crate) union Slot {
    wide: i64,
    narrow: i32,
}

impl Slot {
    pub(crate) fn new(number: i64, wide: bool) -> Self {
        if wide { Self { wide: number } } else { Self { narrow: number as i32 } }
    }

    /// # Safety
    /// It was made with the same width.
    pub(crate) unsafe fn get(&self, wide: bool) -> i64 {
        // SAFETY: the caller's promise.
        unsafe { if wide { self.wide } else { self.narrow.into() } }
    }
}

/// # Safety
/// `pointer` is null, or an error handler for its set of handles.
pub unsafe fn handler_function(_: &Process, pointer: Pointer) -> Result<UserHandler> {
    type C = unsafe extern "C" fn(*mut Slot, *mut c_int, ...);
    // SAFETY: the caller's promise.
    let function: C = unsafe { pointer.function() }?;
    let Pointer { abi, set, .. } = pointer;
    let call = move |handle: i32, code: i32| {
        let wide = abi.wide_handles || (set == Set::File && !abi.is_fortran());
        let mut handle = Slot::new(abi.encode(set, handle.into()), wide);
        let mut code = abi.encode(Set::Error, code.into()) as c_int;
        // SAFETY: the arguments are those that the standard lists.
        unlocked(|| unsafe { function(&mut handle, &mut code, std::ptr::null::<c_void>()) });
        abi.decode(Set::Error, code.into()) as i32
    };
    Ok(UserHandler { kind: pointer.object_kind(), call: Box::new(call) })
}

/// # Safety
/// `pointer` is null, or a reduction function whose count has the pointer's width.
pub unsafe fn user_function(_: &Process, pointer: Pointer) -> Result<Rc<UserFunction>> {
    type C = unsafe extern "C" fn(*mut u8, *mut u8, *mut Slot, *mut Slot);
    // SAFETY: the caller's promise.
    let function: C = unsafe { pointer.function() }?;
    let Pointer { abi, wide, .. } = pointer;
    // The runtime has let go of the lock, and passes pieces whose counts fit an `int`.
    Ok(Rc::new(move |input, inout, count, datatype: &Type| {
        // The program may have freed its handle since it started the reduction.
        let lent = locked(|mpi| mpi.types.export(datatype.clone()));
        let handle = lent.as_ref().map_or(MPI_DATATYPE_NULL, |handle| *handle);
        let mut handle = Slot::new(abi.encode(Set::Datatype, handle.into()), abi.wide_handles);
        // SAFETY: the arguments are those that the standard lists.
        unsafe { function(input, inout, &mut Slot::new(count as i64, wide), &mut handle) };
        if lent.is_ok() {
            locked(|mpi| mpi.types.release(datatype));
        }
    }))
}

/// The functions of a generalised request, each of which takes the program's state first.
pub type QueryFunction = Box<dyn Fn(usize) -> Result<Fields>>;
pub type FreeFunction = Box<dyn Fn(usize) -> Result<()>>;
pub type CancelFunction = Box<dyn Fn(usize, bool) -> Result<()>>;

/// # Safety
/// `pointer` is null, or an `MPI_Grequest_query_function`.
pub unsafe fn query_function(_: &Process, pointer: Pointer) -> Result<QueryFunction> {
    // SAFETY: the caller's promise.
    let function: unsafe extern "C" fn(usize, *mut u8) -> c_int = unsafe { pointer.function() }?;
    Ok(Box::new(move |state| {
        let mut storage = vec![0i32; pointer.abi.status.size];
        let address = storage.as_mut_ptr().cast();
        // SAFETY: `storage` is a status, and outlives this.
        let status = unsafe { Status::new(Pointer { address, ..pointer }) }?;
        status.set(Fields::EMPTY);
        // SAFETY: the arguments are those that the standard lists.
        outcome(pointer.abi, "query function", || unsafe {
            match pointer.abi.is_fortran() {
                true => fortran::call(pointer, [state as _, address]),
                false => function(state, address),
            }
        })?;
        Ok(status.get())
    }))
}

/// # Safety
/// `pointer` is null, or an `MPI_Grequest_free_function`.
pub unsafe fn free_function(_: &Process, pointer: Pointer) -> Result<FreeFunction> {
    // SAFETY: the caller's promise.
    let function: unsafe extern "C" fn(usize) -> c_int = unsafe { pointer.function() }?;
    Ok(Box::new(move |state| {
        // SAFETY: the arguments are those that the standard lists.
        outcome(pointer.abi, "free function", || unsafe {
            match pointer.abi.is_fortran() {
                true => fortran::call(pointer, [state as _]),
                false => function(state),
            }
        })
    }))
}

/// # Safety
/// `pointer` is null, or an `MPI_Grequest_cancel_function`.
pub unsafe fn cancel_function(_: &Process, pointer: Pointer) -> Result<CancelFunction> {
    // SAFETY: the caller's promise.
    let function: unsafe extern "C" fn(usize, c_int) -> c_int = unsafe { pointer.function() }?;
    Ok(Box::new(move |state, complete| {
        // SAFETY: the arguments are those that the standard lists.
        outcome(pointer.abi, "cancel function", || unsafe {
            match pointer.abi.is_fortran() {
                true => {
                    fortran::call(pointer, [state as _, fortran::at(&mut c_int::from(complete))])
                }
                false => function(state, complete.into()),
            }
        })
    }))
}

/// A tool's callback for an event.
#[derive(Clone, Copy)]
pub struct OnEvent(unsafe extern "C" fn(isize, isize, c_int, usize));

/// # Safety
/// `pointer` is null, or an `MPI_T_event_cb_function`.
pub unsafe fn event_function(_: &Process, pointer: Pointer) -> Result<Option<OnEvent>> {
    // SAFETY: the caller's promise.
    Ok(unsafe { pointer.function() }.ok().map(OnEvent))
}

impl OnEvent {
    pub(crate) fn call(self, instance: isize, registration: isize, safety: c_int, state: usize) {
        // SAFETY: the arguments are those that the standard lists.
        unsafe { self.0(instance, registration, safety, state) }
    }
}

/// A tool's callback for the number of dropped events, all from the only source.
#[derive(Clone, Copy)]
pub struct OnDropped(unsafe extern "C" fn(i64, isize, c_int, c_int, usize));

/// # Safety
/// `pointer` is null, or an `MPI_T_event_dropped_cb_function`.
pub unsafe fn event_dropped_function(_: &Process, pointer: Pointer) -> Result<Option<OnDropped>> {
    // SAFETY: the caller's promise.
    Ok(unsafe { pointer.function() }.ok().map(OnDropped))
}

impl OnDropped {
    pub(crate) fn call(self, count: i64, registration: isize, safety: c_int, state: usize) {
        // SAFETY: the arguments are those that the standard lists.
        unsafe { self.0(count, registration, 0, safety, state) }
    }
}

/// A tool's callback for a freed registration.
#[derive(Clone, Copy)]
pub struct OnFree(unsafe extern "C" fn(isize, c_int, usize));

/// # Safety
/// `pointer` is null, or an `MPI_T_event_free_cb_function`.
pub unsafe fn event_free_function(_: &Process, pointer: Pointer) -> Result<Option<OnFree>> {
    // SAFETY: the caller's promise.
    Ok(unsafe { pointer.function() }.ok().map(OnFree))
}

impl OnFree {
    pub(crate) fn call(self, registration: isize, safety: c_int, state: usize) {
        // SAFETY: the arguments are those that the standard lists.
        unsafe { self.0(registration, safety, state) }
    }
}

/// A function that converts in one direction, or null for none.
pub struct ConversionFn(Pointer);

/// # Safety
/// `function` is null, or a conversion function whose count has the pointer's width.
pub unsafe fn conversion_function(_: &Process, function: Pointer) -> Result<ConversionFn> {
    Ok(ConversionFn(function))
}

impl ConversionFn {
    pub(crate) fn bind(self, state: usize) -> Option<Box<Conversion>> {
        let pointer = self.0;
        // An `int` count is the lower half of the register.
        type C = unsafe extern "C" fn(*mut u8, isize, i64, *mut u8, i64, usize) -> c_int;
        // SAFETY: `conversion_function` was promised this type.
        let function: C = unsafe { pointer.function() }.ok()?;
        Some(Box::new(move |base, ty, count, stored, position| {
            // SAFETY: the arguments are those that the standard lists.
            let call = |handle| unsafe {
                let (count, position) = (count as i64, position as i64);
                match pointer.abi.is_fortran() {
                    true => fortran::convert(pointer, base, handle, count, stored, position, state),
                    false => function(base, handle, count, stored, position, state),
                }
            };
            with_handle(pointer, |_| ty.clone(), call)
        }))
    }
}

/// A function that gives a basic type's extent in a file.
pub struct ExtentFn(Pointer);

/// # Safety
/// `function` is null, or an `MPI_Datarep_extent_function`.
pub unsafe fn extent_function(_: &Process, function: Pointer) -> Result<ExtentFn> {
    Ok(ExtentFn(function))
}

impl ExtentFn {
    pub(crate) fn bind(self, state: usize) -> Result<Box<ExtentFunction>> {
        let pointer = self.0;
        // SAFETY: `extent_function` was promised this type.
        let function: unsafe extern "C" fn(isize, *mut isize, usize) -> c_int =
            unsafe { pointer.function() }?;
        Ok(Box::new(move |element: Predefined| {
            let mut extent = 0;
            // SAFETY: the arguments are those that the standard lists.
            let call = |handle| unsafe {
                match pointer.abi.is_fortran() {
                    true => fortran::extent(pointer, handle, &mut extent, state),
                    false => function(handle, &mut extent, state),
                }
            };
            with_handle(pointer, |mpi| mpi.predefined_type(element), call)?;
            let unusable = format!("the extent function gave {extent} for {element}");
            let size = usize::try_from(extent).ok().filter(|size| *size > 0);
            size.ok_or_else(|| Error::new(Class::CONVERSION, unusable))
        }))
    }
}

/// Runs `call` with a handle for `ty`, from a callback that the runtime runs outside its lock.
fn with_handle(
    function: Pointer,
    ty: impl FnOnce(&Process) -> Type,
    call: impl FnOnce(isize) -> c_int,
) -> Result<()> {
    let encode = |handle: i32| function.abi.encode(Set::Datatype, handle.into()) as isize;
    let call = |handle| outcome(function.abi, function.name, || call(encode(handle)));
    locked(|mpi| mpi.lend(&ty(mpi), call)).map_err(|error| error.with_code(Class::CONVERSION))
}
