//! What the ranks tell each other before any data moves.

use mortise_sdk::Result;
use mortise_sdk::coll::{Allgather, Coll, Operation};

/// What all ranks learn of each one at the start of a call.
#[derive(Clone, Copy, Default)]
pub struct Summary {
    pub displacement: u64,
    pub start: usize,
    pub len: usize,
    /// The offsets in the file of its first and last byte.
    pub first: u64,
    pub last: u64,
    /// The length of a typical run.
    pub piece: usize,
    pub is_ascending: bool,
    /// It moves its own data, and has left them out of `len`.
    pub went_ahead: bool,
}

impl Summary {
    pub async fn exchange(self, cx: Coll<'_>) -> Result<Vec<Self>> {
        let Self { displacement, start, len, first, last, piece, is_ascending, went_ahead } = self;
        let flags = u64::from(is_ascending) | u64::from(went_ahead) << 1;
        let own = [displacement, start as u64, len as u64, first, last, piece as u64, flags];
        allgather(cx, own, |[displacement, start, len, first, last, piece, flags]| Self {
            displacement,
            start: start as usize,
            len: len as usize,
            first,
            last,
            piece: piece as usize,
            is_ascending: flags & 1 != 0,
            went_ahead: flags & 2 != 0,
        })
        .await
    }
}

/// How a call that is worth it gets aggregated.
#[derive(Clone, Copy)]
pub struct Terms {
    pub is_allowed: bool,
    /// What lies past this offset is not read, by anyone.
    pub end: u64,
    pub stripe: u64,
    pub aggregators: usize,
    pub buffer_size: usize,
}

impl Terms {
    /// Any rank can forbid aggregation, and the farthest end counts. Otherwise rank 0's hold for all.
    pub async fn agree(self, cx: Coll<'_>) -> Result<Self> {
        let Self { is_allowed, end, stripe, aggregators, buffer_size } = self;
        let own = [is_allowed.into(), end, stripe, aggregators as u64, buffer_size as u64];
        let all = allgather(cx, own, |[is_allowed, end, stripe, aggregators, buffer_size]| Self {
            is_allowed: is_allowed != 0,
            end,
            stripe,
            aggregators: aggregators as usize,
            buffer_size: buffer_size as usize,
        })
        .await?;
        let is_allowed = all.iter().all(|terms| terms.is_allowed);
        Ok(Self { is_allowed, end: all.iter().map(|terms| terms.end).fold(0, u64::max), ..all[0] })
    }
}

/// Every rank's words, each as `read` takes them.
pub async fn allgather<T, const WORDS: usize>(
    cx: Coll<'_>,
    own: [u64; WORDS],
    read: impl Fn([u64; WORDS]) -> T,
) -> Result<Vec<T>> {
    let mut words = own.map(u64::to_le_bytes);
    let receive = cx.scratch(size_of_val(&words) * cx.size())?.blocks(cx.size());
    receive.block(cx.rank()).write(words.as_flattened());
    let call = Allgather { send: receive.block(cx.rank()).read_only(), receive };
    cx.nested(&cx.team(), "", Operation::ALLGATHER, call).await?;
    let of_rank = |rank| {
        receive.block(rank).read(words.as_flattened_mut());
        read(words.map(u64::from_le_bytes))
    };
    Ok((0..cx.size()).map(of_rank).collect())
}
