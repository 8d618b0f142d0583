//! Compares a plugin's view of a framework with the host's.

use abi_stable::abi_stability::abi_checking::check_layout_compatibility;
use mortise_plugin::raw::{FrameworkInfo, InterfaceInfo, MethodInfo};

/// The error completes a sentence that starts with the plugin's name.
pub fn check(host: &FrameworkInfo, plugin: &FrameworkInfo, program: &str) -> Result<(), String> {
    let (name, ours) = (host.name, host.version);
    if plugin.oldest_host > ours {
        let needed = plugin.oldest_host;
        return Err(format!("needs {name} interface {needed}; this {program} has {ours}"));
    }
    if plugin.version.major != ours.major {
        let theirs = plugin.version;
        let step = "rebuild it with this version of the SDK";
        return Err(format!(
            "was built for {name} interface {theirs}; this {program} has {ours}: {step}"
        ));
    }
    if host.fingerprint != 0 && host.fingerprint == plugin.fingerprint {
        return Ok(());
    }
    compare(host, plugin)
        .map_err(|fault| format!("was built for another {name} interface: {fault}"))
}

/// Every framework lists these first: the component's, the host's and the module's.
const FIXED_INTERFACES: usize = 3;

fn compare(host: &FrameworkInfo, plugin: &FrameworkInfo) -> Result<(), String> {
    let host_is_older = host.version < plugin.version;
    for (index, ours) in host.interfaces.iter().enumerate() {
        // Traits of different modules may share a name. They pair off in their order.
        let is_namesake = |other: &&InterfaceInfo| other.name == ours.name;
        let earlier = host.interfaces.iter().take(index).filter(is_namesake).count();
        // Any other interface that one side lacks is reached only through methods that it lacks.
        match plugin.interfaces.iter().filter(is_namesake).nth(earlier) {
            Some(theirs) => compare_methods(ours, theirs, host_is_older)?,
            None if index < FIXED_INTERFACES => return Err(format!("it lacks `{}`", ours.name)),
            None => {}
        }
    }
    Ok(())
}

fn compare_methods(
    ours: &InterfaceInfo,
    theirs: &InterfaceInfo,
    host_is_older: bool,
) -> Result<(), String> {
    let full = |method: &MethodInfo| format!("`{}::{}`", ours.name, method.name);
    for (our, their) in ours.methods.iter().zip(theirs.methods.iter()) {
        if our.name != their.name {
            return Err(format!("it has {} in place of {}", full(their), full(our)));
        }
        let (older, newer) = if host_is_older { (our, their) } else { (their, our) };
        if !have_one_signature(older, newer) {
            return Err(format!("the arguments or the result of {} differ", full(our)));
        }
    }
    let common = ours.methods.len().min(theirs.methods.len());
    for (methods, other_side) in [(ours.methods, "it"), (theirs.methods, "the host")] {
        if let Some(method) = methods.iter().skip(common).find(|method| method.required) {
            return Err(format!("{other_side} lacks {}", full(method)));
        }
    }
    Ok(())
}

fn have_one_signature(older: &MethodInfo, newer: &MethodInfo) -> bool {
    let mut pairs = older.signature.iter().zip(newer.signature.iter());
    older.signature.len() == newer.signature.len()
        && pairs.all(|(older, newer)| check_layout_compatibility(older, newer).is_ok())
}
