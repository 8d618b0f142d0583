//! What a node's leader holds in a gather or a scatter.

use mortise_sdk::Result;
use mortise_sdk::coll::{BlocksMut, BufMut, Gather, Operation};

use crate::levels::{Crew, Levels};
use crate::pipeline::{Piece, Pieces, Slots};
use crate::staging::cut;

/// The blocks of one node, as its leader holds them on their way to or from the root.
pub struct Bundle<'a> {
    /// The length of each seat's block.
    lengths: Vec<usize>,
    slots: Slots<'a>,
    equal: bool,
}

impl<'a> Bundle<'a> {
    /// Every rank calls this with the `len` of its own block, and the leader gets the bundle.
    pub async fn new(
        levels: &Levels<'a>,
        crew: &Crew<'a>,
        pieces: Pieces,
        len: usize,
        equal: bool,
    ) -> Result<Option<Self>> {
        let seats = levels.neighbors().len();
        let lengths = match equal {
            true => crew.up.map(|_| vec![len; seats]),
            false => tell_leader(levels, crew, len).await?,
        };
        let Some(lengths) = lengths else { return Ok(None) };
        let room = lengths.iter().map(|&len| pieces.first().len_in(len)).sum();
        Ok(Some(Self { slots: pieces.slots(levels.cx, 2, room)?, lengths, equal }))
    }

    pub fn whole(&self, piece: Piece) -> BufMut<'a> {
        self.slots.get(piece, self.lengths.iter().map(|&len| piece.len_in(len)).sum())
    }

    pub fn by_seat(&self, levels: &Levels<'a>, piece: Piece) -> Result<BlocksMut<'a>> {
        let lengths = self.lengths.iter().map(|&len| piece.len_in(len));
        cut(levels.cx, self.whole(piece), lengths, self.equal)
    }
}

/// Gives the leader each seat's `len`, which in a `v` form only the root knows.
async fn tell_leader<'a>(
    levels: &Levels<'a>,
    crew: &Crew<'a>,
    len: usize,
) -> Result<Option<Vec<usize>>> {
    const WORD: usize = size_of::<u64>();
    let (cx, seats) = (levels.cx, levels.neighbors().len());
    let mine = cx.scratch(WORD)?;
    mine.write(&(len as u64).to_le_bytes());
    let receive = crew.up.map(|_| cx.scratch(seats * WORD)).transpose()?;
    let receive = receive.map(|all| all.blocks(seats));
    let call = Gather { send: mine.read_only(), receive, root: crew.leader };
    levels.low().start(Operation::GATHER, call).await?;
    let decode = |block: BufMut<'_>| {
        let mut word = [0; WORD];
        block.read(&mut word);
        u64::from_le_bytes(word) as usize
    };
    Ok(receive.map(|all| all.iter().map(decode).collect()))
}
