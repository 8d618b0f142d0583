//! What the user's program calls, and so the most that tuning can gain for it.

use std::collections::{BTreeMap, BTreeSet};

use mortise_launcher::table::columns;
use mortise_launcher::{Error, Outcome, Result};
use mortise_link::profile::Subject;
use mortise_mpi::Operation;
use mortise_plugin::ByteSize;
use mortise_runtime::account::Account;

use crate::units::{Unit, percentage};

/// Functions that the table lists, beside the collectives.
const OTHER_FUNCTIONS: usize = 5;

/// Numbers are means over the ranks.
pub struct Program {
    /// From `MPI_Init` to `MPI_Finalize`.
    seconds: f64,
    /// The costliest first.
    functions: Vec<Function>,
    collectives: BTreeMap<Operation, Collective>,
}

#[derive(Default)]
struct Function {
    name: String,
    calls: f64,
    seconds: f64,
}

struct Collective {
    /// They stand for those of all its calls.
    sizes: BTreeSet<usize>,
    algorithms: BTreeSet<String>,
}

/// The collective that a function such as `MPI_Iallreduce_c` is, and whether it is blocking.
fn operation_of(function: &str) -> Option<(Operation, bool)> {
    let name = function.trim_start_matches("MPI_").trim_end_matches("_c").to_lowercase();
    let other_form =
        || Operation::from_name(name.strip_suffix("_init").or(name.strip_prefix('i'))?);
    Operation::from_name(&name).map(|it| (it, true)).or_else(|| Some((other_form()?, false)))
}

impl Program {
    pub fn of(account: &Account, outcome: &Outcome) -> Result<Self> {
        if account.ranks == 0 {
            let error = Error::new("the program told of no calls");
            return Err(error.help("it must run on Mortise, and reach MPI_Finalize"));
        }
        let (ranks, profiles) =
            (account.ranks as f64, outcome.profiles.iter().map(|it| &it.profile));
        let mut functions = BTreeMap::<_, Function>::new();
        for (_, subject, tally) in profiles.clone().flat_map(|profile| &profile.rows) {
            let Subject::Site { function: name, .. } = subject else { continue };
            let new = || Function { name: name.clone(), ..Function::default() };
            let function = functions.entry(name).or_insert_with(new);
            function.calls += tally.count as f64 / ranks;
            function.seconds += tally.nanos as f64 * 1e-9 / ranks;
        }
        let mut functions = Vec::from_iter(functions.into_values());
        functions.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));

        // The account also has the collectives that the library makes for itself.
        let called = functions.iter().filter_map(|function| operation_of(&function.name));
        let collectives = called.filter_map(|(operation, _)| {
            let ran = account.collectives.iter().map(|(algorithm, _)| algorithm);
            let ran = ran.filter(|it| !it.nested && it.operation == operation.name());
            let algorithms = ran.map(|it| format!("{}:{}", it.component, it.name)).collect();
            let sizes = account.sizes.get(operation.name())?.clone();
            Some((operation, Collective { sizes, algorithms }))
        });
        let collectives = collectives.collect();
        let seconds = profiles.map(|profile| profile.nanos as f64 * 1e-9 / ranks).sum();
        Ok(Self { seconds, functions, collectives })
    }

    /// The sizes to tune `operation` at, if the program calls it. Within that, `None` is all sizes.
    pub fn sizes(&self, operation: Operation) -> Option<Option<Vec<usize>>> {
        let sizes = &self.collectives.get(&operation)?.sizes;
        // No rule has asked for these sizes yet, so the ranks have not agreed on any.
        Some((!operation.has_local_size()).then(|| sizes.iter().copied().collect()))
    }

    fn share(&self, counts: impl Fn(&str) -> bool) -> f64 {
        let counted = self.functions.iter().filter(|function| counts(&function.name));
        counted.fold(0.0, |sum, function| sum + function.seconds) / self.seconds
    }

    /// The share of the run that calls of these operations may take. A nonblocking or persistent
    /// one takes its time in the functions that complete it.
    pub fn share_of(&self, is_meant: impl Fn(Operation) -> bool) -> f64 {
        let meant = |name: &str| operation_of(name).filter(|(operation, _)| is_meant(*operation));
        let is_awaited = self.functions.iter().any(|it| meant(&it.name).is_some_and(|it| !it.1));
        let completes = |name: &str| {
            ["MPI_Wait", "MPI_Test", "MPI_Start"].iter().any(|it| name.starts_with(it))
        };
        self.share(|name| meant(name).is_some() || (is_awaited && completes(name)))
    }

    pub fn table(&self) -> String {
        let mut others = 0..OTHER_FUNCTIONS;
        let row = |function: &Function| {
            let collective =
                operation_of(&function.name).and_then(|it| self.collectives.get(&it.0));
            if collective.is_none() {
                others.next()?;
            }
            let sizes = collective.and_then(|it| Some([*it.sizes.first()?, *it.sizes.last()?]));
            let algorithms = collective.iter().flat_map(|it| it.algorithms.iter().cloned());
            Some([
                function.name.clone(),
                format!("{:.0}", function.calls.ceil()),
                Unit::Seconds.show(function.seconds),
                percentage(function.seconds / self.seconds),
                sizes.map(sizes_text).unwrap_or_default(),
                Vec::from_iter(algorithms).join(", "),
            ])
        };
        let head = ["function", "calls", "time", "of the run", "sizes", "ran"].map(String::from);
        columns([head].into_iter().chain(self.functions.iter().filter_map(row)))
    }

    /// The bounds that hold whatever is tried.
    pub fn bounds(&self) -> String {
        let [inside, collectives] = [self.share(|_| true), self.share_of(|_| true)].map(percentage);
        format!(
            "A rank ran for {}, and spent {inside} of that inside MPI, waiting for late ranks included.\n\
             So no setting can shorten the run by more than {inside}, and no collective algorithm \
             by more than {collectives}.\n",
            Unit::Seconds.show(self.seconds)
        )
    }
}

/// From the least to the most; nothing for calls that have no size.
pub fn sizes_text([least, most]: [usize; 2]) -> String {
    match most {
        0 => String::new(),
        _ if least == most => ByteSize(most).to_string(),
        _ => format!("{} to {}", ByteSize(least), ByteSize(most)),
    }
}
