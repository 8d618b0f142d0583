//! The arguments of one rank's call.

use std::fmt;

use mortise_sdk::Host;
use mortise_sdk::coll::{self, Blocks, Coll, Form, Neighbor, Operation, Sides};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct CallInfo {
    /// In the communicator.
    pub rank: usize,
    pub world_rank: u32,
    /// Such as `MPI_Iallreduce`.
    pub function: String,
    pub root: Root,
    /// Such as `MPI_SUM`; `None` where it has no meaning.
    pub reduction: Option<String>,
    pub in_place: bool,
    pub send: Amounts,
    pub receive: Amounts,
    /// The rank and the tag of each edge of a topology.
    pub sources: Vec<(i32, u32)>,
    pub destinations: Vec<(i32, u32)>,
}

impl CallInfo {
    pub fn new(host: &Host, cx: Coll<'_>, sides: Sides<'_>, form: Form, with_types: bool) -> Self {
        let call = cx.call();
        let has_data = sides.send.is_some() || sides.receive.is_some();
        let reduction = match host.arithmetic(&call.reduction) {
            _ if !has_data || !call.operation.reduces() => None,
            Some(arithmetic) => Some(arithmetic.operation.to_string()),
            None if call.reduction.is_commutative() => {
                Some("a user's commutative operation".into())
            }
            None => Some("a user's operation that is not commutative".into()),
        };
        let edges = |list: &[Neighbor]| list.iter().map(|edge| (edge.rank, edge.tag)).collect();
        Self {
            rank: cx.rank(),
            world_rank: host.me().0,
            function: cx.team().errand().unwrap_or_else(|| function(call.operation, form)),
            root: call.root.into(),
            in_place: sides.in_place,
            send: Amounts::of(sides.send, with_types),
            receive: Amounts::of(sides.receive, with_types),
            sources: edges(call.neighbors().0),
            destinations: edges(call.neighbors().1),
            reduction,
        }
    }

    /// The rank, as messages name it.
    pub fn rank_name(&self) -> String {
        match (self.rank, self.world_rank) {
            (rank, world) if rank == world as usize => format!("rank {rank}"),
            (rank, world) => format!("rank {rank} (world rank {world})"),
        }
    }
}

fn function(operation: Operation, form: Form) -> String {
    let (initial, rest) = operation.name().split_at(1);
    match form {
        Form::Blocking => format!("MPI_{}{rest}", initial.to_uppercase()),
        Form::Nonblocking => format!("MPI_I{operation}"),
        Form::Persistent => format!("MPI_{}{rest}_init", initial.to_uppercase()),
    }
}

/// [`coll::Root`], in a form that can be serialised.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Root {
    None,
    Rank(usize),
    Here,
    Beside,
}

impl From<coll::Root> for Root {
    fn from(root: coll::Root) -> Self {
        match root {
            coll::Root::None => Self::None,
            coll::Root::Rank(rank) => Self::Rank(rank as usize),
            coll::Root::Here => Self::Here,
            coll::Root::Beside => Self::Beside,
        }
    }
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("no root"),
            Self::Rank(rank) => write!(f, "root {rank}"),
            Self::Here => f.write_str("MPI_ROOT"),
            Self::Beside => f.write_str("MPI_PROC_NULL"),
        }
    }
}

/// The data of one block.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Amount {
    bytes: usize,
    /// `None` matches any signature.
    signature: Option<u64>,
    element: Option<String>,
}

impl Amount {
    pub fn matches(&self, other: &Self) -> bool {
        let signatures = self.signature.zip(other.signature);
        self.bytes == other.bytes && signatures.is_none_or(|(own, other)| own == other)
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.bytes)?;
        match (&self.element, self.signature) {
            (Some(element), _) => write!(f, " of {element}"),
            (None, Some(hash)) if self.bytes > 0 => {
                write!(f, " of mixed types (signature {hash:x})")
            }
            (None, _) => Ok(()),
        }
    }
}

/// The blocks that a rank sends, or those that it receives.
#[derive(Default, Serialize, Deserialize)]
pub struct Amounts {
    /// One stands for all if they are alike.
    blocks: Vec<Amount>,
    pub total: usize,
}

impl Amounts {
    fn of<A>(blocks: Option<Blocks<'_, A>>, with_types: bool) -> Self {
        let Some(blocks) = blocks else { return Self::default() };
        let amount = |index| {
            let signature = blocks.signature(index).filter(|_| with_types);
            let element = signature.and_then(|signature| signature.element());
            let typed = signature.filter(|_| element != Some("MPI_PACKED"));
            let (bytes, element) = (blocks.block(index).len(), element.map(String::from));
            Amount { bytes, signature: typed.map(|signature| signature.hash), element }
        };
        let mut all: Vec<_> = (0..blocks.count()).map(amount).collect();
        if all.iter().all(|amount| *amount == all[0]) {
            all.truncate(1);
        }
        Self { blocks: all, total: blocks.bytes() }
    }

    /// The block for one rank or neighbour; `None` if this side has no meaning.
    pub fn at(&self, index: usize) -> Option<&Amount> {
        self.blocks.get(if self.are_alike() { 0 } else { index })
    }

    pub fn are_alike(&self) -> bool {
        self.blocks.len() <= 1
    }
}
