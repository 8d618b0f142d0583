//! The runtime's own small exchanges among the ranks of a communicator.

use mortise_abi::Class;
use mortise_abi::coll::Root;
use mortise_plugin::{Error, Result};

use super::Comm;
use super::slices::Word;
use crate::coll::Collective;

impl Comm {
    /// The errand of most of the library's own collectives.
    pub(crate) const MAKING: &str = "a call that makes or changes a communicator";

    /// Runs blocking collectives that add-ons are not to take for the program's.
    pub(crate) fn on_errand<T>(&self, errand: &'static str, calls: impl FnOnce() -> T) -> T {
        let team = self.team().clone();
        team.on_errand(errand, calls)
    }

    /// Waits for all ranks, of both groups if there are two.
    pub(crate) fn synchronize(&self) -> Result<()> {
        self.on_errand(Self::MAKING, || self.collective(&Collective::barrier()))
    }

    /// Every rank's `bytes`, on rank 0.
    pub(crate) fn gather_bytes(&self, bytes: &[u8]) -> Result<Option<Vec<Vec<u8>>>> {
        let lengths = self.allgather_words([bytes.len() as u64])?;
        let room = || lengths.iter().map(|[len]| vec![0; *len as usize]).collect::<Vec<_>>();
        let mut all = (self.rank() == 0).then(room);
        self.gather_slices(bytes, all.as_deref_mut())?;
        Ok(all)
    }

    /// Every rank's `words`; on an intercommunicator, those of the remote group.
    pub fn allgather_words<W: Word, const N: usize>(&self, words: [W; N]) -> Result<Vec<[W; N]>> {
        Ok(self.allgather_slice(&words)?.as_chunks().0.to_vec())
    }

    /// The lowest rank whose `value` is not that of rank 0.
    pub(crate) fn first_to_differ(&self, value: u64) -> Result<Option<usize>> {
        let all = self.allgather_words([value])?;
        Ok(all.iter().position(|other| *other != all[0]))
    }

    /// Every rank's `bytes`, whatever their lengths.
    pub(crate) fn allgather_bytes(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        let lengths = self.allgather_words([bytes.len() as u64])?.concat();
        let mut padded = bytes.to_vec();
        padded.resize(lengths.iter().fold(1, |longest, len| longest.max(*len as usize)), 0);
        let all = self.allgather_slice(&padded)?;
        let each = all.chunks(padded.len()).zip(lengths);
        Ok(each.map(|(padded, len)| padded[..len as usize].to_vec()).collect())
    }

    /// Waits for all ranks. If any has failed, the others fail too, with the first one's error.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        let failure = outcome.as_ref().err();
        let classes =
            self.allgather_words([failure.map_or(0, |error| Class::of(error).number())])?;
        let Some(rank) = classes.iter().position(|[class]| *class != 0) else { return outcome };
        let causes =
            self.allgather_bytes(failure.map(Error::summary).unwrap_or_default().as_bytes())?;
        let cause = String::from_utf8_lossy(&causes[rank]);
        outcome.and(Err(Error::new(classes[rank][0], format!("on rank {rank}: {cause}"))))
    }

    /// Gives every rank the `outcome` that only `root` has.
    pub(crate) fn share_outcome(
        &self,
        root: Root,
        outcome: Option<Result<Vec<u8>>>,
    ) -> Result<Vec<u8>> {
        let (class, mut bytes) = match &outcome {
            Some(Err(error)) => (Class::of(error).number(), error.to_string().into_bytes()),
            Some(Ok(bytes)) => (0, bytes.clone()),
            None => (0, Vec::new()),
        };
        let mut heading = [class as u64, bytes.len() as u64];
        self.broadcast_slice(root, &mut heading)?;
        bytes.resize(heading[1] as usize, 0);
        self.broadcast_slice(root, &mut bytes)?;
        outcome.unwrap_or_else(|| match heading[0] as i32 {
            0 => Ok(bytes),
            class => Err(Error::new(class, String::from_utf8_lossy(&bytes))),
        })
    }

    /// Gives `round` what all ranks said in the round before, until all say nothing or one fails.
    pub(crate) fn negotiate(
        &self,
        mut round: impl FnMut(Vec<Vec<u8>>) -> Result<Option<Vec<u8>>>,
    ) -> Result<()> {
        let mut heard = Vec::new();
        while let Some(said) = self.agree(round(heard))? {
            heard = self.allgather_bytes(&said)?;
        }
        Ok(())
    }
}
