//! The dials for data that several suites have.

use std::collections::HashMap;
use std::sync::LazyLock;

use mortise_datatype::Predefined;
use mortise_op::Builtin;
use mortise_simulator::memory::{Guard, Surroundings};

use crate::case::{Case, Dial, plain_name};

/// The most that a user may ask for in one buffer.
pub(crate) const MAX_BYTES: usize = 1 << 32;

/// Elements, or with a unit bytes. Each power of two is met, and something odd before the next.
pub(crate) const COUNT: Dial = Dial::number(
    "count",
    "1 0 2..=8 12 16 30 33 66 100 301 1KiB 1500B 2KiB 3001B 4KiB 6007B 8KiB 12345B 16KiB 24000B \
     32KiB 50021B 64KiB 100003B 128KiB 200003B 256KiB 400008B 1MiB 1500007B 4200007B 9MiB 17MiB",
    0..=MAX_BYTES,
)
.edge("0");

/// Which end of each buffer meets a page that nothing may touch.
pub(crate) const GUARD: Dial = Dial::choice("guard", "none none end start");

/// Data that only moves differs only in its size and its padding.
pub(crate) const MOVED_ELEMENT: Dial =
    Dial::choice("element", "int byte short float double c_double_complex short_int double_int");

static ELEMENTS: LazyLock<HashMap<String, Predefined>> =
    LazyLock::new(|| Predefined::ALL.map(|element| (plain_name(element.name()), element)).into());

/// Every type that can be reduced, and the commonest more often.
pub(crate) fn reduced_element() -> Dial {
    static WORDS: LazyLock<String> = LazyLock::new(|| {
        let reduces = |op: &Builtin| op.is_commutative();
        let has_op =
            |it: &Predefined| Builtin::ALL.into_iter().filter(reduces).any(|op| op.applies_to(*it));
        let all = Predefined::ALL.into_iter().filter(has_op).map(|it| plain_name(it.name()));
        "int double float double long ".repeat(6) + &Vec::from_iter(all).join(" ")
    });
    Dial::choice("element", &WORDS)
}

/// `None` if the dial is not set.
pub(crate) fn element(case: &Case) -> Option<Predefined> {
    ELEMENTS.get(case.word("element")).copied()
}

/// The predefined operation that `word` names.
pub(crate) fn builtin(word: &str) -> Option<Builtin> {
    Builtin::ALL.into_iter().find(|op| op.name()["MPI_".len()..].eq_ignore_ascii_case(word))
}

pub(crate) fn guard(case: &Case) -> Guard {
    match case.word("guard") {
        "end" => Guard::End,
        "start" => Guard::Start,
        _ => Guard::None,
    }
}

/// Those of the buffer that has `label` among the case's.
pub(crate) fn surroundings(case: &Case, label: usize) -> Surroundings {
    Surroundings { guard: guard(case), label }
}

/// Bytes that depend on each of `labels`, so that any rank can compute them.
pub(crate) fn bytes<const N: usize>(labels: [usize; N], len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    mortise_simulator::rng(0, labels).fill(&mut bytes);
    bytes
}
