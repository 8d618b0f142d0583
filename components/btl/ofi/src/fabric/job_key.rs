//! The key by which Omni-Path's providers and PSM3 keep jobs apart. They read it from the
//! environment, and without one all of a cluster's jobs share a default.

/// Each provider's variable, and whether it is written with dashes.
const VARIABLES: [(&str, &str, bool); 3] =
    [("opx", "FI_OPX_UUID", false), ("psm2", "FI_PSM2_UUID", true), ("psm3", "FI_PSM3_UUID", true)];

/// Sets those that the user has not. It comes before libfabric is loaded.
pub fn provide(job: &str) {
    let digest = mortise_auth::mac(job.as_bytes(), &[b"uuid"]);
    let hex: String = digest[..16].iter().map(|byte| format!("{byte:02x}")).collect();
    let dashed = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
    for (_, variable, has_dashes) in VARIABLES {
        if std::env::var_os(variable).is_none() {
            // SAFETY: the providers offer no other way. Another thread that reads the environment
            // just now races with this, as it does with the providers' own calls of `setenv`.
            unsafe { std::env::set_var(variable, if has_dashes { &dashed } else { &hex }) };
        }
    }
}

/// The key that `provider` uses, if it has one. Endpoints with different keys cannot talk.
pub fn of(provider: &str) -> Option<String> {
    let (_, variable, _) = VARIABLES.iter().find(|(name, ..)| *name == provider)?;
    std::env::var(variable).ok()
}
