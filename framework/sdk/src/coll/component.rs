//! A list of algorithms as a component.

use std::marker::PhantomData;
use std::rc::Rc;

use mortise_abi::coll::{
    self as abi, AlgorithmInfo, Call, CallShape, CollRef, Knobs, ModuleRef, Needs, Operation,
    TeamShape,
};
use mortise_abi::task::{Slot, TaskRef};
use mortise_plugin::raw::FrameworkInfo;
use mortise_plugin::{self as plugin, Accepts, ByteSize, Error, ParamSpec, ParamType, Result};

use super::{Coll, View};

/// A coll component: its algorithms, and when they apply.
///
/// Each operation that it has gets the parameter `coll_<component>_<operation>_algorithm`. All
/// ranks must decide alike, so `serves` and `accepts` use only their arguments and parameters
/// marked `agreed`.
///
/// ```
/// use mortise_sdk::coll::{Algorithm, Barrier, Collectives, TeamShape};
/// use mortise_sdk::{Error, Result, algorithm};
///
/// struct Lonely;
///
/// impl Collectives for Lonely {
///     type State = ();
///     const ALGORITHMS: &[Algorithm<Self>] =
///         &[algorithm!(BARRIER, "none", async |_, _: Barrier| Ok(()))];
///
///     fn serves(&self, team: &TeamShape) -> Result<()> {
///         match (team.size, team.remote_size) {
///             (1, 0) => Ok(()),
///             _ => Err(Error::declined("there are other ranks")),
///         }
///     }
/// }
/// ```
pub trait Collectives: Sized + 'static {
    /// What it keeps for each team, from the team's first call on.
    type State: Default;

    /// Made with [`algorithm!`](crate::algorithm). Where no rule says otherwise, the first that
    /// fits a call runs it.
    const ALGORITHMS: &'static [Algorithm<Self>];

    /// The text of a rule file that chooses among the algorithms.
    const DEFAULT_RULES: &'static str = "";

    /// Whether each operation gets Open MPI's parameters for all knobs. Otherwise it gets those for
    /// the knobs that its algorithms [take](Algorithm::takes).
    const TUNABLE: bool = false;

    /// Agrees to work on such a team, or declines. By default it declines intercommunicators.
    fn serves(&self, team: &TeamShape) -> Result<()> {
        match team.remote_size {
            0 => Ok(()),
            _ => Err(Error::declined("this is an intercommunicator")),
        }
    }

    /// Agrees to run such a call, whose declared needs are met, or declines.
    #[allow(unused_variables)]
    fn accepts(
        &self,
        algorithm: &Algorithm<Self>,
        team: &TeamShape,
        call: &CallShape,
    ) -> Result<()> {
        Ok(())
    }
}

/// A component on one team.
pub struct Attached<C: Collectives> {
    /// The component, which all teams share.
    pub component: Rc<C>,
    /// What it keeps for this team. Several calls may be running at once.
    pub state: C::State,
}

/// All that it takes fits in registers. A [`Coll`] would not, and reading that back stalls each call.
type Start<C> = for<'a> fn(&'a Attached<C>, Given<'a>, Launch<'a, C>) -> Result<bool>;

/// One way to do one operation.
pub struct Algorithm<C: Collectives> {
    pub operation: Operation,
    pub name: &'static str,
    needs: Needs,
    knobs: Knobs,
    start: Start<C>,
}

impl<C: Collectives> Clone for Algorithm<C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C: Collectives> Copy for Algorithm<C> {}

impl<C: Collectives> Algorithm<C> {
    #[doc(hidden)]
    pub const fn for_every_operation(self) -> [Self; Operation::ALL.len()] {
        let (mut all, mut index) = ([self; Operation::ALL.len()], 0);
        while index < all.len() {
            all[index].operation = Operation::ALL[index];
            index += 1;
        }
        all
    }

    #[doc(hidden)]
    pub const fn new(operation: Operation, name: &'static str, start: Start<C>) -> Self {
        Self { operation, name, needs: Needs::NOTHING, knobs: Knobs::NONE, start }
    }

    /// Declares what a call must be like.
    #[must_use]
    pub const fn needs(self, needs: Needs) -> Self {
        Self { needs: self.needs.and(needs), ..self }
    }

    /// Declares knobs that it reads from [`Coll::tuning`]. A rule that sets another is an error.
    #[must_use]
    pub const fn takes(self, knobs: Knobs) -> Self {
        Self { knobs: self.knobs.and(knobs), ..self }
    }
}

/// Makes an [`Algorithm`] from an operation, a name and an `async fn`.
///
/// The function takes a [`Coll`] and the operation's [`View`](crate::coll::View). After `with` it
/// first takes the `&Attached<Self>` that holds the component and its state. An operation's
/// algorithms are numbered from 1, in the order of their list. With `*` for the operation it makes
/// a whole list, in which one function runs every operation.
///
/// ```
/// use std::cell::Cell;
///
/// use mortise_sdk::coll::{Algorithm, Attached, Bcast, Coll, Collectives, Needs};
/// use mortise_sdk::{Result, algorithm};
///
/// struct Pairs;
///
/// impl Collectives for Pairs {
///     /// The calls on this team.
///     type State = Cell<u64>;
///     const ALGORITHMS: &[Algorithm<Self>] =
///         &[algorithm!(BCAST, "pair", with pair).needs(Needs::TWO_RANKS)];
/// }
///
/// async fn pair<'a>(this: &Attached<Pairs>, cx: Coll<'a>, call: Bcast<'a>) -> Result<()> {
///     this.state.update(|calls| calls + 1);
///     match cx.rank() == call.root {
///         true => cx.send(call.data, 1 - call.root).await,
///         false => cx.receive(call.data, call.root).await,
///     }
/// }
/// ```
#[macro_export]
macro_rules! algorithm {
    (*, $($rest:tt)*) => {
        $crate::algorithm!(BARRIER, $($rest)*).for_every_operation()
    };
    ($operation:ident, $name:literal, with $run:expr) => {
        $crate::coll::Algorithm::new(
            $crate::coll::Operation::$operation,
            $name,
            |this, given, launch| launch.run_with($run, this, given),
        )
    };
    ($operation:ident, $name:literal, $run:expr) => {
        $crate::coll::Algorithm::new(
            $crate::coll::Operation::$operation,
            $name,
            |_, given, launch| launch.run($run, given),
        )
    };
}

impl<C: Collectives> Accepts<C> for Framework {
    fn module(component: C) -> CollRef {
        CollRef::new(Opened(Rc::new(component)))
    }

    fn implied_params() -> Vec<ParamSpec> {
        let algorithms = describe(C::ALGORITHMS);
        let params = |&operation| {
            let own = C::ALGORITHMS.iter().filter(|algorithm| algorithm.operation == operation);
            let knobs = own.fold(Knobs::NONE, |all, algorithm| all.and(algorithm.knobs));
            operation_params(operation, &algorithms, knobs, C::TUNABLE)
        };
        Operation::ALL.iter().flat_map(params).collect()
    }
}

/// A component as what an add-on's [`collectives`](crate::addon::Addon::collectives) or
/// [`chooser`](crate::addon::Addon::chooser) returns.
pub fn layer<C: Collectives>(component: &Rc<C>) -> CollRef {
    CollRef::new(Opened(component.clone()))
}

fn describe<C: Collectives>(algorithms: &[Algorithm<C>]) -> Vec<AlgorithmInfo> {
    AlgorithmInfo::numbered(algorithms.iter().map(|it| (it.name.into(), it.operation, it.needs)))
}

/// The parameters by which a user forces one of these algorithms.
pub fn forcing_params(algorithms: &[AlgorithmInfo], is_tunable: bool) -> Vec<ParamSpec> {
    let params = |&operation| operation_params(operation, algorithms, Knobs::NONE, is_tunable);
    Operation::ALL.iter().flat_map(params).collect()
}

fn operation_params(
    operation: Operation,
    algorithms: &[AlgorithmInfo],
    knobs: Knobs,
    is_tunable: bool,
) -> Vec<ParamSpec> {
    let own = algorithms.iter().filter(|algorithm| algorithm.operation == operation);
    let mut numbered = own.map(|algorithm| (algorithm.number.into(), &*algorithm.name)).peekable();
    if numbered.peek().is_none() {
        return Vec::new();
    }
    let name = format!("{operation}_algorithm");
    let choices = [(0, "ignore")].into_iter().chain(numbered);
    let help = format!("Runs every {operation} that it can with this algorithm.");
    let forcing = ParamSpec::choice(&name, choices).help(&help).level(5).agreed();
    let param = |spec: fn(&str) -> ParamSpec, suffix: &str, default: &str, help: &str| {
        spec(&format!("{name}_{suffix}")).default(default).help(help).level(6).agreed()
    };
    let has = |knob| is_tunable || knobs.has(knob);
    let specs = [
        Some(forcing),
        has(Knobs::SEGMENT).then(|| {
            let help = "Segment of the forced algorithm; 0 for none.";
            param(ByteSize::spec, "segmentsize", "0", help)
        }),
        has(Knobs::FANOUT).then(|| {
            param(u32::spec, "tree_fanout", "4", "Children of each node in its tree.").range("1..")
        }),
        is_tunable
            .then(|| param(u32::spec, "chain_fanout", "4", "Number of its chains.").range("1..")),
        has(Knobs::RADIX).then(|| {
            param(u32::spec, "knomial_radix", "4", "Radix of its k-nomial tree.").range("2..")
        }),
        has(Knobs::MAX_REQUESTS).then(|| {
            param(u32::spec, "max_requests", "0", "Its transfers in flight; 0 for no limit.")
        }),
    ];
    specs.into_iter().flatten().collect()
}

struct Opened<C>(Rc<C>);

impl<C: Collectives> abi::Coll for Opened<C> {
    fn algorithms(&self) -> Result<Vec<AlgorithmInfo>> {
        Ok(describe(C::ALGORITHMS))
    }

    fn default_rules(&self) -> String {
        C::DEFAULT_RULES.to_owned()
    }

    fn serves(&self, team: &TeamShape) -> Result<()> {
        self.0.serves(team)
    }

    fn accepts(&self, algorithm: u32, team: &TeamShape, call: &CallShape) -> Result<()> {
        self.0.accepts(&C::ALGORITHMS[algorithm as usize], team, call)
    }

    fn attach(&self) -> Result<ModuleRef> {
        Ok(ModuleRef::new(Attached { component: self.0.clone(), state: C::State::default() }))
    }

    fn knobs(&self, algorithm: u32) -> Knobs {
        C::ALGORITHMS[algorithm as usize].knobs
    }
}

/// The right to start one future on a task. An algorithm works for any `'a`, so its future borrows
/// nothing that ends before the routine.
pub struct Launch<'a, C>(&'a TaskRef, &'a Slot, PhantomData<C>);

/// The call that goes with a [`Launch`], and how long it may spin.
pub struct Given<'a>(&'a Call<'a>, u32);

impl<'a, C: Collectives> Launch<'a, C> {
    #[inline(always)]
    fn context(&self, Given(call, spins): Given<'a>) -> Coll<'a> {
        // SAFETY: both exist only inside `Module::run`, whose contract is that of `Coll::new`.
        unsafe { Coll::new(call, self.0) }.spinning(spins)
    }

    #[inline(always)]
    pub fn run<V: View<'a> + 'a>(
        self,
        run: impl AsyncFnOnce(Coll<'a>, V) -> Result<()> + 'a,
        given: Given<'a>,
    ) -> Result<bool> {
        let cx = self.context(given);
        self.poll(run(cx, cx.view()?))
    }

    #[inline(always)]
    pub fn run_with<V: View<'a> + 'a>(
        self,
        run: impl AsyncFnOnce(&'a Attached<C>, Coll<'a>, V) -> Result<()> + 'a,
        this: &'a Attached<C>,
        given: Given<'a>,
    ) -> Result<bool> {
        let cx = self.context(given);
        self.poll(run(this, cx, cx.view()?))
    }

    #[inline(always)]
    fn poll(self, future: impl Future<Output = Result<()>>) -> Result<bool> {
        // SAFETY: a `Launch` exists only inside `Module::run`, whose caller keeps `'a` alive.
        unsafe { self.1.run::<C, _>(self.0, future) }
    }
}

impl<C: Collectives> abi::Module for Attached<C> {
    #[inline]
    unsafe fn run(
        &self,
        algorithm: u32,
        call: &Call<'_>,
        task: &TaskRef,
        slot: &Slot,
        spins: u32,
    ) -> Result<bool> {
        let start = C::ALGORITHMS[algorithm as usize].start;
        start(self, Given(call, spins), Launch(task, slot, PhantomData))
    }
}

/// The `coll` framework, for components whose `open` returns a [`Collectives`].
pub enum Framework {}

// SAFETY: all three are those of one framework.
unsafe impl plugin::Framework for Framework {
    type Host = <abi::Framework as plugin::Framework>::Host;
    type Module = <abi::Framework as plugin::Framework>::Module;
    const INFO: &'static FrameworkInfo = <abi::Framework as plugin::Framework>::INFO;
}
