//! Memory, registered as the provider demands.
//!
//! F1 is the parent module's rule for handles.

use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;

use mortise_sdk::{Error, Result};

use super::ffi::*;
use super::{Domain, Endpoint, Handle, Local};

const LOCAL_ACCESS: u64 = FI_TRANSMIT | FI_RECV | FI_READ | FI_WRITE;

pub fn random() -> Result<u64> {
    let bytes = mortise_auth::random()
        .map_err(|error| Error::other("cannot get random bytes").because(error))?;
    Ok(u64::from_ne_bytes(bytes))
}

pub struct Region {
    handle: Handle<fid_mr>,
    _domain: Rc<Domain>,
    /// What a peer subtracts from an address here, to get the one that the provider expects.
    pub origin: u64,
}

impl Region {
    pub fn key(&self) -> u64 {
        // SAFETY: F1.
        unsafe { (*self.handle.0).key }
    }

    /// What the provider wants to be given with a local buffer.
    pub fn descriptor(region: Option<&Self>) -> *mut c_void {
        // SAFETY: F1.
        region.map_or(ptr::null_mut(), |region| unsafe { (*region.handle.0).mem_desc })
    }
}

impl Endpoint {
    /// Registers memory for peers' reads, writes and atomics.
    ///
    /// # Safety
    /// The memory outlives the result.
    pub unsafe fn register_remote(&self, address: *mut u8, len: usize) -> Result<Region> {
        // SAFETY: by the contract above.
        unsafe { self.register(address, len, LOCAL_ACCESS | FI_REMOTE_READ | FI_REMOTE_WRITE) }
    }

    /// Registers the buffer of an operation, if the provider needs that.
    ///
    /// # Safety
    /// The memory outlives the result.
    pub unsafe fn register_local(
        &self,
        address: *mut u8,
        len: usize,
        writes: bool,
    ) -> Result<Option<Region>> {
        // Memory that is only sent may be read-only.
        let access = if writes { LOCAL_ACCESS } else { FI_TRANSMIT | FI_WRITE };
        // SAFETY: by the contract above.
        self.registers_local.then(|| unsafe { self.register(address, len, access) }).transpose()
    }

    /// # Safety
    /// The memory outlives the result.
    unsafe fn register(&self, address: *mut u8, len: usize, access: u64) -> Result<Region> {
        let (domain, provider) = (&self.domain.handle, self.provider());
        let mut region = ptr::null_mut();
        let result = loop {
            // A key that we choose is random, so that it cannot be guessed.
            let is_ours = provider.mr_mode & FI_MR_PROV_KEY == 0;
            let key = if is_ours { random()? & provider.key_mask } else { 0 };
            // SAFETY: F1, and the caller vouches for the memory.
            let result = unsafe {
                let register = (*(*domain.0).mr).reg;
                register(
                    domain.fid(),
                    address,
                    len,
                    access,
                    0,
                    key,
                    0,
                    &mut region,
                    ptr::null_mut(),
                )
            };
            if !is_ours || result as isize != -FI_ENOKEY {
                break result;
            }
        };
        self.library.check("fi_mr_reg", result).map_err(|error| {
            error.context(format!("cannot register {len} bytes")).help("check `ulimit -l`")
        })?;
        let handle = Handle(region);
        if provider.binds_regions() {
            self.library.check("fi_mr_bind", handle.bind(self.handle()?, 0))?;
            self.library.check("fi_mr_enable", handle.enable())?;
        }
        let origin =
            if provider.mr_mode & FI_MR_VIRT_ADDR == 0 { address.addr() as u64 } else { 0 };
        Ok(Region { handle, _domain: self.domain.clone(), origin })
    }
}

/// Equal buffers, registered once. It must outlive the endpoint, which may be writing to them.
pub struct Pool {
    region: Option<Region>,
    /// Never borrowed, since the provider writes through `start`. Its words give the alignment.
    _memory: Vec<u64>,
    start: *mut u8,
    count: usize,
    size: usize,
}

impl Pool {
    pub fn new(endpoint: &Endpoint, count: usize, size: usize) -> Result<Self> {
        let mut memory = vec![0u64; (count * size).div_ceil(8)];
        let start = memory.as_mut_ptr().cast();
        // SAFETY: the region drops before the memory.
        let region = unsafe { endpoint.register_local(start, count * size, true) }?;
        Ok(Self { region, _memory: memory, start, count, size })
    }

    /// For the endpoint's end, after which no buffer is used.
    pub fn deregister(&mut self) {
        self.region = None;
    }

    /// The first `len` bytes of a buffer.
    pub fn get(&self, index: usize, len: usize) -> Local {
        assert!(
            index < self.count && len <= self.size,
            "{len} bytes of buffer {index} do not exist"
        );
        let address = self.start.wrapping_add(index * self.size);
        Local { address, len, descriptor: Region::descriptor(self.region.as_ref()) }
    }
}
