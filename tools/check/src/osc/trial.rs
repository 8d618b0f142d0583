//! One rank's window in a case.
//!
//! Invariants:
//! W1. The window is as long as the model's image, and is closed before its memory is dropped.
//! W2. Whoever opens an epoch ends it, so no access outlasts the call that issued it.
//!
//! An error may break either, but it ends the process with no more progress.

use mortise_datatype::Predefined;
use mortise_plugin::Result;
use mortise_runtime::coll::Collective;
use mortise_runtime::window::{self, Assertions, Extent, Lock, Target, Window};
use mortise_runtime::{Comm, Info, Runtime};
use mortise_simulator::memory::{Memory, Shape, Surroundings};

use super::model::Model;
use crate::harness::Harness;
use crate::protocol::Verdict;

pub(super) const PLAIN: Assertions = Assertions { no_check: false, no_succeed: false };

pub(super) struct Trial<'a> {
    pub runtime: &'a Runtime,
    pub comm: &'a Comm,
    pub window: &'a Window,
    pub model: &'a Model<'a>,
    pub me: usize,
    /// Tells where the blocks lie.
    layout: &'a Memory<'a>,
    base: *mut u8,
    /// For each rank, the displacement of its first byte and its unit.
    places: Vec<[u64; 2]>,
}

/// Lets `body` use a window of the case's kind, unless another component serves it. A second window
/// is open meanwhile, and must stay as it is.
pub(super) fn with_window(
    harness: &Harness<'_>,
    comm: &Comm,
    model: &Model<'_>,
    body: impl FnOnce(&Trial<'_>) -> Result<()>,
) -> Result<Verdict> {
    let (runtime, case, me) = (harness.runtime()?, model.case, comm.rank() as usize);
    let (own, bytes) = (model.image(), Shape::contiguous(Predefined::Byte, 1)?);
    let other = Memory::one(64, &bytes, Surroundings::default());
    let is_on_one_node =
        comm.group().iter().all(|it| runtime.node_of(it) == runtime.node_of(runtime.me()));
    let is_dynamic = case.word("window") == "dynamic";
    let unit = match case.word("unit") {
        _ if is_dynamic => 1,
        "element" => model.numbers.element.alignment(),
        "by_rank" if me % 2 == 1 => model.numbers.element.alignment(),
        _ => 1,
    };
    let open = |memory: *mut [u8], size| {
        let extent = Extent { size, unit };
        let memory = match case.word("window") {
            "created" => window::Memory::Created(memory.cast(), extent),
            "dynamic" => window::Memory::Dynamic,
            // MPI has no such window across nodes.
            "shared" if is_on_one_node => window::Memory::Shared(extent),
            _ => window::Memory::Allocated(extent),
        };
        // SAFETY: no reference covers the memory, which outlives the window (W1).
        unsafe { Window::new(comm, memory, &Info::default()) }
    };
    let len = if model.targets().contains(&me) { own.raw().len() } else { 0 };
    let window = open(own.raw(), len)?;
    if !harness.is_served_by(window.component()) {
        return window.close().map(|()| harness.not_selected(runtime));
    }
    let second = open(other.raw(), other.raw().len())?;
    // A dynamic window has several regions.
    let regions = if is_dynamic { vec![other.raw(), own.raw()] } else { Vec::new() };
    // SAFETY: as above.
    regions.iter().try_for_each(|region| unsafe { window.attach(region.cast(), region.len()) })?;
    let start = if is_dynamic { own.raw().addr() as u64 } else { 0 };
    let trial = Trial {
        places: comm.allgather_words([start, unit as u64])?,
        base: if is_dynamic { own.raw().cast() } else { window.own().0 },
        window: &window,
        layout: &own,
        runtime,
        comm,
        model,
        me,
    };
    let bystander = if is_dynamic { other.raw().cast() } else { second.own().0 };
    // SAFETY: that memory is so long, and no rank accesses it.
    unsafe { bystander.write_bytes(0x3c, other.raw().len()) };
    body(&trial)?;
    // SAFETY: as above.
    let after = unsafe { std::slice::from_raw_parts(bystander, other.raw().len()) };
    assert!(
        after.iter().all(|byte| *byte == 0x3c),
        "an access went to other memory than its target"
    );
    regions.iter().try_for_each(|region| window.detach(region.cast()))?;
    second.close().and(window.close()).map(|()| Verdict::Passed)
}

impl<'a> Trial<'a> {
    pub fn barrier(&self) -> Result<()> {
        self.comm.collective(&Collective::barrier())
    }

    pub fn has_memory(&self) -> bool {
        self.model.targets().contains(&self.me)
    }

    /// Lets `visit` load and store this rank's window, while no rank accesses any.
    pub fn with_local_memory(&self, visit: impl FnOnce()) -> Result<()> {
        self.barrier()?;
        if self.has_memory() {
            self.window.lock(Lock::Exclusive, self.me as i32, PLAIN)?;
            visit();
            self.window.unlock(self.me as i32)?;
        }
        self.barrier()
    }

    /// Overwrites this rank's window. No access may be under way.
    pub fn store(&self, image: &Memory<'_>) {
        // SAFETY: an image is as long as the window (W1).
        unsafe { self.base.copy_from(image.raw().cast(), image.raw().len()) }
    }

    /// A copy of this rank's window. No access may be under way.
    pub fn load(&self) -> Memory<'a> {
        self.load_from(self.base)
    }

    /// The same for a rank whose window this process can reach.
    pub fn load_shared(&self, rank: usize) -> Result<Option<Memory<'a>>> {
        if self.model.case.word("window") == "dynamic" {
            return Ok(None);
        }
        let (address, extent) = self.window.shared_query(rank as i32)?;
        Ok((extent.size > 0).then(|| self.load_from(address)))
    }

    fn load_from(&self, window: *mut u8) -> Memory<'a> {
        let image = self.model.image();
        // SAFETY: an image is as long as a window (W1).
        unsafe { window.copy_to(image.raw().cast(), image.raw().len()) };
        image
    }

    /// All of one block of a rank's window.
    pub fn target(&self, rank: usize, block: usize) -> Target<'a> {
        let [start, unit] = self.places[rank].map(|word| word as usize);
        Target {
            rank: rank as i32,
            displacement: ((start + self.layout.offset(block)) / unit) as isize,
            count: self.layout.items(block),
            ty: &self.model.shapes[0].ty,
        }
    }
}
