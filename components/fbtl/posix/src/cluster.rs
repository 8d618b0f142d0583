//! Which runs of a file lie close enough to be handled together.

#![forbid(unsafe_code)]

use mortise_sdk::Run;

use crate::PosixParams;

/// Runs in ascending order that are handled together.
pub struct Cluster<'a> {
    pub runs: &'a [Run],
    pub start: u64,
    /// From the start of the first to the end of the last.
    pub span: usize,
    pub bytes: usize,
}

impl<'a> Cluster<'a> {
    /// The first runs that lie close together; only one unless `joining`.
    pub fn first(runs: &'a [Run], params: &PosixParams, joining: bool) -> Self {
        let PosixParams { max_gap_size, max_tmpbuf_size, .. } = params;
        let (start, mut span, mut bytes, mut count) =
            (runs[0].displacement, runs[0].len, runs[0].len, 1);
        for run in runs[1..].iter().take_while(|_| joining) {
            let gap = run.displacement - start - span as isize;
            if gap < 0
                || gap as usize > max_gap_size.0
                || span + gap as usize + run.len > max_tmpbuf_size.0
            {
                break;
            }
            (span, bytes, count) = (span + gap as usize + run.len, bytes + run.len, count + 1);
        }
        Self { runs: &runs[..count], start: start as u64, span, bytes }
    }

    /// All but its last run.
    pub fn without_last(&self) -> Option<Self> {
        let (dropped, runs) = self.runs.split_last()?;
        let span =
            runs.last().map(|run| run.displacement as usize + run.len - self.start as usize)?;
        Some(Self { runs, start: self.start, span, bytes: self.bytes - dropped.len })
    }

    /// Each run's place in the span, and in the cluster's data.
    pub fn places(&self) -> impl Iterator<Item = (usize, usize, usize)> + use<'a> {
        let (start, mut next) = (self.start, 0);
        self.runs.iter().map(move |run| {
            next += run.len;
            ((run.displacement as u64 - start) as usize, next - run.len, run.len)
        })
    }
}
