//! When a send may end, what a probe sees, and what a cancel leaves. Rank 0 sends to rank 1.

use mortise_plugin::Result;
use mortise_runtime::local::Job;
use mortise_runtime::{ANY_SOURCE, ANY_TAG, Mode, Request, State};

use super::{Bytes, content, settle};

const TAG: i32 = 5;

fn send(job: &Job, data: &Bytes, mode: Mode) -> Result<Request> {
    job.ranks()[0].world().isend(data.data(), 1, TAG, mode)
}

/// Receives the next message, which must be `expected`.
fn receive(job: &Job, expected: &[u8]) -> Result<()> {
    let into = Bytes::blank(expected.len(), 1);
    job.wait(&[(1, job.ranks()[1].world().ireceive(into.data(), 0, TAG)?)])?;
    assert!(into.holds(expected), "a receive got other data than that of the next message");
    Ok(())
}

pub fn synchronous(job: &Job, len: usize) -> Result<()> {
    let data = Bytes::new(&content(0, len), 1);
    let (receiver, other) = (&job.ranks()[1], Bytes::blank(len, 1));
    let unrelated = receiver.world().ireceive(other.data(), 0, TAG + 1)?;
    let request = send(job, &data, Mode::Synchronous)?;
    job.run_until(|| matches!(receiver.world().probe(0, TAG, false), Ok(Some(_))))?;
    settle(job)?;
    let is_waiting = job.ranks()[0].state(request)? == State::Active;
    assert!(is_waiting, "a synchronous send ended before its receive was posted");
    receive(job, &content(0, len))?;
    receiver.cancel(unrelated)?;
    job.wait(&[(0, request), (1, unrelated)]).map(drop)
}

pub fn probe(job: &Job, len: usize) -> Result<()> {
    let (world, data) =
        (job.ranks()[1].world(), [0, 1].map(|n| Bytes::new(&content(n, len + n), 1)));
    let sends =
        [(0, send(job, &data[0], Mode::Standard)?), (0, send(job, &data[1], Mode::Standard)?)];
    let sees = |len| {
        let look = || world.probe(ANY_SOURCE, ANY_TAG, false).ok().flatten();
        job.run_until(|| look().is_some())?;
        let found = look().map(|status| (status.source, status.tag, status.len));
        assert!(
            found == Some((0, TAG, len)),
            "a probe did not find the next message, of {len} bytes"
        );
        Result::<_>::Ok(())
    };
    sees(len)?;
    assert!(world.probe(0, TAG + 1, false)?.is_none(), "a probe found a message of another tag");
    assert!(world.probe(2, TAG, false)?.is_none(), "a probe found a message of another source");
    let elsewhere = world.dup_at_once().probe(ANY_SOURCE, ANY_TAG, false)?;
    assert!(elsewhere.is_none(), "a probe found a message of another communicator");
    let (message, _) =
        world.claim(0, TAG, false)?.expect("a matched probe finds what a probe does");
    sees(len + 1)?;
    receive(job, &content(1, len + 1))?;
    let into = Bytes::blank(len, 2);
    job.wait(&[(1, message.ireceive(into.data())?), sends[0], sends[1]])?;
    assert!(into.holds(&content(0, len)), "a claimed message has other data than was sent");
    Ok(())
}

pub fn cancel(job: &Job, len: usize) -> Result<()> {
    let [sender, receiver] = [0, 1].map(|rank| &job.ranks()[rank]);
    let into = Bytes::blank(len, 1);
    let request = receiver.world().ireceive(into.data(), 0, TAG)?;
    receiver.cancel(request)?;
    assert!(job.wait(&[(1, request)])?[0].cancelled, "an unmatched receive was not cancelled");

    // Of equal receives, only the one that is named goes. One that has its message stays.
    let rooms = [(); 3].map(|()| Bytes::blank(len, 1));
    let posted = rooms.iter().map(|room| receiver.world().ireceive(room.data(), 0, TAG));
    let posted = posted.collect::<Result<Vec<_>>>()?;
    receiver.cancel(posted[1])?;
    let messages = [7, 8].map(|number| Bytes::new(&content(number, len), 1));
    let sends = [
        (0, send(job, &messages[0], Mode::Synchronous)?),
        (0, send(job, &messages[1], Mode::Synchronous)?),
    ];
    job.wait(&sends)?;
    receiver.cancel(posted[2])?;
    let ends = job.wait(&Vec::from_iter(posted.iter().map(|request| (1, *request))))?;
    let is_right = ends.iter().map(|end| end.cancelled).eq([false, true, false])
        && rooms[0].holds(&content(7, len))
        && rooms[2].holds(&content(8, len));
    assert!(is_right, "of three receives, another than the second was cancelled");

    // A cancelled send ends without a receive, and arrives just if it says so.
    let [first, second] = [0, 1].map(|number| Bytes::new(&content(number, len), 1));
    let request = send(job, &first, Mode::Standard)?;
    settle(job)?;
    sender.cancel(request)?;
    let is_cancelled = job.wait(&[(0, request)])?[0].cancelled;
    let request = send(job, &second, Mode::Standard)?;
    for number in usize::from(is_cancelled)..2 {
        receive(job, &content(number, len))?;
    }
    assert!(into.holds(&[]), "a cancelled receive got data");
    job.wait(&[(0, request)]).map(drop)
}
