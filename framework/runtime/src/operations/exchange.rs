//! The runtime's own small exchanges among the ranks of a communicator.

use std::cell::Cell;

use mortise_abi::coll::{Operation, Root};
use mortise_abi::{Class, Context};
use mortise_datatype::Predefined;
use mortise_op::Builtin;
use mortise_plugin::{Error, Result};

use crate::objects::comm::Use;
use crate::objects::{Comm, Data, Op, Type};
use crate::operations::coll::{Arg, Collective};
use crate::operations::p2p::Mode;

impl Comm {
    /// The errand of most of the library's own collectives.
    pub(crate) const MAKING: &str = "a call that makes or changes a communicator";

    /// Runs blocking collectives that add-ons are not to take for the program's.
    pub(crate) fn on_errand<T>(&self, errand: &'static str, calls: impl FnOnce() -> T) -> T {
        let team = self.team().clone();
        team.on_errand(errand, calls)
    }

    /// `MPI_BYTE`, for the runtime's own messages.
    pub(crate) fn byte(&self) -> Type {
        struct Byte(Type);
        impl Default for Byte {
            fn default() -> Self {
                Self(Type::predefined(Predefined::Byte))
            }
        }
        self.engine().state::<Byte>().0.clone()
    }

    /// Waits for all ranks, of both groups if there are two.
    pub(crate) fn synchronize(&self) -> Result<()> {
        self.on_errand(Self::MAKING, || self.collective(&Collective::barrier()))
    }

    /// Whether `holds` does on every rank; on an intercommunicator, on those of the remote group.
    pub(crate) fn holds_on_all(&self, holds: bool) -> Result<bool> {
        let (byte, own, mut all) = (self.byte(), [u8::from(holds)], [0u8]);
        let sides = (Arg::One(source(&own, &byte)?), Arg::One(target(&mut all, &byte)?));
        let call = Collective::new(Operation::ALLREDUCE, sides.0, sides.1);
        self.on_errand(Self::MAKING, || {
            self.collective(&call.reducing(&Op::Builtin(Builtin::Band)))
        })?;
        Ok(all == [1])
    }

    /// Every rank's `bytes`, on rank 0.
    pub(crate) fn gather_bytes(&self, bytes: &[u8]) -> Result<Option<Vec<Vec<u8>>>> {
        let lengths = self.allgather_words([bytes.len() as u64])?;
        let target = || lengths.iter().map(|[len]| vec![0; *len as usize]).collect::<Vec<_>>();
        let mut all = (self.rank() == 0).then(target);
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
        Ok(self.allgather_marked(0, bytes)?.into_iter().map(|(_, bytes)| bytes).collect())
    }

    /// Every rank's `mark` and `bytes`. Short ones travel with their lengths, in one round.
    fn allgather_marked(&self, mark: i32, bytes: &[u8]) -> Result<Vec<(i32, Vec<u8>)>> {
        const SHORT: usize = 52;
        let mut record = [&(bytes.len() as u64).to_ne_bytes()[..], &mark.to_ne_bytes()].concat();
        let start = record.len();
        record.extend(&bytes[..bytes.len().min(SHORT)]);
        record.resize(start + SHORT, 0);
        let records = self.allgather_slice(&record)?;
        let len_of = |record: &[u8]| u64::from_ne_bytes(record.as_chunks().0[0]) as usize;
        let longest = records.chunks(record.len()).map(len_of).fold(0, usize::max);
        let (long, stride) = match longest {
            ..=SHORT => (None, record.len()),
            _ => (
                Some(self.allgather_slice(&[bytes, &vec![0; longest - bytes.len()]].concat())?),
                longest,
            ),
        };
        let all = long.as_deref().unwrap_or(&records[start..]).chunks(stride);
        let each = records.chunks(record.len()).zip(all).map(|(record, bytes)| {
            (i32::from_ne_bytes(record.as_chunks().0[2]), bytes[..len_of(record)].to_vec())
        });
        Ok(each.collect())
    }

    /// Waits for all ranks. If any has failed, the others fail too, with the first one's error.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        let all = self.allgather_outcomes(outcome.as_ref().map(|_| &[][..]));
        outcome.and_then(|own| all.map(|_| own))
    }

    /// Every rank's bytes, or else the error of the first that has failed.
    fn allgather_outcomes(&self, outcome: Result<&[u8], &Error>) -> Result<Vec<Vec<u8>>> {
        let all = match outcome {
            Ok(bytes) => self.allgather_marked(0, bytes),
            Err(error) => {
                self.allgather_marked(Class::of(error).number(), error.summary().as_bytes())
            }
        };
        let each = all?.into_iter().enumerate().map(|(rank, (class, bytes))| match class {
            0 => Ok(bytes),
            _ => Err(Error::new(
                class,
                format!("on rank {rank}: {}", String::from_utf8_lossy(&bytes)),
            )),
        });
        each.collect()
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
        let mut header = [class as u64, bytes.len() as u64];
        self.broadcast_slice(root, &mut header)?;
        bytes.resize(header[1] as usize, 0);
        self.broadcast_slice(root, &mut bytes)?;
        outcome.unwrap_or_else(|| match header[0] as i32 {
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
        loop {
            let said = round(heard);
            let all =
                self.allgather_outcomes(said.as_ref().map(|said| said.as_deref().unwrap_or(&[])));
            heard = match said? {
                Some(_) => all?,
                None => return all.map(drop),
            };
        }
    }

    /// A context that no communicator has had, from its rank 0. Its own context may be used again for
    /// this, since messages keep their order; so nothing need be remembered of a group and a tag.
    ///
    /// It waits for all ranks, and talks only to [`tree_neighbours`].
    pub(crate) fn fresh_context(&self) -> Result<Context> {
        #[derive(Default)]
        struct Proposals(Cell<u64>);
        let Proposals(count) = self.engine().state();
        count.update(|count| count + 1);
        self.withdraw_announcement();
        let (byte, rank) = (self.byte(), self.rank());
        let mut label = [count.get()];
        let (parent, children) = tree_neighbours(rank, self.size());
        for child in children.clone() {
            self.receive(target::<u8>(&mut [], &byte)?, child as i32, 0)?.result()?;
        }
        if let Some(parent) = parent {
            self.send(source::<u8>(&[], &byte)?, parent as i32, 0, Mode::Standard)?;
            self.receive(target(&mut label, &byte)?, parent as i32, 0)?.result()?;
        }
        for child in children {
            self.send(source(&label, &byte)?, child as i32, 0, Mode::Standard)?;
        }
        Ok(self.context().derive(Use::Groups as u64).derive(label[0]))
    }

    /// Sends `ours` to `other`, and fills `theirs` from there.
    pub(crate) fn swap_slices(
        &self,
        ours: &[u8],
        theirs: &mut [u8],
        other: i32,
        tag: i32,
    ) -> Result<()> {
        let byte = self.byte();
        let (ours, theirs) = (source(ours, &byte)?, target(theirs, &byte)?);
        self.sendrecv((ours, other, tag), (Some(theirs), other, tag))?.result().map(drop)
    }

    fn broadcast_slice<W: Word>(&self, root: Root, words: &mut [W]) -> Result<()> {
        let byte = self.byte();
        let call = Collective::new(Operation::BCAST, Arg::Absent, Arg::One(target(words, &byte)?));
        self.on_errand(Self::MAKING, || self.collective(&call.rooted(root)))
    }

    /// Fills `all`, which only rank 0 has, with each rank's `own`.
    fn gather_slices(&self, own: &[u8], all: Option<&mut [Vec<u8>]>) -> Result<()> {
        let byte = self.byte();
        let send = Arg::One(source(own, &byte)?);
        let blocks = all.map(|all| targets(all, &byte)).transpose()?;
        let receive = blocks.as_deref().map_or(Arg::Absent, Arg::Listed);
        self.collective(&Collective::new(Operation::GATHERV, send, receive).rooted(Root::Rank(0)))
    }

    /// Every rank's `words`, which are equally many on all.
    fn allgather_slice<W: Word>(&self, words: &[W]) -> Result<Vec<W>> {
        let byte = self.byte();
        let mut all = vec![W::default(); words.len() * self.targets().len()];
        // SAFETY: the call ends within the borrow; `all` has a block for each rank.
        let first = unsafe { Data::new(all.as_mut_ptr().cast(), size_of_val(words), &byte) }?;
        let call = Collective::new(
            Operation::ALLGATHER,
            Arg::One(source(words, &byte)?),
            Arg::Equal(first),
        );
        self.on_errand(Self::MAKING, || self.collective(&call))?;
        Ok(all)
    }

    /// Sends each rank its list, and fills the list from each.
    pub(crate) fn exchange_lists<W: Word>(
        &self,
        outgoing: &[Vec<W>],
        incoming: &mut [Vec<W>],
    ) -> Result<()> {
        let byte = self.byte();
        let send = outgoing.iter().map(|list| source(list, &byte)).collect::<Result<Vec<_>>>()?;
        let receive = targets(incoming, &byte)?;
        let call = Collective::new(Operation::ALLTOALLV, Arg::Listed(&send), Arg::Listed(&receive));
        self.on_errand(Self::MAKING, || self.collective(&call))
    }
}

/// A rank's parent, which lacks its highest bit, and its children in a binomial tree.
pub(crate) fn tree_neighbours(
    rank: u32,
    size: u32,
) -> (Option<u32>, impl Iterator<Item = u32> + Clone) {
    let distances = (0..31).map(|bit| 1 << bit).filter(move |distance| *distance > rank);
    let children = distances.map(move |distance| rank + distance).take_while(move |it| *it < size);
    (rank.checked_ilog2().map(|bit| rank ^ 1 << bit), children)
}

/// A number that has no padding, and for which any bits are valid.
///
/// # Safety
/// That is so.
pub unsafe trait Word: Copy + Default {}

// SAFETY: an integer.
unsafe impl Word for u8 {}
// SAFETY: an integer.
unsafe impl Word for i32 {}
// SAFETY: an integer.
unsafe impl Word for u64 {}
// SAFETY: an array adds no padding.
unsafe impl<const N: usize> Word for [i32; N] where Self: Default {}

/// Data to send, for a call that ends while `words` is borrowed.
fn source<'a, W: Word>(words: &[W], byte: &'a Type) -> Result<Data<'a>> {
    // SAFETY: the call ends within the borrow; a call only reads what it sends.
    unsafe { Data::new(words.as_ptr().cast_mut().cast(), size_of_val(words), byte) }
}

/// Room to receive into, for a call that ends while `words` is borrowed.
fn target<'a, W: Word>(words: &mut [W], byte: &'a Type) -> Result<Data<'a>> {
    // SAFETY: the call ends within the borrow; any bits are a `Word`.
    unsafe { Data::new(words.as_mut_ptr().cast(), size_of_val(words), byte) }
}

fn targets<'a, W: Word>(lists: &mut [Vec<W>], byte: &'a Type) -> Result<Vec<Data<'a>>> {
    lists.iter_mut().map(|list| target(list, byte)).collect()
}
