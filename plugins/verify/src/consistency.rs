//! Whether the arguments of all ranks are consistent.

use mortise_sdk::coll::Operation;
use mortise_sdk::{Class, Error, Result};

use crate::call_info::{Amount, CallInfo, Root};

/// `groups` holds the calls of one group by rank, or those of an intercommunicator's two.
pub fn check_calls(operation: Operation, groups: &[Vec<CallInfo>]) -> Result<()> {
    let all = || groups.iter().flatten();
    if let Some([one, other]) = first_difference(all(), |info| Some(&info.function)) {
        let is_in = |info: &CallInfo| format!("{} is in {}", info.rank_name(), info.function);
        return Err(mismatch("ranks are in different collective calls", is_in(one), is_in(other))
            .help(
                "all ranks of a communicator must make the same collective calls, in one order",
            ));
    }
    check_arguments(operation, groups).map_err(|error| error.context(&groups[0][0].function))
}

fn check_arguments(operation: Operation, groups: &[Vec<CallInfo>]) -> Result<()> {
    use Operation as O;
    let all = || groups.iter().flatten();
    check_roots(groups)?;
    if let Some(infos) = first_difference(all(), |info| info.reduction.as_ref()) {
        let [one, other] = infos.map(|info| gave(info, info.reduction.as_deref().unwrap_or("")));
        return Err(mismatch("ranks disagree about the operation", one, other));
    }
    if matches!(operation, O::ALLTOALL | O::ALLTOALLV | O::ALLTOALLW)
        && let Some(infos) = first_difference(all(), |info| Some(info.in_place))
    {
        let [one, other] =
            infos.map(|info| gave(info, if info.in_place { "MPI_IN_PLACE" } else { "a sendbuf" }));
        return Err(mismatch("only some ranks work in place", one, other));
    }
    // An intracommunicator's group faces itself.
    let mut facing = groups.iter().zip(groups.iter().rev());
    facing.try_for_each(|(ours, theirs)| match operation {
        O::BCAST | O::SCATTER | O::SCATTERV | O::GATHER | O::GATHERV | O::REDUCE => {
            check_rooted(operation, ours, theirs)
        }
        O::REDUCE_SCATTER | O::REDUCE_SCATTER_BLOCK => check_cuts(ours, theirs),
        _ if operation.name().starts_with("neighbor") => check_edges(ours),
        _ => check_all_pairs(ours, theirs),
    })
}

fn check_roots(groups: &[Vec<CallInfo>]) -> Result<()> {
    let disagree = |[one, other]: [&CallInfo; 2]| {
        mismatch("ranks disagree about the root", gave(one, one.root), gave(other, other.root))
    };
    let all = || groups.iter().flatten();
    let root = all().find(|info| info.root == Root::Here);
    let Some(root) = root else {
        if let Some(infos) = first_difference(all(), |info| Some(info.root)) {
            return Err(disagree(infos));
        }
        return match groups.len() == 1 || groups[0][0].root == Root::None {
            true => Ok(()),
            false => Err(Class::NOT_SAME.error("no rank of the intercommunicator gave MPI_ROOT")),
        };
    };
    for group in groups {
        // Not by rank: the groups may be of two jobs, each with a world of its own.
        let is_root = |info: &CallInfo| std::ptr::eq(info, root);
        let is_the_roots = group.iter().any(is_root);
        let fits = |info: &CallInfo| match is_the_roots {
            true => is_root(info) || info.root == Root::Beside,
            false => info.root == Root::Rank(root.rank),
        };
        if let Some(odd) = group.iter().find(|info| !fits(info)) {
            return Err(disagree([root, odd]));
        }
    }
    Ok(())
}

fn check_rooted(operation: Operation, roots: &[CallInfo], others: &[CallInfo]) -> Result<()> {
    others.iter().enumerate().try_for_each(|(rank, other)| {
        let Root::Rank(root) = other.root else { return Ok(()) };
        let root = &roots[root];
        match operation {
            Operation::BCAST => {
                check_transfer((root, root.receive.at(0)), (other, other.receive.at(0)))
            }
            Operation::SCATTER | Operation::SCATTERV => {
                check_transfer((root, root.send.at(rank)), (other, other.receive.at(0)))
            }
            _ => check_transfer((other, other.send.at(0)), (root, root.receive.at(rank))),
        }
    })
}

fn check_all_pairs(senders: &[CallInfo], receivers: &[CallInfo]) -> Result<()> {
    let is_regular = |info: &CallInfo| info.send.are_alike() && info.receive.are_alike();
    // If no rank tells its peers apart, what fits the last rank's blocks fits all.
    let regular = senders.iter().chain(receivers).all(is_regular);
    for (from, sender) in senders.iter().enumerate() {
        let skipped = if regular && from + 1 < senders.len() { receivers.len() - 1 } else { 0 };
        for (to, receiver) in receivers.iter().enumerate().skip(skipped) {
            check_transfer((sender, sender.send.at(to)), (receiver, receiver.receive.at(from)))?;
        }
    }
    Ok(())
}

/// A group cuts its vector in one way, and the vectors of both groups are equally long.
fn check_cuts(ours: &[CallInfo], theirs: &[CallInfo]) -> Result<()> {
    let (first, opposite) = (&ours[0], &theirs[0]);
    for sender in ours {
        let blocks = if sender.send.are_alike() && first.send.are_alike() { 1 } else { ours.len() };
        for rank in 0..blocks {
            if let (Some(own), Some(other)) = (first.send.at(rank), sender.send.at(rank))
                && !own.matches(other)
            {
                let what = format!("ranks disagree about the block of rank {rank}");
                return Err(mismatch(&what, gave(first, own), gave(sender, other)));
            }
        }
    }
    if first.send.total != opposite.send.total {
        let [one, other] = [first, opposite].map(|it| gave(it, format!("{} bytes", it.send.total)));
        return Err(mismatch("the groups' vectors differ in length", one, other));
    }
    Ok(())
}

/// Edges between two ranks that have one tag pair up in their order.
fn check_edges(infos: &[CallInfo]) -> Result<()> {
    for (from, sender) in infos.iter().enumerate() {
        for (index, edge @ &(to, tag)) in sender.destinations.iter().enumerate() {
            let Some(receiver) = infos.get(to as usize) else { continue };
            let earlier =
                sender.destinations[..index].iter().filter(|other| *other == edge).count();
            let sources = receiver.sources.iter().enumerate();
            let block = sources.filter(|(_, source)| **source == (from as i32, tag)).nth(earlier);
            let expected = block.and_then(|(block, _)| receiver.receive.at(block));
            check_transfer((sender, sender.send.at(index)), (receiver, expected))?;
        }
    }
    Ok(())
}

type End<'a> = (&'a CallInfo, Option<&'a Amount>);

fn check_transfer((sender, sent): End<'_>, (receiver, expected): End<'_>) -> Result<()> {
    let Some((sent, expected)) = sent.zip(expected).filter(|(a, b)| !a.matches(b)) else {
        return Ok(());
    };
    let sends = format!("{} sends {sent}", sender.rank_name());
    let expects = format!("{} expects {expected} from it", receiver.rank_name());
    Err(mismatch("ranks disagree about the data", sends, expects)
        .help("count and datatype must give the same sequence of basic types on both sides"))
}

/// The first call that has a value, and the first whose value is another.
fn first_difference<'a, T: PartialEq>(
    infos: impl Iterator<Item = &'a CallInfo>,
    value: impl Fn(&'a CallInfo) -> Option<T>,
) -> Option<[&'a CallInfo; 2]> {
    let mut values = infos.filter_map(|info| Some((info, value(info)?)));
    let (first, expected) = values.next()?;
    values.find(|(_, value)| *value != expected).map(|(odd, _)| [first, odd])
}

fn gave(info: &CallInfo, what: impl std::fmt::Display) -> String {
    format!("{} gave {what}", info.rank_name())
}

fn mismatch(what: &str, one: String, other: String) -> Error {
    Class::NOT_SAME.error(what).because(format!("{one}\n{other}"))
}
