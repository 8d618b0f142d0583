//! Transfers that end later: bulk data as tagged messages, puts, gets and atomics.
//!
//! A task has one operation in flight at a time, and a long one goes in pieces.
//!
//! Invariant: a task's buffer is valid while the task has a slot: the caller of `start` vouches for
//! it until the completion, which is queued only as the slot is emptied. The piece in flight is the
//! provider's until `advance` is told that its operation has ended.

use std::collections::VecDeque;
use std::mem::offset_of;

use mortise_sdk::btl::Completion;
use mortise_sdk::{Buffer, Peer, Result};

use crate::fabric::{AtomicWords, Endpoint, Local, Operation, Pool, Region, Target};

/// The most receives at once, and the most other tasks. Were the two counted together, peers that
/// are full of receives could not send to each other.
pub const MAX_TASKS: usize = 64;
/// Both ends cut bulk data alike, whatever their layouts.
const MAX_PIECE: usize = 4 << 20;

/// Stand-ins for scattered buffers that are kept, since a new one would be registered afresh.
const SPARE_PACKED: usize = 4;

pub struct Task {
    pub peer: Peer,
    pub address: u64,
    /// Its target, if any, is that of the first byte.
    pub operation: Operation,
    /// For an atomic, where the old value goes.
    pub buffer: Buffer,
    pub done: Completion,
}

impl Task {
    /// Whether it ends without more from the peer than its progress.
    pub fn is_initiated_here(&self) -> bool {
        !self.buffer.is_empty() && !matches!(self.operation, Operation::ReceiveTagged(_))
    }

    pub fn is_incoming(&self) -> bool {
        matches!(self.operation, Operation::ReceiveTagged(_) | Operation::Get(_))
    }
}

struct Running {
    task: Task,
    /// Bytes before the piece in flight.
    moved: usize,
    piece: Local,
    region: Option<Region>,
    /// Stands in for a scattered buffer.
    packed: Vec<u8>,
}

pub struct Tasks {
    /// The operation number of slot 0.
    first_number: usize,
    /// Those from `MAX_TASKS` on are for receives.
    slots: Vec<Option<Running>>,
    free_for_receives: Vec<usize>,
    free_for_others: Vec<usize>,
    /// Slots whose piece the provider had no room for.
    refused: Vec<usize>,
    atomic_words: Pool,
    spare_packed: Vec<Vec<u8>>,
    max_piece: usize,
    pub finished: VecDeque<(Peer, Completion)>,
}

impl Tasks {
    pub fn new(endpoint: &Endpoint, first_number: usize, max_receives: usize) -> Result<Self> {
        Ok(Self {
            first_number,
            slots: std::iter::repeat_with(|| None).take(2 * MAX_TASKS).collect(),
            free_for_others: (0..MAX_TASKS).collect(),
            free_for_receives: (MAX_TASKS..2 * MAX_TASKS).take(max_receives).collect(),
            refused: Vec::new(),
            atomic_words: Pool::new(endpoint, MAX_TASKS, size_of::<AtomicWords>())?,
            spare_packed: Vec::new(),
            max_piece: MAX_PIECE.min(endpoint.provider().max_message),
            finished: VecDeque::new(),
        })
    }

    /// Whether a task other than a receive is under way.
    pub fn is_sending(&self) -> bool {
        self.free_for_others.len() < MAX_TASKS
    }

    pub fn is_busy(&self) -> bool {
        self.slots.iter().any(Option::is_some)
    }

    /// Starts a task, unless too many are under way. Only an atomic uses the last two values.
    ///
    /// # Safety
    /// Its buffer is valid for its operation until `done` is reported, and the provider has that.
    pub unsafe fn start(
        &mut self,
        endpoint: &mut Endpoint,
        task: Task,
        [operand, compare]: [u64; 2],
    ) -> Result<bool> {
        if task.buffer.is_empty() {
            self.finished.push_back((task.peer, task.done));
            return Ok(true);
        }
        let slot = match task.operation {
            // A tag is a hash, so two can be equal. The later then waits.
            Operation::ReceiveTagged(tag) if self.is_receiving(tag) => None,
            Operation::ReceiveTagged(_) => self.free_for_receives.pop(),
            _ => self.free_for_others.pop(),
        };
        let Some(slot) = slot else { return Ok(false) };
        let piece = self.atomic_words.get(slot % MAX_TASKS, size_of::<AtomicWords>());
        let is_scattered = task.buffer.as_contiguous().is_none();
        let packed = self.spare_packed.pop_if(|_| is_scattered).unwrap_or_default();
        let mut running = Running { task, moved: 0, piece, region: None, packed };
        match running.task.operation {
            // SAFETY: these words are aligned, and belong to the slot, which is idle.
            Operation::Atomic { .. } => unsafe {
                piece.address.cast::<AtomicWords>().write(AtomicWords {
                    operand,
                    compare,
                    result: 0,
                })
            },
            _ => running.prepare_piece(endpoint, self.max_piece)?,
        }
        self.slots[slot] = Some(running);
        self.post(endpoint, slot).map(|()| true)
    }

    /// For the endpoint's end, after which no task goes on.
    pub fn deregister(&mut self) {
        self.atomic_words.deregister();
        self.slots.iter_mut().flatten().for_each(|running| running.region = None);
    }

    pub fn retry(&mut self, endpoint: &mut Endpoint) -> Result<()> {
        std::mem::take(&mut self.refused).into_iter().try_for_each(|slot| self.post(endpoint, slot))
    }

    pub fn get(&self, number: usize) -> Option<&Task> {
        Some(&self.slots.get(number - self.first_number)?.as_ref()?.task)
    }

    /// Goes on after an operation has ended well, and says how many bytes it moved.
    pub fn advance(&mut self, endpoint: &mut Endpoint, number: usize) -> Result<usize> {
        let slot = number - self.first_number;
        let Some(running) = &mut self.slots[slot] else { return Ok(0) };
        let len = running.finish_piece();
        if running.moved < running.task.buffer.len() {
            running.prepare_piece(endpoint, self.max_piece)?;
            return self.post(endpoint, slot).map(|()| len);
        }
        self.finished.push_back((running.task.peer, running.task.done));
        if running.packed.capacity() > 0 && self.spare_packed.len() < SPARE_PACKED {
            self.spare_packed.push(std::mem::take(&mut running.packed));
        }
        self.slots[slot] = None;
        if slot < MAX_TASKS {
            self.free_for_others.push(slot);
        } else {
            self.free_for_receives.push(slot);
        }
        Ok(len)
    }

    fn is_receiving(&self, tag: u64) -> bool {
        let mut operations = self.slots[MAX_TASKS..].iter().flatten().map(|it| it.task.operation);
        operations.any(|operation| matches!(operation, Operation::ReceiveTagged(it) if it == tag))
    }

    fn post(&mut self, endpoint: &mut Endpoint, slot: usize) -> Result<()> {
        let Some(Running { task, moved, piece, .. }) = &self.slots[slot] else { return Ok(()) };
        let further = |start: Target| Target { offset: start.offset + *moved as u64, ..start };
        let operation = match task.operation {
            Operation::Put(start) => Operation::Put(further(start)),
            Operation::Get(start) => Operation::Get(further(start)),
            other => other,
        };
        // SAFETY: the number is this slot's alone, and the piece lives until the slot advances.
        if !unsafe { endpoint.post(self.first_number + slot, operation, *piece, task.address) }? {
            self.refused.push(slot);
        }
        Ok(())
    }
}

impl Running {
    fn prepare_piece(&mut self, endpoint: &Endpoint, most: usize) -> Result<()> {
        let len = most.min(self.task.buffer.len() - self.moved);
        let (data, is_incoming) =
            (self.task.buffer.slice(self.moved, len), self.task.is_incoming());
        let address = data.as_contiguous().unwrap_or_else(|| {
            self.packed.reserve(len);
            if !is_incoming {
                // SAFETY: the buffer is valid, and `packed` has the capacity.
                unsafe { data.read(0, self.packed.as_mut_ptr(), len) };
            }
            self.packed.as_mut_ptr()
        });
        // SAFETY: `finish_piece` drops the region, before the memory can go.
        self.region = unsafe { endpoint.register_local(address, len, is_incoming) }?;
        self.piece = Local { address, len, descriptor: Region::descriptor(self.region.as_ref()) };
        Ok(())
    }

    fn finish_piece(&mut self) -> usize {
        self.region = None;
        let (Local { address, len, .. }, buffer) = (self.piece, &self.task.buffer);
        let (copy_from, len) = match self.task.operation {
            Operation::Atomic { .. } => {
                (Some(address.wrapping_add(offset_of!(AtomicWords, result))), buffer.len())
            }
            _ if self.task.is_incoming() && buffer.as_contiguous().is_none() => {
                (Some(address), len)
            }
            _ => (None, len),
        };
        if let Some(from) = copy_from {
            // SAFETY: the buffer is valid and has this range, which the provider has written.
            unsafe { buffer.write(self.moved, from, len) };
        }
        self.moved += len;
        len
    }
}
