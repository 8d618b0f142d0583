//! What a variant really ran, and whether another ran the same.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};

use mortise_mca::{Mca, Parameter};
use mortise_plugin::{ByteSize, Kind};
use mortise_runtime::account::{Account, Distance};
use serde::Serialize;

use crate::Installation;
use crate::job::{Job, Run};

#[derive(Clone, Default, Serialize)]
pub struct Usage {
    /// Zero for a program that does not use Mortise.
    pub ranks: usize,
    /// As `framework/name`.
    pub components: BTreeSet<String>,
    /// As `allreduce tuned:ring 8B to 1KiB`.
    pub algorithms: Vec<String>,
    /// The parameters that are not at their defaults, and bear on those components.
    pub parameters: BTreeMap<String, String>,
    /// Settings that had no effect, each with the reason.
    pub idle: Vec<[String; 2]>,
    /// Those of the components that were loaded from files.
    pub plugins: Vec<Plugin>,
    /// The command line of another MPI's launcher, and what that says of its version.
    pub launcher: Option<[String; 2]>,
    /// Why its result may not mean what the user thinks.
    #[serde(skip)]
    pub warning: Option<String>,
    /// A hash of all else that can make two variants differ.
    #[serde(skip)]
    identity: u64,
}

#[derive(Clone, Serialize)]
pub struct Plugin {
    /// As `framework/name`.
    pub component: String,
    pub file: String,
    /// `None` if this machine cannot read the file.
    pub sha256: Option<String>,
    /// It came from `--plugin`.
    #[serde(skip)]
    pub is_given: bool,
}

impl Usage {
    pub fn of_other_launcher(command: String, version: &str, warning: Option<String>) -> Self {
        Self { launcher: Some([command, version.into()]), warning, ..Self::default() }
    }

    pub fn of(installation: &dyn Installation, job: &Job, run: &Run) -> Self {
        let account = installation.account(&run.outcome);
        if account.ranks == 0 {
            return Self::default();
        }
        let components = components(&account);
        let idle = installation.idle_settings(&job.mca, &account);
        let plugins = plugins(job, &components);
        Self {
            ranks: account.ranks,
            algorithms: algorithms(&account),
            parameters: parameters(&job.mca, &idle),
            identity: identity(job, &account, &components, &plugins),
            launcher: None,
            warning: None,
            plugins,
            components,
            idle,
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.ranks > 0 && (&self.parameters, self.identity) == (&other.parameters, other.identity)
    }

    /// What the user gave it: another launcher, plugins and parameters.
    pub fn given(&self) -> impl Iterator<Item = String> {
        let launcher = self.launcher.iter().flatten().filter(|it| !it.is_empty()).cloned();
        let plugins = self.plugins.iter().filter(|plugin| plugin.is_given).map(|plugin| {
            let hash = plugin.sha256.as_ref().map_or("unknown", |hash| &hash[..12]);
            let unused =
                if self.components.contains(&plugin.component) { "" } else { ", not used" };
            format!("{} from {} (SHA-256 {hash}){unused}", plugin.component, plugin.file)
        });
        let parameters = self.parameters.iter().map(|(name, value)| format!("{name} = {value}"));
        launcher.chain(plugins).chain(parameters)
    }

    /// Its components and algorithms, one item each.
    pub fn items(&self) -> impl Iterator<Item = &String> {
        let others = self.components.iter().filter(|name| !name.starts_with("coll/"));
        others.chain(&self.algorithms)
    }
}

/// A btl, coll or op component is open whether or not it is used.
fn components(account: &Account) -> BTreeSet<String> {
    let mut used = account.opened.clone();
    used.retain(|name| !["btl/", "coll/", "op/"].iter().any(|own| name.starts_with(own)));
    used.extend(account.kernels.iter().map(|[.., component]| format!("op/{component}")));
    let routes = account.routes.iter().filter(|(distance, _)| **distance != Distance::Itself);
    used.extend(routes.flat_map(|(_, btls)| btls.keys()).map(|name| format!("btl/{name}")));
    used.extend(account.collectives.iter().map(|(each, _)| format!("coll/{}", each.component)));
    used
}

/// Why each was chosen makes no difference to its speed, and is left out.
fn algorithms(account: &Account) -> Vec<String> {
    let mut sizes = BTreeMap::new();
    for (each, calls) in &account.collectives {
        let key = (each.nested, &each.operation, &each.component, &each.name);
        let (least, most) = sizes.entry(key).or_insert(calls.bytes);
        (*least, *most) = (calls.bytes.0.min(*least), calls.bytes.1.max(*most));
    }
    let describe = |((nested, operation, component, name), bytes)| {
        let sizes = match bytes {
            (_, 0) => String::new(),
            (least, most) if least == most => format!(" at {}", ByteSize(most)),
            (least, most) => format!(" from {} to {}", ByteSize(least), ByteSize(most)),
        };
        format!("{operation} {component}:{name}{sizes}{}", if nested { " (a step)" } else { "" })
    };
    sizes.into_iter().map(describe).collect()
}

fn parameters(mca: &Mca, idle: &[[String; 2]]) -> BTreeMap<String, String> {
    let mut given = mca.assignments();
    given.retain(|each| idle.iter().all(|[setting, _]| *setting != each.to_string()));
    let changed = |name: &str| {
        let parameter = mca.parameter(name).filter(|parameter| !only_selects(parameter))?;
        let value = mca.setting(&parameter).ok()?.value.text;
        let is_default = value == parameter.default_value().ok()?.text;
        (!is_default).then(|| (parameter.name().to_owned(), value.to_string()))
    };
    given.iter().filter_map(|each| changed(&each.name)).collect()
}

/// Whether its only effect is on which components and algorithms run.
fn only_selects(parameter: &Parameter) -> bool {
    let name = parameter.name();
    (name == parameter.framework && parameter.spec.kind == Kind::LIST)
        || parameter.framework == "mca"
        || ["_priority", "_base_preference"].iter().any(|end| name.ends_with(end))
        || (parameter.framework == "coll" && name.ends_with("_algorithm"))
}

/// Those that ran, and those that the user gave whether they ran or not.
fn plugins(job: &Job, components: &BTreeSet<String>) -> Vec<Plugin> {
    let given: Vec<_> = job.options.plugins.iter().flat_map(fs::canonicalize).collect();
    let mut plugins = Vec::new();
    for framework in job.mca.load_all().unwrap_or_default() {
        for each in framework.components {
            let component = format!("{}/{}", framework.name, each.name);
            let Some(file) = each.file else { continue };
            let is_given = file.canonicalize().is_ok_and(|file| given.contains(&file));
            if is_given || components.contains(&component) {
                let hash = fs::read(&file).ok().map(|code| hmac_sha256::Hash::hash(&code));
                let sha256 = hash.map(|hash| hash.map(|byte| format!("{byte:02x}")).concat());
                plugins.push(Plugin {
                    component,
                    file: file.display().to_string(),
                    sha256,
                    is_given,
                });
            }
        }
    }
    plugins
}

/// The algorithms, the environment, the ranks and their placement, and the code of the plugins that ran. The
/// sizes of calls are left out, since they may vary from run to run.
fn identity(
    job: &Job,
    account: &Account,
    components: &BTreeSet<String>,
    plugins: &[Plugin],
) -> u64 {
    let mut hasher = DefaultHasher::new();
    let algorithms =
        account.collectives.iter().map(|(it, _)| [&it.operation, &it.component, &it.name]);
    (components, BTreeSet::from_iter(algorithms)).hash(&mut hasher);
    let options = &job.options;
    // The launcher hands settings on in variables of these kinds.
    let is_setting = |name: &str| name.starts_with("MORTISE_") || name.starts_with("OMPI_MCA_");
    let mut exports: BTreeMap<_, _> = options.exports.iter().cloned().collect();
    exports.retain(|name, _| !is_setting(&name.to_string_lossy()));
    let per_node = Vec::from_iter(options.apps.iter().map(|app| app.ranks_per_node));
    format!("{exports:?}{:?}", options.placement).hash(&mut hasher);
    (account.ranks, per_node, &account.libraries).hash(&mut hasher);
    let ran = plugins.iter().filter(|plugin| components.contains(&plugin.component));
    ran.for_each(|plugin| plugin.sha256.hash(&mut hasher));
    hasher.finish()
}
