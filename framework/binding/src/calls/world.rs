//! Starting and ending MPI in the world model.

use std::cell::Cell;
use std::path::PathBuf;
use std::thread::{self, ThreadId};

use mortise_runtime::{Annotated, Info, Runtime, TAG_UB, exit_with};

use super::attribute;
use crate::constants::*;
use crate::guard::{self, Phase};
use crate::progress_thread::ProgressThread;
use crate::raise::end_job;
use crate::value::{Shown, bad};
use crate::{Abi, Class, Error, Pointer, Process, Result, Value};

/// What `MPI_Init` makes.
pub(crate) struct World {
    pub runtime: Runtime,
    pub progress_thread: ProgressThread,
    thread_level: i32,
    main_thread: ThreadId,
    /// The predefined attributes, whose values are the addresses of these numbers.
    attributes: Vec<(i32, Cell<i32>)>,
}

impl World {
    fn new(runtime: Runtime, thread_level: i32, abi: &Abi) -> Self {
        let rank = |constant: i32| Some(abi.encode(Set::Rank, constant.into()) as i32);
        let node = runtime.node_of(runtime.me());
        let one_clock = runtime.world().group().iter().all(|peer| runtime.node_of(peer) == node);
        let attributes = [
            (MPI_TAG_UB, Some(TAG_UB)),
            (MPI_IO, rank(MPI_ANY_SOURCE)),
            (MPI_HOST, rank(MPI_PROC_NULL)),
            (MPI_WTIME_IS_GLOBAL, Some(one_clock.into())),
            (MPI_APPNUM, runtime.application().map(|number| number as i32)),
            (MPI_UNIVERSE_SIZE, runtime.universe().map(|size| size as i32)),
        ];
        let known = attributes.into_iter().filter_map(|(key, value)| Some((key, value?.into())));
        let main_thread = thread::current().id();
        let progress_thread = ProgressThread::default();
        Self { attributes: known.collect(), runtime, progress_thread, thread_level, main_thread }
    }

    pub fn attribute(&self, key: i32) -> Option<&Cell<i32>> {
        self.attributes.iter().find(|(known, _)| *known == key).map(|(_, value)| value)
    }
}

pub fn init(mpi: &Process, argc: Pointer, argv: Pointer, abi: &Abi) -> Result<()> {
    init_thread(mpi, argc, argv, MPI_THREAD_SINGLE, abi).map(drop)
}

/// Every level is provided as asked.
pub fn init_thread(
    mpi: &Process,
    _argc: Pointer,
    _argv: Pointer,
    level: i32,
    abi: &Abi,
) -> Result<i32> {
    match guard::phase() {
        Phase::Fresh => {}
        Phase::Ended => return Err(Error::other("MPI cannot start again once it is finalised")),
        _ => return Err(Error::other("MPI is already initialised")),
    }
    if !Set::Thread.members().iter().any(|(_, known)| *known == level) {
        return Err(bad(Class::ARG, "required", level, "that is no MPI_THREAD_ constant"));
    }
    let asynchronous = mpi.mca().and_then(|mca| Runtime::wants_progress_thread(&mca));
    let asynchronous = asynchronous.unwrap_or_else(|error| exit_with(&error));
    let started = guard::open(
        level == MPI_THREAD_MULTIPLE || asynchronous || mpi.tools.threads.get(),
        |lane| {
            let runtime = Runtime::start(mpi.mca()?, lane)?;
            let runtime = &mpi.world.get_or_init(|| World::new(runtime, level, abi)).runtime;
            for (handle, comm) in
                [(MPI_COMM_WORLD, runtime.world()), (MPI_COMM_SELF, runtime.comm_self())]
            {
                comm.annotations().set_name(&Shown(Set::Comm, handle.into()).to_string());
                mpi.comms.define(handle, comm.clone());
            }
            if let Some(info) = mpi.infos.find(MPI_INFO_ENV.into()) {
                info.replace(environment(mpi));
            }
            if asynchronous { mpi.world().progress_thread.start() } else { Ok(()) }
        },
    );
    // No handler can have been set yet, and the fault lies with the job rather than with this call.
    started.unwrap_or_else(|error| exit_with(&error));
    Ok(level)
}

/// The folder above the one that holds this library.
pub(crate) fn installation() -> Option<PathBuf> {
    Some(mortise_runtime::own_file()?.parent()?.parent()?.to_owned())
}

/// The contents of `MPI_INFO_ENV`, as far as they are known yet.
pub(crate) fn environment(mpi: &Process) -> Info {
    let mut info = Info::default();
    let mut words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let entries = [
        ("command", words.next()),
        ("argv", Some(words.collect::<Vec<_>>().join(" ")).filter(|all| !all.is_empty())),
        ("maxprocs", mpi.world.get().map(|world| world.runtime.world().size().to_string())),
        ("host", Some(Runtime::processor_name())),
        ("arch", Some(std::env::consts::ARCH.into())),
        ("wdir", std::env::current_dir().ok().map(|folder| folder.display().to_string())),
        (
            "thread_level",
            mpi.world.get().map(|world| Shown(Set::Thread, world.thread_level.into()).to_string()),
        ),
    ];
    for (key, value) in entries {
        if let Some(value) = value {
            info.set(key, &value[..value.floor_char_boundary(MPI_MAX_INFO_VAL as usize - 1)]);
        }
    }
    info
}

pub fn finalize(mpi: &Process) -> Result<()> {
    let runtime = mpi.runtime();
    // Libraries clean up in these callbacks, so all of MPI still works.
    attribute::clear(mpi, runtime.comm_self())?;
    attribute::clear(mpi, runtime.world())?;
    mpi.world().progress_thread.stop();
    runtime.finalize()?;
    mpi.comms.clear();
    guard::close();
    Ok(())
}

pub fn initialized(_: &Process) -> Result<bool> {
    Ok(guard::phase() != Phase::Fresh)
}

pub fn finalized(_: &Process) -> Result<bool> {
    Ok(guard::phase() == Phase::Ended)
}

pub fn query_thread(mpi: &Process) -> Result<i32> {
    Ok(mpi.world().thread_level)
}

pub fn is_thread_main(mpi: &Process) -> Result<bool> {
    Ok(mpi.world().main_thread == thread::current().id())
}

/// The whole job ends, whatever the communicator.
pub fn abort(mpi: &Process, _comm: Value, code: i32) -> Result<()> {
    end_job(mpi, code, &Error::other(format_args!("MPI_Abort was called with code {code}")))
}
