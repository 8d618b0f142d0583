//! The arguments of a collective. A function that is given a wrong block, range or step ends the
//! job, with a message that names the algorithm.

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::{c_int, c_void};
use std::fmt::Display;

use mortise_sdk::coll::{self, Blocks, CallShape, Coll, Neighbor, Operation, Root, Sides, Tuning};
use mortise_sdk::{Buffer, Error, Peer, Result};
use smallvec::SmallVec;

use super::Attached;
use super::fiber::{Pause, Suspender};
use crate::buffer::holds;
use crate::error::{misuse, to_result};
use crate::host::Host;

/// The `root` of an operation that has none.
pub const NO_ROOT: c_int = -1;
/// On an intercommunicator: this process is the root.
pub const ROOT_HERE: c_int = -2;
/// On an intercommunicator: another process of the local group is the root.
pub const ROOT_BESIDE: c_int = -3;

/// Hand on the pointer that the algorithm was given, never a copy of the struct.
#[repr(C)]
pub struct Call {
    /// The component's struct, its state for this communicator, and its host.
    pub component: *mut c_void,
    pub state: *mut c_void,
    pub host: *const Host,
    pub rank: c_int,
    pub size: c_int,
    /// Zero unless it is an intercommunicator. Then messages go to the remote group.
    pub remote_size: c_int,
    pub root: c_int,
    /// All blocks of a side together. It is empty where MPI ignores the side, and in a `v` or `w`
    /// form whose blocks lie apart. A bcast's data is `receive`: never write it at the root.
    pub send: Buffer,
    pub receive: Buffer,
    /// How many blocks each side has: one, one for each rank or neighbour, or none if it is ignored.
    pub send_blocks: c_int,
    pub receive_blocks: c_int,
    pub tuning: Tuning,
    /// Bytes of one item of a reduction. Cut its data only at multiples of this.
    pub item: usize,
    pub operation: Operation,
    /// False only for a reduction whose operands must keep their order.
    pub commutative: bool,
    /// The call had MPI_IN_PLACE, and the side that it stood for views data of the other. Only an
    /// alltoall and a reduce-scatter need to care.
    pub in_place: bool,
    /// The edges of a neighbourhood collective.
    pub sources: *const Neighbor,
    pub destinations: *const Neighbor,
    pub source_count: c_int,
    pub destination_count: c_int,
}

/// A call under way. It lies on the algorithm's stack, and C has the address of its first field.
#[repr(C)]
pub(super) struct Running<'a> {
    pub call: Call,
    pub cx: Cell<Coll<'a>>,
    pub attached: &'a Attached,
    /// How long a step may spin before it waits.
    pub spins: u32,
    algorithm: usize,
    suspender: &'a Suspender,
    /// The first step that failed. No other starts after it.
    failure: OnceCell<Error>,
    /// The steps that C has numbers for, and how many of the first are known to have ended.
    pub steps: RefCell<SmallVec<[coll::Step<'a>; 8]>>,
    pub ended_steps: Cell<usize>,
}

/// A call that an algorithm is to run.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub attached: &'a Attached,
    pub algorithm: usize,
    pub cx: Coll<'a>,
    pub spins: u32,
}

impl Job<'_> {
    #[inline(always)]
    pub fn run(self, suspender: &Suspender) -> Result<()> {
        let Self { attached, algorithm, cx, spins } = self;
        let (shared, given) = (&*attached.shared, cx.call());
        let (sources, destinations) = given.neighbors();
        let this = Running {
            call: Call {
                component: shared.instance.component(),
                state: attached.state.address(),
                host: &*shared.instance.host,
                rank: given.rank as c_int,
                size: given.size as c_int,
                remote_size: given.remote_size as c_int,
                root: match given.root {
                    Root::None => NO_ROOT,
                    Root::Rank(rank) => rank as c_int,
                    Root::Here => ROOT_HERE,
                    Root::Beside => ROOT_BESIDE,
                },
                send: given.send.whole().unwrap_or(Buffer::EMPTY),
                receive: given.receive.whole().unwrap_or(Buffer::EMPTY),
                send_blocks: given.send.count() as c_int,
                receive_blocks: given.receive.count() as c_int,
                item: given.reduction.item(),
                operation: given.operation,
                commutative: given.reduction.is_commutative(),
                in_place: given.in_place,
                tuning: given.tuning,
                sources: sources.as_ptr(),
                destinations: destinations.as_ptr(),
                source_count: sources.len() as c_int,
                destination_count: destinations.len() as c_int,
            },
            cx: Cell::new(cx),
            attached,
            spins,
            algorithm,
            // SAFETY: `this` does not outlive this function.
            suspender: unsafe { &*std::ptr::from_ref(suspender) },
            failure: OnceCell::new(),
            steps: RefCell::default(),
            ended_steps: Cell::new(0),
        };
        let run = shared.algorithms[algorithm].run.expect("`validate` has seen it");
        let name = &shared.infos[algorithm].name;
        // SAFETY: A1.
        let returned = shared.instance.enter(name, |_| unsafe { run((&raw const this).cast()) })?;
        match this.failure.get() {
            Some(failure) => Err(failure.clone()),
            None => to_result(returned),
        }
    }
}

impl<'a> Running<'a> {
    /// # Safety
    /// `call` is what a running algorithm was given.
    #[inline(always)]
    pub unsafe fn of(call: *const Call) -> &'a Self {
        // SAFETY: by the contract above.
        unsafe { &*call.cast() }
    }

    #[inline(always)]
    pub fn is_ok(&self) -> bool {
        self.failure.get().is_none()
    }

    /// Keeps the first error.
    #[cold]
    pub fn fail(&self, error: Error) {
        let _only_the_first = self.failure.set(error);
    }

    /// Lets the host do other work, until a step has ended or it was asked to poll again.
    #[inline(always)]
    pub fn suspend(&self) {
        self.suspender.suspend(Pause::Waiting);
    }

    /// Ends the job. The algorithm does not go on, since it might wait for peers that cannot answer.
    #[cold]
    pub fn misused(&self, function: &str, fault: impl Display) -> ! {
        let shared = &self.attached.shared;
        let (label, name) = (&shared.instance.host.label, &*shared.infos[self.algorithm].name);
        let message = format!("{label} called `{function}` wrongly in its algorithm `{name}`");
        self.suspender.suspend(Pause::Abandoned(misuse(message).because(fault)));
        unreachable!("a future that has ended is not polled")
    }

    fn sides(&self) -> Sides<'a> {
        self.cx.get().view().expect("this view fits every call")
    }

    fn block<A>(&self, function: &str, blocks: Option<Blocks<'_, A>>, index: c_int) -> Buffer {
        let count = blocks.as_ref().map_or(0, Blocks::count);
        match blocks.filter(|_| (index as usize) < count) {
            Some(blocks) => *blocks.block(index as usize).raw(),
            None => self.misused(function, format!("it asked for block {index} of {count}")),
        }
    }
}

/// The block of the sending side for a rank or a neighbour. A side with one block has number 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_block_to(call: *const Call, index: c_int) -> Buffer {
    // SAFETY: A1.
    let this = unsafe { Running::of(call) };
    this.block("mortise_block_to", this.sides().send, index)
}

/// The block of the receiving side for a rank or a neighbour.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_block_from(call: *const Call, index: c_int) -> Buffer {
    // SAFETY: A1.
    let this = unsafe { Running::of(call) };
    this.block("mortise_block_from", this.sides().receive, index)
}

/// `len` bytes of `whole`, from `start` on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_slice(
    call: *const Call,
    whole: Buffer,
    start: usize,
    len: usize,
) -> Buffer {
    if !holds(&whole, start, len) {
        // SAFETY: A1.
        let this = unsafe { Running::of(call) };
        // After a failure, `whole` may be the empty buffer that `mortise_scratch` then gives.
        if !this.is_ok() {
            return Buffer::EMPTY;
        }
        let fault = format!("it asked for {len} bytes from {start} on, of {}", whole.len());
        this.misused("mortise_slice", fault);
    }
    whole.slice(start, len)
}

/// Contiguous memory with arbitrary content, aligned to 64 bytes, which lives until the collective
/// ends. Without memory the call fails, and the buffer is empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_scratch(call: *const Call, len: usize) -> Buffer {
    // SAFETY: A1.
    let this = unsafe { Running::of(call) };
    let memory = this.cx.get().scratch(len);
    memory.map_err(|error| this.fail(error)).map_or(Buffer::EMPTY, |memory| *memory.raw())
}

/// The process that has `rank`, in the local group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_peer_of(call: *const Call, rank: c_int) -> Peer {
    // SAFETY: A1.
    let this = unsafe { Running::of(call) };
    if !(0..this.call.size).contains(&rank) {
        this.misused("mortise_peer_of", format!("there is no rank {rank} of {}", this.call.size));
    }
    this.cx.get().team().peer(rank as u32)
}

/// What selection knew of this call, which is equal on all ranks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_shape_of(call: *const Call) -> CallShape {
    // SAFETY: A1.
    let this = unsafe { Running::of(call) };
    this.cx.get().shape().unwrap_or_else(|error| this.misused("mortise_shape_of", error))
}

/// Whether the library itself made this call, as for a new communicator, and not the program.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_is_internal(call: *const Call) -> bool {
    // SAFETY: A1.
    unsafe { Running::of(call) }.cx.get().team().errand().is_some()
}
