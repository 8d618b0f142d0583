//! `pmi`: publishing, fences and fetching, under whatever launcher there is.

use std::collections::BTreeSet;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use mortise_abi::pmi::{self, Environment, EnvironmentServices, PmiRef};
use mortise_mca::Overrides;
use mortise_plugin::Result;
use rustix::event::{PollFd, PollFlags, poll};

use crate::case::{Case, Dial};
use crate::data;
use crate::harness::Harness;
use crate::protocol::{Contract, Verdict};
use crate::suite::{Launch, Suite};

/// A process meets its launcher once, so each case has a launch of its own.
pub(crate) const SUITE: Suite = Suite {
    contracts: |_, _, _| Contract::list("exchange"),
    dials: |_| vec![Dial::number("ranks", "no_launcher 1..=3", 1..=256), Launch::DIALS[1].clone()],
    cost: |case| (case.number("nodes") <= case.number("ranks").max(1)).then_some(1_000_000 / 4),
    budget: 0,
    patience: 40,
    launches: |_| {
        &[
            Launch::Alone,
            Launch::Job { ranks: 1, nodes: 1 },
            Launch::Job { ranks: 3, nodes: 1 },
            Launch::Job { ranks: 11, nodes: 3 },
        ]
    },
    run,
};

/// Keys, some of which begin with others, and the lengths of their values.
fn values() -> impl Iterator<Item = (String, usize)> {
    let around_powers =
        (3..=12).flat_map(|power| [-1, 0, 1].map(|by| ((1 << power) + by) as usize));
    let lengths = (0..7).chain(around_powers).chain([300, 768, 20_000, 70_000]);
    let letter = |index: usize| char::from(b'a' + index as u8);
    let key = move |index: usize| format!("{}{}", letter(index / 4), "x".repeat(index % 4 * 2));
    lengths.enumerate().map(move |(index, len)| (key(index), len))
}

struct Variables;

impl EnvironmentServices for Variables {
    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }
}

fn run(harness: &Harness<'_>, case: &Case) -> Result<Verdict> {
    let candidates = harness.mca(&[])?.rank::<pmi::Framework>(&Overrides::default())?.candidates;
    let Some(own) = candidates.iter().find(|each| each.name() == harness.subject.name) else {
        return Ok(Verdict::Declined("the settings leave it out".into()));
    };
    // Declining a launch that it cannot serve is correct.
    let pmi = match own.open(&Environment::new(Variables)) {
        Ok(pmi) => pmi,
        Err(reason) => return Ok(Verdict::Declined(reason.message().into())),
    };
    let (job, size) = (pmi.job()?, case.number("ranks").max(1));
    let (rank, found) = (job.rank as usize, job.nodes.len());
    assert!(found == size && rank < size, "it is rank {rank} of {found}, in a job of {size}");

    // Another launcher decides for itself where ranks run.
    let (nodes, asked) = (BTreeSet::from_iter(job.nodes.iter()).len(), case.number("nodes"));
    assert!(asked == 1 || nodes == asked, "it finds {nodes} nodes in a job on {asked}");

    let announces = match pmi.announce("name", &[rank as u8, 0, 0xff]) {
        Err(reason) if reason.is_declined() => false,
        outcome => outcome.map(|()| true)?,
    };
    let description = format!(
        "{} {:?}",
        &*job.name,
        Vec::from_iter(job.nodes.iter().map(|node| job.nodes.iter().position(|it| it == node)))
    );
    pmi.put("name", description.as_bytes())?;
    for (key, len) in values() {
        pmi.put(&key, &data::bytes([rank, len], len))?;
    }
    fence(&pmi, || Ok(()))?;
    // The others' fences must wait for this, and values can be fetched meanwhile.
    std::thread::sleep(Duration::from_millis(150) * job.rank / size as u32);
    pmi.put("late", &[rank as u8])?;
    fence(&pmi, || {
        for other in 0..size {
            let name = pmi.get(other as u32, "name")?;
            assert!(
                name == description.as_bytes(),
                "ranks {rank} and {other} differ on the job's name or its nodes"
            );
            if announces {
                let is_right =
                    pmi.announced(other as u32, "name")? == Some(vec![other as u8, 0, 0xff]);
                assert!(is_right, "what rank {other} announced is lost or has changed");
                assert!(
                    pmi.announced(other as u32, "none")?.is_none(),
                    "it finds what was never announced"
                );
            }
            for (key, len) in values() {
                let is_right = pmi.get(other as u32, &key)? == data::bytes([other, len], len);
                assert!(is_right, "the value of {len} bytes that rank {other} put has changed");
            }
        }
        Ok(())
    })?;
    for other in 0..size {
        let late = pmi.get(other as u32, "late")?;
        assert!(late == [other as u8], "a fence ended before rank {other} had entered it");
    }
    fence(&pmi, || Ok(()))?;
    pmi.finalize().map(|()| Verdict::Passed)
}

fn fence(pmi: &PmiRef, meanwhile: impl FnOnce() -> Result<()>) -> Result<()> {
    pmi.begin_fence()?;
    meanwhile()?;
    while !pmi.fence_is_over()? {
        // SAFETY: the component keeps its descriptor open.
        match pmi.descriptor().map(|fd| unsafe { BorrowedFd::borrow_raw(fd) }) {
            Some(fd) => _ = poll(&mut [PollFd::new(&fd, PollFlags::IN)], None),
            None => std::thread::sleep(Duration::from_millis(1)),
        }
    }
    Ok(())
}
