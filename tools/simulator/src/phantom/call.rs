//! Starts a collective from its sizes alone.

use mortise_abi::coll::{Neighbor, Operation, Root};
use mortise_plugin::{Error, Result};
use mortise_runtime::coll::{Arg, Collective, Role};
use mortise_runtime::{Comm, Data, Request, Runtime};
use mortise_trace::{self as trace, Form, Side};

use super::{Types, data, operation};

/// The made-up addresses of the two sides, far enough apart for a block at each of the following.
const SEND: usize = 1 << 32;
const RECEIVE: usize = 2 << 32;

pub(crate) fn operation_of(call: &trace::Collective) -> Result<Operation> {
    let known = Operation::ALL.get(usize::from(call.operation)).copied();
    known.ok_or_else(|| Error::other(format!("there is no collective number {}", call.operation)))
}

/// What rules see as the call's `bytes`, on a communicator of so many `ranks`.
pub(crate) fn size_for_rules(operation: Operation, call: &trace::Collective, ranks: u64) -> u64 {
    use Operation as O;
    let (side, blocks) = match operation {
        _ if operation.has_local_size() => return 0,
        O::BCAST => (&call.receive, 1),
        O::ALLGATHER | O::ALLGATHERV | O::ALLTOALL | O::SCATTER => (&call.receive, ranks),
        O::GATHER | O::REDUCE_SCATTER | O::REDUCE_SCATTER_BLOCK => (&call.send, ranks),
        _ => (&call.send, 1),
    };
    match side {
        Side::Absent => 0,
        Side::Equal(bytes) => bytes * blocks,
        Side::Listed(blocks) => blocks.iter().sum(),
    }
}

impl Types {
    pub fn start(
        &mut self,
        runtime: &Runtime,
        comm: &Comm,
        call: &trace::Collective,
    ) -> Result<Request> {
        use Operation as O;
        let (kind, ty) = (operation_of(call)?, self.of(call.item as usize)?);
        let root = match call.root {
            trace::Root::None => Root::None,
            trace::Root::Rank(rank) => Root::Rank(rank),
            trace::Root::Here => Root::Here,
            trace::Root::Beside => Root::Beside,
        };
        let [sources, destinations] = [&call.sources, &call.destinations]
            .map(|edges| Vec::from_iter(edges.iter().map(|&(rank, tag)| Neighbor { rank, tag })));
        let [sending, receiving] = match kind {
            O::NEIGHBOR_ALLGATHER | O::NEIGHBOR_ALLGATHERV => {
                [Role::Single, Role::Each(sources.len())]
            }
            O::NEIGHBOR_ALLTOALL | O::NEIGHBOR_ALLTOALLV | O::NEIGHBOR_ALLTOALLW => {
                [Role::Each(destinations.len()), Role::Each(sources.len())]
            }
            _ => comm.roles(kind, root)?,
        };
        let has_counts = kind.name().ends_with(['v', 'w']);
        let scatters = matches!(kind, O::REDUCE_SCATTER | O::REDUCE_SCATTER_BLOCK);
        let blocks = |side: &Side, role, address| -> Result<Vec<Data<'_>>> {
            let block = |(index, bytes)| data(ty, address + index, bytes);
            match (side, role) {
                (Side::Absent, _) | (_, Role::Ignored) => Ok(Vec::new()),
                (Side::Listed(sizes), _) => sizes.iter().copied().enumerate().map(block).collect(),
                (Side::Equal(bytes), Role::Each(count))
                    if has_counts || kind == O::REDUCE_SCATTER =>
                {
                    (0..count).map(|index| block((index, *bytes))).collect()
                }
                (Side::Equal(bytes), _) => Ok(vec![block((0, *bytes))?]),
            }
        };
        let sent = blocks(&call.send, sending, SEND)?;
        let received = blocks(
            &call.receive,
            receiving,
            if scatters && call.in_place { SEND } else { RECEIVE },
        )?;
        let (mut send, mut receive) =
            (argument(&sent, sending, has_counts), argument(&received, receiving, has_counts));
        let counts: Vec<_>;
        if kind == O::REDUCE_SCATTER {
            counts = sent.iter().map(|block| block.len() / ty.size()).collect();
            send = Arg::Cut(
                data(ty, SEND, sent.iter().map(|block| block.len() as u64).sum())?,
                &counts,
            );
        }
        match kind {
            _ if !call.in_place || scatters => {}
            O::SCATTER | O::SCATTERV => receive = Arg::InPlace,
            // The first rank of an exscan has no result for its operand to stand in.
            _ if received.is_empty() => {}
            _ => send = Arg::InPlace,
        }
        let op = operation(call);
        let collective = Collective {
            op: kind.reduces().then_some(&op),
            neighbors: (kind >= O::NEIGHBOR_ALLGATHER).then_some((&sources[..], &destinations[..])),
            ..Collective::new(kind, send, receive).rooted(root)
        };
        match call.form {
            Form::Blocking => comm.begin_as_blocking(&collective),
            Form::Nonblocking => comm.icollective(&collective),
            Form::Persistent(name) => {
                let own = comm.sibling(
                    comm.context().derive(name),
                    comm.group().clone(),
                    comm.remote_group().cloned(),
                )?;
                let request = own.collective_init(&collective)?;
                runtime.start_request(request).map(|()| request)
            }
        }
    }
}

fn argument<'a>(blocks: &'a [Data<'a>], role: Role, has_counts: bool) -> Arg<'a> {
    match (role, blocks.first()) {
        (Role::Each(_), _) if has_counts => Arg::Listed(blocks),
        (Role::Each(_), Some(first)) => Arg::Equal(*first),
        (Role::Single, Some(only)) => Arg::One(*only),
        _ => Arg::Absent,
    }
}
