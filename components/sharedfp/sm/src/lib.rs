//! sharedfp/sm: the shared pointer as one word of shared memory.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use mortise_sdk::io::{FileShape, SiteRef};
use mortise_sdk::sharedfp::{Pointer, PointerRef, Sharedfp};
use mortise_sdk::tracing::debug;
use mortise_sdk::{Class, Error, Host, Result, Segment, SegmentId, component};

component! {
    /// Keeps the shared pointer in the memory of one node.
    sharedfp, "sm", priority = 30, open = |host: &Host, ()| Ok(Sm(host.clone()))
}

struct Sm(Host);

impl Sharedfp for Sm {
    fn serves(&self, shape: &FileShape, _: &[u8]) -> Result<()> {
        match shape.team.shares_memory || shape.team.size == 1 {
            true => Ok(()),
            false => Err(Error::declined("shared memory does not carry all the ranks' messages")),
        }
    }

    fn create(&self, site: &SiteRef) -> Result<PointerRef> {
        let team = site.team();
        let create = || self.0.create_segment(size_of::<AtomicU64>(), team.shape().size);
        let segment = (team.rank() == 0).then(create).transpose()?;
        debug!(
            "the pointer of `{}` is an atomic in a segment of rank 0",
            site.path().escape_ascii()
        );
        Ok(PointerRef::new(SharedOffset { host: self.0.clone(), segment }))
    }
}

struct SharedOffset {
    host: Host,
    segment: Option<Segment>,
}

impl SharedOffset {
    fn value(&self) -> Result<&AtomicU64> {
        let segment = self.segment.as_ref();
        let segment = segment.ok_or_else(|| Class::INTERN.error("the pointer is not set up"))?;
        // SAFETY: the segment is that long and page-aligned, and all ranks use it as this atomic.
        Ok(unsafe { AtomicU64::from_ptr(segment.address().cast()) })
    }
}

impl Pointer for SharedOffset {
    fn set_up(&mut self, heard: Vec<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        let Some(from_root) = heard.first() else {
            return Ok(Some(self.segment.iter().flat_map(|segment| segment.id().0).collect()));
        };
        if let (None, Ok(id)) = (&self.segment, from_root[..].try_into()) {
            self.segment = Some(self.host.attach_segment(&SegmentId(id))?);
        }
        Ok(None)
    }

    fn advance(&mut self, amount: u64) -> Result<u64> {
        Ok(self.value()?.fetch_add(amount, SeqCst))
    }

    fn set(&mut self, value: u64) -> Result<()> {
        self.value().map(|word| word.store(value, SeqCst))
    }
}
