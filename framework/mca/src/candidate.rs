//! A component that has been ranked, and opening it.

use std::marker::PhantomData;
use std::rc::Rc;

use mortise_plugin::{Framework, Interface, Result, Value};

use crate::Setting;
use crate::catalog::Loaded;
use crate::dialect::after_prefix;

/// A component with its settings, ready to be opened.
pub struct Candidate<F>(Rc<Configured>, PhantomData<F>);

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

impl<F: Framework> Candidate<F> {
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

    /// Makes a new module. The component may decline: see
    /// [`Error::is_declined`](mortise_plugin::Error::is_declined).
    pub fn open(&self, host: &F::Host) -> Result<F::Module> {
        // SAFETY: the component is of the framework `F`, whose interfaces the loader compared.
        unsafe {
            let module = self.0.loaded.component.open(host.object(), &self.0.values)?;
            self.0.loaded.opened.set(true);
            Ok(F::Module::from_object(module))
        }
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
