//! Gathers all ranks' arguments at a leader, which releases the ranks only if they are consistent.
//!
//! The messages are the same whatever the collective, so they match even if ranks disagree. On an
//! intercommunicator each group sends to the other's rank 0, and those two swap what they got.

use std::time::Duration;

use mortise_sdk::coll::{BufMut, Coll, Step};
use mortise_sdk::{Class, Error, Host, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::call_info::CallInfo;
use crate::consistency::check_calls;

const LEADER: usize = 0;
const LENGTH: usize = size_of::<u64>();
const SWAP_TAG: u32 = 1;
const RELEASE_TAG: u32 = 2;

pub struct Agreement<'a, 'b> {
    pub cx: Coll<'a>,
    pub host: &'b Host,
    pub info: &'b CallInfo,
    pub timeout: Option<Duration>,
}

impl<'a> Agreement<'a, '_> {
    pub async fn run(&self) -> Result<()> {
        let cx = self.cx;
        send(cx, self.info)?;
        if cx.rank() == LEADER {
            self.lead().await?;
        }
        let released = cx.tagged(RELEASE_TAG).receive(BufMut::EMPTY, LEADER);
        // The leader knows which ranks are missing, so its timeout comes first.
        self.wait_for(vec![released], self.timeout.map(|timeout| timeout * 2)).await
    }

    async fn lead(&self) -> Result<()> {
        let cx = self.cx;
        let ranks = if cx.remote_size() == 0 { cx.size() } else { cx.remote_size() };
        let mut groups: Vec<Vec<CallInfo>> = vec![self.receive(cx, ranks, self.timeout).await?];
        if cx.remote_size() > 0 {
            let swap = cx.tagged(SWAP_TAG);
            send(swap, &groups[0])?;
            groups.extend(self.receive(swap, 1, self.timeout.map(|timeout| timeout * 2)).await?);
            // Both leaders then find the same fault, and the user sees it once.
            groups.sort_by_key(|group| group[0].world_rank);
        }
        check_calls(cx.call().operation, &groups)?;
        let release = |rank| cx.tagged(RELEASE_TAG).send(BufMut::EMPTY, rank);
        Step::all((0..ranks).map(release)).await
    }

    /// A value from each of the first `ranks` ranks.
    async fn receive<T: DeserializeOwned>(
        &self,
        cx: Coll<'a>,
        ranks: usize,
        timeout: Option<Duration>,
    ) -> Result<Vec<T>> {
        let lengths = cx.scratch(ranks * LENGTH)?.blocks(ranks);
        let arrivals = (0..ranks).map(|rank| cx.receive(lengths.block(rank), rank));
        self.wait_for(arrivals.collect(), timeout).await?;
        let mut values = Vec::new();
        for rank in 0..ranks {
            let mut length = [0; LENGTH];
            lengths.block(rank).read(&mut length);
            let mut bytes = vec![0; u64::from_le_bytes(length) as usize];
            let buffer = cx.scratch(bytes.len())?;
            cx.receive(buffer, rank).await?;
            buffer.read(&mut bytes);
            values.push(postcard::from_bytes(&bytes).map_err(Error::other)?);
        }
        Ok(values)
    }

    /// Waits for a step from each rank, or names those that have not come.
    async fn wait_for(&self, steps: Vec<Step<'a>>, timeout: Option<Duration>) -> Result<()> {
        let Some(timeout) = timeout else { return Step::all(steps).await };
        let deadline = self.host.now().saturating_add(timeout.as_nanos() as u64);
        let mut open: Vec<_> = steps.into_iter().enumerate().collect();
        let look = || {
            let mut failure = None;
            open.retain_mut(|(_, step)| {
                !step.has_ended().unwrap_or_else(|error| {
                    failure = Some(error);
                    true
                })
            });
            match failure {
                Some(error) => Some(Err(error)),
                None if open.is_empty() => Some(Ok(())),
                None => (self.host.now() > deadline)
                    .then(|| Err(self.timeout_error(open.iter().map(|(rank, _)| *rank), timeout))),
            }
        };
        self.cx.until_some(look).await
    }

    fn timeout_error(
        &self,
        missing: impl ExactSizeIterator<Item = usize>,
        waited: Duration,
    ) -> Error {
        const NAMED: usize = 8;
        let more = missing.len().saturating_sub(NAMED);
        let noun = if missing.len() > 1 { "ranks" } else { "rank" };
        let mut ranks =
            missing.take(NAMED).map(|rank| rank.to_string()).collect::<Vec<_>>().join(", ");
        if more > 0 {
            ranks += &format!(" and {more} more");
        }
        let group = if self.cx.remote_size() > 0 { "the remote group" } else { "its communicator" };
        let CallInfo { function, .. } = self.info;
        Class::NOT_SAME
            .error(format!("{} has waited {waited:?} in {function}", self.info.rank_name()))
            .because(format!("nothing has come from {noun} {ranks} of {group}"))
            .help(
                "look for a rank that skips this call; if it is only slow, raise \
                 `addon_verify_timeout`",
            )
    }
}

/// Starts to send `value` to the leader: its length, and then its bytes.
fn send(cx: Coll<'_>, value: &impl Serialize) -> Result<()> {
    let bytes = postcard::to_allocvec(value).map_err(Error::other)?;
    for part in [&(bytes.len() as u64).to_le_bytes(), &bytes[..]] {
        let copy = cx.scratch(part.len())?;
        copy.write(part);
        // The collective ends only after it.
        drop(cx.send(copy, LEADER));
    }
    Ok(())
}
