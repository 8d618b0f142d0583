//! Collectives on intercommunicators.
//!
//! Rank 0 of each group is its *leader*. Data crosses between the groups once, at a leader, and
//! whichever algorithms selection picks collect and spread it within a group. Alltoalls, gatherv
//! and scatterv go direct. The two directions are independent: either may carry nothing.

use std::cell::OnceCell;

use mortise_sdk::coll::{
    Attached, Barrier, Bcast, Blocks, BlocksMut, Buf, BufMut, Coll, Collectives, Gather, Inter,
    Level, Operation, Reduce, Root, Scatter, Step, TeamRef, View,
};
use mortise_sdk::{Class, Error, Result};

use crate::alltoall;
use crate::parts::{InFlight, Packed, join, receive_if_any, send_if_any, swap};

const LEADER: usize = 0;

/// An intercommunicator's local group as a team. Keep one in a component's `State`.
#[derive(Default)]
pub struct LocalGroup(OnceCell<TeamRef>);

impl LocalGroup {
    fn team(&self, cx: Coll<'_>) -> Result<&TeamRef> {
        if let Some(team) = self.0.get() {
            return Ok(team);
        }
        let ranks: Vec<u32> = (0..cx.size() as u32).collect();
        let team = cx.team().subset(&ranks, Level::GLOBAL)?;
        Ok(self.0.get_or_init(|| team))
    }
}

/// Runs any collective that an intercommunicator has.
pub async fn leaders<'a>(cx: Coll<'a>, local: &'a LocalGroup, call: Inter<'a>) -> Result<()> {
    let group = Group { cx, team: local.team(cx)?, call };
    match (cx.call().operation, call.root) {
        (_, Root::Beside) => Ok(()),
        (operation, Root::Here) => group.as_root(operation).await,
        (operation, Root::Rank(root)) => group.as_non_root(operation, root as usize).await,
        (operation, Root::None) => group.both_ways(operation).await,
    }
}

/// [`leaders`], in the form that `algorithm!` takes after `with`.
#[doc(hidden)]
pub async fn leaders_on<'a, C: Collectives<State = LocalGroup>>(
    this: &'a Attached<C>,
    cx: Coll<'a>,
    call: Inter<'a>,
) -> Result<()> {
    leaders(cx, &this.state, call).await
}

/// An array of the given algorithms and then, for each collective that an intercommunicator has,
/// [`leaders`](crate::inter::leaders) under that name.
///
/// It is for a component whose `State` is a [`LocalGroup`](crate::inter::LocalGroup).
#[macro_export]
macro_rules! with_leaders {
    (@ [$($own:expr),*] $($operation:ident)*) => {
        [
            $($own,)*
            $(::mortise_sdk::algorithm!($operation, "leaders", with $crate::inter::leaders_on),)*
        ]
    };
    ($($own:expr),* $(,)?) => {
        $crate::with_leaders!(
            @ [$($own),*]
            ALLGATHER ALLGATHERV ALLREDUCE ALLTOALL ALLTOALLV ALLTOALLW BARRIER BCAST
            GATHER GATHERV REDUCE REDUCE_SCATTER REDUCE_SCATTER_BLOCK SCATTER SCATTERV
        )
    };
}

/// One rank's part in its group's side of a call.
struct Group<'a> {
    cx: Coll<'a>,
    team: &'a TeamRef,
    call: Inter<'a>,
}

impl<'a> Group<'a> {
    async fn as_root(&self, operation: Operation) -> Result<()> {
        let cx = self.cx;
        match operation {
            Operation::BCAST => send_if_any(cx, self.received()?, LEADER).await,
            Operation::GATHER | Operation::REDUCE => {
                receive_if_any(cx, self.received()?, LEADER).await
            }
            Operation::SCATTER => send_if_any(cx, self.sent()?, LEADER).await,
            Operation::GATHERV => {
                let blocks = self.received_blocks()?;
                self.with_each(|rank| receive_if_any(cx, blocks.block(rank), rank)).await
            }
            Operation::SCATTERV => {
                let blocks = self.sent_blocks()?;
                self.with_each(|rank| send_if_any(cx, blocks.block(rank), rank)).await
            }
            _ => Err(self.malformed()),
        }
    }

    async fn as_non_root(&self, operation: Operation, root: usize) -> Result<()> {
        let cx = self.cx;
        match operation {
            Operation::BCAST => {
                let data = self.received()?;
                receive_if_any(cx, self.at_leader(data), root).await?;
                self.local_bcast(data).await
            }
            Operation::GATHER => send_if_any(cx, self.gather().await?, root).await,
            Operation::REDUCE => send_if_any(cx, self.reduce().await?, root).await,
            Operation::SCATTER => {
                let receive = self.received()?;
                let all = self.leader_scratch(receive.len() * cx.size())?;
                receive_if_any(cx, all, root).await?;
                let send = self.leads().then(|| all.read_only().blocks(cx.size()));
                self.local(Operation::SCATTER, Scatter { send, receive, root: LEADER }).await
            }
            Operation::GATHERV => send_if_any(cx, self.sent()?, root).await,
            Operation::SCATTERV => receive_if_any(cx, self.received()?, root).await,
            _ => Err(self.malformed()),
        }
    }

    async fn both_ways(&self, operation: Operation) -> Result<()> {
        match operation {
            Operation::BARRIER => self.barrier().await,
            Operation::ALLGATHER => self.exchange_and_bcast(self.gather().await?).await,
            Operation::ALLREDUCE => self.exchange_and_bcast(self.reduce().await?).await,
            Operation::ALLGATHERV => self.allgatherv().await,
            Operation::REDUCE_SCATTER | Operation::REDUCE_SCATTER_BLOCK => {
                self.reduce_scatter().await
            }
            Operation::ALLTOALL | Operation::ALLTOALLV | Operation::ALLTOALLW => {
                let (send, receive) = (self.sent_blocks()?, self.received_blocks()?);
                let block = |rank| send.block(rank);
                alltoall::with_all(self.cx, block, receive, alltoall::REQUESTS).await
            }
            _ => Err(self.malformed()),
        }
    }

    async fn barrier(&self) -> Result<()> {
        self.local(Operation::BARRIER, Barrier).await?;
        if self.leads() {
            self.cx.exchange(BufMut::EMPTY, LEADER, BufMut::EMPTY, LEADER).await?;
        }
        self.local(Operation::BARRIER, Barrier).await
    }

    async fn exchange_and_bcast(&self, ours: BufMut<'a>) -> Result<()> {
        let theirs = self.received()?;
        swap(self.cx, ours, LEADER, self.at_leader(theirs), LEADER).await?;
        self.local_bcast(theirs).await
    }

    /// Only the remote group knows the lengths of this group's blocks, so its leader gathers them.
    async fn allgatherv(&self) -> Result<()> {
        let cx = self.cx;
        let theirs = Packed::new(cx, self.received_blocks()?)?;
        let collect = async {
            if self.leads() {
                self.with_each(|rank| receive_if_any(cx, theirs.block(rank), rank)).await?;
            }
            self.local_bcast(theirs.whole).await
        };
        join(send_if_any(cx, self.sent()?, LEADER), collect).await?;
        theirs.unpack(cx)
    }

    async fn reduce_scatter(&self) -> Result<()> {
        let (cx, blocks, receive) = (self.cx, self.sent_blocks()?, self.received()?);
        let ours = self.reduce().await?;
        let theirs = self.leader_scratch(ours.len())?;
        swap(cx, ours, LEADER, theirs, LEADER).await?;
        let send = self.leads().then(|| cx.cut_like(theirs.read_only(), &blocks)).transpose()?;
        self.local(Operation::SCATTERV, Scatter { send, receive, root: LEADER }).await
    }

    /// The group's blocks at its leader; nothing elsewhere.
    async fn gather(&self) -> Result<BufMut<'a>> {
        let (send, size) = (self.sent()?, self.cx.size());
        let all = self.leader_scratch(send.len() * size)?;
        let receive = self.leads().then(|| all.blocks(size));
        self.local(Operation::GATHER, Gather { send, receive, root: LEADER }).await?;
        Ok(all)
    }

    /// The group's result at its leader; nothing elsewhere.
    async fn reduce(&self) -> Result<BufMut<'a>> {
        let (send, op) = (self.sent()?, self.call.op);
        let sum = self.leader_scratch(send.len())?;
        let receive = self.leads().then_some(sum);
        self.local(Operation::REDUCE, Reduce { send, receive, op, root: LEADER }).await?;
        Ok(sum)
    }

    fn local_bcast(&self, data: BufMut<'a>) -> Step<'a> {
        self.local(Operation::BCAST, Bcast { data, root: LEADER })
    }

    fn local(&self, operation: Operation, arguments: impl View<'a>) -> Step<'a> {
        self.cx.nested(self.team, "", operation, arguments)
    }

    async fn with_each(&self, transfer: impl Fn(usize) -> Step<'a>) -> Result<()> {
        let mut steps = InFlight::new(0);
        for rank in 0..self.cx.remote_size() {
            steps.start(|| transfer(rank)).await?;
        }
        steps.finish().await
    }

    fn leads(&self) -> bool {
        self.cx.rank() == LEADER
    }

    fn at_leader(&self, data: BufMut<'a>) -> BufMut<'a> {
        if self.leads() { data } else { Buf::EMPTY }
    }

    fn leader_scratch(&self, len: usize) -> Result<BufMut<'a>> {
        if self.leads() { self.cx.scratch(len) } else { Ok(Buf::EMPTY) }
    }

    fn sent_blocks(&self) -> Result<Blocks<'a>> {
        self.call.send.ok_or_else(|| self.malformed())
    }

    fn received_blocks(&self) -> Result<BlocksMut<'a>> {
        self.call.receive.ok_or_else(|| self.malformed())
    }

    fn sent(&self) -> Result<Buf<'a>> {
        self.sent_blocks()?.whole().ok_or_else(|| self.malformed())
    }

    fn received(&self) -> Result<BufMut<'a>> {
        self.received_blocks()?.whole().ok_or_else(|| self.malformed())
    }

    #[cold]
    fn malformed(&self) -> Error {
        let operation = self.cx.call().operation;
        Class::INTERN
            .error(format!("these arguments do not fit an intercommunicator's {operation}"))
    }
}
