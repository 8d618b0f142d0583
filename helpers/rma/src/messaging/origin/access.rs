//! An access's data: from the program's buffers into frames, and from replies back into them.
//!
//! Invariant: the buffers of a `Cutting` or a `Fetch` are alive. Only `Messaging::access` leads to
//! one, and its caller keeps the memory until a flush covers the access; `Origin` lets no flush end
//! before it is done with those that came earlier. They hold the layouts themselves.

use mortise_sdk::osc::Access;
use mortise_sdk::{Buffer, Result, Runs};

use super::{Origin, Work};
use crate::messaging::wire::{self, GROUP, Group, Kind, RECORD, Reader, flag};
use crate::messaging::{Carrier, Messaging};
use crate::perform::Held;

/// An access that is partly in frames.
pub(super) struct Cutting {
    access: Access,
    kind: Kind,
    done: usize,
    _layouts: [Held; 3],
}

/// The part of a result that one record asked for.
pub(super) struct Fetch(Held);

impl Fetch {
    /// Takes its data from `reply`.
    pub fn fill(&self, reply: &mut Reader<'_>) -> Result<()> {
        let data = reply.bytes(self.0.buffer.len())?;
        // SAFETY: by the invariant; a result is writable, and `data` is just as long.
        unsafe { self.0.buffer.write(0, data.as_ptr(), data.len()) };
        Ok(())
    }
}

impl<C: Carrier> Messaging<C> {
    /// See [`Window::access`](mortise_sdk::osc::Window::access).
    ///
    /// # Safety
    /// The same contract.
    #[inline]
    pub unsafe fn access(&mut self, access: &Access) -> Result<bool> {
        // SAFETY: the same contract.
        unsafe {
            if self.node.has(access.target) {
                return self.node.access(access);
            }
            let accepted = self.link(access.target)?.origin.accept(access);
            self.send(access.target).map(|()| accepted)
        }
    }
}

impl Origin {
    /// # Safety
    /// As for [`Window::access`](mortise_sdk::osc::Window::access).
    unsafe fn accept(&mut self, access: &Access) -> bool {
        if !self.work.is_empty() {
            return false;
        }
        let (mut kind, mut done) =
            (if self.dynamic { Kind::FirstCheck } else { Kind::Move(access.action) }, 0);
        // SAFETY: the same contract.
        unsafe {
            if !self.cut(access, &mut kind, &mut done) {
                let _layouts =
                    [access.remote, access.origin, access.result].map(|buffer| Held::new(buffer));
                self.work.push_back(Work::Access(Box::new(Cutting {
                    access: access.clone(),
                    kind,
                    done,
                    _layouts,
                })));
            }
        }
        true
    }

    /// Goes on with an access. Returns whether it got to the end.
    pub(super) fn resume(&mut self, cutting: &mut Cutting) -> bool {
        // SAFETY: by the invariant.
        unsafe { self.cut(&cutting.access, &mut cutting.kind, &mut cutting.done) }
    }

    /// Adds records for `access` from `done` on. Returns whether it got to the end.
    unsafe fn cut(&mut self, access: &Access, kind: &mut Kind, done: &mut usize) -> bool {
        while *done < access.remote.len() {
            self.start_frame();
            // SAFETY: the caller keeps the access alive.
            let added = unsafe { self.add_record(access, *kind, *done) };
            if added == 0 && !self.seal(0) {
                return false;
            }
            *done += added;
            if added > 0 && !matches!(kind, Kind::Move(_)) {
                let checked = *done == access.remote.len();
                (*kind, *done) =
                    if checked { (Kind::Move(access.action), 0) } else { (Kind::Check, *done) };
            }
        }
        true
    }

    /// Adds as many whole elements as fit the open frame and its reply. Returns their bytes.
    unsafe fn add_record(&mut self, access: &Access, kind: Kind, done: usize) -> usize {
        let fetches = matches!(kind, Kind::Move(_)) && !access.result.is_empty();
        let room = self.frame_limit.saturating_sub(self.open.len() + RECORD);
        let reply_room = if fetches {
            self.frame_limit.saturating_sub(self.reply_len + 1)
        } else {
            u32::MAX as usize
        };
        let rest = access.remote.slice(done, (access.remote.len() - done).min(reply_room));
        // SAFETY: the caller keeps the access alive.
        let fitting = unsafe { group_runs(&mut self.groups, rest, room, kind.operands()) };
        let is_all = done + fitting == access.remote.len();
        let len = if is_all { fitting } else { fitting - fitting % access.reduction.item() };
        if len == 0 {
            return 0;
        }
        wire::put_record(
            &mut self.open,
            kind,
            fetches,
            access.reduction.identity(),
            len,
            &self.groups,
        );
        wire::add_flags(&mut self.open, if kind.is_atomic() { flag::UPDATES } else { 0 });
        // SAFETY: as above.
        unsafe {
            for operand in &[access.origin, access.compare][..kind.operands()] {
                append(&mut self.open, &operand.slice(done, len));
            }
            if fetches {
                self.reply_len += 1 + len;
                let fetch = Fetch(Held::new(access.result.slice(done, len)));
                self.fetches.push_back((self.sent + 1, fetch));
            }
        }
        len
    }
}

/// Describes the start of `remote` in `room` bytes, of which each byte of data takes `weight`.
/// Returns how many bytes of data that covers.
unsafe fn group_runs(groups: &mut Vec<Group>, remote: Buffer, room: usize, weight: usize) -> usize {
    groups.clear();
    let mut covered = 0;
    let mut add = |start: u64, len: usize| {
        let used = (groups.len() + 1) * GROUP + covered * weight;
        let Some(left) = room.checked_sub(used).filter(|_| groups.len() < u16::MAX.into()) else {
            return false;
        };
        let taken = len.min(left.checked_div(weight).unwrap_or(len));
        if taken > 0 && !groups.last_mut().is_some_and(|last| last.extend(start, taken as u32)) {
            groups.push(Group { start, len: taken as u32, stride: 0, count: 1 });
        }
        covered += taken;
        taken == len
    };
    if let Some(start) = remote.as_contiguous() {
        add(start.addr() as u64, remote.len());
    } else {
        // SAFETY: the caller keeps the layout alive.
        let mut runs = unsafe { Runs::new(remote) };
        while let Some((batch, _)) = runs.next_batch() {
            if !batch.iter().all(|run| add(run.displacement as u64, run.len)) {
                break;
            }
        }
    }
    covered
}

/// Appends `data`, packed.
unsafe fn append(frame: &mut Vec<u8>, data: &Buffer) {
    frame.reserve(data.len());
    // SAFETY: the caller's buffer is alive, and the read fills the room that was just reserved.
    unsafe {
        data.read(0, frame.as_mut_ptr().add(frame.len()), data.len());
        frame.set_len(frame.len() + data.len());
    }
}
