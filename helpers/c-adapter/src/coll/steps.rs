//! What an algorithm does. Once a step has failed, no other starts, and the call ends with that
//! error whatever the algorithm returns. Each function that returns `bool` says whether all has gone
//! well so far: look at that only before you act on the data yourself.

use std::ffi::c_int;

use mortise_sdk::Buffer;
use mortise_sdk::coll::{self, AnyCall, Buf, BufMut, Coll};

use super::call::{Call, Running};

/// Work that has started. Zero stands for none, and a step may be waited for twice.
pub type Step = usize;

impl<'a> Running<'a> {
    /// Starts a step and waits for it.
    #[inline(always)]
    pub fn perform(&self, start: impl FnOnce(Coll<'a>) -> coll::Step<'a>) -> bool {
        if self.is_ok() {
            self.finish(&mut start(self.cx.get()));
        }
        self.is_ok()
    }

    #[inline(always)]
    fn finish(&self, step: &mut coll::Step<'a>) {
        // Switching stacks and back spoils the prediction of returns, which costs as much as a short message.
        step.spin(self.spins);
        while !self.has_ended(step) {
            self.suspend();
        }
    }

    #[inline(always)]
    fn has_ended(&self, step: &mut coll::Step<'a>) -> bool {
        step.has_ended().map_err(|error| self.fail(error)).unwrap_or(true)
    }

    /// Starts a step and gives its number.
    #[inline(always)]
    fn begin(&self, start: impl FnOnce(Coll<'a>) -> coll::Step<'a>) -> Step {
        if !self.is_ok() {
            return 0;
        }
        let mut steps = self.steps.borrow_mut();
        steps.push(start(self.cx.get()));
        steps.len()
    }

    #[inline(always)]
    fn with_step(
        &self,
        function: &str,
        step: Step,
        act: impl FnOnce(&mut coll::Step<'a>) -> bool,
    ) -> bool {
        let Some(index) = step.checked_sub(1) else { return true };
        match self.steps.borrow_mut().get_mut(index) {
            Some(step) => act(step),
            None => self.misused(function, format!("this call has started no step {step}")),
        }
    }

    /// The index of a rank that messages can go to.
    #[inline(always)]
    fn target(&self, function: &str, rank: c_int) -> usize {
        let Call { size, remote_size, .. } = self.call;
        let count = if remote_size > 0 { remote_size } else { size };
        if !(0..count).contains(&rank) {
            self.no_such_rank(function, rank, count);
        }
        rank as usize
    }

    #[cold]
    fn no_such_rank(&self, function: &str, rank: c_int, count: c_int) -> ! {
        self.misused(function, format!("there is no rank {rank} of {count}"))
    }
}

/// # Safety
/// Its memory outlives the steps that it is given to, and is writable if they write.
#[inline(always)]
pub(super) unsafe fn view<'a>(buffer: Buffer) -> BufMut<'a> {
    // SAFETY: by the contract above.
    unsafe { Buf::from_raw(buffer) }
}

/// Copies `from` to the start of `to`, whatever their layouts. If they are the same data, as in an
/// in-place call, it does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_copy(call: *const Call, from: Buffer, to: Buffer) -> bool {
    // SAFETY: A1.
    let (this, from, to) = unsafe { (Running::of(call), view(from), view(to)) };
    this.is_ok() && this.cx.get().copy(from, to).map_err(|error| this.fail(error)).is_ok()
}

/// Sends, and waits until `data` is free again. That may be only once `to` receives it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_send(call: *const Call, data: Buffer, to: c_int) -> bool {
    // SAFETY: A1.
    let (this, data) = unsafe { (Running::of(call), view(data)) };
    this.perform(|cx| cx.send(data, this.target("mortise_send", to)))
}

/// Receives, and waits for the data.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_receive(call: *const Call, into: Buffer, from: c_int) -> bool {
    // SAFETY: A1.
    let (this, into) = unsafe { (Running::of(call), view(into)) };
    this.perform(|cx| cx.receive(into, this.target("mortise_receive", from)))
}

/// Sends and receives at once, and waits for both.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_exchange(
    call: *const Call,
    data: Buffer,
    to: c_int,
    into: Buffer,
    from: c_int,
) -> bool {
    // SAFETY: A1.
    let (this, data, into) = unsafe { (Running::of(call), view(data), view(into)) };
    this.perform(|cx| {
        let sent = cx.send(data, this.target("mortise_exchange", to));
        this.finish(&mut cx.receive(into, this.target("mortise_exchange", from)));
        sent
    })
}

/// `out = left op right`, with the call's operation. `left` is the operand of the lower ranks. `out`
/// may be `left` or `right`, but must not overlap either in any other way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_reduce(
    call: *const Call,
    left: Buffer,
    right: Buffer,
    out: Buffer,
) -> bool {
    // SAFETY: A1.
    let (this, left, right, out) =
        unsafe { (Running::of(call), view(left), view(right), view(out)) };
    this.perform(|cx| {
        let op = cx.view::<AnyCall>().expect("this view fits every call").op();
        let (len, item) = (out.len(), op.item());
        if left.len() != len || right.len() != len || op.items_in(len) * item != len {
            let lengths = [left.len(), right.len(), len];
            let fault = format!("{lengths:?} bytes are not equal multiples of an item's {item}");
            this.misused("mortise_reduce", fault);
        }
        cx.reduce(op, left, right, out)
    })
}

/// Starts a send. The collective does not end before it, even if nothing waits for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_isend(call: *const Call, data: Buffer, to: c_int) -> Step {
    // SAFETY: A1.
    let (this, data) = unsafe { (Running::of(call), view(data)) };
    this.begin(|cx| cx.send(data, this.target("mortise_isend", to)))
}

/// Starts a receive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_ireceive(call: *const Call, into: Buffer, from: c_int) -> Step {
    // SAFETY: A1.
    let (this, into) = unsafe { (Running::of(call), view(into)) };
    this.begin(|cx| cx.receive(into, this.target("mortise_ireceive", from)))
}

/// Waits for a step to end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_wait(call: *const Call, step: Step) -> bool {
    // SAFETY: A1.
    let this = unsafe { Running::of(call) };
    this.with_step("mortise_wait", step, |step| {
        this.finish(step);
        true
    });
    this.is_ok()
}

/// Waits for every step that has started.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_wait_all(call: *const Call) -> bool {
    // SAFETY: A1.
    let this = unsafe { Running::of(call) };
    let mut steps = this.steps.borrow_mut();
    let first = this.ended_steps.replace(steps.len());
    steps[first..].iter_mut().for_each(|step| this.finish(step));
    this.is_ok()
}

/// Whether a step has ended, well or not. That changes only while the algorithm waits or yields.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_has_ended(call: *const Call, step: Step) -> bool {
    // SAFETY: A1.
    let this = unsafe { Running::of(call) };
    this.with_step("mortise_has_ended", step, |step| this.has_ended(step))
}

/// Lets other work go on for a round, in a loop that looks at steps or at shared memory. The rank
/// may sleep meanwhile, so whoever writes that memory calls `mortise_wake`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_yield(call: *const Call) -> bool {
    // SAFETY: A1.
    let this = unsafe { Running::of(call) };
    this.cx.get().poll_again(false);
    this.suspend();
    this.is_ok()
}

/// Later messages match only those of the same `tag`; it starts as 0. Within one tag, messages
/// between two ranks match in order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_set_tag(call: *const Call, tag: u32) {
    // SAFETY: A1.
    unsafe { Running::of(call) }.cx.update(|cx| cx.tagged(tag));
}

/// Has the next component down run this very call, and waits for it. Every rank must do the same.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_pass_down(call: *const Call) -> bool {
    // SAFETY: A1.
    unsafe { Running::of(call) }.perform(|cx| cx.pass_down())
}
