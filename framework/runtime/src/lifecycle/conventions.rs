//! Open MPI's spellings, and the list of all that has parameters.

use mortise_abi::{addon, btl, coll, io, osc, pmi, pml};
use mortise_mca::{Dialect, Mca, Parameter, Sources};
use mortise_plugin::Result;

use crate::lifecycle::show_params::ShowParams;
use crate::process::MpiParams;
use crate::progress::selection::selector::BaseParams;

/// The names that users of Open MPI know.
pub const DIALECT: Dialect = Dialect {
    environment_prefix: Some("OMPI_MCA_"),
    name_prefixes: &["ompi_", "opal_"],
    parameter_aliases: &[
        ("ompi_comm_coll_preference", "coll_base_preference"),
        ("mca_base_envar_file_prefix", "mca_base_tune_files"),
        ("mca_param_files", "mca_base_param_files"),
    ],
    ignored_parameters: IGNORED_PARAMETERS,
    priority_synonyms: &[("btl", "exclusivity")],
    component_aliases: &[("btl", "vader", "sm")],
    absent_components: &[
        ("btl", &["ofi", "openib", "portals4", "smcuda", "uct", "ugni", "usnic"]),
        ("pml", &["bfo", "cm", "monitoring", "ubcl", "ucx", "v", "yalla"]),
        ("coll", &["accelerator", "acoll", "adapt", "cuda", "fca", "ftagree", "hcoll", "ml"]),
        ("coll", &["monitoring", "portals4", "sync", "ucc", "xhc"]),
        ("osc", &["monitoring", "portals4", "ubcl", "ucx"]),
        ("io", &["romio314", "romio321", "romio341"]),
        ("fs", &["gpfs", "ime", "lustre", "pvfs2"]),
        ("fbtl", &["ime", "pvfs2"]),
        ("fcoll", &["dynamic", "dynamic_gen2", "two_phase"]),
    ],
    merged_components: &[("coll", &["libnbc"])],
    essential_components: &[("btl", &["self"])],
    optional_frameworks: &["addon"],
};

/// What scripts commonly set for Open MPI. A parameter that Mortise declares is not affected.
#[rustfmt::skip]
const IGNORED_PARAMETERS: &[&str] = &[
    // Its launcher, and what that tells its ranks.
    "orte_*", "prte_*", "pmix*", "plm*", "ras*", "rmaps*", "routed*", "oob*", "ess*", "hwloc*",
    "state_*", "gds*", "psec*", "schizo*", "mca_base_env_list*",
    "num_procs", "initial_wdir", "cpu_type",
    // Frameworks that Mortise does not have.
    "accelerator*", "common_*", "memory*", "mpool*", "mtl*", "patcher*", "rcache*", "smsc*",
    // Switches for hardware and for warnings that Mortise does not have.
    "cuda_support", "mpi_cuda_support", "warn_on_missing_libcuda", "mpi_warn_on_fork",
    "mpi_leave_pinned*", "btl_base_warn_component_unused", "btl_sm_single_copy_mechanism",
    "btl_sm_segment_size", "btl_sm_backing_directory", "btl_sm_rndv_eager_limit",
    "btl_self_rndv_eager_limit", "pml_base_check_pml",
    // Writes are never sieved.
    "fbtl_posix_write_datasieving",
    // Naming an algorithm or a rule file is enough.
    "coll_tuned_use_dynamic_rules",
];

/// Declares every framework, and the runtime's own parameters. It opens no plugin. What is missing
/// here is missing from `mortise info`, and the launcher warns of it as unknown.
pub fn declare_all(mca: &Mca) {
    mca.declare_framework::<pmi::Framework>();
    mca.declare_framework::<btl::Framework>();
    mca.declare_framework::<pml::Framework>();
    mca.declare_framework::<coll::Framework>();
    mca.declare_framework::<osc::Framework>();
    mca.declare_framework::<io::Framework>();
    mca.declare_framework::<io::fs::Framework>();
    mca.declare_framework::<io::fbtl::Framework>();
    mca.declare_framework::<io::fcoll::Framework>();
    mca.declare_framework::<io::sharedfp::Framework>();
    mca.declare_framework::<addon::Framework>();
    mca.declare::<BaseParams>("coll_base");
    mca.declare::<MpiParams>("mpi");
    mca.declare::<ShowParams>("mpi");
}

/// Whether a change to `parameter` comes too late once the runtime has started.
pub fn is_read_at_start(parameter: &Parameter) -> bool {
    ["addon", "mpi", "pmi", "btl", "pml"].contains(&parameter.framework.as_str())
}

/// This process's settings and components, in the installation at `prefix`.
pub fn mca_for_process(prefix: Option<&std::path::Path>) -> Result<Mca> {
    Mca::new(&Sources::of_process(prefix), DIALECT)
}

/// Only these settings, as if from `--mca`, and the components that are linked in.
pub fn mca_with(settings: &[(&str, &str)]) -> Result<Mca> {
    let mut sources = Sources::default();
    settings.iter().try_for_each(|(name, value)| sources.mca(name, value))?;
    Mca::new(&sources, DIALECT)
}
