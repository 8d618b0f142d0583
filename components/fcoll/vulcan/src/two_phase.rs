//! One file's collective calls: whether to aggregate, and what every rank then does.

#![forbid(unsafe_code)]

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use mortise_sdk::coll::{Allreduce, Coll, Op, Operation, Step};
use mortise_sdk::fbtl::ChannelRef;
use mortise_sdk::fs::StorageRef;
use mortise_sdk::io::{Direction, Live, Method, SiteRef};
use mortise_sdk::plugin::parse_bool;
use mortise_sdk::tracing::debug;
use mortise_sdk::{Class, Error, Host, LayoutRef, Result};

use crate::VulcanParams;
use crate::aggregator::{Aggregator, Stripes};
use crate::agreement::{Summary, Terms, allgather};
use crate::share::Share;

pub struct TwoPhase {
    params: VulcanParams,
    max: Op<'static>,
    site: SiteRef,
    storage: StorageRef,
    channel: ChannelRef,
    /// The ranks in the order in which they become aggregators: one of each node, then a second.
    candidates: Vec<usize>,
    views: RefCell<Views>,
}

/// File types of this many bytes in all are aggregated however small `cb_buffer_size` is.
const SMALL_VIEWS: usize = 64 << 10;

/// The default stripe, before it is rounded up so that no two aggregators share a block.
const DEFAULT_STRIPE: usize = 512 << 10;

/// Reading the whole range on every rank costs less than aggregating, up to this many bytes in all.
const SMALL_READS: u64 = 512 << 10;

/// Every rank's file type, which only aggregators keep.
#[derive(Default)]
struct Views {
    /// The view, the number of aggregators and the buffer size for which they were last sent.
    sent_for: Option<(u64, usize, usize)>,
    fit: bool,
    layouts: Vec<LayoutRef>,
}

impl Method for TwoPhase {
    async fn transfer<'a>(&'a self, cx: Coll<'a>, transfer: Live<'a>, last: bool) -> Result<()> {
        // Hearing from the others takes calls of MPI. Large pieces gain nothing from aggregation,
        // so they start at once, and this rank takes its part with no data.
        let own = Share::of(transfer);
        let is_large = !last && own.summary().piece >= self.params.large_piece.0;
        let start = || transfer.start_alone(cx, &self.storage, &self.channel);
        let ahead = if is_large { start().transpose() } else { None };
        let own = if ahead.is_some() { own.emptied() } else { own };
        let summary = Summary { went_ahead: ahead.is_some(), ..own.summary() };
        let summaries = summary.exchange(cx).await?;
        let outcome = self.aggregate(cx, transfer, own, &summaries, last).await;
        let is_declined = outcome.as_ref().is_err_and(Error::is_declined);
        match ahead {
            Some(background) => {
                let moved = async { background?.await }.await;
                if is_declined { moved } else { outcome.and(moved) }
            }
            // The next component would move the data of a rank that went ahead once more.
            None if is_declined && (last || summaries.iter().any(|each| each.went_ahead)) => {
                transfer.overlap(cx, &self.storage, &self.channel).await
            }
            None => outcome,
        }
    }
}

impl TwoPhase {
    /// Moves every rank's share through the aggregators, or declines on all ranks.
    async fn aggregate<'a>(
        &'a self,
        cx: Coll<'a>,
        transfer: Live<'a>,
        own: Share,
        summaries: &[Summary],
        last: bool,
    ) -> Result<()> {
        if let Some(reason) = self.reason_to_decline(transfer, summaries, last) {
            return Err(Error::declined(reason));
        }
        let terms = self.terms(transfer.direction).agree(cx).await?;
        if !terms.is_allowed {
            return Err(Error::declined("collective buffering is off"));
        }
        let aggregators = &self.candidates[..terms.aggregators];
        let stripes = Stripes { size: terms.stripe, aggregators };
        if !self.exchange_views(cx, transfer, &own, terms).await? {
            return Err(Error::declined("the ranks' file types do not fit in `cb_buffer_size`"));
        }
        let own = own.before(terms.end);
        let aggregating = async {
            let Some(index) = aggregators.iter().position(|rank| *rank == cx.rank()) else {
                return Ok(Ok(()));
            };
            let layouts = self.views.borrow().layouts.clone();
            let shares = summaries
                .iter()
                .zip(layouts)
                .map(|(summary, view)| Share::summarized(summary, view).before(terms.end));
            let (storage, channel) = (&self.storage, &self.channel);
            let aggregator =
                Aggregator { cx, stripes, index, shares: shares.collect(), storage, channel };
            aggregator.run(transfer.direction).await
        };
        let (delivered, stored) = both(deliver(cx, transfer, &own, stripes), aggregating).await;
        delivered?;
        self.agree(cx, stored?).await?;
        transfer.moved.set(own.len());
        Ok(())
    }

    /// Ranks the candidates for aggregator, and reports the hints that the program left out.
    pub fn new(
        host: &Host,
        mut params: VulcanParams,
        site: &SiteRef,
        storage: &StorageRef,
        channel: &ChannelRef,
    ) -> Result<Self> {
        if params.stripe_size.0 == 0 {
            let block = storage.block_size().unwrap_or(1).max(1);
            params.stripe_size.0 = DEFAULT_STRIPE.next_multiple_of(block as usize);
        }
        let team = site.team();
        let mut node_sizes = BTreeMap::<u32, usize>::new();
        let mut local_rank_of = |rank| {
            let next = node_sizes.entry(host.node_of(team.peer(rank))).or_default();
            std::mem::replace(next, *next + 1)
        };
        let mut by_local_rank: Vec<_> =
            (0..team.shape().size).map(|rank| (local_rank_of(rank), rank as usize)).collect();
        by_local_rank.sort_unstable();
        let default_count = by_local_rank
            .partition_point(|(local_rank, _)| *local_rank < params.aggregators_per_node);
        let defaults = [
            ("cb_nodes", default_count.to_string()),
            ("striping_unit", params.stripe_size.0.to_string()),
            ("collective_buffering", true.to_string()),
        ];
        for (key, value) in defaults.iter().filter(|(key, _)| site.hint(key).is_none()) {
            site.report_hint(key, value);
        }
        debug!(
            "`{}`: aggregates interleaved pieces below {}, with cb_nodes={} and striping_unit={}",
            site.path().escape_ascii(),
            params.large_piece,
            site.hint("cb_nodes").unwrap_or_default(),
            site.hint("striping_unit").unwrap_or_default()
        );
        Ok(Self {
            max: Op::predefined(host, "MPI_MAX", "MPI_INT32_T")?,
            params,
            site: site.clone(),
            storage: storage.clone(),
            channel: channel.clone(),
            candidates: by_local_rank.into_iter().map(|(_, rank)| rank).collect(),
            views: RefCell::default(),
        })
    }

    fn terms(&self, direction: Direction) -> Terms {
        let hint =
            |key| self.site.hint(key)?.trim().parse::<usize>().ok().filter(|value| *value > 0);
        let stripe = hint("striping_unit").unwrap_or(self.params.stripe_size.0);
        let most = hint("cb_buffer_size").map_or(stripe, |buffer_size| (buffer_size / 2).max(1));
        let buffering = self
            .site
            .hint("collective_buffering")
            .and_then(|value| parse_bool(&value))
            .unwrap_or(true);
        let file_size = match direction {
            Direction::Read => self.storage.size().ok(),
            Direction::Write => Some(i64::MAX as u64),
        };
        Terms {
            stripe: stripe.min(most) as u64,
            buffer_size: hint("cb_buffer_size").unwrap_or(usize::MAX),
            aggregators: hint("cb_nodes").unwrap_or(1).min(self.candidates.len()),
            // A rank that cannot learn the size finds out why when it reads alone.
            is_allowed: buffering && file_size.is_some(),
            end: file_size.unwrap_or(0),
        }
    }

    /// Why this call is better off without aggregators. It is the same on all ranks.
    fn reason_to_decline(
        &self,
        transfer: Live<'_>,
        summaries: &[Summary],
        last: bool,
    ) -> Option<&'static str> {
        let mut active: Vec<_> = summaries.iter().filter(|summary| summary.len > 0).collect();
        active.sort_unstable_by_key(|summary| summary.first);
        if transfer.atomic {
            Some("the file is in atomic mode")
        } else if !summaries.iter().all(|summary| summary.is_ascending) {
            Some("a view overlaps itself")
        } else if last {
            None
        } else if active.windows(2).all(|pair| pair[0].last < pair[1].first) {
            Some("the ranks' ranges do not interleave")
        } else if active.iter().all(|summary| summary.piece >= self.params.large_piece.0) {
            Some("the pieces are large")
        } else if transfer.direction == Direction::Read
            && active.iter().map(|it| it.last - it.first).fold(0, u64::saturating_add) < SMALL_READS
        {
            Some("the ranges are small")
        } else {
            None
        }
    }

    /// Sends this rank's file type to the aggregators, unless they have it. Returns whether they
    /// have space for all.
    async fn exchange_views<'a>(
        &'a self,
        cx: Coll<'a>,
        transfer: Live<'a>,
        own: &Share,
        terms: Terms,
    ) -> Result<bool> {
        let aggregators = &self.candidates[..terms.aggregators];
        let wanted = Some((transfer.view_number, terms.aggregators, terms.buffer_size));
        if self.views.borrow().sent_for == wanted {
            return Ok(self.views.borrow().fit);
        }
        let serialized = own.serialize_view();
        let lengths = allgather(cx, [serialized.len() as u64], |[len]| len as usize).await?;
        if lengths.iter().sum::<usize>() > terms.buffer_size.max(SMALL_VIEWS) {
            debug!("no aggregation in this view: the file types exceed `cb_buffer_size`");
            self.views.replace(Views { sent_for: wanted, fit: false, layouts: Vec::new() });
            return Ok(false);
        }
        debug!("this view has aggregators {aggregators:?}, with stripes of {} bytes", terms.stripe);
        let (cx, mine) = (cx.tagged(1), cx.scratch(serialized.len())?);
        mine.write(&serialized);
        let sends: Vec<_> = aggregators.iter().map(|rank| cx.send(mine, *rank)).collect();
        let mut layouts = Vec::with_capacity(cx.size());
        if aggregators.contains(&cx.rank()) {
            let buffer = cx.scratch(lengths.iter().copied().max().unwrap_or(0))?;
            for (rank, len) in lengths.into_iter().enumerate() {
                let mut bytes = vec![0; len];
                cx.receive(buffer.slice(..len), rank).await?;
                buffer.read(&mut bytes);
                layouts.push(self.site.layout(&bytes)?);
            }
        }
        self.views.replace(Views { sent_for: wanted, fit: true, layouts });
        Step::all(sends).await.map(|()| true)
    }

    /// Fails on all ranks if it did on any aggregator, since their data was in its stripes.
    async fn agree<'a>(&'a self, cx: Coll<'a>, outcome: Result<()>) -> Result<()> {
        let mut class =
            outcome.as_ref().err().map_or(0, |error| Class::of(error).number()).to_ne_bytes();
        let word = cx.scratch(class.len())?;
        word.write(&class);
        let call = Allreduce { send: word.read_only(), receive: word, op: self.max };
        cx.nested(&cx.team(), "", Operation::ALLREDUCE, call).await?;
        word.read(&mut class);
        match Class::from_number(i32::from_ne_bytes(class)).unwrap_or(Class::IO) {
            Class::SUCCESS => Ok(()),
            class => outcome.and(Err(class.error("an aggregator failed").because(class.meaning()))),
        }
    }
}

/// Sends this rank's data to the aggregators, or receives it from them, stripe by stripe.
async fn deliver<'a>(
    cx: Coll<'a>,
    transfer: Live<'a>,
    own: &Share,
    stripes: Stripes<'_>,
) -> Result<()> {
    let (mut in_flight, mut next) = (VecDeque::<Step<'a>>::new(), own.first_at_or_past(0));
    while let Some(stripe) = next.map(|offset| stripes.containing(offset)) {
        // Enough to fill both buffers of every aggregator.
        if in_flight.len() == 2 * stripes.aggregators.len()
            && let Some(oldest) = in_flight.pop_front()
        {
            oldest.await?;
        }
        let (part, aggregator) = (own.within(&stripe), stripes.owner(&stripe));
        in_flight.push_back(match transfer.data_mut() {
            Some(into) => cx.receive(into.slice(part), aggregator),
            None => cx.send(transfer.data().slice(part), aggregator),
        });
        next = own.first_at_or_past(stripe.end);
    }
    Step::all(in_flight).await
}

/// Runs two futures side by side.
async fn both<A, B>(first: impl Future<Output = A>, second: impl Future<Output = B>) -> (A, B) {
    let (mut first, mut second, mut outputs) = (pin!(first), pin!(second), (None, None));
    poll_fn(|context| {
        if outputs.0.is_none()
            && let Poll::Ready(output) = first.as_mut().poll(context)
        {
            outputs.0 = Some(output);
        }
        if outputs.1.is_none()
            && let Poll::Ready(output) = second.as_mut().poll(context)
        {
            outputs.1 = Some(output);
        }
        match (outputs.0.take(), outputs.1.take()) {
            (Some(first), Some(second)) => Poll::Ready((first, second)),
            unfinished => {
                outputs = unfinished;
                Poll::Pending
            }
        }
    })
    .await
}
