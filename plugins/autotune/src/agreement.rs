//! The collectives with which the ranks of a communicator come to know the same.

use mortise_sdk::coll::{Allreduce, Bcast, Coll, Op, Operation};
use mortise_sdk::{Context, Error, Host, Result};

use crate::lesson::Lesson;

/// The mean of each number over the ranks. Integers are added, so no rank rounds differently.
pub async fn means(host: &Host, cx: Coll<'_>, own: &[u64]) -> Result<Vec<f64>> {
    let mut sums = allreduce(host, cx, "MPI_SUM", &[own, &[1][..]].concat()).await?;
    // A step that is truncated still ends, so the ranks count themselves.
    if sums.pop() != Some(cx.size() as u64) {
        return Err(Error::other("the ranks have given different lengths to one collective")
            .because("they have counted different numbers of calls of this size")
            .help("`--mca addon verify` names the call"));
    }
    Ok(sums.into_iter().map(|sum| sum as f64 / cx.size() as f64).collect())
}

/// The lesson of the rank that knows the most. Ranks differ if they were in different communicators,
/// or if they read the file before and after another job replaced it.
pub async fn best_lesson(host: &Host, cx: Coll<'_>, own: Lesson) -> Result<Lesson> {
    let encoded = postcard::to_allocvec(&own).map_err(Error::other)?;
    let hash = encoded.iter().fold(Context(0), |hash, byte| hash.derive((*byte).into())).0;
    let bid = (own.weight() as u64) << 32 | cx.rank() as u64;
    let most = allreduce(host, cx, "MPI_MAX", &[hash, !hash, bid, encoded.len() as u64]).await?;
    if most[0] == !most[1] {
        return Ok(own);
    }
    let mut bytes = encoded;
    bytes.resize(most[3] as usize, 0);
    let (data, root) = (cx.scratch(bytes.len())?, most[2] as u32 as usize);
    data.write(&bytes);
    cx.nested(&cx.team(), "", Operation::BCAST, Bcast { data, root }).await?;
    data.read(&mut bytes);
    postcard::from_bytes(&bytes).map_err(Error::other)
}

async fn allreduce(host: &Host, cx: Coll<'_>, operation: &str, own: &[u64]) -> Result<Vec<u64>> {
    let mut bytes: Vec<_> = own.iter().flat_map(|number| number.to_ne_bytes()).collect();
    let (data, op) = (cx.scratch(bytes.len())?, Op::predefined(host, operation, "MPI_UINT64_T")?);
    data.write(&bytes);
    let call = Allreduce { send: data.read_only(), receive: data, op };
    cx.nested(&cx.team(), "", Operation::ALLREDUCE, call).await?;
    data.read(&mut bytes);
    Ok(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect())
}
