//! Sums on an intracommunicator.
//!
//! A short vector goes whole to each rank that needs a sum. A long one is cut into a slice for each
//! rank, which adds up that slice of all vectors: no more traffic than an ordinary reduce-scatter.

use mortise_sdk::Result;
use mortise_sdk::coll::{
    Allgather, Allreduce, Alltoall, Blocks, BlocksMut, Buf, BufMut, Coll, Exscan, Gather,
    Operation, Reduce, ReduceScatter, Step, View,
};

use crate::sums::Sums;

pub async fn run(cx: Coll<'_>, sums: Sums, flat_size: usize) -> Result<()> {
    let is_short = cx.call().send.bytes().saturating_mul(cx.size()) <= flat_size;
    let this = Group { cx, sums, is_short };
    match cx.call().operation {
        Operation::ALLREDUCE => this.allreduce(cx.view()?).await,
        Operation::REDUCE => this.reduce(cx.view()?).await,
        Operation::SCAN => {
            let Allreduce { send, receive, .. } = cx.view()?;
            this.scan(send, Some(receive), 0).await
        }
        Operation::EXSCAN => {
            let Exscan { send, receive, .. } = cx.view()?;
            this.scan(send, receive, 1).await
        }
        _ => {
            let ReduceScatter { send, receive, .. } = cx.view()?;
            sums.total(this.transpose(send).await?.read_only(), receive);
            Ok(())
        }
    }
}

struct Group<'a> {
    cx: Coll<'a>,
    sums: Sums,
    is_short: bool,
}

impl<'a> Group<'a> {
    async fn allreduce(&self, Allreduce { send, receive, .. }: Allreduce<'a>) -> Result<()> {
        if self.is_short {
            self.sums.total(self.all_vectors(send).await?, receive);
            return Ok(());
        }
        let (send, receive) = (self.total_of_slice(send).await?, self.slices(receive)?);
        self.step(Operation::ALLGATHERV, Allgather { send, receive }).await
    }

    async fn reduce(&self, Reduce { send, receive, root, .. }: Reduce<'a>) -> Result<()> {
        if self.is_short {
            let ranks = self.cx.size();
            let all = self.cx.scratch(receive.map_or(0, |receive| receive.len() * ranks))?;
            let gather = Gather { send, receive: receive.map(|_| all.blocks(ranks)), root };
            self.step(Operation::GATHER, gather).await?;
            if let Some(receive) = receive {
                self.sums.total(all.read_only(), receive);
            }
            return Ok(());
        }
        let send = self.total_of_slice(send).await?;
        let receive = receive.map(|receive| self.slices(receive)).transpose()?;
        self.step(Operation::GATHERV, Gather { send, receive, root }).await
    }

    /// A rank's sum ends with the vector of the rank `lag` places below it.
    async fn scan(&self, send: Buf<'a>, receive: Option<BufMut<'a>>, lag: usize) -> Result<()> {
        let cx = self.cx;
        if self.is_short {
            let wanted = self.all_vectors(send).await?.slice(..(cx.rank() + 1 - lag) * send.len());
            if let Some(receive) = receive {
                self.sums.total(wanted, receive);
            }
            return Ok(());
        }
        let column = self.transpose(self.slices(send)?).await?;
        let len = column.len() / cx.size();
        self.sums.prefixes(column, len);
        let mut prefixes = vec![Buf::EMPTY; lag];
        prefixes.extend(column.read_only().blocks(cx.size()).iter().take(cx.size() - lag));
        let receive = self.slices(receive.unwrap_or(Buf::EMPTY))?;
        self.exchange(cx.list(&prefixes)?, receive).await
    }

    /// Every rank's vector, one after another.
    async fn all_vectors(&self, send: Buf<'a>) -> Result<Buf<'a>> {
        let all = self.cx.scratch(send.len() * self.cx.size())?;
        let receive = all.blocks(self.cx.size());
        self.step(Operation::ALLGATHER, Allgather { send, receive }).await?;
        Ok(all.read_only())
    }

    /// This rank's slice of the sum.
    async fn total_of_slice(&self, send: Buf<'a>) -> Result<Buf<'a>> {
        let column = self.transpose(self.slices(send)?).await?;
        let total = self.cx.scratch(column.len() / self.cx.size())?;
        self.sums.total(column.read_only(), total);
        Ok(total.read_only())
    }

    /// This rank's slice of every rank's vector, one after another.
    async fn transpose(&self, slices: Blocks<'a>) -> Result<BufMut<'a>> {
        let column = self.cx.scratch(slices.block(self.cx.rank()).len() * self.cx.size())?;
        self.exchange(slices, column.blocks(self.cx.size())).await?;
        Ok(column)
    }

    fn slices<A>(&self, vector: Buf<'a, A>) -> Result<Blocks<'a, A>> {
        let (ranks, number) = (self.cx.size(), self.sums.0.bytes);
        let numbers = vector.len() / number;
        let len = |rank| (numbers / ranks + usize::from(rank < numbers % ranks)) * number;
        self.cx.cut(vector, &(0..ranks).map(len).collect::<Vec<_>>())
    }

    fn exchange(&self, send: Blocks<'a>, receive: BlocksMut<'a>) -> Step<'a> {
        self.step(Operation::ALLTOALLV, Alltoall { send, receive, in_place: false })
    }

    fn step(&self, operation: Operation, arguments: impl View<'a>) -> Step<'a> {
        self.cx.nested(&self.cx.team(), "", operation, arguments)
    }
}
