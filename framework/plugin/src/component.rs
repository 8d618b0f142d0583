//! A component before it is opened, and its declaration.

use abi_stable::StableAbi;

use crate::framework::FrameworkInfo;
use crate::{
    Framework, Interface, Object, ParamSpec, Params, Result, Text, Value, Values, interface,
};

/// What a component says of itself.
#[derive(Clone, Debug, StableAbi)]
#[repr(C)]
pub struct About {
    pub name: Text,
    pub version: Text,
    pub help: Text,
    /// The Rust module that declares it; its `tracing` events have targets below that.
    pub module: Text,
    /// The default of `<framework>_<name>_priority`.
    pub priority: i32,
}

crate::plain!(About);

/// A framework, as it crosses the boundary.
#[derive(Clone, Copy, StableAbi)]
#[repr(transparent)]
pub struct AnyFramework(*const u8);

crate::plain!(AnyFramework);

impl AnyFramework {
    /// The framework `F`.
    pub fn of<F: Framework>() -> Self {
        Self(std::ptr::from_ref(F::INFO).cast())
    }

    #[doc(hidden)]
    pub fn info(self) -> &'static FrameworkInfo {
        // SAFETY: `of` made the pointer. The layout never changes, and no plugin is unloaded.
        unsafe { &*self.0.cast() }
    }
}

/// A component of any framework.
#[interface(ComponentRef)]
pub trait Component {
    /// Its name, version and default priority.
    fn about(&self) -> About;

    /// Its parameters, named without the `<framework>_<name>_` in front.
    fn params(&self) -> Result<Vec<ParamSpec>>;

    /// Makes a module of its framework, or declines.
    ///
    /// # Safety
    /// `host` implements the framework's host interface.
    unsafe fn open(&self, host: &Object, values: &[Value]) -> Result<Object>;

    /// Fails if this machine lacks something that it needs, such as a library. Only tools that
    /// list components ask; `open` must still decline.
    #[allow(unused_variables)]
    fn probe(&self, values: &[Value]) -> Result<()> {
        Ok(())
    }

    /// Frameworks of its own, whose components it opens. The host then knows their parameters.
    fn frameworks(&self) -> Vec<AnyFramework> {
        Vec::new()
    }
}

/// A handle that can be made from a `T`, since `T` implements its trait.
pub trait Wraps<T> {
    fn wrap(value: T) -> Self;
}

/// A framework that takes an `M` from a component's `open`. [`framework!`](crate::framework!)
/// implements it for all that implement the framework's trait; an SDK can offer a friendlier one.
pub trait Accepts<M>: Framework {
    /// Wraps it.
    fn module(opened: M) -> Self::Module;

    /// Parameters that follow from the type, beside the component's own. The host reads them.
    fn implied_params() -> Vec<ParamSpec> {
        Vec::new()
    }
}

/// What [`component!`](crate::component!) declares.
pub struct Declared<F: Framework, P, M> {
    pub about: About,
    pub open: fn(&F::Host, P) -> Result<M>,
    pub probe: Option<fn(P) -> Result<()>>,
    pub frameworks: Vec<AnyFramework>,
}

impl<F: Accepts<M>, P: Params, M> Component for Declared<F, P, M> {
    fn about(&self) -> About {
        self.about.clone()
    }

    fn params(&self) -> Result<Vec<ParamSpec>> {
        Ok(P::specs().into_iter().chain(F::implied_params()).collect())
    }

    unsafe fn open(&self, host: &Object, values: &[Value]) -> Result<Object> {
        // SAFETY: by this method's contract.
        let host = unsafe { F::Host::from_object(host.clone()) };
        let module = (self.open)(&host, P::from_values(&mut Values::new(values)))?;
        Ok(F::module(module).object().clone())
    }

    fn probe(&self, values: &[Value]) -> Result<()> {
        self.probe.map_or(Ok(()), |probe| probe(P::from_values(&mut Values::new(values))))
    }

    fn frameworks(&self) -> Vec<AnyFramework> {
        self.frameworks.clone()
    }
}

/// Declares a component of a framework.
///
/// `open` is a `fn(&Host, P) -> Result<M>`: `P` derives [`Params`](crate::Params) or is `()`, and
/// `M` implements the framework's trait. The component is then found wherever its crate is linked,
/// be that a program or a `cdylib`. An optional `probe = fn(P) -> Result<()>` is [`Component::probe`],
/// and an optional `frameworks = [..]` is [`Component::frameworks`].
#[macro_export]
macro_rules! component {
    (
        $(#[doc = $help:literal])+
        $framework:ty, $name:literal, priority = $priority:expr, open = $open:expr
        $(, probe = $probe:expr)? $(, frameworks = [$($own:ty),* $(,)?])? $(,)?
    ) => {
        const _: () = {
            extern "C" fn create() -> $crate::ComponentRef {
                let about = $crate::About {
                    name: $name.into(),
                    version: env!("CARGO_PKG_VERSION").into(),
                    help: concat!($($help),+).trim().into(),
                    module: module_path!().into(),
                    priority: $priority,
                };
                $crate::ComponentRef::new($crate::raw::Declared::<$framework, _, _> {
                    about,
                    open: $open,
                    probe: None$(.or(Some($probe as fn(_) -> _)))?,
                    frameworks: ::std::vec![$($($crate::AnyFramework::of::<$own>()),*)?],
                })
            }

            $crate::raw::inventory::submit! {
                $crate::raw::Entry { framework: <$framework as $crate::Framework>::INFO, create }
            }
        };
    };
}
