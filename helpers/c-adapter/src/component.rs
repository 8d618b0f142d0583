//! What the components of all frameworks have in common.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::NonNull;
use std::rc::Rc;

use mortise_sdk::plugin::{self, About, ComponentRef, Interface, Object, ParamSpec, Value};
use mortise_sdk::{self as sdk, Class, Error, Result};

use crate::error::to_result;
use crate::host::Host;
use crate::param::Params;
use crate::text;

/// The first field of every declaration.
#[repr(C)]
pub struct Base {
    /// That of the file too: `libmca_<framework>_<name>.so`.
    pub name: *const c_char,
    /// What `mortise info` says of it.
    pub help: *const c_char,
    pub version: *const c_char,
    /// The default of `<framework>_<name>_priority`.
    pub priority: c_int,
    /// Bytes of the component's struct, which every callback gets as `component`. It starts as zeros
    /// but for the parameters. A process may open a component many times, so keep nothing in statics.
    pub size: usize,
    pub params: Params,
    /// Sets the struct up, or declines. `host` is good until `close` returns. Optional.
    pub open: Option<
        unsafe extern "C-unwind" fn(component: *mut c_void, host: *const Host) -> Option<Error>,
    >,
    /// Undoes an `open` that succeeded. A process may end without it. Optional.
    pub close: Option<unsafe extern "C-unwind" fn(component: *mut c_void)>,
}

/// Calls `body`, and turns a C++ exception into an error. `MORTISE_COMPONENT` supplies it.
pub type Guard = Option<
    unsafe extern "C" fn(
        body: unsafe extern "C-unwind" fn(data: *mut c_void),
        data: *mut c_void,
    ) -> Option<Error>,
>;

/// Makes the handle of a declaration. `MORTISE_COMPONENT` supplies it.
pub type Create = extern "C" fn() -> ComponentRef;

/// The declaration of a component of one framework.
pub(crate) trait Declaration: 'static {
    type Framework: plugin::Framework;

    fn base(&self) -> &Base;

    /// Fails if the declaration lacks something. Gives the parameters that the host reads itself.
    fn validate(&self) -> Result<Vec<ParamSpec>>;

    fn module(&'static self, instance: Rc<Instance>) -> Result<Module<Self>>;
}

pub(crate) type Module<D> = <<D as Declaration>::Framework as plugin::Framework>::Module;

pub(crate) fn register<D: Declaration>(create: Create) {
    let framework = <D::Framework as plugin::Framework>::INFO;
    plugin::raw::register(plugin::raw::Entry { framework, create });
}

pub(crate) fn create(declaration: &'static impl Declaration, guard: Guard) -> ComponentRef {
    ComponentRef::new(Declared { declaration, guard })
}

/// The error for a declaration that lacks one of these fields, each given with whether it is there.
pub(crate) fn require(fields: &[(&str, bool)]) -> Result<()> {
    let missing = fields.iter().find(|(_, is_there)| !is_there);
    missing.map_or(Ok(()), |(name, _)| Err(Error::other(format!("it needs `{name}`"))))
}

struct Declared<D: 'static> {
    declaration: &'static D,
    guard: Guard,
}

impl<D: Declaration> Declared<D> {
    fn label(&self) -> String {
        // SAFETY: A1.
        let name = unsafe { text(self.declaration.base().name) };
        format!("{}/{name}", <D::Framework as plugin::Framework>::INFO.name)
    }

    fn specs(&self) -> Result<Vec<ParamSpec>> {
        let base = self.declaration.base();
        require(&[("base.name", !base.name.is_null())])?;
        let own = base.params.all().iter().map(|param| param.spec(base.size));
        own.chain(self.declaration.validate()?.into_iter().map(Ok)).collect()
    }
}

impl<D: Declaration> plugin::Component for Declared<D> {
    fn about(&self) -> About {
        let &Base { name, help, version, priority, .. } = self.declaration.base();
        // SAFETY: A1.
        let [name, help, version] = [name, help, version].map(|it| (*unsafe { text(it) }).into());
        About { name, version, help, module: self.label().into(), priority }
    }

    fn params(&self) -> Result<Vec<ParamSpec>> {
        let wrong = || Error::other(format!("the declaration of {} is wrong", self.label()));
        self.specs().map_err(|fault| wrong().because(fault.message()))
    }

    unsafe fn open(&self, host: &Object, values: &[Value]) -> Result<Object> {
        self.params()?;
        let base = self.declaration.base();
        // SAFETY: by this method's contract; all of MPI's frameworks have this host.
        let host = Host::new(unsafe { sdk::Host::from_object(host.clone()) }, self.label());
        let state = Zeroed::new(base.size)?;
        let texts = (base.params.all().iter().zip(values))
            // SAFETY: `params` has checked each against `base.size`.
            .filter_map(|(param, value)| unsafe { param.store(value, state.address().cast()) })
            .collect();
        let mut instance =
            Instance { host: Box::new(host), state, guard: self.guard, close: None, _texts: texts };
        if let Some(open) = base.open {
            // SAFETY: A1, and the host is boxed, so it stays where it is.
            instance.try_enter("open", |this| unsafe { open(this, &*instance.host) })?;
        }
        instance.close = base.close;
        Ok(self.declaration.module(Rc::new(instance))?.object().clone())
    }
}

/// An open component.
pub(crate) struct Instance {
    pub host: Box<Host>,
    state: Zeroed,
    guard: Guard,
    close: Option<unsafe extern "C-unwind" fn(*mut c_void)>,
    /// What the parameters in `state` point to.
    _texts: Vec<CString>,
}

impl Instance {
    #[inline(always)]
    pub fn component(&self) -> *mut c_void {
        self.state.address()
    }

    /// Runs `callback`, which calls the C function `name` with the component's struct.
    #[inline(always)]
    pub fn enter<T>(&self, name: &str, callback: impl FnOnce(*mut c_void) -> T) -> Result<T> {
        unsafe extern "C-unwind" fn body<F: FnOnce() -> T, T>(data: *mut c_void) {
            // SAFETY: the guard hands on the pair below.
            let (call, result) = unsafe { &mut *data.cast::<(Option<F>, Option<T>)>() };
            *result = call.take().map(|call| call());
        }

        #[inline(always)]
        fn guarded<F: FnOnce() -> T, T>(guard: Guard, call: F) -> Result<T> {
            let Some(guard) = guard else { return Ok(call()) };
            let mut pair = (Some(call), None::<T>);
            // SAFETY: `body` is made for this pair, which outlives the call.
            to_result(unsafe { guard(body::<F, T>, (&raw mut pair).cast()) })?;
            Ok(pair.1.expect("a guard calls its body"))
        }

        guarded(self.guard, || callback(self.component())).map_err(|what| self.threw(name, &what))
    }

    /// For a callback that returns an error or null.
    #[inline(always)]
    pub fn try_enter(
        &self,
        name: &str,
        callback: impl FnOnce(*mut c_void) -> Option<Error>,
    ) -> Result<()> {
        self.enter(name, callback).and_then(to_result)
    }

    /// For a callback that cannot fail. `None` only in the simulator, where an abort returns.
    #[inline(always)]
    pub fn enter_or_abort<T>(
        &self,
        name: &str,
        callback: impl FnOnce(*mut c_void) -> T,
    ) -> Option<T> {
        self.enter(name, callback).inspect_err(|error| self.host.services.abort(error)).ok()
    }

    #[cold]
    fn threw(&self, name: &str, what: &Error) -> Error {
        let message = format!("{} threw an exception in `{name}`", self.host.label);
        crate::error::misuse(message).because(what.message())
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if let Some(close) = self.close {
            // SAFETY: A1, and `open` has succeeded.
            self.enter_or_abort("close", |this| unsafe { close(this) });
        }
    }
}

/// Memory for a struct of C's, aligned to a cache line.
pub(crate) struct Zeroed(NonNull<u8>, Layout);

impl Zeroed {
    pub fn new(size: usize) -> Result<Self> {
        let memory = Layout::from_size_align(size.max(1), 64).ok().and_then(|layout| {
            // SAFETY: the layout is not empty.
            Some(Self(NonNull::new(unsafe { alloc_zeroed(layout) })?, layout))
        });
        memory.ok_or_else(|| Class::no_memory(format!("cannot allocate {size} bytes of state")))
    }

    #[inline(always)]
    pub fn address(&self) -> *mut c_void {
        self.0.as_ptr().cast()
    }
}

impl Drop for Zeroed {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it so.
        unsafe { dealloc(self.0.as_ptr(), self.1) }
    }
}
