//! Collectives as steps of another, on the whole communicator or on some of its ranks.

use std::collections::hash_map::Entry;
use std::ffi::{c_char, c_int};
use std::ptr;

use mortise_sdk::Buffer;
use mortise_sdk::coll::{self, AnyCall, BlocksMut, BufMut, Level, Operation, TeamRef};

use super::call::{Call, Running};
use super::steps::view;
use crate::{items, text};

/// Some ranks, this one among them, as a team in that order. It sends nothing: each member passes
/// the same list. The team lives as long as the communicator. NULL if the call has failed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_subset(
    call: *const Call,
    ranks: *const c_int,
    count: usize,
    level: Level,
) -> *const TeamRef {
    // SAFETY: A1.
    let (this, ranks) = unsafe { (Running::of(call), items(ranks.cast::<u32>(), count)) };
    match this.attached.subsets.borrow_mut().entry((ranks.to_vec(), level)) {
        Entry::Occupied(known) => &**known.get(),
        Entry::Vacant(new) => match this.cx.get().team().subset(ranks, level) {
            Ok(team) => &**new.insert(Box::new(team)),
            Err(error) => {
                this.fail(error);
                ptr::null()
            }
        },
    }
}

/// Runs a collective that is no `v`, `w` or neighbourhood form, and waits for it. `team` is a
/// subset, or NULL for all ranks of an intracommunicator. `via` is NULL to let selection decide, or
/// names a "component" or a "component:algorithm". A reduction uses the call's own operation.
/// Arguments that MPI ignores are ignored, and a bcast's data is `receive`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_nested(
    call: *const Call,
    team: Option<&TeamRef>,
    via: *const c_char,
    operation: Operation,
    send: Buffer,
    receive: Buffer,
    root: c_int,
) -> bool {
    use Operation as O;
    // SAFETY: A1.
    let (this, via, send, receive) =
        unsafe { (Running::of(call), text(via), view(send), view(receive)) };
    this.perform(|cx| {
        let team = &team.cloned().unwrap_or_else(|| cx.team());
        let (shape, rank) = (team.shape(), team.rank() as usize);
        let (size, root) = (shape.size as usize, root as usize);
        let refuse = |fault: String| -> ! { this.misused("mortise_nested", fault) };
        if shape.remote_size > 0 {
            refuse("on an intercommunicator it needs a subset".into());
        }
        if [O::BCAST, O::REDUCE, O::GATHER, O::SCATTER].contains(&operation) && root >= size {
            refuse(format!("there is no root {} of {size}", root as c_int));
        }
        let blocks = |whole: BufMut<'static>| -> BlocksMut<'static> {
            if !whole.len().is_multiple_of(size) {
                refuse(format!("{} bytes are not {size} equal blocks", whole.len()));
            }
            whole.blocks(size)
        };
        let op = cx.view::<AnyCall>().expect("this view fits every call").op();
        let (is_root, sent) = (rank == root, send.read_only());
        let sent_blocks = || blocks(send).read_only();
        macro_rules! start {
            ($arguments:expr) => {
                cx.nested(team, &via, operation, $arguments)
            };
        }
        match operation {
            O::BARRIER => start!(coll::Barrier),
            O::BCAST => start!(coll::Bcast { data: receive, root }),
            O::ALLREDUCE | O::SCAN => start!(coll::Allreduce { send: sent, receive, op }),
            O::ALLGATHER => start!(coll::Allgather { send: sent, receive: blocks(receive) }),
            O::REDUCE => {
                start!(coll::Reduce { send: sent, receive: is_root.then_some(receive), op, root })
            }
            O::EXSCAN => {
                start!(coll::Exscan { send: sent, receive: (rank > 0).then_some(receive), op })
            }
            O::GATHER => {
                start!(coll::Gather { send: sent, receive: is_root.then(|| blocks(receive)), root })
            }
            O::SCATTER => start!(coll::Scatter { send: is_root.then(sent_blocks), receive, root }),
            O::ALLTOALL => {
                let in_place = send.is(receive);
                start!(coll::Alltoall { send: sent_blocks(), receive: blocks(receive), in_place })
            }
            O::REDUCE_SCATTER_BLOCK => {
                let in_place = sent_blocks().block(0).is(receive);
                start!(coll::ReduceScatter { send: sent_blocks(), receive, op, in_place })
            }
            other => refuse(format!("it cannot run {other}, whose blocks may differ")),
        }
    })
}
