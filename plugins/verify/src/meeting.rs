//! Brings all claims to one rank, and lets no rank go on until that has found them to fit.
//!
//! The messages are the same whatever the collective, so ranks that disagree still meet. On an
//! intercommunicator ranks can only talk across: each group is heard by the other's rank 0, and
//! those two swap what they heard.

use std::time::Duration;

use mortise_sdk::coll::{BufMut, Coll, Step};
use mortise_sdk::{Class, Error, Host, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::claim::Claim;
use crate::judge::judge;

const JUDGE: usize = 0;
const LENGTH: usize = size_of::<u64>();
const SWAP_TAG: u32 = 1;
const RELEASE_TAG: u32 = 2;

pub struct Meeting<'a, 'b> {
    pub cx: Coll<'a>,
    pub host: &'b Host,
    pub claim: &'b Claim,
    pub timeout: Option<Duration>,
}

impl<'a> Meeting<'a, '_> {
    pub async fn hold(&self) -> Result<()> {
        let cx = self.cx;
        send(cx, self.claim)?;
        if cx.rank() == JUDGE {
            self.preside().await?;
        }
        let released = cx.tagged(RELEASE_TAG).receive(BufMut::EMPTY, JUDGE);
        // The judge knows who is missing, so it gets the time to speak first.
        self.wait_for(vec![released], self.timeout.map(|timeout| timeout * 2)).await
    }

    async fn preside(&self) -> Result<()> {
        let cx = self.cx;
        let ranks = if cx.remote_size() == 0 { cx.size() } else { cx.remote_size() };
        let mut groups: Vec<Vec<Claim>> = vec![self.receive(cx, ranks, self.timeout).await?];
        if cx.remote_size() > 0 {
            let swap = cx.tagged(SWAP_TAG);
            send(swap, &groups[0])?;
            groups.extend(self.receive(swap, 1, self.timeout.map(|timeout| timeout * 2)).await?);
            // Both judges then find the same fault, and the user sees it once.
            groups.sort_by_key(|group| group[0].world_rank);
        }
        judge(cx.call().operation, &groups)?;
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
            let room = cx.scratch(bytes.len())?;
            cx.receive(room, rank).await?;
            room.read(&mut bytes);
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
                    .then(|| Err(self.overdue(open.iter().map(|(rank, _)| *rank), timeout))),
            }
        };
        self.cx.until_some(look).await
    }

    fn overdue(&self, missing: impl ExactSizeIterator<Item = usize>, waited: Duration) -> Error {
        const NAMED: usize = 8;
        let more = missing.len().saturating_sub(NAMED);
        let noun = if missing.len() > 1 { "ranks" } else { "rank" };
        let mut ranks =
            missing.take(NAMED).map(|rank| rank.to_string()).collect::<Vec<_>>().join(", ");
        if more > 0 {
            ranks += &format!(" and {more} more");
        }
        let group = if self.cx.remote_size() > 0 { "the remote group" } else { "its communicator" };
        let Claim { function, .. } = self.claim;
        Class::NOT_SAME
            .error(format!("{} has waited {waited:?} in {function}", self.claim.who()))
            .because(format!("nothing has come from {noun} {ranks} of {group}"))
            .help(
                "look for a rank that skips this call; if it is only slow, raise \
                 `addon_verify_timeout`",
            )
    }
}

/// Starts to send `value` to the judge: its length, and then its bytes.
fn send(cx: Coll<'_>, value: &impl Serialize) -> Result<()> {
    let bytes = postcard::to_allocvec(value).map_err(Error::other)?;
    for part in [&(bytes.len() as u64).to_le_bytes(), &bytes[..]] {
        let copy = cx.scratch(part.len())?;
        copy.write(part);
        // The collective ends only after it.
        drop(cx.send(copy, JUDGE));
    }
    Ok(())
}
