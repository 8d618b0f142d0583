//! addon/verify: before a collective runs, its ranks check that they all mean the same.

#![forbid(unsafe_code)]

mod agreement;
mod call_info;
mod consistency;
mod cross_check;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use mortise_sdk::addon::Addon;
use mortise_sdk::coll::{
    self, Algorithm, Attached, Coll, CollRef, Collectives, Form, Operation, Sides, TeamShape,
};
use mortise_sdk::{Class, Counter, Error, Host, Params, Result, algorithm, component};

use agreement::Agreement;
use call_info::CallInfo;
use cross_check::CrossCheck;

component! {
    /// Checks that all ranks call the same collective, with matching root, operation and signature.
    addon, "verify", priority = 80, open = open
}

#[derive(Params)]
struct VerifyParams {
    /// Also run every call on this `component` or `component:algorithm`, and compare the results.
    #[param(level = 3, agreed)]
    against: String,
    /// Compare the results of users' operations too, bit for bit. They must be exactly associative.
    #[param(level = 4, agreed)]
    user_operations: bool,
    /// Compare the types of the data, and not only its length.
    #[param(default = true, level = 3, agreed)]
    types: bool,
    /// How long a blocking call waits for the other ranks before the job ends; 0s for ever.
    #[param(default = "5min", level = 3, agreed)]
    timeout: Duration,
}

struct Verify(Rc<Checker>);

struct Checker {
    host: Host,
    params: VerifyParams,
    checked: Counter,
    compared: Counter,
}

fn open(host: &Host, params: VerifyParams) -> Result<Verify> {
    let checked = host.counter("checked", "Collective calls whose arguments were checked.");
    let compared = host.counter("compared", "Calls whose results a second component confirmed.");
    Ok(Verify(Rc::new(Checker { host: host.clone(), params, checked, compared })))
}

impl Addon for Verify {
    fn collectives(&self) -> Option<CollRef> {
        Some(coll::layer(&self.0))
    }
}

/// Checks may end in any order, but components count on getting calls in theirs.
#[derive(Default)]
struct Queue {
    arrived: Cell<u64>,
    passed_down: Cell<u64>,
}

#[derive(Default)]
struct Queues {
    ordered: Queue,
    /// Nonblocking calls that have waited for their size keep their order only within an operation.
    by_operation: [Queue; Operation::ALL.len()],
}

impl Collectives for Checker {
    type State = Queues;

    const ALGORITHMS: &[Algorithm<Self>] = &algorithm!(*, "check", with check);

    fn serves(&self, _: &TeamShape) -> Result<()> {
        Ok(())
    }
}

/// A mistake ends the job whatever the error handler, as the program might ignore an error code.
async fn check<'a>(this: &'a Attached<Checker>, cx: Coll<'a>, call: Sides<'a>) -> Result<()> {
    let Checker { host, params, checked, compared } = &*this.component;
    let fatal = |error: Error| {
        // A revocation is no mistake.
        if Class::of(&error) == Class::REVOKED {
            return error;
        }
        let error = error.context("verify");
        host.abort(&error);
        error
    };
    let shape = cx.shape()?;
    let Queues { ordered, by_operation } = &this.state;
    let queue = if shape.ordered { ordered } else { &by_operation[shape.operation.index()] };
    let is_in_order = shape.form != Form::Persistent;
    let place = is_in_order.then(|| queue.arrived.replace(queue.arrived.get() + 1));
    let info = CallInfo::new(host, cx, call, shape.form, params.types);
    let timeout =
        Some(params.timeout).filter(|time| shape.form == Form::Blocking && !time.is_zero());
    Agreement { cx, host, info: &info, timeout }.run().await.map_err(fatal)?;
    checked.add(1);

    if let Some(place) = place {
        cx.until(|| queue.passed_down.get() == place).await;
        queue.passed_down.set(place + 1);
    }
    let second = CrossCheck::prepare(host, cx, call, params)?;
    cx.pass_down().await?;
    if let Some(second) = second {
        second.compare(&info).await.map_err(fatal)?;
        compared.add(1);
    }
    Ok(())
}
