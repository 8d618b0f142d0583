//! The individual and the shared file pointer.

use mortise_abi::Class;
use mortise_plugin::Result;

use super::File;

/// What a seek counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    Start,
    Current,
    End,
}

impl File {
    /// The individual pointer, in etypes.
    pub fn position(&self) -> Result<u64> {
        self.require_random_access().map(|()| self.0.position.get())
    }

    /// Moves the individual pointer.
    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        self.0.position.set(self.seek_target(offset, whence, self.position()?)?);
        Ok(())
    }

    /// The shared pointer, in etypes.
    pub fn shared_position(&self) -> Result<u64> {
        self.advance_shared(0)
    }

    /// Moves the shared pointer, on all ranks together.
    pub fn seek_shared(&self, offset: i64, whence: Whence) -> Result<()> {
        self.require_random_access()?;
        self.require_same("offset", offset as u64)?;
        let seek = || {
            self.0.module.pointer()?.set(self.seek_target(
                offset,
                whence,
                self.shared_position()?,
            )?)
        };
        self.agree(if self.0.comm.rank() == 0 { seek() } else { Ok(()) })
    }

    fn seek_target(&self, offset: i64, whence: Whence, current: u64) -> Result<u64> {
        let base = match whence {
            Whence::Start => 0,
            Whence::Current => current,
            Whence::End => self.view().end(self.size()?),
        };
        base.checked_add_signed(offset).ok_or_else(|| {
            Class::ARG.error(format!("offset is {offset}, which from {base} leads before the view"))
        })
    }

    pub(super) fn advance_shared(&self, etypes: u64) -> Result<u64> {
        self.named(self.0.module.pointer()?.advance(etypes))
    }

    /// Advances the shared pointer for all ranks in rank order, and gives this rank's position.
    pub(super) fn advance_in_order(&self, etypes: u64) -> Result<u64> {
        let comm = &self.0.comm;
        let all = comm.allgather_words([etypes])?.concat();
        let advance = || self.0.module.pointer()?.advance(all.iter().sum());
        let start = self.agree(if comm.rank() == 0 { advance() } else { Ok(0) })?;
        Ok(comm.allgather_words([start])?[0][0] + all[..comm.rank() as usize].iter().sum::<u64>())
    }

    /// A pointer that could not be set up fails only when the program uses it.
    pub(super) fn restart_shared_at_root(&self, position: u64) -> Result<()> {
        if self.0.comm.rank() != 0 || self.shared_position().is_err() {
            return Ok(());
        }
        self.0.module.pointer()?.set(position)
    }
}
