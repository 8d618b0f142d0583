//! `pmi`: publishing, fences and fetching, under whatever launcher there is.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use mortise_abi::pmi::{self, Environment, EnvironmentServices, PmiRef};
use mortise_mca::Overrides;
use mortise_plugin::Result;
use rustix::event::{PollFd, PollFlags, poll};

use crate::btl::pattern;
use crate::case::{Case, Dial};
use crate::child::Harness;
use crate::protocol::{Contract, Verdict};
use crate::suite::{Launch, Suite};

/// A process meets its launcher once, so each case has a launch of its own.
pub(crate) const SUITE: Suite = Suite {
    contracts: |_, _, _| Contract::list("exchange"),
    dials: |_| vec![Dial("ranks", "no_launcher 1 3")],
    draws: 8,
    launch: |case| if case.number("ranks") == 0 { Launch::Alone } else { Launch::job(case) },
    run,
};

const VALUES: [(&str, usize); 4] = [("none", 0), ("one", 1), ("some", 300), ("many", 20_000)];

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

    pmi.put("name", job.name.as_bytes())?;
    for (key, len) in VALUES {
        pmi.put(key, &pattern(rank + len, len))?;
    }
    fence(&pmi, || Ok(()))?;
    // The others' fences must wait for this, and values can be fetched meanwhile.
    std::thread::sleep(Duration::from_millis(50) * job.rank);
    pmi.put("late", &[rank as u8])?;
    fence(&pmi, || {
        for other in 0..size {
            let name = pmi.get(other as u32, "name")?;
            assert!(
                name == job.name.as_bytes(),
                "ranks {rank} and {other} differ on the job's name"
            );
            for (key, len) in VALUES {
                let is_right = pmi.get(other as u32, key)? == pattern(other + len, len);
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
