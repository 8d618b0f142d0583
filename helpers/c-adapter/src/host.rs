//! What the runtime offers every component. A `mortise_peer` is a process: the first ones are the
//! ranks of MPI_COMM_WORLD, in order.

use std::cell::RefCell;
use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use mortise_sdk::{self as sdk, Context, Counter, Distance, Doorbell, Error, Peer, PeerMap};
use mortise_sdk::{Result, SegmentId, tracing};

use crate::text;

pub struct Host {
    pub(crate) services: sdk::Host,
    /// Such as `coll/mine`.
    pub(crate) label: String,
    pub(crate) doorbells: RefCell<PeerMap<Doorbell>>,
}

impl Host {
    pub(crate) fn new(services: sdk::Host, label: String) -> Self {
        Self { services, label, doorbells: RefCell::default() }
    }
}

/// This process.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_me(host: &Host) -> Peer {
    host.services.me()
}

/// How many peers are known, this process included. It can grow.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_peer_count(host: &Host) -> u32 {
    host.services.peer_count()
}

/// A number that is equal for the peers of one node.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_node_of(host: &Host, peer: Peer) -> u32 {
    host.services.node_of(peer)
}

/// Lists up to `capacity` of this node's peers, in ascending order. Returns how many there are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_local_peers(
    host: &Host,
    out: *mut Peer,
    capacity: usize,
) -> usize {
    // SAFETY: A1.
    unsafe { copy_out(&host.services.local_peers(), out, capacity) }
}

/// The smallest part of the machine that holds both peers. Not available during `open`.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_distance_between(
    host: &Host,
    one: Peer,
    other: Peer,
    distance: &mut MaybeUninit<Distance>,
) -> Option<Error> {
    store(host.services.distance(one, other), distance)
}

/// Copies up to `capacity` bytes of what this same btl published on `peer`, and stores their whole
/// number in `len`. It declines if the btl is not open there. Not available during `open`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_card(
    host: &Host,
    peer: Peer,
    out: *mut c_void,
    capacity: usize,
    len: &mut MaybeUninit<usize>,
) -> Option<Error> {
    let absent = || Error::declined(format!("{} is not open on {peer}", host.label));
    let card = host.services.card(peer).and_then(|card| card.ok_or_else(absent));
    // SAFETY: A1.
    store(card.map(|card| unsafe { copy_out(&card, out.cast(), capacity) }), len)
}

/// As `mortise_card`, for the random bytes that only `peer` and its job know. Whoever connects to
/// `peer` should prove that it has them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_secret(
    host: &Host,
    peer: Peer,
    out: *mut c_void,
    capacity: usize,
    len: &mut MaybeUninit<usize>,
) -> Option<Error> {
    let secret = host.services.secret(peer);
    // SAFETY: A1.
    store(secret.map(|secret| unsafe { copy_out(&secret, out.cast(), capacity) }), len)
}

/// Whether the job's processes outnumber the cores that they share here.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_is_oversubscribed(host: &Host) -> bool {
    host.services.is_crowded()
}

/// For an add-on: whether the messages of `context` are the program's own.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_is_communicator(host: &Host, context: Context) -> bool {
    host.services.is_communicator(context)
}

/// Nanoseconds since some moment in the past. In the simulator it is modelled time.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_now(host: &Host) -> u64 {
    host.services.now()
}

/// The counter `<framework>_<component>_<name>`, which MPI_T offers as a variable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_counter_new(
    host: &Host,
    name: *const c_char,
    help: *const c_char,
) -> Counter {
    // SAFETY: A1.
    unsafe { host.services.counter(&text(name), &text(help)) }
}

#[unsafe(no_mangle)]
pub extern "C" fn mortise_counter_add(counter: Counter, amount: u64) {
    counter.add(amount);
}

/// Shows a warning, once for each job however many ranks give it, and frees it.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_warn(host: &Host, warning: Option<Error>) {
    warning.inspect(|warning| host.services.warn(warning));
}

/// Whether `mortise_log` would print.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_is_verbose(verbosity: c_int) -> bool {
    match verbosity {
        ..=10 => tracing::event_enabled!(target: "C", tracing::Level::INFO),
        11..=40 => tracing::event_enabled!(target: "C", tracing::Level::DEBUG),
        _ => tracing::event_enabled!(target: "C", tracing::Level::TRACE),
    }
}

/// What `mortise_log` calls.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_log_line(host: &Host, line: *const c_char) {
    // SAFETY: A1.
    let line = unsafe { text(line) };
    tracing::info!(target: "C", "{}: {line}", host.label);
}

/// A mapping of memory that the processes of a node share. It starts as zeros, on a page boundary,
/// and takes memory only where it is touched.
#[repr(C)]
pub struct Segment {
    pub address: *mut c_void,
    pub size: usize,
    /// What another process needs to attach it.
    pub id: SegmentId,
    /// For `mortise_release_segment`.
    pub handle: *mut c_void,
}

impl Segment {
    fn of(mapping: sdk::Segment) -> Self {
        let (address, size, id) = (mapping.address().cast(), mapping.size(), mapping.id());
        Self { address, size, id, handle: Box::into_raw(Box::new(mapping)).cast() }
    }
}

/// Makes shared memory. It is given back once `users` processes, this one among them, have each
/// mapped and released it, or else when the job ends.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_create_segment(
    host: &Host,
    len: usize,
    users: u32,
    segment: &mut MaybeUninit<Segment>,
) -> Option<Error> {
    store(host.services.create_segment(len, users).map(Segment::of), segment)
}

/// Maps a segment that a process of this node made, without its help.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_attach_segment(
    host: &Host,
    id: &SegmentId,
    segment: &mut MaybeUninit<Segment>,
) -> Option<Error> {
    store(host.services.attach_segment(id).map(Segment::of), segment)
}

/// Unmaps it. One that is all zeros, or was released before, is left alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_release_segment(segment: &mut Segment) {
    let handle = std::mem::replace(&mut segment.handle, ptr::null_mut());
    (segment.address, segment.size) = (ptr::null_mut(), 0);
    if !handle.is_null() {
        // SAFETY: `Segment::of` boxed it, and the segment no longer has it.
        drop(unsafe { Box::from_raw(handle.cast::<sdk::Segment>()) });
    }
}

/// Rings the doorbell of a peer on this node. Call it after every write to shared memory that the
/// peer may be waiting for. It makes a system call only if the peer sleeps.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_wake(host: &Host, peer: Peer) -> Option<Error> {
    let mut doorbells = host.doorbells.borrow_mut();
    let doorbell = match doorbells.get_mut(peer) {
        Some(known) => Ok(*known),
        None => host.services.doorbell(peer).map(|new| *doorbells.insert(peer, new)),
    };
    doorbell.map(|doorbell| doorbell.ring(&host.services)).err()
}

fn store<T>(result: Result<T>, out: &mut MaybeUninit<T>) -> Option<Error> {
    result.map(|value| out.write(value)).err()
}

/// Copies what fits, and gives the number of all.
///
/// # Safety
/// `out` has room for `capacity` items.
unsafe fn copy_out<T: Copy>(all: &[T], out: *mut T, capacity: usize) -> usize {
    // SAFETY: by the contract above.
    unsafe { out.copy_from_nonoverlapping(all.as_ptr(), all.len().min(capacity)) };
    all.len()
}
