//! A coll component that is right, but for the one flaw that its parameter plants.

use mortise_sdk::coll::{Algorithm, Allgather, Allreduce, Attached, Bcast, Coll, Collectives};
use mortise_sdk::{Choice, Error, Host, Params, Result, algorithm, component};

component! {
    /// Has a flaw for the conformance kit to find.
    coll, "flawed", priority = -1, open = open
}

#[derive(Choice, Clone, Copy, PartialEq)]
enum Flaw {
    None,
    WrongBlock,
    CutByCount,
    SwappedOperands,
    Panic,
    Hang,
    Crash,
    Exit,
    Declines,
}

#[derive(Params)]
struct FlawedParams {
    /// What it gets wrong.
    flaw: Flaw,
}

struct Flawed {
    host: Host,
    flaw: Flaw,
}

fn open(host: &Host, FlawedParams { flaw }: FlawedParams) -> Result<Flawed> {
    match flaw {
        Flaw::Declines => Err(Error::declined("it is not in the mood")),
        _ => Ok(Flawed { host: host.clone(), flaw }),
    }
}

impl Collectives for Flawed {
    type State = ();
    const ALGORITHMS: &[Algorithm<Self>] = &[
        algorithm!(ALLGATHER, "leaders", with allgather),
        algorithm!(ALLREDUCE, "chain", with allreduce),
        algorithm!(BCAST, "segments", with bcast),
    ];
}

/// Each block goes to its node's leader, to the other leaders, and to their nodes' ranks.
async fn allgather<'a>(this: &Attached<Flawed>, cx: Coll<'a>, call: Allgather<'a>) -> Result<()> {
    let Flawed { host, flaw } = &*this.component;
    let node = |rank: usize| host.node_of(cx.team().peer(rank as u32));
    let leader = |rank: usize| (0..rank).find(|&other| node(other) == node(rank)).unwrap_or(rank);
    let (me, blocks) = (cx.rank(), call.receive);
    // The flaw takes a node's ranks to follow each other.
    let forwarded = |owner: usize| match flaw {
        Flaw::WrongBlock if leader(owner) == me => {
            me + (0..owner).filter(|&rank| leader(rank) == me).count()
        }
        _ => owner,
    };
    let source = |rank: usize, owner: usize| match (leader(rank), leader(owner)) {
        (own, _) if own != rank => own,
        (own, theirs) if own == theirs => owner,
        (_, theirs) => theirs,
    };
    cx.copy(call.send, blocks.block(me))?;
    for owner in 0..cx.size() {
        if owner != me {
            cx.receive(blocks.block(owner), source(me, owner)).await?;
        }
        for to in cx.others().filter(|&to| to != owner && source(to, owner) == me) {
            cx.send(blocks.block(forwarded(owner)), to).await?;
        }
    }
    Ok(())
}

async fn allreduce<'a>(this: &Attached<Flawed>, cx: Coll<'a>, call: Allreduce<'a>) -> Result<()> {
    let (Allreduce { send, receive, op }, flaw) = (call, this.component.flaw);
    match flaw {
        _ if cx.rank() != 2 => {}
        Flaw::Panic => panic!("rank 2 is upset"),
        Flaw::Hang => loop {
            std::thread::park();
        },
        Flaw::Crash => std::process::abort(),
        Flaw::Exit => std::process::exit(0),
        _ => {}
    }
    let (lower, last) = (cx.scratch(send.len())?, cx.size() - 1);
    cx.copy(send, receive)?;
    if cx.rank() > 0 {
        cx.receive(lower, cx.rank() - 1).await?;
        cx.combine(op, receive, lower, flaw != Flaw::SwappedOperands, receive).await?;
    }
    if cx.rank() < last {
        cx.send(receive, cx.rank() + 1).await?;
    }
    mortise_algorithms::bcast::linear(cx, Bcast { data: receive, root: last }).await
}

async fn bcast<'a>(this: &Attached<Flawed>, cx: Coll<'a>, call: Bcast<'a>) -> Result<()> {
    // SAFETY: the call keeps the layout alive.
    let item = unsafe { call.data.raw().layout() }.map_or(4, |layout| layout.size());
    let segment = if this.component.flaw == Flaw::CutByCount { 16 * item } else { 64 };
    for start in (0..call.data.len()).step_by(segment) {
        let data = call.data.slice(start..call.data.len().min(start + segment));
        mortise_algorithms::bcast::linear(cx, Bcast { data, ..call }).await?;
    }
    Ok(())
}
