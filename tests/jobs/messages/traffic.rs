//! Seeded traffic of all sizes, layouts, modes and wildcards, against MPI's rule of order.

use mortise_runtime::local::Job;
use mortise_runtime::{ANY_SOURCE, ANY_TAG, Class, Mode, Request, State};
use mortise_sdk::btl::Abilities;

use super::{Bytes, Random, content, job, moody};

struct Message {
    from: usize,
    to: usize,
    tag: i32,
    content: Vec<u8>,
}

struct Receive {
    at: usize,
    tag: i32,
    into: Bytes,
    request: Request,
}

/// Starts `count` sends and as many receives in a random order, with random progress in between.
/// A rank uses one kind of wildcard, so that no receive takes what another needs.
fn exchange(job: &Job, seed: u64, count: usize, longest: usize) {
    let (ranks, random) = (job.ranks(), &mut Random::new(seed));
    let length = |random: &mut Random| {
        let most = [40, longest / 8, longest][random.below(3)];
        random.below(most)
    };
    let wildcards: Vec<_> = ranks.iter().map(|_| random.below(4)).collect();
    let mut messages: Vec<_> = (0..count)
        .map(|number| Message {
            from: random.below(ranks.len()),
            to: random.below(ranks.len()),
            tag: random.below(3) as i32,
            content: content(number, length(random)),
        })
        .collect();

    let (mut unsent, mut unasked) = (messages.iter(), messages.iter().collect::<Vec<_>>());
    let (mut sends, mut sources, mut receives) = (Vec::new(), Vec::new(), Vec::new());
    let eagerness = 1 + random.below(4);
    while unsent.len() + unasked.len() > 0 {
        let (stride, choice) = (1 + random.below(4) / 3, random.below(8));
        if choice < eagerness
            && let Some(Message { from, to, tag, content }) = unsent.next()
        {
            let mode = if random.below(5) == 0 { Mode::Synchronous } else { Mode::Standard };
            let data = Bytes::new(content, stride);
            sends.push((
                *from,
                ranks[*from].world().isend(data.data(), *to as i32, *tag, mode).unwrap(),
            ));
            sources.push(data);
        } else if choice < 5 && !unasked.is_empty() {
            let &Message { from, to: at, tag, .. } =
                unasked.swap_remove(random.below(unasked.len()));
            let source = if wildcards[at] & 1 == 0 { from as i32 } else { ANY_SOURCE };
            let tag = if wildcards[at] & 2 == 0 { tag } else { ANY_TAG };
            let into =
                Bytes::blank(if random.below(5) == 0 { length(random) } else { longest }, stride);
            let world = ranks[at].world();
            let claimed = (random.below(4) == 0).then(|| world.claim(source, tag, false).unwrap());
            let request = match claimed.flatten() {
                Some((message, _)) => message.ireceive(into.data()),
                None => world.ireceive(into.data(), source, tag),
            };
            receives.push(Receive { at, tag, into, request: request.unwrap() });
        } else {
            job.step(random.below(ranks.len())).unwrap();
        }
    }
    job.wait(&sends).unwrap();
    let is_done =
        |receive: &Receive| ranks[receive.at].state(receive.request).unwrap() == State::Done;
    job.run_until(|| receives.iter().all(is_done)).unwrap();

    for Receive { at, tag, into, request } in receives {
        let end = ranks[at].finish(request).unwrap();
        let fits = |message: &Message| {
            (message.from, message.to) == (end.status.source as usize, at)
                && [message.tag, ANY_TAG].contains(&tag)
        };
        let message = messages.remove(messages.iter().position(fits).unwrap());
        let len = message.content.len().min(into.data().len());
        assert_eq!((end.status.tag, end.status.len), (message.tag, len), "seed {seed}");
        assert!(into.holds(&message.content[..len]), "seed {seed}");
        let truncated = (len < message.content.len()).then_some(Class::TRUNCATE);
        assert_eq!(end.result().err().map(|error| Class::of(&error)), truncated, "seed {seed}");
    }
}

#[test]
fn with_the_default_settings() {
    let job = job(3, &[]);
    (0..2).for_each(|seed| exchange(&job, seed, 60, 150_000));
    (2..8).for_each(|seed| exchange(&job, seed, 300, 1000));
}

#[test]
fn with_tiny_rings_and_more_peers_than_rings() {
    for (seed, credit) in (0..12).zip(["0", "2000", "1M"].into_iter().cycle()) {
        let settings = [
            ("btl_sm_fbox_max", "2"),
            ("btl_sm_fbox_threshold", "5"),
            ("btl_sm_fbox_size", "256"),
            ("btl_sm_lane_size", "0"),
            ("btl_sm_queue_size", "0"),
            ("btl_sm_max_send_size", "64"),
            ("btl_sm_eager_limit", "400"),
            ("btl_self_eager_limit", "100"),
            ("pml_ob1_credit", credit),
        ];
        exchange(&job(6, &settings), seed, 400, 1500);
    }
}

#[test]
fn with_the_kernel_copying() {
    let job = job(3, &[("btl_sm_single_copy", "cma"), ("btl_sm_eager_limit", "200")]);
    (0..4).for_each(|seed| exchange(&job, seed, 200, 3000));
}

#[test]
fn over_a_btl_that_does_only_what_it_must() {
    let get = Abilities::GET | Abilities::PREFERS_GET;
    for abilities in [Abilities::default(), Abilities::BULK, get, get | Abilities::BULK] {
        let (job, network) = moody::job(3, abilities, &[("pml_ob1_credit", "4000")]);
        (0..4).for_each(|seed| exchange(&job, seed, 200, 2000));
        assert_eq!(network.borrow().registrations, 0);
    }
}
