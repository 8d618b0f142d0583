//! Atomic mode, the shared pointer, sizes and access modes.

use mortise_abi::Class;
use mortise_datatype::Predefined;
use mortise_plugin::Result;
use mortise_runtime::file::{AccessMode, File, Position, Together, Whence};

use super::trial::{Trial, require};
use super::view::View;
use crate::protocol::Verdict;

/// All ranks write the same scattered bytes again and again, and one of them wins them all.
pub(super) fn atomic(trial: &Trial<'_>, file: &File) -> Result<Verdict> {
    const BYTES: usize = 600;
    let (offsets, tile) = (vec![0], 2 + trial.case.number("seed") % 100);
    View { element: Predefined::Byte, start: trial.start, offsets, tile }.set(file)?;
    file.set_atomic(true)?;
    for round in 0..12 {
        let mine = [(1 + (round * trial.ranks + trial.me) % 255) as u8; BYTES];
        match trial.write(file, Position::At(0), Together::No, &mine) {
            Err(error) if Class::of(&error) == Class::UNSUPPORTED_OPERATION => {
                return Ok(Verdict::NotOffered);
            }
            written => written?,
        }
        let found = trial.read(file, Position::At(0), Together::No, BYTES)?;
        let is_whole = found.first().is_some_and(|&first| first != 0 && found == [first; BYTES]);
        assert!(is_whole, "an atomic read saw something other than one whole write");
        if round % 4 == 0 {
            trial.barrier()?;
        }
    }
    Ok(Verdict::Passed)
}

/// Ranks append records of different lengths at the shared pointer, and read them there again.
pub(super) fn shared(trial: &Trial<'_>, file: &File, together: Together) -> Result<()> {
    let Trial { case, me, ranks, .. } = *trial;
    let (rounds, skipped) = (case.number("rounds"), case.number("seed") % 100);
    let mode =
        AccessMode { read_write: true, create: true, delete_on_close: true, ..Default::default() };
    let second =
        (case.word("files") == "two").then(|| trial.open_at(&trial.path.with_extension("2"), mode));
    let second = second.transpose()?;
    let require_position = |file: &File, expected: usize| {
        trial.barrier()?;
        let position = file.shared_position()?;
        assert!(position == expected as u64, "the shared pointer is at {position}, not {expected}");
        trial.barrier()
    };
    // Every third rank's is empty now and then.
    let record = |rank: usize, round: usize| {
        let words = if (rank + round) % 3 == 2 { 0 } else { 1 + rank };
        ((round * ranks + rank) as u32).to_le_bytes().repeat(words)
    };
    require_position(file, 0)?;
    file.seek_shared((trial.start + skipped) as i64, Whence::Start)?;
    for round in 0..rounds {
        trial.write(file, Position::Shared, together, &record(me, round))?;
        second.iter().try_for_each(|it| trial.write(it, Position::Shared, together, &[1]))?;
    }
    let expected =
        Vec::from_iter((0..rounds * ranks).flat_map(|at| record(at % ranks, at / ranks)));
    require_position(file, trial.start + skipped + expected.len())?;
    second
        .iter()
        .try_for_each(|it| require_position(it, rounds * ranks).and_then(|()| it.close()))?;

    file.seek_shared(-(expected.len() as i64), Whence::Current)?;
    let first = trial.read(file, Position::Shared, Together::Yes, record(me, 0).len())?;
    assert!(together == Together::No || first == record(me, 0), "an ordered read got other data");
    require_position(
        file,
        trial.start + skipped + (0..ranks).map(|it| record(it, 0).len()).sum::<usize>(),
    )?;

    let content = trial.content(file)?;
    let words = content.get(skipped..).unwrap_or_default().as_chunks().0;
    let mut records = Vec::from_iter(words.chunk_by(|a, b| a == b));
    if together == Together::No {
        records.sort_by_key(|record| u32::from_le_bytes(record[0]));
    }
    let is_right = records.concat().concat() == expected;
    assert!(is_right, "records at the shared pointer are lost, cut or misplaced");
    // Setting the view has reset it.
    require_position(file, 0)
}

pub(super) fn sizes(trial: &Trial<'_>, file: &File) -> Result<()> {
    let (mut kept, short) = (trial.fill(file, 400, 0)?, trial.case.number("seed") % 400);
    let mut len = kept.len();
    for (is_resize, asked) in
        [(false, 200), (true, short), (true, 8001), (false, 70_000), (false, 0)]
    {
        let bytes = (trial.start + asked) as i64;
        match is_resize {
            true => file.resize(bytes)?,
            // It would take gigabytes of the disk.
            false if trial.start > 0 => continue,
            false => file.preallocate(bytes)?,
        }
        len = if is_resize { asked } else { len.max(asked) };
        kept.truncate(len);
        let content = trial.content(file)?;
        assert!(content.len() == len, "the file has {} bytes, not {len}", content.len());
        require(&content[..kept.len()], &kept);
    }
    Ok(())
}

pub(super) fn modes(trial: &Trial<'_>, file: File) -> Result<()> {
    let fails = |what: &str, outcome: Result<()>, class| match outcome {
        Ok(()) => panic!("{what} did not fail"),
        Err(error) => assert!(Class::of(&error) == class, "{what} did not give {class}: {error}"),
    };
    let refuses = |what, mode, class| fails(what, trial.open(mode).map(drop), class);
    let mut expected = trial.fill(&file, 10, 0)?;
    file.close()?;
    let writing = AccessMode { write_only: true, create: true, ..Default::default() };
    let (anew, reading) = (
        AccessMode { exclusive: true, ..writing },
        AccessMode { read_only: true, ..Default::default() },
    );
    refuses("creating a file anew", anew, Class::FILE_EXISTS);
    let file = trial.open(AccessMode { append: true, ..writing })?;
    trial.write(
        &file,
        Position::Individual,
        Together::No,
        if trial.me == 0 { &[7] } else { &[] },
    )?;
    expected.push(7);
    file.close()?;
    let file = trial.open(AccessMode { delete_on_close: true, ..reading })?;
    require(&trial.content(&file)?, &expected);
    file.close()?;
    refuses("opening a deleted file", reading, Class::NO_SUCH_FILE);
    refuses(
        "opening a missing file to write",
        AccessMode { create: false, ..writing },
        Class::NO_SUCH_FILE,
    );

    trial.open(anew)?.close()?;
    if trial.me == 0 {
        trial.delete()?;
        fails("deleting a missing file", trial.delete(), Class::NO_SUCH_FILE);
    }
    trial.barrier()?;
    refuses("opening a deleted file", reading, Class::NO_SUCH_FILE);
    Ok(())
}
