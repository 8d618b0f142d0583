//! `addon`: look at calls, or change them, on their way to other components.
//!
//! Invariant: an [`Opened`] holds a module of the framework that it names. Only [`Opened::new`]
//! makes one, and it gives the module back only to a framework of that name.

use abi_stable::StableAbi;
use mortise_plugin::{self as plugin, Interface, Object, Result, Text, interface};

use crate::coll::{self, CollRef};
use crate::pml::{self, Receipt};
use crate::{Class, Context, RequestId, io, osc, task};

/// A component of any framework that has just been opened.
#[derive(StableAbi)]
#[repr(C)]
pub struct Opened {
    framework: Text,
    name: Text,
    /// The module of `framework`.
    module: Object,
}

mortise_plugin::plain!(Opened);

impl Opened {
    /// The component `name` of the framework `F`.
    pub fn new<F: plugin::Framework>(name: &str, module: &F::Module) -> Self {
        let framework = F::INFO.name.as_str().into();
        Self { framework, name: name.into(), module: module.object().clone() }
    }

    /// The component's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its module, if its framework is `F`.
    pub fn module<F: plugin::Framework>(&self) -> Result<F::Module> {
        if *self.framework != *F::INFO.name.as_str() {
            return Err(Class::INTERN.error(format!("`{}` is no {}", self.name(), F::INFO.name)));
        }
        // SAFETY: `new` took it from that framework's module, whose interface the loader compared.
        Ok(unsafe { F::Module::from_object(self.module.clone()) })
    }

    /// Puts a wrapper in the module's place, if its framework is `F`.
    #[must_use]
    pub fn wrap<F: plugin::Framework>(self, wrapper: impl FnOnce(F::Module) -> F::Module) -> Self {
        match self.module::<F>() {
            Ok(module) => Self::new::<F>(self.name(), &wrapper(module)),
            Err(_) => self,
        }
    }
}

/// An add-on. It is loaded only if the user asks for it, and then sees every other component.
/// Of several add-ons, the one with the highest priority gets each call first.
#[interface(AddonRef)]
#[allow(unused_variables)]
pub trait Addon {
    /// Returns a component as it is, or [wrapped](Opened::wrap). The host offers those of every
    /// framework of Mortise's but `pmi` and `op`.
    fn wrap(&self, component: Opened) -> Opened {
        component
    }

    /// A coll component that is offered each collective before any is selected. It runs the call or
    /// [passes it down](task::Task::pass_down). The steps of other collectives do not come to it.
    fn collectives(&self) -> Option<CollRef> {
        None
    }

    /// What is to hear of the end of every send and receive, which costs each a call.
    fn observer(&self) -> Option<ObserverRef> {
        None
    }

    /// What this rank has to tell at `MPI_Finalize`.
    fn report(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Takes every rank's report on rank 0, and returns what to show to the user.
    fn conclude(&self, reports: Vec<Vec<u8>>) -> Result<String> {
        Ok(String::new())
    }

    /// A coll component that is offered the calls for which the user has neither forced an algorithm
    /// nor given a rule. It [hands each over](task::Task::hand_over), until it [pins](task::Task::pin)
    /// a choice.
    ///
    /// A team's calls of one operation and form reach it in one order on all ranks, and with a size
    /// that they have agreed on. For that, each persistent request has a team of its own.
    fn chooser(&self) -> Option<CollRef> {
        None
    }
}

/// An add-on's ear for requests.
#[interface(ObserverRef)]
#[allow(unused_variables)]
pub trait Observer {
    /// The pml is ending a request, perhaps from inside a call to it.
    fn completed(&self, request: RequestId, receipt: &Receipt);

    /// Whether it wants the four calls below, which slow each of the program's. It is asked once.
    fn follows_calls(&self) -> bool {
        false
    }

    /// The program enters `function`, such as `MPI_Send`. Calls nest through callbacks, and those of
    /// different threads overlap.
    fn entered(&self, function: &str) {}

    /// This thread's innermost call returns. The call that starts MPI is seen only here.
    fn left(&self) {}

    /// A wait, a test or a blocking call takes the outcome of a send or a receive that has ended.
    /// `MPI_Request_get_status` counts too, so it may hear of one request several times.
    fn finished(&self, request: RequestId) {}

    /// Likewise for the collective whose [`Call`](coll::Call) has this `context`, unless that ended
    /// in its first poll.
    fn collective_finished(&self, context: Context) {}
}

mpi_framework! {
    /// Watches or changes the calls of other components; off until asked for.
    Framework, "addon", version 2, AddonRef, ObserverRef, crate::btl::BtlRef, pml::PmlRef, CollRef, coll::ModuleRef, coll::TeamRef,
    task::TaskRef, osc::OscRef, osc::WindowRef, osc::SiteRef, io::IoRef, io::SiteRef, io::FileRef,
    io::fs::FsRef, io::fs::StorageRef, io::fbtl::FbtlRef, io::fbtl::ChannelRef,
    io::fcoll::FcollRef, io::fcoll::StrategyRef, io::sharedfp::SharedfpRef,
    io::sharedfp::PointerRef, crate::topo::TopoRef
}
