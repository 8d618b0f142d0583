//! Accumulates of one element by a btl's atomics. One runs at a time, which keeps their order.
//!
//! An integer sum is one fetch-and-add. Anything else is a compare-and-swap, repeated until the
//! value that it assumed was the one there.
//!
//! Invariant: the buffers of the `Running` access are alive, and are one element of 4 or 8 bytes
//! (`start` checks). The program keeps them until a flush, which waits while this `is_busy`. From
//! an issue until its completion only the btl touches `found`, which is boxed so that it stays put.

use mortise_rma::{Held, updated_word};
use mortise_sdk::btl::{Atomic, AtomicOp, BtlRef, Completion, Remote};
use mortise_sdk::osc::{Access, Action};
use mortise_sdk::{Class, Host, Reduction, Result};

const INTEGERS: [&str; 10] = [
    "MPI_INT",
    "MPI_UNSIGNED",
    "MPI_LONG",
    "MPI_UNSIGNED_LONG",
    "MPI_LONG_LONG",
    "MPI_UNSIGNED_LONG_LONG",
    "MPI_INT32_T",
    "MPI_UINT32_T",
    "MPI_INT64_T",
    "MPI_UINT64_T",
];

/// An element's bytes, followed by zeros.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C, align(8))]
struct Word([u8; 8]);

struct Running {
    access: Access,
    remote: Remote,
    key: Vec<u8>,
    assumed: Word,
    /// The btl has it.
    issued: bool,
    _layouts: [Held; 2],
}

pub struct Atomics {
    btl: BtlRef,
    done: Completion,
    integer_sums: Vec<Reduction>,
    running: Option<Running>,
    /// Where the btl puts the old value.
    found: Box<Word>,
}

impl Atomics {
    pub fn new(host: &Host, btl: &BtlRef, done: Completion) -> Result<Self> {
        let integer_sums =
            INTEGERS.iter().map(|name| host.reduction("MPI_SUM", name)).collect::<Result<_>>()?;
        Ok(Self { btl: btl.clone(), done, integer_sums, running: None, found: Box::default() })
    }

    pub fn is_busy(&self) -> bool {
        self.running.is_some()
    }

    /// Takes an access for `issue` to send, or says *not now*.
    ///
    /// # Safety
    /// As for [`Window::access`](mortise_sdk::osc::Window::access).
    pub unsafe fn start(&mut self, access: &Access, remote: Remote, key: &[u8]) -> Result<bool> {
        let len = access.remote.len();
        let is_word = matches!(len, 4 | 8)
            && len == access.reduction.item()
            && access.remote.as_contiguous().is_some();
        if !is_word || !remote.address.is_multiple_of(len as u64) {
            return Err(Class::UNSUPPORTED_OPERATION
                .error(format!(
                    "the accumulate of {len} bytes is not one aligned element of 4 or 8 bytes"
                ))
                .help("do not set `acc_single_intrinsic` for this window"));
        }
        if self.is_busy() {
            return Ok(false);
        }
        // SAFETY: the same contract.
        let _layouts = [access.origin, access.result].map(|buffer| unsafe { Held::new(buffer) });
        let (key, assumed) = (key.to_vec(), Word::default());
        self.running =
            Some(Running { access: access.clone(), remote, key, assumed, issued: false, _layouts });
        Ok(true)
    }

    fn adds(&self, access: &Access) -> bool {
        access.action == Action::Fetch
            || (access.action == Action::Accumulate
                && self.integer_sums.iter().any(|sum| sum.same_as(&access.reduction)))
    }

    /// Hands the btl the next attempt, if one is due. `false` means that it said not now.
    pub fn issue(&mut self) -> Result<bool> {
        let Some(running) = self.running.as_ref().filter(|running| !running.issued) else {
            return Ok(true);
        };
        let Running { access, assumed, .. } = running;
        let width = access.remote.len();
        let number = |bytes: [u8; 8]| match width {
            4 => u32::from_ne_bytes(bytes.as_chunks().0[0]).into(),
            _ => u64::from_ne_bytes(bytes),
        };
        let op = if self.adds(access) { AtomicOp::ADD } else { AtomicOp::COMPARE_SWAP };
        *self.found = Word::default();
        // SAFETY: the program keeps the access's buffers until a flush, and `found` does not move.
        // With zero assumed, the updated value of a sum is what it adds.
        let issued = unsafe {
            let (operand, compare) = (number(updated_word(access, assumed.0)), number(assumed.0));
            let atomic = Atomic {
                op,
                width: width as u32,
                operand,
                compare,
                result: self.found.0.as_mut_ptr(),
            };
            self.btl.atomic(&atomic, running.remote, &running.key, self.done)?
        };
        if let Some(running) = &mut self.running {
            running.issued = issued;
        }
        Ok(issued)
    }

    pub fn completed(&mut self) {
        let Some(running) = self.running.take() else { return };
        let (found, result) = (*self.found, running.access.result);
        if self.adds(&running.access) || found == running.assumed {
            // SAFETY: the program keeps the result until a flush; it is one element or empty.
            unsafe { result.write(0, found.0.as_ptr(), result.len()) };
        } else {
            self.running = Some(Running { assumed: found, issued: false, ..running });
        }
    }
}
