//! Asking ranked components in turn, and noting what became of each.

#![forbid(unsafe_code)]

use mortise_mca::{Candidate, Mca, Overrides, Ranking, Record, Verdict};
use mortise_plugin::{Framework, Result};

/// How many of the components that do not decline are taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    Best,
    All,
}

/// What `ask` makes of the wanted candidates, best first. It is empty if all decline.
pub(crate) fn choose<F, T>(
    ranking: &mut Ranking<F>,
    wanted: Wanted,
    mut ask: impl FnMut(&Candidate<F>) -> Result<T>,
) -> Result<Vec<T>> {
    let mut chosen = Vec::new();
    for candidate in &ranking.candidates {
        let verdict = if wanted == Wanted::Best && !chosen.is_empty() {
            Verdict::Outranked
        } else {
            match ask(candidate) {
                Ok(made) => {
                    chosen.push(made);
                    Verdict::Chosen
                }
                Err(why) if why.is_declined() => Verdict::Declined(why.summary()),
                Err(error) => return Err(error),
            }
        };
        ranking.record.note(candidate.name(), verdict);
    }
    Ok(chosen)
}

/// Opens the first candidate of `F` that does not decline.
pub(crate) fn open_best<F: Framework, T>(
    mca: &Mca,
    open: impl Fn(&Candidate<F>) -> Result<T>,
) -> Result<(T, Record)> {
    let mut ranking = mca.rank::<F>(&Overrides::default())?;
    let best = choose(&mut ranking, Wanted::Best, open)?.pop();
    Ok((best.ok_or_else(|| ranking.record.nobody())?, ranking.record))
}
