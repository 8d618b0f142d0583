//! Reads and writes through views, against a model of the file.

use std::ops::ControlFlow::{Break, Continue};
use std::ops::Range;

use mortise_plugin::Result;
use mortise_runtime::file::{AccessMode, Direction, File, Position, Together};
use mortise_simulator::memory::{Access, Memory, Shape};
use mortise_simulator::rng;

use super::trial::{Trial, require};
use super::view::View;
use crate::data;

/// One round of accesses by all ranks.
struct Transfer<'a> {
    trial: &'a Trial<'a>,
    shape: &'a Shape,
    view: &'a str,
    /// Chooses the data.
    label: usize,
}

pub(super) fn through_views(trial: &Trial<'_>, file: &File) -> Result<()> {
    let case = trial.case;
    let element = data::element(case).expect("it has this dial");
    let (shape, view) = (&Shape::named(case.word("memory_type"), element)?, case.word("view"));
    let reads = case.contract.starts_with("read");
    // Creating a file that exists must not empty it.
    let one_way =
        AccessMode { read_only: reads, write_only: !reads, create: !reads, ..Default::default() };
    let before = trial.fill(file, 10, 0)?;
    let second = (case.word("mode") == "one_way").then(|| trial.open(one_way)).transpose()?;
    if second.is_some() {
        require(&trial.content(file)?, &before);
    }
    let earlier = match case.word("after") {
        "same_view" => Some(view),
        "other_view" => Some(if view == "blocks" { "reversed" } else { "blocks" }),
        _ => None,
    };
    for (label, view) in earlier.into_iter().chain([view]).enumerate() {
        let transfer = Transfer { trial, shape, view, label };
        transfer.run(file, second.as_ref().unwrap_or(file))?;
    }
    second.map_or(Ok(()), |second| second.close())
}

impl Transfer<'_> {
    /// How many elements a rank moves.
    fn count(&self, rank: usize) -> usize {
        let case = self.trial.case;
        match case.word("idle_rank") {
            _ if self.view == "many_runs" => {
                let count = case.count("count", self.shape.element.size());
                (count + super::MANY_RUNS * case.number("accesses")).next_multiple_of(6)
            }
            "first" if rank == 0 => 0,
            "last" if rank == self.trial.ranks - 1 => 0,
            _ => {
                case.count("count", self.shape.element.size()).next_multiple_of(self.shape.elements)
            }
        }
    }

    fn view(&self, rank: usize) -> View {
        let (Trial { case, ranks, start, .. }, element) = (self.trial, self.shape.element);
        let (rank, ranks) = (if case.is_on("same_view") { 0 } else { rank }, *ranks);
        // Some elements have no owner.
        let seed = case.number("seed") as u64;
        let owner = |at| if at < ranks { at } else { rng(seed, [at]).usize(..=ranks) };
        let (first, offsets, tile) = match self.view {
            "many_runs" => (2 * rank, vec![0], 2 * ranks),
            "interleaved" => (rank, vec![0], ranks),
            "striped" => (101 * rank, (0..100).collect(), 101 * ranks),
            "ragged" => (0, (0..64 + ranks).filter(|&at| owner(at) == rank).collect(), 64 + ranks),
            "far_apart" => (1500 * rank, vec![0, 1, 2, 700], 1500 * ranks),
            "reversed" => ((rank + 1..ranks).map(|rank| self.count(rank)).sum(), vec![0], 1),
            _ => ((0..rank).map(|rank| self.count(rank)).sum(), vec![0], 1),
        };
        let start = start + case.number("displacement") + first * element.size();
        View { element, start, offsets, tile }
    }

    /// The bytes that a rank accesses, counted from the case's start.
    fn runs(&self, rank: usize) -> Vec<Range<usize>> {
        let (offset, start) = (self.trial.case.number("offset"), self.trial.start);
        let runs = self.view(rank).runs(offset..offset + self.count(rank));
        runs.into_iter().map(|run| run.start - start..run.end - start).collect()
    }

    fn data(&self, rank: usize) -> Vec<u8> {
        data::bytes([rank, self.label, 0], self.count(rank) * self.shape.element.size())
    }

    /// `file` is for setting up and checking, and `used` for the accesses. They may be one.
    fn run(&self, file: &File, used: &File) -> Result<()> {
        let (Trial { case, me, ranks, .. }, size) = (self.trial, self.shape.element.size());
        let runs = Vec::from_iter((0..*ranks).map(|rank| self.runs(rank)));
        let reach = runs.iter().filter_map(|runs| Some(runs.last()?.end)).max().unwrap_or(0);
        let len = match case.word("file_ends") {
            // The end lies between two elements.
            "inside" => case.number("displacement") + reach * 2 / 3 / size * size,
            "before" => 0,
            _ => reach + 5,
        };
        let before = self.trial.fill(file, len, 1 + self.label)?;
        used.sync()?;
        self.view(*me).set(used)?;
        if case.contract.starts_with("read") {
            let found = self.access(used, Direction::Read, &[])?;
            let parts = runs[*me].iter().map(|run| &before[run.start.min(len)..run.end.min(len)]);
            let expected = Vec::from_iter(parts).concat();
            let (read, right) = (found.len(), expected.len());
            assert!(read == right, "rank {me} read {read} bytes, not {right}");
            if let Some(at) = found.iter().zip(&expected).position(|(a, b)| a != b) {
                panic!(
                    "rank {me} has read wrong data: byte {at} is {:#x}, not {:#x}",
                    found[at], expected[at]
                );
            }
            return self.trial.barrier();
        }
        let written = self.access(used, Direction::Write, &self.data(*me))?;
        assert!(written == self.data(*me), "rank {me} wrote too little, or its buffer has changed");
        used.sync()?;
        let found = self.trial.content(file)?;
        // MPI does not say what holes past the old end hold.
        let mut expected = [&before, found.get(len..).unwrap_or_default()].concat();
        expected.resize(len.max(reach), 0);
        for (rank, runs) in runs.iter().enumerate() {
            let data = self.data(rank);
            let mut rest = &data[..];
            for run in runs {
                expected[run.clone()]
                    .copy_from_slice(rest.split_off(..run.len()).expect("it is as long"));
            }
        }
        require(&found, &expected);
        Ok(())
    }

    /// Nonblocking accesses all start before any is ended, from the last on. Gives the bytes that they moved.
    fn access(&self, file: &File, direction: Direction, data: &[u8]) -> Result<Vec<u8>> {
        let (Trial { case, me, runtime, .. }, size) = (self.trial, self.shape.element.size());
        let together = if case.contract.ends_with("_all") { Together::Yes } else { Together::No };
        let (items, accesses) = (self.count(*me) / self.shape.elements, case.number("accesses"));
        let mut started = Vec::new();
        for index in 0..accesses {
            let [first, end] =
                [index, index + 1].map(|it| it * items / accesses * self.shape.elements);
            let memory = Memory::one(end - first, self.shape, data::surroundings(case, index));
            if direction == Direction::Write {
                memory.write(0, &data[first * size..end * size]);
                memory.protect(Access::ReadOnly);
            }
            let position = Position::At((case.number("offset") + first) as i64);
            // SAFETY: the memory is kept until the access has ended, or the process does.
            let buffer = unsafe { memory.whole() }?;
            let state = match case.word("form") {
                "blocking" => Break(file.access(direction, position, together, buffer)?),
                _ => Continue(file.start_access(direction, position, together, buffer)?),
            };
            started.push((state, memory));
        }
        let mut parts = Vec::new();
        for (state, memory) in started.into_iter().rev() {
            let status = match state {
                Break(status) => status,
                Continue(request) => runtime.wait(request)?.result()?,
            };
            let (moved, mut bytes) = (status.len, memory.read(0));
            if let Err(fault) = memory.require_blank_gaps() {
                panic!("rank {me} has a wrong buffer: {fault}");
            }
            assert!(moved <= bytes.len(), "rank {me} moved {moved} bytes of {}", bytes.len());
            bytes.truncate(moved);
            parts.push(bytes);
            memory.protect(Access::ReadWrite);
            memory.write(0, &[0xdd; 1024]);
        }
        parts.reverse();
        Ok(parts.concat())
    }
}
