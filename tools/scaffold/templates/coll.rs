//! An allreduce: up a tree to rank 0, and down again.

use mortise_sdk::coll::{Algorithm, Allreduce, Attached, Coll, Collectives, Knobs, Needs, Step};
use mortise_sdk::{Host, Params, Result, algorithm, component};

component! {
    /// Reduces up a tree, and hands the result down it.
    coll, "template", priority = 60, open = |_: &Host, tree: Tree| Ok(tree)
}

#[derive(Params)]
struct Tree {
    /// Children of each rank, unless a rule sets `fanout`.
    #[param(default = 2, range = "1..=64", agreed)]
    fanout: usize,
}

impl Collectives for Tree {
    type State = ();
    const ALGORITHMS: &[Algorithm<Self>] =
        &[algorithm!(ALLREDUCE, "tree", with tree).needs(Needs::COMMUTATIVE).takes(Knobs::FANOUT)];
}

async fn tree<'a>(this: &Attached<Tree>, cx: Coll<'a>, call: Allreduce<'a>) -> Result<()> {
    let (fanout, sum) = (cx.tuning().fanout_or(this.component.fanout), call.receive);
    let children = (cx.rank() * fanout + 1..cx.size()).take(fanout);
    let theirs = cx.scratch(sum.len())?;
    cx.copy(call.send, sum)?;
    for child in children.clone() {
        cx.receive(theirs, child).await?;
        cx.reduce(call.op, sum, theirs, sum).await?;
    }
    if cx.rank() > 0 {
        let parent = (cx.rank() - 1) / fanout;
        cx.send(sum, parent).await?;
        cx.receive(sum, parent).await?;
    }
    Step::all(children.map(|child| cx.send(sum, child))).await
}
