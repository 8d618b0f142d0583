//! A call's first round, in which it moves one piece of each block. For short data that is all.
//!
//! It is a plain function, which each poll runs from the top, passing over the [`Steps`] that are done.
//! An `async fn` would copy every argument of every step into its future, which takes longer than the work.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use mortise_sdk::Result;
use mortise_sdk::coll::{Coll, View};

use super::transfer::Rest;
use crate::link::Link;
use crate::team::Team;

type Boxed<'a> = Pin<Box<dyn Future<Output = Result<()>> + 'a>>;

/// How a first round ends: with the rest of the call, unless there is none.
pub type Outcome<'a> = Poll<Result<Option<Boxed<'a>>>>;

/// The outcome of a call that has ended.
#[inline(always)]
pub fn ended<'a>() -> Outcome<'a> {
    Poll::Ready(Ok(None))
}

/// Counts the steps that a function comes to, and runs those that earlier polls have not finished.
pub struct Steps<'r> {
    done: &'r mut usize,
    passed: usize,
}

impl Steps<'_> {
    /// So many steps, each of which is given its index.
    #[inline(always)]
    pub fn each(
        &mut self,
        count: usize,
        mut step: impl FnMut(usize) -> Poll<Result<()>>,
    ) -> Poll<Result<()>> {
        let first = self.passed;
        self.passed += count;
        while *self.done < self.passed {
            ready!(step(*self.done - first))?;
            *self.done += 1;
        }
        Poll::Ready(Ok(()))
    }

    #[inline(always)]
    pub fn once(&mut self, step: impl FnOnce() -> Poll<Result<()>>) -> Poll<Result<()>> {
        self.passed += 1;
        if *self.done < self.passed {
            ready!(step())?;
            *self.done = self.passed;
        }
        Poll::Ready(Ok(()))
    }
}

/// Awaits a function that is written in steps.
pub async fn stepwise(mut run: impl FnMut(&mut Steps<'_>) -> Poll<Result<()>>) -> Result<()> {
    let mut done = 0;
    poll_fn(|_| run(&mut Steps { done: &mut done, passed: 0 })).await
}

/// What a first round works with.
pub struct Round<'r, 'a> {
    pub link: &'r Link<'a>,
    pub steps: Steps<'r>,
    /// The blocks that have turned out to have more pieces.
    pub rest: &'r mut Option<Box<Rest<'a>>>,
}

/// Leaves the rest of the call to `algorithm`.
#[inline(always)]
pub fn later<'a, V: View<'a> + 'a>(
    link: &Link<'a>,
    algorithm: impl AsyncFnOnce(&Link<'a>, &V) -> Result<()> + 'a,
) -> Outcome<'a> {
    #[inline(never)]
    fn boxed<'a, V: View<'a> + 'a>(
        &Link { cx, team, .. }: &Link<'a>,
        algorithm: impl AsyncFnOnce(&Link<'a>, &V) -> Result<()> + 'a,
    ) -> Boxed<'a> {
        Box::pin(async move { algorithm(&Link::new(cx, team), &cx.view()?).await })
    }
    Poll::Ready(Ok(Some(boxed(link, algorithm))))
}

/// The future of a call.
pub struct Served<'a, F> {
    /// `None` if the node has no memory for a pool.
    link: Option<Link<'a>>,
    done: usize,
    rest: Option<Box<Rest<'a>>>,
    later: Option<Boxed<'a>>,
    first_round: F,
}

impl<'a, F: Fn(Round<'_, 'a>) -> Outcome<'a>> Served<'a, F> {
    /// Without a team, it passes the call down.
    #[inline(always)]
    pub fn new(cx: Coll<'a>, team: Option<&'a Team>, first_round: F) -> Self {
        #[cold]
        fn pass_down(cx: Coll<'_>) -> Boxed<'_> {
            Box::pin(cx.pass_down())
        }
        let later = team.is_none().then(|| pass_down(cx));
        Self { link: team.map(|team| Link::new(cx, team)), done: 0, rest: None, later, first_round }
    }
}

impl<F> Unpin for Served<'_, F> {}

impl<'a, F: Fn(Round<'_, 'a>) -> Outcome<'a>> Future for Served<'a, F> {
    type Output = Result<()>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let Self { link, done, rest, later, first_round } = self.get_mut();
        if let (Some(link), None) = (link, &later) {
            let round = Round { link, steps: Steps { done, passed: 0 }, rest };
            let Some(next) = ready!(first_round(round))? else { return Poll::Ready(Ok(())) };
            *later = Some(next);
        }
        later.as_mut().map_or(Poll::Ready(Ok(())), |later| later.as_mut().poll(context))
    }
}
