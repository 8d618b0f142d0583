//! Whether this machine has a network for which UCX should be the default.

#![forbid(unsafe_code)]

use std::fs;
use std::path::{Path, PathBuf};

use mortise_sdk::{Error, Result};

use crate::params::UcxParams;

/// In a list, it turns the test off.
const ANY: &str = "any";

const HELP: &str = "`--mca pml ucx` uses UCX all the same";

/// It reads sysfs alone, since loading and starting UCX takes tens of milliseconds.
pub fn require_device(params: &UcxParams) -> Result<()> {
    let wanted = &params.devices;
    if is_listed(wanted, ANY) || has_device(Path::new("/sys/class/infiniband"), wanted) {
        return Ok(());
    }
    let wanted = wanted.join(",");
    Err(Error::declined(format!("this machine has no active RDMA device ({wanted})")).help(HELP))
}

/// UCX may have been built without verbs, or kept from them by `UCX_TLS`.
pub fn require_transport(params: &UcxParams, offered: &[String]) -> Result<()> {
    let wanted = &params.tls;
    if is_listed(wanted, ANY) || offered.iter().any(|name| is_listed(wanted, name)) {
        return Ok(());
    }
    let (offered, wanted) = (offered.join(","), wanted.join(","));
    Err(Error::declined(format!("UCX has {offered}, and none of {wanted}")).help(HELP))
}

fn has_device(class: &Path, wanted: &[String]) -> bool {
    entries(class).any(|device| {
        let driver = fs::read_link(device.join("device/driver")).unwrap_or_default();
        let mut names = [&device, &driver].into_iter().filter_map(|it| it.file_name()?.to_str());
        names.any(|name| is_listed(wanted, name)) && entries(&device.join("ports")).any(is_active)
    })
}

fn is_active(port: PathBuf) -> bool {
    fs::read_to_string(port.join("state")).is_ok_and(|state| state.trim_end().ends_with("ACTIVE"))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_listed(list: &[String], name: &str) -> bool {
    list.iter().map(|pattern| pattern.trim()).any(|pattern| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == pattern,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(name: &str, driver: Option<&str>, states: &[&str]) -> bool {
        let class = tempfile::tempdir().unwrap();
        let device = class.path().join(name);
        for (port, state) in states.iter().enumerate() {
            let port = device.join(format!("ports/{port}"));
            fs::create_dir_all(&port).unwrap();
            fs::write(port.join("state"), format!("{state}\n")).unwrap();
        }
        if let Some(driver) = driver {
            fs::create_dir(device.join("device")).unwrap();
            let target = format!("../../bus/pci/drivers/{driver}");
            std::os::unix::fs::symlink(target, device.join("device/driver")).unwrap();
        }
        has_device(class.path(), &["mlx*".into()])
    }

    #[test]
    fn a_device_counts_by_its_name_or_driver_if_a_port_is_active() {
        assert!(counts("mlx5_0", None, &["1: DOWN", "4: ACTIVE"]));
        assert!(counts("ibp59s0", Some("mlx5_core"), &["4: ACTIVE"]));
        assert!(!counts("mlx5_0", Some("mlx5_core"), &["1: DOWN", "2: INIT"]));
        assert!(!counts("rxe0", None, &["4: ACTIVE"]));
        assert!(!counts("hfi1_0", Some("hfi1"), &["4: ACTIVE"]));
        assert!(!has_device(Path::new("/no/such/class"), &["*".into()]));
    }
}
