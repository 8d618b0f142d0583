//! Loads libfabric, and finds the provider to use.
//!
//! Invariant: the library is never unloaded, and every `fi_info` here is an entry of an `InfoList`
//! that is still alive. libfabric fills in all of an entry's attributes.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;

use mortise_foreign::Library;
use mortise_sdk::{Error, Result};

use super::ffi::*;
use crate::params::OfiParams;

/// Where the kernel lists the devices of verbs, EFA and Omni-Path, of Slingshot, and of Aries.
const DEVICE_CLASSES: [&str; 4] = ["infiniband", "hfi1", "cxi", "gni"];

impl Functions {
    fn load(file: &str) -> Result<Self> {
        // SAFETY: the file is libfabric, whose functions have the types in `Functions`.
        unsafe {
            let library = Library::load(file)?;
            Ok(Self {
                getinfo: library.function("fi_getinfo")?,
                dupinfo: library.function("fi_dupinfo")?,
                freeinfo: library.function("fi_freeinfo")?,
                fabric: library.function("fi_fabric")?,
                strerror: library.function("fi_strerror")?,
            })
        }
    }

    /// What a positive error number means.
    pub fn error_text(&self, number: c_int) -> String {
        // SAFETY: it gives a static string for any number.
        unsafe { text((self.strerror)(number)) }
    }

    /// Turns the negative result of the function `name` into an error.
    pub fn check(&self, name: &str, result: impl TryInto<isize>) -> Result<()> {
        match result.try_into() {
            Ok(code @ ..0) => Err(Error::other(format!("libfabric's {name} failed"))
                .because(self.error_text(-code as c_int))),
            _ => Ok(()),
        }
    }
}

/// An owned list of `fi_info`, perhaps empty.
struct InfoList {
    first: *mut fi_info,
    library: Functions,
}

impl Drop for InfoList {
    fn drop(&mut self) {
        // SAFETY: the list is the library's, or null, and nothing points into it any more.
        unsafe { (self.library.freeinfo)(self.first) }
    }
}

/// A provider on one device, and what it asks and offers.
pub struct Provider {
    list: InfoList,
    /// An entry of `list`.
    pub(super) info: *mut fi_info,
    pub name: String,
    pub domain: String,
    pub has_rma: bool,
    pub(super) has_atomics: bool,
    pub(super) mr_mode: c_int,
    pub(super) key_mask: u64,
    pub address_format: u32,
    pub tag_mask: u64,
    pub max_message: usize,
    pub max_receives: usize,
}

impl Provider {
    /// The allowed provider that offers most. With `one_node`, a loopback interface is preferred.
    pub fn choose(params: &OfiParams, one_node: bool) -> Result<Self> {
        // Loading libfabric and asking its providers can take half a second.
        if !params.applies_without_device() && !has_device() {
            return Err(Error::other(
                "this machine has no fabric device, so libfabric is not loaded \
                 (btl_ofi_provider_include=tcp would use it without one)",
            ));
        }
        let library = Functions::load(&params.library)?;
        let mut offered = Vec::new();
        for extras in [FI_RMA | FI_ATOMIC, FI_RMA, 0] {
            let list = query(library, extras)?;
            let mut entries = Vec::new();
            let mut next = list.first;
            // SAFETY: the entries of a list from `fi_getinfo` are complete, and live as long as it.
            unsafe {
                while let Some(info) = next.as_ref() {
                    let names = [(*info.fabric_attr).prov_name, (*info.domain_attr).name];
                    entries.push((next, names.map(|name| text(name))));
                    next = info.next;
                }
            }
            offered = entries.iter().map(|(_, [name, at])| format!("{name} on {at}")).collect();
            let allowed = entries.into_iter().filter_map(|(info, [name, domain])| {
                let rank = (params.preference(&name)?, (domain == "lo") != one_node);
                (params.domain.is_empty() || params.domain == domain)
                    .then_some((rank, info, name, domain))
            });
            if let Some((_, info, name, domain)) = allowed.min_by_key(|entry| entry.0) {
                // SAFETY: `info` is in `list`.
                return Ok(unsafe { Self::describe(list, info, name, domain, extras) });
            }
        }
        offered.sort();
        offered.dedup();
        Err(Error::other("libfabric has no provider that the btl_ofi parameters allow")
            .because(format!("it offers [{}]", offered.join(", "))))
    }

    pub(super) fn library(&self) -> Functions {
        self.list.library
    }

    /// # Safety
    /// `info` is an entry of `list`.
    unsafe fn describe(
        list: InfoList,
        info: *mut fi_info,
        name: String,
        domain: String,
        extras: u64,
    ) -> Self {
        // SAFETY: by the contract above.
        unsafe {
            let fi_info { tx_attr, rx_attr, ep_attr, domain_attr, addr_format, .. } = *info;
            // Only puts need to wait for delivery, and they ask for it themselves.
            (*tx_attr).op_flags = FI_COMPLETION;
            let key_bits = 8 * (*domain_attr).mr_key_size.clamp(1, 8);
            // The fetching atomics of `ofi_rxd` crash or hang their target.
            let has_atomics = extras & FI_ATOMIC != 0 && !name.ends_with("ofi_rxd");
            Self {
                list,
                info,
                name,
                domain,
                has_rma: extras & FI_RMA != 0,
                has_atomics,
                mr_mode: (*domain_attr).mr_mode,
                // The key of all ones means "no key".
                key_mask: u64::MAX >> (65 - key_bits),
                address_format: addr_format,
                tag_mask: u64::MAX >> ((*ep_attr).mem_tag_format.leading_zeros() % 64),
                max_message: (*ep_attr).max_msg_size,
                max_receives: (*rx_attr).size,
            }
        }
    }
}

/// The providers of reliable messages that also have the capabilities `extras`.
fn query(library: Functions, extras: u64) -> Result<InfoList> {
    let mut list = InfoList { first: ptr::null_mut(), library };
    // SAFETY: duplicating null gives an empty `fi_info` with all its attributes, or null.
    unsafe {
        let owner = InfoList { first: (library.dupinfo)(ptr::null()), library };
        let hints = owner.first.as_mut().ok_or_else(|| Error::other("fi_allocinfo failed"))?;
        hints.caps = FI_MSG | FI_TAGGED | extras;
        hints.mode = FI_CONTEXT | FI_CONTEXT2;
        (*hints.ep_attr).r#type = FI_EP_RDM;
        (*hints.tx_attr).op_flags = if extras == 0 { 0 } else { FI_DELIVERY_COMPLETE };
        let domain = &mut *hints.domain_attr;
        domain.threading = FI_THREAD_DOMAIN;
        domain.resource_mgmt = FI_RM_ENABLED;
        domain.mr_mode =
            FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
        match (library.getinfo)(VERSION, ptr::null(), ptr::null(), 0, hints, &mut list.first) {
            code if code == -libc::ENODATA => {}
            code => library.check("fi_getinfo", code)?,
        }
    }
    Ok(list)
}

fn has_device() -> bool {
    let devices = |class| std::fs::read_dir(format!("/sys/class/{class}"));
    DEVICE_CLASSES.iter().any(|class| devices(class).is_ok_and(|mut all| all.next().is_some()))
}

/// # Safety
/// `pointer` is null or a C string.
unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: by the contract above.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into()
}
