//! Loads libfabric, and finds the provider to use.
//!
//! Invariant: the library is never unloaded, and every `fi_info` here is an entry of an `InfoList`
//! that is still alive. libfabric fills in all of an entry's attributes.

use std::ffi::{CStr, c_char, c_int};
use std::path::PathBuf;
use std::ptr;

use mortise_foreign::Library;
use mortise_sdk::{Error, Result};

use super::ffi::*;
use super::nearest;
use crate::params::OfiParams;

/// Where the kernel lists the devices of verbs, EFA and Omni-Path, of Slingshot, and of Aries.
const DEVICE_CLASSES: [&str; 4] = ["infiniband", "hfi1", "cxi", "gni"];

impl Functions {
    fn load(file: &str) -> Result<Self> {
        // SAFETY: the file is libfabric, whose functions have the types in `Functions`.
        unsafe {
            let library = Library::load(file)?;
            Ok(Self {
                version: library.function("fi_version")?,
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

impl InfoList {
    fn entries(&self) -> Vec<Entry> {
        // SAFETY: the module's invariant.
        let next = |info: &*mut fi_info| Some(unsafe { (**info).next }).filter(|it| !it.is_null());
        let infos = std::iter::successors(Some(self.first).filter(|it| !it.is_null()), next);
        // SAFETY: likewise.
        infos.map(|info| unsafe { Entry::read(info) }).collect()
    }
}

/// What the choice depends on.
struct Entry {
    info: *mut fi_info,
    name: String,
    domain: String,
    /// Equal for devices that are taken to lead to the same peers: the name of the fabric, the
    /// format of addresses, and the link's kind and speed.
    network: (String, u32, Option<(String, usize)>),
    is_down: bool,
    /// The device's folder in sysfs.
    device: PathBuf,
    needs_local_regions: bool,
}

impl Entry {
    /// # Safety
    /// `info` is an entry of a live list.
    unsafe fn read(info: *mut fi_info) -> Self {
        // SAFETY: by the contract above. Only the parts of the `nic` may be null.
        unsafe {
            let fi_info { fabric_attr, domain_attr, nic, addr_format, .. } = *info;
            let domain = text((*domain_attr).name);
            let link = nic.as_ref().and_then(|nic| nic.link_attr.as_ref());
            let device = match nic.as_ref().and_then(|nic| nic.bus_attr.as_ref()) {
                Some(fi_bus_attr { bus_type: FI_BUS_PCI, attr: at }) => format!(
                    "/sys/bus/pci/devices/{:04x}:{:02x}:{:02x}.{:x}",
                    at.domain_id, at.bus_id, at.device_id, at.function_id
                )
                .into(),
                _ => (DEVICE_CLASSES.iter().chain(&["net"]))
                    .map(|class| PathBuf::from(format!("/sys/class/{class}/{domain}/device")))
                    .find(|folder| folder.exists())
                    .unwrap_or("/nonexistent".into()),
            };
            let kind = link.map(|link| (text(link.network_type), link.speed));
            Self {
                info,
                name: text((*fabric_attr).prov_name),
                domain,
                network: (text((*fabric_attr).name), addr_format, kind),
                is_down: link.is_some_and(|link| link.state == FI_LINK_DOWN),
                device,
                needs_local_regions: (*domain_attr).mr_mode & FI_MR_LOCAL != 0,
            }
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        (&self.name, &self.network, self.is_down) == (&other.name, &other.network, other.is_down)
    }
}

/// Where a rank is in its job.
#[derive(Clone, Copy, Default)]
pub struct Place {
    /// Then a loopback interface is preferred.
    pub is_on_one_node: bool,
    /// Its number among the ranks of its node.
    pub turn: usize,
    /// Those of the whole job.
    pub ranks: usize,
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
    /// The allowed provider that offers most, on the device for this rank.
    pub fn choose(params: &OfiParams, place: Place, job: &str) -> Result<Self> {
        // Loading libfabric and asking its providers can take half a second.
        if !params.applies_without_device() && !has_device() {
            return Err(Error::other(
                "this machine has no fabric device, so libfabric is not loaded \
                 (btl_ofi_provider_include=tcp would use it without one)",
            ));
        }
        super::environment::provide(job, place.ranks);
        let library = Functions::load(&params.library)?;
        let mut offered = Vec::new();
        for extras in [FI_RMA | FI_ATOMIC, FI_RMA, 0] {
            let list = query(library, extras, FI_MR_LOCAL)?;
            let entries = list.entries();
            offered = entries.iter().map(|it| format!("{} on {}", it.name, it.domain)).collect();
            let Some(entry) = pick(entries, params, place) else { continue };
            // A provider that is left to register buffers itself caches the registrations, and
            // notices when memory is unmapped. EFA turns its cache off if we offer to.
            if entry.needs_local_regions && !params.register_local {
                let list = query(library, extras, 0)?;
                let is_same = |it: &Entry| it.is_like(&entry) && it.domain == entry.domain;
                if let Some(entry) = list.entries().into_iter().find(is_same) {
                    // SAFETY: it is an entry of `list`.
                    return Ok(unsafe { Self::describe(list, entry, extras) });
                }
            }
            // SAFETY: it is an entry of `list`.
            return Ok(unsafe { Self::describe(list, entry, extras) });
        }
        offered.sort();
        offered.dedup();
        Err(Error::other("libfabric has no provider that the btl_ofi parameters allow")
            .because(format!("it offers [{}]", offered.join(", "))))
    }

    pub(super) fn library(&self) -> Functions {
        self.list.library
    }

    /// The name without a utility layer.
    pub fn core(&self) -> &str {
        self.name.split(';').next().unwrap_or_default()
    }

    /// Whether it reaches only the processes of this machine.
    pub fn is_local(&self) -> bool {
        self.domain == "lo" || ["shm", "sm2"].contains(&self.core())
    }

    /// Whether its queue may be asked for a descriptor to sleep on. OPX has no wait objects, and
    /// others start a thread to provide one.
    pub(super) fn can_wake(&self) -> bool {
        self.core() == "verbs" || OfiParams::is_software(&self.name)
    }

    /// Whether a send ends once this machine's kernel has it, and so says nothing of the link.
    pub fn ends_sends_locally(&self) -> bool {
        ["tcp", "net"].contains(&self.core())
    }

    /// Whether it may keep files, as those do that use shared memory within a node.
    pub fn may_keep_files(&self) -> bool {
        self.core() != "verbs" && !OfiParams::is_software(&self.name)
    }

    /// Whether regions belong to the endpoint, and must be closed before it.
    pub fn binds_regions(&self) -> bool {
        self.mr_mode & FI_MR_ENDPOINT != 0
    }

    /// # Safety
    /// `entry` is of `list`.
    unsafe fn describe(list: InfoList, entry: Entry, extras: u64) -> Self {
        let Entry { info, name, domain, .. } = entry;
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

/// The best of the allowed entries, or its like on another device.
fn pick(mut entries: Vec<Entry>, params: &OfiParams, place: Place) -> Option<Entry> {
    entries.retain(|entry| {
        params.preference(&entry.name).is_some()
            && (params.domain.is_empty() || params.domain == entry.domain)
    });
    entries.sort_by_key(|it| {
        (params.preference(&it.name), it.is_down, (it.domain == "lo") != place.is_on_one_node)
    });
    let mut devices: Vec<Entry> = Vec::new();
    for entry in entries {
        let is_new = devices.iter().all(|known| known.domain != entry.domain);
        if is_new && devices.first().is_none_or(|best| best.is_like(&entry)) {
            devices.push(entry);
        }
    }
    let folders: Vec<_> = devices.iter().map(|entry| &entry.device).collect();
    let chosen = (!folders.is_empty()).then(|| nearest::choose(&folders, place.turn))?;
    Some(devices.swap_remove(chosen))
}

/// The providers of reliable messages that also have the capabilities `extras`. `local_regions` is
/// `FI_MR_LOCAL` if they may ask us to register the buffer of each operation.
fn query(library: Functions, extras: u64, local_regions: c_int) -> Result<InfoList> {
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
            local_regions | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
        let version = NEWEST_VERSION.min((library.version)());
        match (library.getinfo)(version, ptr::null(), ptr::null(), 0, hints, &mut list.first) {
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
