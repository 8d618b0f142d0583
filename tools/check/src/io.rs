//! `io` and the frameworks below it: views, pointers and sizes in a real job.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use mortise_abi::Class;
use mortise_datatype::{Datatype, Predefined};
use mortise_mca as mca;
use mortise_plugin::{Error, Result};
use mortise_runtime::coll::Collective;
use mortise_runtime::file::{
    AccessMode, Direction, File, Position, Representation, Together, Whence,
};
use mortise_runtime::{Info, Runtime, Type};
use mortise_simulator::ELEMENT;
use mortise_simulator::memory::{Memory, Shape};

use crate::case::{Case, Dial};
use crate::child::Harness;
use crate::protocol::{Contract, Verdict};
use crate::suite::{Launch, Suite};
use crate::word;

pub(crate) const SUITE: Suite = Suite {
    contracts: |_, framework, _| {
        Contract::list(match framework {
            "fs" => "write read atomic sizes modes",
            "fbtl" => "write read write_all read_all atomic",
            "fcoll" => "write_all read_all",
            "sharedfp" => "shared ordered",
            _ => "write read write_all read_all atomic shared ordered sizes modes",
        })
    },
    dials,
    draws: 2,
    launch: Launch::job,
    run,
};

fn dials(contract: &str) -> Vec<Dial> {
    let (reads, together) = (contract.starts_with("read"), contract.ends_with("_all"));
    let moves = reads || contract.starts_with("write");
    let dials = [
        // Each datatype fits a multiple of six.
        (moves, Dial("count", "6 0 60 1200 18000")),
        (moves, Dial("view", "blocks interleaved striped ragged")),
        (moves, Dial("memory_type", Shape::NAMES)),
        (moves, Dial("displacement", "0 12 4100")),
        (moves, Dial("offset", "0 7")),
        (moves, Dial("idle_rank", "none none first last")),
        (moves, Dial("file_ends", "after inside")),
        (reads, Dial("same_view", "no no yes")),
        (together, Dial("cb_buffer_size", "default 4000 100")),
        (together, Dial("cb_nodes", "default 1 2")),
        // With others behind it, an fcoll component may decline a transfer.
        (together, Dial("fallback", "no no no yes")),
        (contract != "modes", Dial::SEED),
    ];
    Launch::DIALS.into_iter().chain(Dial::applying(dials)).collect()
}

fn run(harness: &Harness<'_>, case: &Case) -> Result<Verdict> {
    let (runtime, framework) = (harness.runtime()?, &harness.subject.framework);
    let (mut info, has_fallback) =
        (Info::default(), framework == "fcoll" && case.is_on("fallback"));
    if !has_fallback && !harness.is_addon() {
        info.set(framework, &harness.subject.name);
    }
    for hint in ["cb_buffer_size", "cb_nodes"].into_iter().filter(|hint| case.number(hint) > 0) {
        info.set(hint, case.word(hint));
    }
    let (me, ranks) = (runtime.me().index(), runtime.world().size() as usize);
    let shapes = Shape::all(Predefined::Uint32)?;
    let trial = Trial { runtime, case, info, path: harness.path(), me, ranks, shapes };
    let mode = AccessMode { read_write: true, create: true, ..Default::default() };
    let file = match trial.open(mode) {
        Err(_) if trial.is_declined(harness, mode)? => return Ok(harness.not_selected(runtime)),
        opened => opened?,
    };
    let is_served = !has_fallback || harness.verdicts(runtime).contains(&mca::Verdict::Chosen);
    let verdict = match &*case.contract {
        _ if !is_served => harness.not_selected(runtime),
        "atomic" => trial.atomic(&file)?,
        "shared" => trial.shared(&file, Together::No).map(|()| Verdict::Passed)?,
        "ordered" => trial.shared(&file, Together::Yes).map(|()| Verdict::Passed)?,
        "sizes" => trial.sizes(&file).map(|()| Verdict::Passed)?,
        "modes" => return trial.modes(file).map(|()| Verdict::Passed),
        _ if has_fallback => trial.through_views(&file).map(|()| Verdict::PassedDown)?,
        _ => trial.through_views(&file).map(|()| Verdict::Passed)?,
    };
    file.close().map(|()| verdict)
}

/// A rank's view, in words.
struct View {
    start: usize,
    offsets: Vec<usize>,
    tile: usize,
}

impl View {
    fn plain() -> Self {
        Self { start: 0, offsets: vec![0], tile: 1 }
    }

    fn words(&self) -> impl Iterator<Item = usize> {
        let starts = (self.start..).step_by(self.tile);
        starts.flat_map(|start| self.offsets.iter().map(move |offset| start + offset))
    }

    fn set(&self, file: &File) -> Result<()> {
        let offsets: Vec<_> = self.offsets.iter().map(|&offset| offset as i64).collect();
        let tile = Datatype::indexed_block(1, &offsets, &Datatype::predefined(Predefined::Uint32))
            .and_then(|tile| Datatype::resized(&tile, 0, (self.tile * ELEMENT) as i64));
        let tile = Type::new(tile.map_err(Error::other)?).committed();
        let (start, etype) = ((self.start * ELEMENT) as i64, Type::predefined(Predefined::Uint32));
        file.set_view(Some(start), &etype, &tile, Ok(Representation::Native))
    }
}

/// One rank's part in a case.
struct Trial<'a> {
    runtime: &'a Runtime,
    case: &'a Case,
    info: Info,
    path: PathBuf,
    me: usize,
    ranks: usize,
    shapes: Vec<Shape>,
}

impl Trial<'_> {
    fn open(&self, mode: AccessMode) -> Result<File> {
        self.open_with(mode, &self.info)
    }

    fn open_with(&self, mode: AccessMode, info: &Info) -> Result<File> {
        File::open(self.runtime.world(), self.path.as_os_str().as_bytes(), mode, info)
    }

    /// Whether opening has failed only because the component declines. A selection that finds
    /// nobody leaves no record, so this opens the file with all others behind the component.
    fn is_declined(&self, harness: &Harness<'_>, mode: AccessMode) -> Result<bool> {
        let mut info = self.info.clone();
        info.set(&harness.subject.framework, "");
        let Ok(file) = self.open_with(mode, &info) else { return Ok(false) };
        file.close()?;
        let verdicts = harness.verdicts(self.runtime);
        Ok(verdicts.iter().any(|verdict| matches!(verdict, mca::Verdict::Declined(_))))
    }

    fn barrier(&self) -> Result<()> {
        self.runtime.world().collective(&Collective::barrier())
    }

    fn write(
        &self,
        file: &File,
        position: Position,
        together: Together,
        words: &[u32],
    ) -> Result<()> {
        let memory = Memory::one(words.len(), &self.shapes[0]);
        memory.write(0, words);
        memory.access(file, Direction::Write, position, together).map(drop)
    }

    /// Rank 0 writes the start of the file.
    fn fill(&self, file: &File, len: usize) -> Result<Vec<u32>> {
        let words: Vec<_> = (0..len).map(|at| word([self.case.number("seed"), at])).collect();
        self.write(file, Position::At(0), Together::No, if self.me == 0 { &words } else { &[] })?;
        file.sync().map(|()| words)
    }

    /// The whole file. Two faults could cancel out, so the disk must agree if the file is there.
    fn content(&self, file: &File) -> Result<Vec<u32>> {
        file.sync()?;
        View::plain().set(file)?;
        let len = file.size()? as usize / ELEMENT;
        let memory = Memory::one(len, &self.shapes[0]);
        let read = memory.access(file, Direction::Read, Position::At(0), Together::No)?;
        assert!(read == len, "a read gave {read} words of a file that has {len}");
        let words: Vec<_> = memory.read(0, len).collect();
        if let Ok(bytes) = std::fs::read(&self.path) {
            let stored = bytes.as_chunks().0.iter().map(|word| u32::from_ne_bytes(*word));
            assert!(stored.eq(words.iter().copied()), "a read differs from what is on the disk");
        }
        self.barrier().map(|()| words)
    }

    fn count(&self, rank: usize) -> usize {
        let most =
            if self.case.number("cb_buffer_size") == 100 { 300 } else { 18_000 / self.ranks };
        match self.case.word("idle_rank") {
            "first" if rank == 0 => 0,
            "last" if rank == self.ranks - 1 => 0,
            _ => self.case.number("count").min(most / 6 * 6),
        }
    }

    fn view(&self, rank: usize) -> View {
        let (case, ranks) = (self.case, self.ranks);
        let rank = if case.is_on("same_view") { 0 } else { rank };
        // Some words have no owner.
        let owner = |at| {
            if at < ranks { at } else { word([case.number("seed"), at]) as usize % (ranks + 1) }
        };
        let (first, offsets, tile) = match case.word("view") {
            "interleaved" => (rank, vec![0], ranks),
            "striped" => (101 * rank, (0..100).collect(), 101 * ranks),
            "ragged" => (0, (0..64).filter(|&at| owner(at) == rank).collect(), 64),
            _ => ((0..rank).map(|rank| self.count(rank)).sum(), vec![0], 1),
        };
        View { start: case.number("displacement") / ELEMENT + first, offsets, tile }
    }

    /// The words of the file that a rank accesses.
    fn places(&self, rank: usize) -> Vec<usize> {
        self.view(rank).words().skip(self.case.number("offset")).take(self.count(rank)).collect()
    }

    fn through_views(&self, file: &File) -> Result<()> {
        let (case, me) = (self.case, self.me);
        let places: Vec<_> = (0..self.ranks).map(|rank| self.places(rank)).collect();
        let reach = places.iter().flatten().max().map_or(0, |last| last + 1);
        let len = if case.word("file_ends") == "inside" { reach * 2 / 3 } else { reach + 5 };
        let before = self.fill(file, len)?;
        self.view(me).set(file)?;

        let memory =
            Memory::one(self.count(me), Shape::named(&self.shapes, case.word("memory_type")));
        let together = if case.contract.ends_with("_all") { Together::Yes } else { Together::No };
        let position = Position::At(case.number("offset") as i64);
        if case.contract.starts_with("read") {
            let read = memory.access(file, Direction::Read, position, together)?;
            let expected: Vec<_> =
                places[me].iter().map_while(|&at| before.get(at).copied()).collect();
            assert!(read == expected.len(), "rank {me} read {read} words, not {}", expected.len());
            if let Some(fault) = memory.difference(&expected) {
                panic!("rank {me} has read wrong data: {fault}");
            }
            return Ok(());
        }
        let data = |rank: usize| (0..places[rank].len()).map(move |at| word([rank, at, 0]));
        memory.write(0, &data(me).collect::<Vec<_>>());
        let written = memory.access(file, Direction::Write, position, together)?;
        assert!(
            written == self.count(me),
            "rank {me} wrote {written} words, not {}",
            self.count(me)
        );
        // MPI does not say what holes past the old end hold.
        let mut expected: Vec<_> = before.into_iter().map(Some).collect();
        expected.resize(len.max(reach), None);
        for (rank, places) in places.iter().enumerate() {
            places.iter().zip(data(rank)).for_each(|(&at, word)| expected[at] = Some(word));
        }
        require(&self.content(file)?, &expected);
        Ok(())
    }

    /// All ranks write the same scattered words again and again, and one of them wins them all.
    fn atomic(&self, file: &File) -> Result<Verdict> {
        const WORDS: usize = 600;
        View { start: 0, offsets: vec![0], tile: 2 + self.case.number("seed") }.set(file)?;
        file.set_atomic(true)?;
        let (mine, memory) = ([self.me as u32 + 1; WORDS], Memory::one(WORDS, &self.shapes[0]));
        for _ in 0..10 {
            match self.write(file, Position::At(0), Together::No, &mine) {
                Err(error) if Class::of(&error) == Class::UNSUPPORTED_OPERATION => {
                    return Ok(Verdict::NotOffered);
                }
                written => written?,
            }
            memory.access(file, Direction::Read, Position::At(0), Together::No)?;
            let words: Vec<_> = memory.read(0, WORDS).collect();
            let is_whole =
                words == [words[0]; WORDS] && (1..=self.ranks as u32).contains(&words[0]);
            assert!(is_whole, "an atomic read saw something other than one whole write");
        }
        Ok(Verdict::Passed)
    }

    /// Ranks append records of different lengths at the shared pointer.
    fn shared(&self, file: &File, together: Together) -> Result<()> {
        let (rounds, start) =
            (if together == Together::Yes { 3 } else { 40 }, self.case.number("seed"));
        let record = |rank: usize, round: usize| vec![(round * self.ranks + rank) as u32; 1 + rank];
        View::plain().set(file)?;
        file.seek_shared(start as i64, Whence::Start)?;
        for round in 0..rounds {
            self.write(file, Position::Shared, together, &record(self.me, round))?;
        }
        self.barrier()?;
        let expected: Vec<_> = (0..rounds * self.ranks)
            .flat_map(|at| record(at % self.ranks, at / self.ranks))
            .collect();
        let (position, end) = (file.shared_position()?, (start + expected.len()) as u64);
        assert!(position == end, "the shared pointer is at {position}, not {end}");
        let content = self.content(file)?;
        let mut records: Vec<_> =
            content.get(start..).unwrap_or(&[]).chunk_by(|a, b| a == b).collect();
        if together == Together::No {
            records.sort_unstable();
        }
        assert!(
            records.concat() == expected,
            "records at the shared pointer are lost, cut or misplaced"
        );
        let position = file.shared_position()?;
        assert!(position == 0, "the shared pointer is at {position} after it was set to zero");
        Ok(())
    }

    fn sizes(&self, file: &File) -> Result<()> {
        let mut expected: Vec<_> = self.fill(file, 100)?.into_iter().map(Some).collect();
        let short = self.case.number("seed");
        for (is_resize, len) in
            [(false, 50), (true, short), (true, 2000), (false, 3000), (false, 0)]
        {
            let bytes = (len * ELEMENT) as i64;
            if is_resize { file.resize(bytes) } else { file.preallocate(bytes) }?;
            expected.resize(if is_resize { len } else { len.max(expected.len()) }, None);
            require(&self.content(file)?, &expected);
        }
        Ok(())
    }

    fn modes(&self, file: File) -> Result<()> {
        let refuses = |what: &str, mode, class| match self.open(mode) {
            Ok(_) => panic!("{what} did not fail"),
            Err(error) => {
                assert!(Class::of(&error) == class, "{what} did not give {class}: {error}")
            }
        };
        let mut expected = self.fill(&file, 10)?;
        file.close()?;
        let mode = AccessMode { write_only: true, create: true, ..Default::default() };
        refuses("creating a file anew", AccessMode { exclusive: true, ..mode }, Class::FILE_EXISTS);
        let file = self.open(AccessMode { append: true, ..mode })?;
        self.write(
            &file,
            Position::Individual,
            Together::No,
            if self.me == 0 { &[7] } else { &[] },
        )?;
        expected.push(7);
        file.close()?;
        let mode = AccessMode { read_only: true, ..Default::default() };
        let file = self.open(AccessMode { delete_on_close: true, ..mode })?;
        require(&self.content(&file)?, &expected.into_iter().map(Some).collect::<Vec<_>>());
        file.close()?;
        refuses("opening a deleted file", mode, Class::NO_SUCH_FILE);
        Ok(())
    }
}

/// `None` stands for any word.
fn require(content: &[u32], expected: &[Option<u32>]) {
    let (len, right) = (content.len(), expected.len());
    assert!(len == right, "the file has {len} words, not {right}");
    for (at, (&found, expected)) in content.iter().zip(expected).enumerate() {
        let expected = expected.unwrap_or(found);
        assert!(found == expected, "word {at} of the file is {found:#x}, not {expected:#x}");
    }
}
