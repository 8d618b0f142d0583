//! Starting and ending MPI.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use mortise_mca::{Mca, Sources};
use mortise_runtime::conventions::{DIALECT, NAME};
use mortise_runtime::{Runtime, RuntimeLock};

use crate::library::{ACTIVITY, Library};
use crate::threads::ProgressThread;
use crate::{Comm, Error, Operation, Result};

/// Joins the job, runs `program`, and leaves the job together with the other ranks. A process can
/// do this once. Nothing that `program` makes with MPI can outlive it.
///
/// If `program` fails or panics, the others may be waiting for this rank, so it does not wait for
/// them: the launcher ends the job when this process ends.
///
/// ```
/// let size: mortise_mpi::Result<_> = mortise_mpi::run(|mpi| Ok(mpi.world().size()));
/// assert_eq!(size.unwrap(), 1);
/// ```
pub fn run<T, E: From<Error>>(program: impl FnOnce(&Mpi<'_>) -> Result<T, E>) -> Result<T, E> {
    Builder::new().run(program)
}

/// Starts MPI with components and parameters that are chosen in code.
///
/// ```
/// # fn main() -> mortise_mpi::Result<()> {
/// mortise_mpi::Builder::new().set("coll", "^han").set("btl_sm_eager_limit", "16KiB").run(|mpi| {
///     assert_eq!(mpi.parameter("btl_sm_eager_limit")?, "16KiB");
///     Ok(())
/// })
/// # }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    settings: Vec<(String, String)>,
    plugins: Vec<PathBuf>,
    installation: Option<PathBuf>,
    threads: bool,
}

impl Builder {
    /// Leaves all to the command line, the environment and the user's files.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a parameter, as `--mca` does. This beats `--mca`.
    pub fn set(mut self, name: &str, value: impl ToString) -> Self {
        self.settings.push((name.into(), value.to_string()));
        self
    }

    /// Adds a plugin to those of `mpirun --plugin`.
    pub fn plugin(mut self, file: impl Into<PathBuf>) -> Self {
        self.plugins.push(file.into());
        self
    }

    /// Takes components and the site's settings from the Mortise that is installed at `prefix`.
    pub fn installation(self, prefix: impl Into<PathBuf>) -> Self {
        Self { installation: Some(prefix.into()), ..self }
    }

    /// Lets several threads call MPI, at the cost of a lock in each call. See [`Comm::into_send`].
    pub fn threads(self, threads: bool) -> Self {
        Self { threads, ..self }
    }

    /// As [`run`].
    pub fn run<T, E: From<Error>>(
        self,
        program: impl FnOnce(&Mpi<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let (library, wants_progress) = self.start()?;
        let (world, alone) = library.with(|rt| (rt.world().clone(), rt.comm_self().clone()));
        let mpi = Mpi { world: Comm::new(library, world), alone: Comm::new(library, alone) };
        let progress = wants_progress.then(|| ProgressThread::start(library)).transpose()?;
        let value = program(&mpi)?;
        drop((progress, mpi));
        library.finalize()?;
        Ok(value)
    }

    /// Also says whether the user asked for a progress thread.
    fn start(self) -> Result<(&'static Library, bool)> {
        static STARTED: AtomicBool = AtomicBool::new(false);
        let mca = Rc::new(Mca::new(&self.sources()?, DIALECT)?);
        let wants_progress = Runtime::wants_progress_thread(&mca)?;
        if STARTED.swap(true, Relaxed) {
            return Err(Error::other("MPI can start only once in a process").help(
                "do all the work in one call of `run`; for tests, use #[mortise_mpi::test]",
            ));
        }
        let lock = Arc::new(RuntimeLock::new());
        if self.threads || wants_progress {
            lock.share();
        }
        let _inside = lock.enter();
        ACTIVITY.begin(function!(Init));
        let runtime = Runtime::start(mca, lock.clone(), &ACTIVITY)?;
        ACTIVITY.end(function!(Init));
        lock.allow_bias(true);
        Ok((Library::new(runtime, lock.clone()), wants_progress))
    }

    fn sources(&self) -> Result<Sources> {
        let mut sources = Sources::of_process(NAME, self.installation.as_deref());
        if !self.plugins.is_empty() {
            let given = Mca::new(&sources, DIALECT)?.assignments();
            let list = given.iter().rfind(|given| given.name == "mca_base_plugins");
            let others = list.iter().flat_map(|list| list.text.split(':')).map(Path::new);
            for file in others.chain(self.plugins.iter().map(PathBuf::as_path)) {
                sources.plugin(file)?;
            }
        }
        self.settings.iter().for_each(|(name, value)| sources.set(name, value, "Builder::set"));
        Ok(sources)
    }
}

/// A running MPI.
pub struct Mpi<'m> {
    world: Comm<'m>,
    alone: Comm<'m>,
}

impl<'m> Mpi<'m> {
    /// All the ranks of the job.
    pub fn world(&self) -> &Comm<'m> {
        &self.world
    }

    /// Only this rank: `MPI_COMM_SELF`.
    pub fn alone(&self) -> &Comm<'m> {
        &self.alone
    }

    /// The name of this rank's node.
    pub fn node_name(&self) -> String {
        Runtime::processor_name()
    }

    /// The value of a parameter of the core or of a framework that is in use.
    pub fn parameter(&self, name: &str) -> Result<String> {
        self.world.library().with(|runtime| {
            let mca = runtime.mca();
            let unknown = || Error::other(format!("no parameter in use is called `{name}`"));
            let parameter = mca.parameter(name).ok_or_else(unknown)?;
            Ok(mca.setting(&parameter)?.value.text.to_string())
        })
    }

    /// The algorithms that have run `operation` on this rank. One that was chosen for several
    /// reasons stands once for each.
    ///
    /// ```
    /// # use mortise_mpi::{prelude::*, Operation};
    /// # mortise_mpi::run(|mpi| -> mortise_mpi::Result<()> {
    /// mpi.world().barrier()?;
    /// for ran in mpi.algorithms_run(Operation::BARRIER) {
    ///     println!("{} ran {} times", ran.name, ran.calls);
    /// }
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn algorithms_run(&self, operation: Operation) -> Vec<AlgorithmRun> {
        let all = self.world.library().with(Runtime::collectives_run).into_iter();
        all.filter(|usage| usage.operation == operation && !usage.nested)
            .map(|usage| AlgorithmRun {
                name: format!("{}:{}", usage.component, usage.algorithm),
                calls: usage.calls,
            })
            .collect()
    }

    /// Moves pending operations on, without waiting. Call it now and then in a long computation.
    pub fn progress(&self) {
        self.world.library().with(Runtime::poll);
    }

    /// Ends the whole job with exit status `status`, and tells the user `text`.
    pub fn abort(&self, status: i32, text: &str) -> ! {
        self.world.library().with(|runtime| runtime.abort(status, text))
    }
}

/// An algorithm that has run a collective on this rank; see [`Mpi::algorithms_run`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AlgorithmRun {
    /// As `component:algorithm`, such as `tuned:ring`.
    pub name: String,
    /// How many calls it ran, not counting those that were steps of another collective.
    pub calls: u64,
}
