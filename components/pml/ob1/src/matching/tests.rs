//! Both tables against plain lists that are searched from the front.

use mortise_sdk::pml::ReceiveRequest;
use mortise_sdk::{Context, RequestId};

use super::*;

struct Random(fastrand::Rng);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0.usize(..bound)
    }

    fn envelope(&mut self) -> Envelope {
        let context = Context(self.below(3) as u64);
        Envelope { context, source: self.below(4) as i32, tag: self.below(6) as i32 }
    }

    fn pattern(&mut self) -> Envelope {
        let form = if self.below(4) == 0 { self.below(FORMS) } else { EXACT };
        pattern_of(&self.envelope(), form)
    }
}

#[test]
fn a_message_meets_the_oldest_receive_that_it_matches() {
    for seed in 0..20 {
        let mut random = Random(fastrand::Rng::with_seed(seed));
        let (mut posted, mut list) = (Posted::default(), Vec::new());
        for request in (1..2000).map(RequestId) {
            match random.below(8) {
                0..4 => {
                    let pattern = random.pattern();
                    posted.push(ReceiveRequest::for_test(request, pattern));
                    list.push((pattern, request));
                }
                4 if !list.is_empty() => {
                    let (_, cancelled) = list.remove(random.below(list.len()));
                    assert!(posted.take(cancelled).is_some() && posted.take(cancelled).is_none());
                }
                _ => {
                    let envelope = random.envelope();
                    let oldest = list.iter().position(|(pattern, _)| matches(pattern, &envelope));
                    let found = posted.take_match(&envelope).map(|receive| receive.id());
                    assert_eq!(found, oldest.map(|place| list.remove(place).1), "seed {seed}");
                }
            }
        }
    }
}

#[test]
fn a_receive_meets_the_oldest_message_that_it_matches() {
    for seed in 0..20 {
        let mut random = Random(fastrand::Rng::with_seed(seed));
        let (mut unexpected, mut list) = (Unexpected::default(), Vec::new());
        for number in 0..2000 {
            if random.below(7) < 4 {
                let envelope = random.envelope();
                unexpected.push(envelope, number);
                list.push((envelope, number));
                continue;
            }
            let pattern = random.pattern();
            let oldest = list.iter().position(|(envelope, _)| matches(&pattern, envelope));
            let found = unexpected.find(&pattern).and_then(|id| {
                if random.below(4) > 0 {
                    return unexpected.take(id);
                }
                unexpected.claim(id);
                unexpected.get(id).map(|(envelope, number)| (*envelope, *number))
            });
            assert_eq!(found, oldest.map(|place| list.remove(place)), "seed {seed}");
        }
    }
}
