//! Seeded traffic of all sizes, layouts, modes and wildcards, against MPI's rule of order.

use fastrand::Rng;
use mortise_runtime::local::Job;
use mortise_runtime::{
    ANY_SOURCE, ANY_TAG, Class, Comm, Group, Mode, Request, Runtime, State, TAG_UB,
};

use super::{Bytes, content};
use crate::must;

/// Each set has tags that are equal in their lower bits.
const TAGS: [[i32; 3]; 4] =
    [[0, 1, 2], [0, 1 << 8, 1 << 16], [0x7fff, 0xffff, TAG_UB], [5, 1 << 24 | 5, 1 << 30 | 5]];

/// `from` and `to` are ranks of the job.
struct Message {
    comm: usize,
    from: usize,
    to: usize,
    tag: i32,
    content: Vec<u8>,
}

struct Receive {
    comm: usize,
    source: i32,
    at: usize,
    tag: i32,
    into: Bytes,
    request: Request,
}

/// The world, a duplicate, and one in the opposite order.
fn communicators(rank: &Runtime) -> [Comm; 3] {
    let (world, duplicate) = (rank.world(), rank.world().dup_at_once());
    let mut peers = Vec::from_iter(world.group().iter());
    peers.reverse();
    let reversed = world.sibling(world.dup_at_once().context(), Group::from_peers(peers), None);
    [world.clone(), duplicate, must(reversed)]
}

/// Starts `count` sends and as many receives in a random order, with random progress in between.
/// A rank uses one kind of wildcard, so that no receive takes what another needs.
pub fn exchange(job: &Job, seed: u64, count: usize, longest: usize) {
    let (ranks, random) = (job.ranks(), &mut Rng::with_seed(seed));
    let length = |random: &mut Rng| {
        let most = [40, longest / 8, longest][random.usize(..3)];
        random.usize(..most)
    };
    let wildcards: Vec<_> = ranks.iter().map(|_| random.usize(..4)).collect();
    let (comms, tags) = (Vec::from_iter(ranks.iter().map(communicators)), TAGS[seed as usize % 4]);
    let rank_in = |comm: usize, rank: usize| comms[rank][comm].rank() as i32;
    let mut messages: Vec<_> = (0..count)
        .map(|number| Message {
            comm: random.usize(..6).saturating_sub(3),
            from: random.usize(..ranks.len()),
            to: random.usize(..ranks.len()),
            tag: tags[random.usize(..3)],
            content: content(number, length(random)),
        })
        .collect();

    let (mut unsent, mut unposted) = (messages.iter(), messages.iter().collect::<Vec<_>>());
    let (mut sends, mut sources, mut receives) = (Vec::new(), Vec::new(), Vec::new());
    let eagerness = 1 + random.usize(..4);
    while unsent.len() + unposted.len() > 0 {
        let (stride, choice) = (1 + random.usize(..4) / 3, random.usize(..8));
        if choice < eagerness
            && let Some(&Message { comm, from, to, tag, ref content }) = unsent.next()
        {
            let mode = if random.usize(..5) == 0 { Mode::Synchronous } else { Mode::Standard };
            let data = Bytes::new(content, stride);
            let request = must(comms[from][comm].isend(data.data(), rank_in(comm, to), tag, mode));
            if must(ranks[from].state(request)) != State::Active {
                data.reuse();
            }
            sends.push((from, request));
            sources.push(data);
        } else if choice < 5 && !unposted.is_empty() {
            let &Message { comm, from, to: at, tag, .. } =
                unposted.swap_remove(random.usize(..unposted.len()));
            let source = if wildcards[at] & 1 == 0 { rank_in(comm, from) } else { ANY_SOURCE };
            let tag = if wildcards[at] & 2 == 0 { tag } else { ANY_TAG };
            let into =
                Bytes::blank(if random.usize(..5) == 0 { length(random) } else { longest }, stride);
            let world = &comms[at][comm];
            let claimed =
                (random.usize(..4) == 0).then(|| world.claim(source, tag, false).unwrap());
            let request = match claimed.flatten() {
                Some((message, _)) => message.ireceive(into.data()),
                None => world.ireceive(into.data(), source, tag),
            };
            receives.push(Receive { comm, source, at, tag, into, request: request.unwrap() });
        } else {
            must(job.step(random.usize(..ranks.len())));
        }
    }
    must(job.wait(&sends));
    let is_done =
        |receive: &Receive| ranks[receive.at].state(receive.request).unwrap() == State::Done;
    must(job.run_until(|| receives.iter().all(is_done)));

    for Receive { comm, source, at, tag, into, request } in receives {
        let end = ranks[at].finish(request).unwrap();
        let fits = |message: &Message| {
            (message.comm, rank_in(comm, message.from), message.to) == (comm, end.status.source, at)
                && [end.status.source, ANY_SOURCE].contains(&source)
                && [message.tag, ANY_TAG].contains(&tag)
        };
        let message = messages.remove(
            messages.iter().position(fits).expect("a receive matches a message that was sent"),
        );
        let len = message.content.len().min(into.data().len());
        let whose = format!("the next message from rank {} to rank {at}", message.from);
        let found = (end.status.tag, end.status.len);
        assert!(found == (message.tag, len), "tag and length {found:?} are not those of {whose}");
        // A network may stop early in a truncated message.
        let may_stop = len < message.content.len() && ranks[at].network_pml().is_some();
        let content = &message.content[..len];
        let is_right = if may_stop { into.holds_start_of(content) } else { into.holds(content) };
        assert!(is_right, "the data is not that of {whose}");
        let truncated = (len < message.content.len()).then_some(Class::TRUNCATE);
        let error = end.result().err().map(|error| Class::of(&error));
        assert!(error == truncated, "{whose} ended with {error:?}, not {truncated:?}");
    }
}
