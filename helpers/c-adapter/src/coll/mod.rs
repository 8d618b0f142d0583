//! coll: collective algorithms. One function serves the blocking, nonblocking and persistent forms.

pub mod call;
mod fiber;
pub mod nested;
mod stack;
pub mod steps;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{c_char, c_void};
use std::ptr;
use std::rc::Rc;

use mortise_sdk::coll::{self, AlgorithmInfo, CallShape, Coll, CollRef, Level, Module, ModuleRef};
use mortise_sdk::coll::{Knobs, Needs, Operation, RawColl, TeamRef, TeamShape};
use mortise_sdk::plugin::{ComponentRef, ParamSpec};
use mortise_sdk::task::{Slot, TaskRef};
use mortise_sdk::{Error, Result};

use self::call::{Call, Job};
use self::fiber::{Fiber, Pool};
use crate::component::{self, Base, Create, Declaration, Guard, Instance, Zeroed};
use crate::{items, text};

/// One rank's part in one collective. It runs on a stack of its own, and other work goes on whenever
/// it waits. It may come back from a wait on another thread.
pub type Run = Option<unsafe extern "C-unwind" fn(call: *const Call) -> Option<Error>>;

/// One way to do one operation.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Algorithm {
    pub operation: Operation,
    /// For rules, and for `coll_<component>_<operation>_algorithm`.
    pub name: *const c_char,
    pub run: Run,
    /// The host never starts it on a call that does not meet these.
    pub needs: Needs,
    /// What it reads from `call->tuning`. A rule that sets another knob is an error.
    pub knobs: Knobs,
}

/// `MORTISE_LIST` makes it from an array.
#[repr(C)]
pub struct Algorithms {
    pub items: *const Algorithm,
    pub count: usize,
}

/// It needs only `base` and `algorithms`. All ranks must decide alike, so `serves` and `accepts` use
/// only their arguments and `agreed` parameters.
#[repr(C)]
pub struct CollComponent {
    pub base: Base,
    /// Where no rule says otherwise, the first that fits a call runs it.
    pub algorithms: Algorithms,
    /// Agrees to work on such a team, or declines. By default it declines intercommunicators.
    pub serves: Option<
        unsafe extern "C-unwind" fn(component: *mut c_void, team: &TeamShape) -> Option<Error>,
    >,
    /// Agrees to run such a call, whose declared needs are met, or declines.
    pub accepts: Option<
        unsafe extern "C-unwind" fn(
            component: *mut c_void,
            algorithm: &Algorithm,
            team: &TeamShape,
            call: &CallShape,
        ) -> Option<Error>,
    >,
    /// The text of a rule file that chooses among the algorithms.
    pub default_rules: *const c_char,
    /// Whether each operation gets Open MPI's parameters for the knobs.
    pub tunable: bool,
    /// Bytes of the state that it keeps for each communicator, which starts as zeros.
    pub state_size: usize,
    /// Frees what that state points to, as the communicator goes.
    pub detach: Option<unsafe extern "C-unwind" fn(component: *mut c_void, state: *mut c_void)>,
    /// Bytes of an algorithm's stack, if it needs more than 1 MiB.
    pub stack_size: usize,
}

/// For `MORTISE_COMPONENT`.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_coll_register(create: Create) {
    component::register::<CollComponent>(create);
}

/// For `MORTISE_COMPONENT`.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_coll_create(
    declaration: &'static CollComponent,
    guard: Guard,
) -> ComponentRef {
    component::create(declaration, guard)
}

/// The host's calls run on it too, down to a transport's library. Only what is touched takes memory.
const MIN_STACK: usize = 1 << 20;
const MAX_STACK: usize = 1 << 30;

impl CollComponent {
    fn algorithms(&self) -> &[Algorithm] {
        // SAFETY: A1.
        unsafe { items(self.algorithms.items, self.algorithms.count) }
    }
}

impl Declaration for CollComponent {
    type Framework = coll::Framework;

    fn base(&self) -> &Base {
        &self.base
    }

    fn validate(&self) -> Result<Vec<ParamSpec>> {
        let all = self.algorithms();
        component::require(&[
            ("algorithms", !all.is_empty()),
            ("algorithms[].operation", all.iter().all(|it| Operation::ALL.contains(&it.operation))),
            ("algorithms[].name", all.iter().all(|it| !it.name.is_null())),
            ("algorithms[].run", all.iter().all(|it| it.run.is_some())),
            ("stack_size <= 1 GiB", self.stack_size <= MAX_STACK),
        ])?;
        Ok(coll::forcing_params(&describe(all), self.tunable))
    }

    fn module(&'static self, instance: Rc<Instance>) -> Result<CollRef> {
        Ok(Opened::handle(Some(self), self.algorithms().to_vec(), instance))
    }
}

/// The collectives of an add-on: `run` has every operation on every team.
pub(crate) fn layer(run: Run, instance: Rc<Instance>) -> CollRef {
    let (name, needs, knobs) = (c"collective".as_ptr(), Needs::NOTHING, Knobs::NONE);
    let all =
        Operation::ALL.iter().map(|&operation| Algorithm { operation, name, run, needs, knobs });
    Opened::handle(None, all.collect(), instance)
}

fn describe(algorithms: &[Algorithm]) -> Vec<AlgorithmInfo> {
    // SAFETY: A1.
    let name = |it: &Algorithm| (*unsafe { text(it.name) }).into();
    AlgorithmInfo::numbered(algorithms.iter().map(|it| (name(it), it.operation, it.needs)))
}

/// What all teams share.
struct Shared {
    /// `None` for an add-on.
    declaration: Option<&'static CollComponent>,
    algorithms: Vec<Algorithm>,
    infos: Vec<AlgorithmInfo>,
    instance: Rc<Instance>,
    workers: Pool,
}

struct Opened(Rc<Shared>);

impl Opened {
    fn handle(
        declaration: Option<&'static CollComponent>,
        algorithms: Vec<Algorithm>,
        instance: Rc<Instance>,
    ) -> CollRef {
        let workers = Pool::new(declaration.map_or(0, |it| it.stack_size).max(MIN_STACK));
        let infos = describe(&algorithms);
        CollRef::new(Self(Rc::new(Shared { declaration, algorithms, infos, instance, workers })))
    }
}

impl RawColl for Opened {
    fn algorithms(&self) -> Result<Vec<AlgorithmInfo>> {
        Ok(self.0.infos.clone())
    }

    fn default_rules(&self) -> String {
        // SAFETY: A1.
        unsafe { text(self.0.declaration.map_or(ptr::null(), |it| it.default_rules)) }.into()
    }

    fn serves(&self, team: &TeamShape) -> Result<()> {
        match self.0.declaration.map(|declaration| declaration.serves) {
            // SAFETY: A1.
            Some(Some(ask)) => self.0.instance.try_enter("serves", |it| unsafe { ask(it, team) }),
            Some(None) if team.remote_size > 0 => {
                Err(Error::declined("this is an intercommunicator"))
            }
            _ => Ok(()),
        }
    }

    fn accepts(&self, algorithm: u32, team: &TeamShape, call: &CallShape) -> Result<()> {
        let Some(declaration) = self.0.declaration else { return Ok(()) };
        let Some(ask) = declaration.accepts else { return Ok(()) };
        // The entry of C's own array, so that it can tell them apart by their addresses.
        let algorithm = &declaration.algorithms()[algorithm as usize];
        // SAFETY: A1.
        self.0.instance.try_enter("accepts", |this| unsafe { ask(this, algorithm, team, call) })
    }

    fn knobs(&self, algorithm: u32) -> Knobs {
        self.0.algorithms[algorithm as usize].knobs
    }

    fn attach(&self) -> Result<ModuleRef> {
        let state = Zeroed::new(self.0.declaration.map_or(0, |it| it.state_size))?;
        Ok(ModuleRef::new(Attached { shared: self.0.clone(), state, subsets: RefCell::default() }))
    }
}

/// The component on one team.
struct Attached {
    shared: Rc<Shared>,
    state: Zeroed,
    subsets: RefCell<Subsets>,
}

/// Teams by their ranks. They are boxed, since C keeps their addresses.
type Subsets = HashMap<(Vec<u32>, Level), Box<TeamRef>>;

impl Module for Attached {
    unsafe fn run(
        &self,
        algorithm: u32,
        call: &coll::Call<'_>,
        task: &TaskRef,
        slot: &Slot,
        spins: u32,
    ) -> Result<bool> {
        // SAFETY: this method's contract covers both `Coll::new` and `Slot::run`.
        unsafe {
            let job = Job {
                attached: self,
                algorithm: algorithm as usize,
                cx: Coll::new(call, task),
                spins,
            };
            slot.run::<Self, _>(task, Fiber::new(job)?)
        }
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        if let Some(detach) = self.shared.declaration.and_then(|it| it.detach) {
            // SAFETY: A1.
            let call = |this| unsafe { detach(this, self.state.address()) };
            self.shared.instance.enter_or_abort("detach", call);
        }
    }
}
