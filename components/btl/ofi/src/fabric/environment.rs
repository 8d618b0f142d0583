//! The settings that libfabric takes only from the environment.

/// The providers that keep jobs apart by a key, without which all share a default. Each has its
/// variable, and whether that is written with dashes.
const VARIABLES: [(&str, &str, bool); 3] =
    [("opx", "FI_OPX_UUID", false), ("psm2", "FI_PSM2_UUID", true), ("psm3", "FI_PSM3_UUID", true)];

/// `verbs;ofi_rxm` gives its completion queue 256 entries for each of `FI_UNIVERSE_SIZE` peers, and a
/// connection keeps 128. With none left it cannot send. These are libfabric's default, and what the
/// 4 Mi entries of a ConnectX hold.
const UNIVERSE: (usize, usize) = (1024, 16_000);

/// Sets those that the user has not. It comes before libfabric is loaded.
pub fn provide(job: &str, ranks: usize) {
    if ranks > UNIVERSE.0 {
        set_default("FI_UNIVERSE_SIZE", &ranks.min(UNIVERSE.1).to_string());
    }
    let digest = mortise_auth::mac(job.as_bytes(), &[b"uuid"]);
    let hex: String = digest[..16].iter().map(|byte| format!("{byte:02x}")).collect();
    let dashed = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
    for (_, variable, has_dashes) in VARIABLES {
        set_default(variable, if has_dashes { &dashed } else { &hex });
    }
    // Both libraries patch `munmap` to keep their caches of registrations right, and the later patch
    // replaces the earlier. UCX would then move data through pages that the program has given back.
    if has_ucx() {
        set_default("FI_MR_CACHE_MONITOR", "disabled");
    }
}

fn has_ucx() -> bool {
    // SAFETY: the name is a C string, and no library is loaded.
    !unsafe { libc::dlopen(c"libucm.so.0".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_null()
}

fn set_default(variable: &str, value: &str) {
    if std::env::var_os(variable).is_none() {
        // SAFETY: libfabric offers no other way. Another thread that reads the environment just now
        // races with this, as it does with the providers' own calls of `setenv`.
        unsafe { std::env::set_var(variable, value) };
    }
}

/// The key that `provider` uses, if it has one. Endpoints with different keys cannot talk.
pub fn job_key(provider: &str) -> Option<String> {
    let (_, variable, _) = VARIABLES.iter().find(|(name, ..)| *name == provider)?;
    std::env::var(variable).ok()
}
