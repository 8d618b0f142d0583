//! A component that has been ranked, and opening it.

use std::marker::PhantomData;
use std::rc::Rc;

use mortise_plugin::raw::FrameworkInfo;
use mortise_plugin::{Framework, Interface, Object, Result, Value};

use crate::Setting;
use crate::catalog::Loaded;
use crate::dialect::after_prefix;

/// A component with its settings, ready to be opened.
pub struct Candidate<F>(Rc<Configured>, PhantomData<F>);

/// Stands for a framework whose type the host does not have.
pub enum Untyped {}

pub(crate) struct Configured {
    pub loaded: Rc<Loaded>,
    pub priority: i32,
    pub is_asked_for: bool,
    /// The setting behind each of `values`, followed by the priority's.
    pub settings: Vec<Setting>,
    pub values: Vec<Value>,
}

impl<F> Clone for Candidate<F> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<F> Candidate<F> {
    /// `configured` must come from the catalog of `F`: [`Candidate::open`] relies on that.
    pub(crate) fn new(configured: Rc<Configured>) -> Self {
        Self(configured, PhantomData)
    }

    /// The component's name.
    pub fn name(&self) -> &str {
        &self.0.loaded.about.name
    }

    /// Its priority.
    pub fn priority(&self) -> i32 {
        self.0.priority
    }

    /// Whether the framework's preference names it, or no other candidate ranks below it.
    pub fn is_asked_for(&self) -> bool {
        self.0.is_asked_for
    }

    pub(crate) fn built_for(&self) -> &'static FrameworkInfo {
        self.0.loaded.built_for
    }

    /// [`Candidate::open`], without the framework's type.
    ///
    /// # Safety
    /// `host` has the host interface of the framework that was ranked.
    pub unsafe fn open_untyped(&self, host: &Object) -> Result<Object> {
        // SAFETY: the same contract; the loader compared the framework's interfaces.
        let module = unsafe { self.0.loaded.component.open(host, &self.0.values) }?;
        self.0.loaded.opened.set(true);
        Ok(module)
    }
}

impl<F: Framework> Candidate<F> {
    /// Makes a new module. The component may decline: see
    /// [`Error::is_declined`](mortise_plugin::Error::is_declined).
    pub fn open(&self, host: &F::Host) -> Result<F::Module> {
        // SAFETY: the component is of the framework `F`.
        unsafe { Ok(F::Module::from_object(self.open_untyped(host.object())?)) }
    }

    /// The value of its parameter `<framework>_<name>_<short_name>`.
    pub fn setting(&self, short_name: &str) -> Option<Setting> {
        let is_it = |setting: &&Setting| {
            after_prefix(&setting.name, F::INFO.name.as_str())
                .and_then(|rest| after_prefix(rest, self.name()))
                == Some(short_name)
        };
        self.0.settings.iter().find(is_it).cloned()
    }
}
