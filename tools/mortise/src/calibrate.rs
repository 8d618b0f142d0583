//! `mortise calibrate`: it starts a job whose ranks are this program again. Rank 0 times messages to one
//! rank at each distance, and prints the model that fits.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::hint::black_box;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use mortise_compare::files;
use mortise_launcher::{Error, Options, Result};
use mortise_mpi::{Comm, Distance, Mpi};
use mortise_simulator::{Link, Model};

use crate::settings::{Settings, failure};

const HELP: &str = "\
Measures a machine's latencies, bandwidths and overheads, and writes them to a file
for `mortise simulate --network FILE`.

Usage: mortise calibrate [OPTION...] [-o FILE]

  -o FILE    Where to write them (network.toml)

All of mpirun's options work too. Rank 0 measures the path to one rank at each
distance, so place one rank beside it and one on each of two other nodes.

Example:
  mortise calibrate --host a:2,b,c -n 4 -o cluster.toml
";

/// Tells the ranks from the command that starts them.
const AS_RANK: &str = "--as-rank";

/// Each figure is the median of so many batches, which each take at least so long.
const BATCHES: usize = 7;
const BATCH_TIME: Duration = Duration::from_millis(40);

const SHORT: usize = 8;
const LONG: usize = 2 << 20;

/// A fabric's send ends when its data has arrived. What seems to be left then is noise, and below this.
const LEAST_SOCKET: usize = 64 << 10;

const ORDER: i32 = 0;
const DATA: i32 = 1;

pub fn main(_: &str, arguments: Vec<OsString>) -> Result<u8> {
    if arguments == [AS_RANK] {
        let outcome = mortise_mpi::Builder::new().installation(crate::prefix()?).run(measure);
        return Ok(outcome.map_or_else(|error| mortise_runtime::exit_with(&error), |()| 0));
    }
    let mut file = PathBuf::from("network.toml");
    let mut options = Options::parse_with(arguments, |option, words| {
        if option == "o" {
            file = words.path()?;
        }
        Ok(option == "o")
    })?;
    if options.help {
        return crate::print(HELP);
    }
    if options.apps.len() > 1 || !options.apps[0].command.is_empty() {
        return Err(Error::usage("`mortise calibrate` takes no program"));
    }
    files::check_writable(&file)?;
    options.apps[0].command =
        vec![crate::bench::own_program(&options)?.into(), "calibrate".into(), AS_RANK.into()];
    options.output = Default::default();
    options.output.capture = true;
    Settings::prepare(&mut options)?;
    let outcome = mortise_launcher::run(&options)?;
    eprint!("{}", String::from_utf8_lossy(&outcome.stderr));
    if outcome.status != 0 {
        return Ok(outcome.status);
    }
    let text = String::from_utf8_lossy(&outcome.stdout);
    Model::default()
        .read(&text)
        .map_err(|error| failure(error.context("the ranks printed no model")))?;
    files::write(&file, &text)?;
    crate::print(&format!(
        "{text}\nUse these with `mortise simulate --network {}`.\n",
        file.display()
    ))
}

fn measure(mpi: &Mpi<'_>) -> mortise_mpi::Result<()> {
    let world = mpi.world();
    let mut data = vec![1u8; LONG];
    if world.rank() > 0 {
        return answer(world, &mut data);
    }
    let mut partners = BTreeMap::new();
    for rank in 1..world.size() {
        partners.entry(world.distance_to(rank)?).or_insert(rank);
    }
    if partners.is_empty() {
        return Err(
            mortise_mpi::Error::other("cannot calibrate with one rank").help("give `-n 2` or more")
        );
    }
    let mut model = Model { levels: BTreeMap::new(), ..local_work()? };
    for (&distance, &partner) in &partners {
        let link = fit(world, partner, &mut data)?;
        // The farthest distance inside a node also stands for those that have no rank.
        match distance {
            Distance::NETWORK => model.between = link,
            Distance::NODE => model.inside = link,
            level => model.inside = *model.levels.entry(level).or_insert(link),
        }
    }
    let mut unmeasured = vec!["shape", "hop"];
    let is_remote = |rank: &usize| world.distance_to(*rank).is_ok_and(|it| it == Distance::NETWORK);
    let mut remote = (1..world.size()).filter(is_remote);
    if let Some(partner) = remote.next() {
        let limit = mpi.parameter(&format!("btl_{}_eager_limit", world.transport_to(partner)?));
        model.eager_limit =
            limit.ok().and_then(|it| mortise_mca::parse_size(&it)).unwrap_or(model.eager_limit);
        let buffered = send_buffer(world, partner, model.between, &data)?;
        let has_sockets = buffered >= LEAST_SOCKET;
        model.send_buffer = if has_sockets { buffered } else { 0 };
        match remote.next_back().filter(|_| has_sockets) {
            Some(other) => {
                model.link_queue = link_queue(world, [partner, other], model.between, &data)?;
            }
            None => unmeasured.push("link_queue"),
        }
    } else {
        unmeasured.extend(["eager_limit", "send_buffer", "link_queue", "[between]"]);
    }
    (1..world.size()).try_for_each(|rank| order(world, rank, [0; 3]))?;
    unmeasured.extend(partners.keys().all(|it| *it == Distance::NETWORK).then_some("[inside]"));
    print!(
        "# These are defaults, and were not measured: {}.\n{}",
        unmeasured.join(", "),
        model.to_toml()
    );
    Ok(())
}

/// In the model a short message takes the latency and two overheads, and a stream of them one overhead each.
fn fit(world: &Comm<'_>, partner: usize, data: &mut [u8]) -> mortise_mpi::Result<Link> {
    // In each round so many messages go out, and one comes back.
    let mut rounds = |bytes: usize, messages: usize, rounds: usize| {
        order(world, partner, [bytes, messages, rounds])?;
        (0..rounds).try_for_each(|_| {
            (0..messages).try_for_each(|_| world.send(&data[..bytes], partner, DATA))?;
            world.receive(&mut data[..SHORT], partner, DATA).map(drop)
        })
    };
    let one_way = seconds_each(|count| rounds(SHORT, 1, count))? / 2.0;
    let overhead = seconds_each(|count| rounds(SHORT, count, 1))?.min(one_way / 2.0);
    let long = seconds_each(|count| rounds(LONG, count, 1))?;
    Ok(Link {
        latency: Duration::from_secs_f64(one_way - 2.0 * overhead),
        // A long message waits for a round trip before its data leaves.
        bandwidth: LONG as f64 / (long - 2.0 * one_way).max(long / 2.0),
        overhead: Duration::from_secs_f64(overhead),
    })
}

/// The bytes that are still to go when a long send ends.
fn send_buffer(
    world: &Comm<'_>,
    partner: usize,
    link: Link,
    data: &[u8],
) -> mortise_mpi::Result<usize> {
    order(world, partner, [LONG, 1, BATCHES])?;
    let wait = |_| {
        world.send(data, partner, DATA)?;
        await_answer(world, partner)
    };
    Ok(bytes_ahead(link, (0..BATCHES).map(wait).collect::<mortise_mpi::Result<_>>()?))
}

/// The bytes that a short message to `other` finds ahead of it, while a long one goes to `partner`.
fn link_queue(
    world: &Comm<'_>,
    [partner, other]: [usize; 2],
    link: Link,
    data: &[u8],
) -> mortise_mpi::Result<usize> {
    let ping = || {
        order(world, other, [0, 0, 1])?;
        await_answer(world, other)
    };
    // The first makes the connection.
    ping()?;
    order(world, partner, [LONG, 1, BATCHES])?;
    let halfway = Duration::from_secs_f64(LONG as f64 / link.bandwidth / 2.0);
    let wait = |_| {
        let waited = world.scope(|scope| {
            let (start, send) = (Instant::now(), scope.send(data, partner, DATA)?);
            while start.elapsed() < halfway {
                send.test();
            }
            ping()
        })?;
        await_answer(world, partner).map(|_| waited)
    };
    Ok(bytes_ahead(link, (0..BATCHES).map(wait).collect::<mortise_mpi::Result<_>>()?))
}

/// What the link moves in the time by which these round trips are longer than an idle one, in whole KiB.
fn bytes_ahead(link: Link, round_trips: Vec<Duration>) -> usize {
    let wait = median(round_trips).saturating_sub(2 * (link.latency + 2 * link.overhead));
    ((wait.as_secs_f64() * link.bandwidth) as usize).min(LONG) / 1024 * 1024
}

/// Tells a rank the bytes of a message from this one, the messages of a round, and the rounds.
fn order(world: &Comm<'_>, rank: usize, order: [usize; 3]) -> mortise_mpi::Result<()> {
    world.send(&order.map(|it| it as u64), rank, ORDER)
}

/// How long it takes until a rank ends its round.
fn await_answer(world: &Comm<'_>, rank: usize) -> mortise_mpi::Result<Duration> {
    let start = Instant::now();
    world.receive(&mut [0u8; SHORT], rank, DATA).map(|_| start.elapsed())
}

/// Carries out each [`order`], until one has no rounds.
fn answer(world: &Comm<'_>, data: &mut [u8]) -> mortise_mpi::Result<()> {
    loop {
        let mut order = [0u64; 3];
        world.receive(&mut order, 0, ORDER)?;
        let [bytes, messages, rounds] = order.map(|it| it as usize);
        if rounds == 0 {
            return Ok(());
        }
        for _ in 0..rounds {
            (0..messages).try_for_each(|_| world.receive(&mut data[..bytes], 0, DATA).map(drop))?;
            world.send(&data[..SHORT], 0, DATA)?;
        }
    }
}

/// The default model, with this processor's copying and arithmetic.
fn local_work() -> mortise_mpi::Result<Model> {
    let (input, mut output) = (vec![1.0f64; LONG / 8], vec![2.0f64; LONG / 8]);
    let mut rate = |work: fn(&mut [f64], &[f64])| {
        let repeat = |count| {
            (0..count).for_each(|_| work(black_box(&mut output), &input));
            Ok(())
        };
        seconds_each(repeat).map(|seconds| LONG as f64 / seconds)
    };
    let copy = rate(<[f64]>::copy_from_slice)?;
    let reduce =
        rate(|sums, terms| sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term))?;
    Ok(Model { copy, reduce, ..Model::default() })
}

/// The seconds that one repetition takes of what `repeat` does so many times.
fn seconds_each(
    mut repeat: impl FnMut(usize) -> mortise_mpi::Result<()>,
) -> mortise_mpi::Result<f64> {
    let mut timed = |count| {
        let start = Instant::now();
        repeat(count).map(|()| start.elapsed())
    };
    // The first makes the connection.
    timed(1)?;
    let mut count = 1;
    while timed(count)? < BATCH_TIME {
        count *= 2;
    }
    let times = (0..BATCHES).map(|_| timed(count)).collect::<mortise_mpi::Result<_>>()?;
    Ok(median(times).as_secs_f64() / count as f64)
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
