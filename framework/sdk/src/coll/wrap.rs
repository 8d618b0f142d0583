//! Running code around the algorithms of another component.

use std::rc::Rc;

use mortise_abi::coll::{AlgorithmInfo, Call, CollRef, CollWrapper, Module, ModuleRef};
use mortise_abi::task::{Slot, TaskRef};
use mortise_plugin::Result;

use super::Coll;

/// What an add-on does in place of each call that a [wrapped](wrap) component was chosen for.
///
/// ```
/// use mortise_sdk::addon::{Addon, Opened};
/// use mortise_sdk::coll::{self, Around, Coll, Inner};
/// use mortise_sdk::{Counter, Host, Result};
///
/// #[derive(Clone)]
/// struct Timer(Host, Counter);
///
/// impl Addon for Timer {
///     fn wrap(&self, component: Opened) -> Opened {
///         component.wrap::<coll::Framework>(|inner| coll::wrap(inner, self.clone()))
///     }
/// }
///
/// impl Around for Timer {
///     async fn run<'a>(&'a self, _: Coll<'a>, inner: Inner<'a>) -> Result<()> {
///         let start = self.0.now();
///         inner.run().await?;
///         self.1.add(self.0.now() - start);
///         Ok(())
///     }
/// }
/// ```
pub trait Around: 'static {
    /// Runs the call, usually by awaiting [`Inner::run`]. Messages of its own share their tags with
    /// the algorithm's; those of a [nested](Coll::nested) collective do not.
    fn run<'a>(&'a self, cx: Coll<'a>, inner: Inner<'a>) -> impl Future<Output = Result<()>>;
}

/// The algorithm that selection chose for a call. It has not started.
pub struct Inner<'a> {
    module: &'a ModuleRef,
    number: u32,
    name: &'a str,
    cx: Coll<'a>,
    task: &'a TaskRef,
}

impl<'a> Inner<'a> {
    /// Its name, without its component's.
    pub fn algorithm(&self) -> &'a str {
        self.name
    }

    /// Runs it until it returns. Steps that it dropped may go on after that.
    pub async fn run(self) -> Result<()> {
        let Self { module, number, cx, task, .. } = self;
        // The task's own slot holds the wrapper's future.
        let slot = Slot::default();
        // SAFETY: these are the arguments of the outer `run`, and the slot outlives the routine.
        unsafe { module.run(number, cx.call(), task, &slot, cx.spins()) }?;
        match slot.take() {
            Some(routine) => routine.await,
            None => Ok(()),
        }
    }
}

/// `inner`, with each of its calls going through `around`. Selection sees no difference.
pub fn wrap(inner: CollRef, around: impl Around) -> CollRef {
    CollRef::wrapping(Wrapped { inner, around: Rc::new(around) })
}

struct Wrapped<A> {
    inner: CollRef,
    around: Rc<A>,
}

impl<A: Around> CollWrapper for Wrapped<A> {
    fn inner(&self) -> &CollRef {
        &self.inner
    }

    fn attach(&self) -> Result<ModuleRef> {
        let (inner, algorithms) = (self.inner.attach()?, self.inner.algorithms()?);
        Ok(ModuleRef::new(WrappedModule { inner, algorithms, around: self.around.clone() }))
    }
}

struct WrappedModule<A> {
    inner: ModuleRef,
    algorithms: Vec<AlgorithmInfo>,
    around: Rc<A>,
}

impl<A: Around> Module for WrappedModule<A> {
    unsafe fn run(
        &self,
        number: u32,
        call: &Call<'_>,
        task: &TaskRef,
        slot: &Slot,
        spins: u32,
    ) -> Result<bool> {
        let name = &*self.algorithms[number as usize].name;
        // SAFETY: this method's contract covers both `Coll::new` and `Slot::run`.
        unsafe {
            let cx = Coll::new(call, task).spinning(spins);
            let inner = Inner { module: &self.inner, number, name, cx, task };
            slot.run::<A, _>(task, self.around.run(cx, inner))
        }
    }
}
