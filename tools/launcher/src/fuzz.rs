//! What the fuzzer calls.

use crate::daemon::pmi;
use crate::hosts::{hostfile, rankfile, slurm};
use crate::protocol::{self, Down, RankState, Up};
use crate::stuck::{self, Rank, State};

/// Takes `bytes` as frames in each direction, and as the states from which a report is made.
pub fn protocol(bytes: &[u8]) {
    let _refused_or_read = (
        protocol::decode::<Down>(&mut bytes.to_vec()),
        protocol::decode::<Up>(&mut bytes.to_vec()),
    );
    let states: Vec<RankState> = postcard::from_bytes(bytes).unwrap_or_default();
    let rank = |(number, state)| Rank {
        world: String::new(),
        number,
        node: "a".into(),
        state: State::Alive(Box::new(state)),
    };
    let ranks: Vec<_> = states.into_iter().enumerate().map(rank).collect();
    assert_eq!(stuck::explain(&ranks).is_empty(), ranks.is_empty());
}

pub fn pmi_requests(bytes: &[u8]) {
    let mut received = bytes.to_vec();
    let mut left = received.len();
    while let Ok(Some(_)) = pmi::next_request(&mut received) {
        assert!(received.len() < left);
        left = received.len();
    }
}

/// A host that is accepted must be safe on ssh's command line.
pub fn hosts(bytes: &[u8]) {
    let line = String::from_utf8_lossy(bytes);
    if let Ok(host) = hostfile::parse(&line) {
        assert!(!host.name.starts_with('-') && !host.name.contains([' ', ';', '$', '\'', '`']));
    }
    let _refused_or_read =
        (rankfile::parse(&line), slurm::expand_nodes(&line), slurm::expand_counts(&line));
}
