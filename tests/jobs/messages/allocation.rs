//! Once its tables have grown, the message path allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use mortise_runtime::Mode;

use super::{Bytes, content, job, settle};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes every call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the same contract.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// Every message has a new tag, so the tables must forget their old keys too.
#[test]
fn for_messages_expected_or_not() {
    let job = job(2, &[("pml_ob1_eager_credit", "100k")]);
    let ranks = job.ranks();
    let buffers =
        [8, 10_000, 70_000].map(|len| (Bytes::new(&content(0, len), 1), Bytes::blank(len, 1)));
    let exchange = |tag: i32| {
        let (to, (data, into)) = (tag as usize / 2 % 2, &buffers[tag as usize % 3]);
        let sent = ranks[0].world().isend(data.data(), to as i32, tag, Mode::Standard).unwrap();
        if tag % 2 == 0 {
            settle(&job);
        }
        let received = ranks[to].world().ireceive(into.data(), 0, tag).unwrap();
        settle(&job);
        assert!(
            ranks[0].test(sent).unwrap().is_some() && ranks[to].test(received).unwrap().is_some()
        );
    };
    (0..600).for_each(exchange);
    let before = ALLOCATIONS.get();
    (600..2400).for_each(exchange);
    assert_eq!(ALLOCATIONS.get(), before);
}
