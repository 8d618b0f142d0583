//! Staging buffers. Between nodes, blocks travel in node order, and a leader holds those of its node.

use mortise_sdk::Result;
use mortise_sdk::coll::{Blocks, BlocksMut, Buf, BufMut, Coll, Gather, Operation, Read, Write};

use crate::levels::{Levels, UpTeam};
use crate::pipeline::{Piece, Pieces, Slots};

/// Copies `parts` one after another to the start of `into`.
pub fn pack<'a, A: 'a>(
    cx: Coll<'a>,
    parts: impl Iterator<Item = Buf<'a, A>>,
    mut into: BufMut<'a>,
) -> Result<()> {
    for part in parts {
        let len = part.len();
        cx.copy(part, into)?;
        into = into.slice(len..);
    }
    Ok(())
}

/// Fills `parts` one after another from the start of `from`.
pub fn unpack<'a>(
    cx: Coll<'a>,
    mut from: BufMut<'a>,
    parts: impl Iterator<Item = BufMut<'a>>,
) -> Result<()> {
    for part in parts {
        cx.copy(from.slice(..part.len()), part)?;
        from = from.slice(part.len()..);
    }
    Ok(())
}

/// `data` as blocks of `lengths`, for a `v` form or, if they are `equal`, a plain one.
pub fn cut<'a, A>(
    cx: Coll<'a>,
    data: Buf<'a, A>,
    lengths: impl ExactSizeIterator<Item = usize>,
    equal: bool,
) -> Result<Blocks<'a, A>> {
    if equal { Ok(data.blocks(lengths.len())) } else { cx.cut(data, &lengths.collect::<Vec<_>>()) }
}

/// The user's block for each rank, and a place where a piece of each lies in node order.
pub struct Staged<'a, A: 'a> {
    blocks: Blocks<'a, A>,
    buffer: StagingBuffer<'a, A>,
}

enum StagingBuffer<'a, A: 'a> {
    /// The user's buffer is already in that order.
    Direct(Buf<'a, A>),
    Copied(Slots<'a>),
}

impl<'a, A: Copy> Staged<'a, A> {
    pub fn new(
        levels: &Levels<'a>,
        blocks: Blocks<'a, A>,
        pieces: Pieces,
        stages: usize,
    ) -> Result<Self> {
        let buffer = match blocks.whole() {
            Some(whole) if levels.nodes.in_rank_order && pieces.is_whole() => {
                StagingBuffer::Direct(whole)
            }
            _ => StagingBuffer::Copied(pieces.slots(
                levels.cx,
                stages,
                total(blocks, pieces.first()),
            )?),
        };
        Ok(Self { blocks, buffer })
    }

    /// The bytes that each of `ranks` has in `piece`.
    pub fn lengths(&self, ranks: &[u32], piece: Piece) -> impl ExactSizeIterator<Item = usize> {
        ranks.iter().map(move |&rank| piece.len_in(self.blocks.block(rank as usize).len()))
    }

    /// `data`, which holds `piece` in node order, as a block for each node.
    pub fn by_node<B>(
        &self,
        levels: &Levels<'a>,
        data: Buf<'a, B>,
        piece: Piece,
        equal: bool,
    ) -> Result<Blocks<'a, B>> {
        let nodes = levels.nodes;
        let lengths = (0..nodes.count()).map(|node| self.lengths(nodes.members(node), piece).sum());
        cut(levels.cx, data, lengths, equal)
    }

    fn parts(&self, levels: &Levels<'a>, piece: Piece) -> impl Iterator<Item = Buf<'a, A>> {
        levels.nodes.ranks().map(move |rank| piece.of(self.blocks.block(rank)))
    }
}

impl<'a> Staged<'a, Read> {
    /// `piece` in node order.
    pub fn load(&self, levels: &Levels<'a>, piece: Piece) -> Result<Buf<'a>> {
        match &self.buffer {
            StagingBuffer::Direct(whole) => Ok(*whole),
            StagingBuffer::Copied(slots) => {
                let slot = slots.get(piece, total(self.blocks, piece));
                pack(levels.cx, self.parts(levels, piece), slot)?;
                Ok(slot.read_only())
            }
        }
    }
}

impl<'a> Staged<'a, Write> {
    /// Where `piece` is to arrive, in node order.
    pub fn buffer(&self, piece: Piece) -> BufMut<'a> {
        match &self.buffer {
            StagingBuffer::Direct(whole) => *whole,
            StagingBuffer::Copied(slots) => slots.get(piece, total(self.blocks, piece)),
        }
    }

    /// Hands `piece`, which has arrived, to the user.
    pub fn deliver(&self, levels: &Levels<'a>, piece: Piece) -> Result<()> {
        match self.buffer {
            StagingBuffer::Direct(_) => Ok(()),
            StagingBuffer::Copied(_) => {
                unpack(levels.cx, self.buffer(piece), self.parts(levels, piece))
            }
        }
    }
}

fn total<A>(blocks: Blocks<'_, A>, piece: Piece) -> usize {
    blocks.iter().map(|block| piece.len_in(block.len())).sum()
}

/// The blocks of one node, as its leader holds them on their way to or from the root.
pub struct NodeBlocks<'a> {
    /// The length of each local rank's block.
    lengths: Vec<usize>,
    slots: Slots<'a>,
    equal: bool,
}

impl<'a> NodeBlocks<'a> {
    /// Every rank calls this with the `len` of its own block, and the leader gets the result.
    pub async fn new(
        levels: &Levels<'a>,
        up_team: &UpTeam<'a>,
        pieces: Pieces,
        len: usize,
        equal: bool,
    ) -> Result<Option<Self>> {
        let local_size = levels.node_ranks().len();
        let lengths = match equal {
            true => up_team.up.map(|_| vec![len; local_size]),
            false => gather_lengths(levels, up_team, len).await?,
        };
        let Some(lengths) = lengths else { return Ok(None) };
        let capacity = lengths.iter().map(|&len| pieces.first().len_in(len)).sum();
        Ok(Some(Self { slots: pieces.slots(levels.cx, 2, capacity)?, lengths, equal }))
    }

    pub fn whole(&self, piece: Piece) -> BufMut<'a> {
        self.slots.get(piece, self.lengths.iter().map(|&len| piece.len_in(len)).sum())
    }

    pub fn by_local_rank(&self, levels: &Levels<'a>, piece: Piece) -> Result<BlocksMut<'a>> {
        let lengths = self.lengths.iter().map(|&len| piece.len_in(len));
        cut(levels.cx, self.whole(piece), lengths, self.equal)
    }
}

/// Gives the leader each local rank's `len`, which in a `v` form only the root knows.
async fn gather_lengths<'a>(
    levels: &Levels<'a>,
    up_team: &UpTeam<'a>,
    len: usize,
) -> Result<Option<Vec<usize>>> {
    const WORD: usize = size_of::<u64>();
    let (cx, local_size) = (levels.cx, levels.node_ranks().len());
    let mine = cx.scratch(WORD)?;
    mine.write(&(len as u64).to_le_bytes());
    let receive = up_team.up.map(|_| cx.scratch(local_size * WORD)).transpose()?;
    let receive = receive.map(|all| all.blocks(local_size));
    let call = Gather { send: mine.read_only(), receive, root: up_team.leader };
    levels.low().start(Operation::GATHER, call).await?;
    let decode = |block: BufMut<'_>| {
        let mut word = [0; WORD];
        block.read(&mut word);
        u64::from_le_bytes(word) as usize
    };
    Ok(receive.map(|all| all.iter().map(decode).collect()))
}
