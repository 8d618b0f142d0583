use std::cell::Cell;

use mortise_algorithms::{allreduce, alltoall, barrier, bcast, gather, scan};
use mortise_sdk::coll::{Algorithm, Allreduce, Alltoall, Attached, Barrier, Bcast, BufMut, Coll};
use mortise_sdk::coll::{Collectives, Form, Gather};
use mortise_sdk::{Host, Params, Result, algorithm, component};

component! {
    /// Collectives with a fault.
    coll, "faulty", priority = -1, open = open
}

#[derive(mortise_sdk::Choice, Clone, Copy, PartialEq)]
enum Fault {
    None,
    Doubles,
    Max,
    MinlocOfShorts,
    LargeDoublesOnOddRanks,
    DoublesThroughFloats,
    Above128k,
    Above4m,
    ExactlyOnePage,
    SevenRanks,
    FromTwelveRanks,
    ThirtyOneRanks,
    FromHundredRanks,
    SplitCommunicator,
    PermutedRanks,
    HangsAtCountZero,
    PersistentInPlace,
    CounterOfOneByte,
    KeepsFirstLength,
    KeepsFirstTeam,
    OverlappingCalls,
    LongItems,
    WritesRootsBuffer,
    ReadsPastTheEnd,
    LastRoot,
    CopiesGaps,
    EmptyBlock,
    LargeBlocksBetweenNodes,
    BarrierOfNineOrMore,
    CallsMpi,
}

#[derive(Params)]
struct FaultyParams {
    /// What it gets wrong.
    fault: Fault,
    /// By what part of its size a real result may be off.
    #[param(default = "0")]
    #[expect(dead_code, reason = "the conformance kit reads it")]
    tolerance: String,
}

struct Faulty {
    host: Host,
    fault: Fault,
    first_size: Cell<Option<usize>>,
}

#[derive(Default)]
struct State {
    calls: Cell<usize>,
    running: Cell<usize>,
    first_len: Cell<Option<usize>>,
}

fn open(host: &Host, FaultyParams { fault, .. }: FaultyParams) -> Result<Faulty> {
    Ok(Faulty { host: host.clone(), fault, first_size: Cell::new(None) })
}

impl Collectives for Faulty {
    type State = State;
    const ALGORITHMS: &[Algorithm<Self>] = &[
        algorithm!(ALLREDUCE, "only", with faulty_allreduce),
        algorithm!(BCAST, "only", with faulty_bcast),
        algorithm!(GATHERV, "only", with faulty_gatherv),
        algorithm!(ALLTOALL, "only", with faulty_alltoall),
        algorithm!(BARRIER, "only", with faulty_barrier),
        algorithm!(SCAN, "only", with faulty_scan),
    ];
}

/// Changes the bits of the last item's first byte.
fn spoil(data: BufMut<'_>, item: usize) {
    if let Some(last) = data.len().checked_sub(item) {
        let mut byte = [0];
        data.slice(last..).read(&mut byte);
        data.slice(last..).write(&[!byte[0]]);
    }
}

/// The value that `first` was given first.
fn first(first: &Cell<Option<usize>>, now: usize) -> usize {
    first.set(first.get().or(Some(now)));
    first.get().unwrap_or(now)
}

async fn faulty_allreduce<'a>(
    this: &Attached<Faulty>,
    cx: Coll<'a>,
    call: Allreduce<'a>,
) -> Result<()> {
    let (Faulty { host, fault, first_size }, state) = (&*this.component, &this.state);
    let (len, size, team) = (call.receive.len(), cx.size(), cx.team());
    let arithmetic = host.arithmetic(&call.op);
    let is = |name| {
        arithmetic.as_ref().is_some_and(|it| [&*it.operation, &*it.datatype].contains(&name))
    };
    if *fault == Fault::HangsAtCountZero && len == 0 && cx.rank() == 1 {
        return cx.receive(call.receive, 0).await;
    }
    let overlaps = state.running.replace(state.running.get() + 1) > 0;
    state.calls.update(|calls| calls + 1);
    allreduce::recursive_doubling(cx, call).await?;
    state.running.update(|running| running - 1);
    if *fault == Fault::DoublesThroughFloats && is("MPI_DOUBLE") {
        for at in (0..len).step_by(8) {
            let mut bytes = [0; 8];
            call.receive.slice(at..).read(&mut bytes);
            call.receive
                .slice(at..)
                .write(&f64::from(f64::from_ne_bytes(bytes) as f32).to_ne_bytes());
        }
    }
    let is_wrong = match fault {
        Fault::Doubles => is("MPI_DOUBLE"),
        Fault::Max => is("MPI_MAX"),
        Fault::MinlocOfShorts => is("MPI_MINLOC") && is("MPI_SHORT_INT"),
        Fault::LargeDoublesOnOddRanks => {
            is("MPI_DOUBLE") && len > 64 << 10 && size % 2 == 1 && size > 1
        }
        Fault::Above128k => len > 128 << 10,
        Fault::Above4m => len > 4 << 20,
        Fault::ExactlyOnePage => len == 4096,
        Fault::SevenRanks => size == 7,
        Fault::FromTwelveRanks => size >= 12,
        Fault::ThirtyOneRanks => size == 31,
        Fault::FromHundredRanks => size >= 100,
        Fault::SplitCommunicator => size < host.peer_count() as usize,
        Fault::PermutedRanks => size > 1 && team.peer(0) > team.peer(1),
        Fault::PersistentInPlace => cx.call().in_place && cx.shape()?.form == Form::Persistent,
        Fault::CounterOfOneByte => state.calls.get() > 256,
        Fault::KeepsFirstLength => len > first(&state.first_len, len),
        Fault::KeepsFirstTeam => size != first(first_size, size),
        Fault::OverlappingCalls => overlaps,
        Fault::LongItems => call.op.item() > 8192,
        _ => false,
    };
    if is_wrong {
        spoil(call.receive, call.op.item());
    }
    Ok(())
}

async fn faulty_bcast<'a>(this: &Attached<Faulty>, cx: Coll<'a>, call: Bcast<'a>) -> Result<()> {
    let (Bcast { data, root }, start) = (call, call.data.raw().as_contiguous());
    match (this.component.fault, start.filter(|_| !data.is_empty())) {
        // SAFETY: neither is allowed, which is the fault.
        (Fault::WritesRootsBuffer, Some(start)) => unsafe {
            start.write_volatile(start.read_volatile())
        },
        (Fault::ReadsPastTheEnd, Some(start)) => {
            // SAFETY: as above.
            unsafe { start.add(data.len()).read_volatile() };
        }
        (Fault::LastRoot, _) if root > 5 && root == cx.size() - 1 => return Ok(()),
        _ => {}
    }
    bcast::binomial(cx, call).await
}

async fn faulty_gatherv<'a>(this: &Attached<Faulty>, cx: Coll<'a>, call: Gather<'a>) -> Result<()> {
    gather::linear(cx, call).await?;
    if let Some(blocks) = call.receive.filter(|_| this.component.fault == Fault::EmptyBlock) {
        blocks.iter().skip_while(|block| !block.is_empty()).for_each(|block| spoil(block, 1));
    }
    Ok(())
}

async fn faulty_alltoall<'a>(
    this: &Attached<Faulty>,
    cx: Coll<'a>,
    call: Alltoall<'a>,
) -> Result<()> {
    alltoall::pairwise(cx, call).await?;
    let is_large = call.receive.block(0).len() > 32 << 10 && cx.team().shape().nodes > 1;
    if this.component.fault == Fault::LargeBlocksBetweenNodes && is_large {
        spoil(call.receive.block(0), 1);
    }
    Ok(())
}

async fn faulty_barrier(this: &Attached<Faulty>, cx: Coll<'_>, call: Barrier) -> Result<()> {
    unsafe extern "C" {
        fn dlsym(
            library: *const u8,
            name: *const std::ffi::c_char,
        ) -> Option<extern "C" fn(usize, *mut i32) -> i32>;
    }
    match this.component.fault {
        Fault::BarrierOfNineOrMore if cx.size() > 8 => return Ok(()),
        Fault::CallsMpi => {
            // SAFETY: that is its signature, and the standard ABI's `MPI_COMM_WORLD` is 0x101.
            let rank = unsafe { dlsym(std::ptr::null(), c"MPI_Comm_rank".as_ptr()) };
            assert_eq!(rank.expect("there is no MPI to call")(0x101, &mut 0), 0);
        }
        _ => {}
    }
    barrier::bruck(cx, call).await
}

async fn faulty_scan<'a>(this: &Attached<Faulty>, cx: Coll<'a>, call: Allreduce<'a>) -> Result<()> {
    let (from, to) = (call.send.raw(), call.receive.raw());
    if this.component.fault == Fault::CopiesGaps && to.as_contiguous().is_none() && !to.is_empty() {
        // SAFETY: both have that datatype, whose first item reaches at least so far.
        unsafe { from.origin().0.copy_to(to.origin().0, call.op.item() + 1) };
    }
    scan::linear(cx, call).await
}
