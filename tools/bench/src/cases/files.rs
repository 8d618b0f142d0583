//! Reads and writes of one shared file. In independent access each rank has one block of it. In
//! collective access the ranks' pieces are interleaved.

use std::path::Path;
use std::time::Duration;

use mortise_mpi::Representation::Native;
use mortise_mpi::{Comm, File, Result, Selection};

use super::{Case, Flow, timed};
use crate::Io;
use crate::pattern::{Pattern, buffer};

/// The longest piece of a collective access, as a power of two.
const LONGEST_PIECE: u32 = 12;

pub struct Files<'a> {
    file: File<'a>,
    kind: Io,
    data: Vec<u8>,
    piece: usize,
    rank: usize,
    ranks: usize,
}

impl<'a> Files<'a> {
    pub fn new(comm: &Comm<'a>, kind: Io, bytes: usize, path: &Path) -> Result<Self> {
        let data = buffer(1, bytes)?;
        let file =
            File::options().read().write().create_new().delete_on_close().open(comm, path)?;
        let piece =
            if kind.collective { 1 << bytes.trailing_zeros().min(LONGEST_PIECE) } else { bytes };
        Ok(Self { file, kind, data, piece, rank: comm.rank(), ranks: comm.size() })
    }

    /// This rank's pieces, each with its place in the file.
    fn pieces(&mut self) -> impl Iterator<Item = (usize, &mut [u8])> {
        let places = (self.rank * self.piece..).step_by(self.ranks * self.piece);
        places.zip(self.data.chunks_mut(self.piece))
    }

    /// Sets the default view, so that the file is filled and checked without the view under test.
    /// Returns the offset of this rank's share of the file, and a buffer for it.
    fn plain_share(&self) -> Result<(usize, Vec<u8>)> {
        self.file.set_view::<u8>(0, &Selection::one(), Native)?;
        Ok((self.rank * self.data.len(), buffer(1, self.data.len())?))
    }
}

impl Case for Files<'_> {
    fn prepare(&mut self, round: usize) -> Result<()> {
        let (pattern, writes) = (Pattern::of(&[round]), self.kind.writes);
        for (place, piece) in self.pieces() {
            if writes { pattern.fill(place, piece) } else { pattern.poison(place, piece) }
        }
        let (place, mut share) = self.plain_share()?;
        if writes {
            pattern.poison(place, &mut share)
        } else {
            pattern.fill(place, &mut share)
        }
        self.file.write(place as u64, &share)?;
        self.file.sync()?;
        let own = Selection::<u8>::strided(1, self.piece, self.piece)?;
        let start = (self.rank * self.piece) as u64;
        self.file.set_view(start, &own.repeating_every(self.ranks * self.piece)?, Native)
    }

    fn run(&mut self, iterations: usize) -> Result<Duration> {
        timed(iterations, || match (self.kind.writes, self.kind.collective) {
            (true, false) => self.file.write(0, &self.data),
            (true, true) => self.file.write_all(0, &self.data),
            (false, false) => self.file.read(0, &mut self.data).map(drop),
            (false, true) => self.file.read_all(0, &mut self.data).map(drop),
        })
    }

    fn verify(&mut self, round: usize) -> Result<Option<usize>> {
        let pattern = Pattern::of(&[round]);
        if !self.kind.writes {
            return Ok(self.pieces().find_map(|(at, piece)| Some(at + pattern.check(at, piece)?)));
        }
        self.file.sync()?;
        let (place, mut share) = self.plain_share()?;
        pattern.poison(place, &mut share);
        self.file.read(place as u64, &mut share)?;
        Ok(pattern.check(place, &share).map(|byte| place + byte))
    }

    fn flow(&self) -> Flow {
        Flow { operations: 1, streams: Some(self.ranks) }
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.file.close()
    }
}
