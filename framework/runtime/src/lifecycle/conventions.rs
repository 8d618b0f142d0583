//! Open MPI's spellings, and the list of all that has parameters.

use mortise_abi::{addon, btl, coll, io, op, osc, pmi, pml, topo};
use mortise_mca::{Dialect, Mca, Parameter, Sources};
use mortise_plugin::Result;

use crate::lifecycle::show_params::ShowParams;
use crate::process::MpiParams;
use crate::progress::links::LinkParams;
use crate::progress::selection::selector::BaseParams;

/// What Mortise's variables, files and folders are named after.
pub const NAME: &str = "Mortise";

/// The names that users of Open MPI know.
pub const DIALECT: Dialect = Dialect {
    environment_prefixes: &["OMPI_MCA_"],
    file_stem: Some("mca-params"),
    listing_command: Some("mortise info --all"),
    name_prefixes: &["ompi_", "opal_"],
    parameter_aliases: &[
        ("ompi_comm_coll_preference", "coll_base_preference"),
        ("mca_base_envar_file_prefix", "mca_base_tune_files"),
        ("mca_param_files", "mca_base_param_files"),
        ("opal_common_ucx_devices", "pml_ucx_devices"),
        ("opal_common_ucx_tls", "pml_ucx_tls"),
        ("pml_ucx_verbose", "pml_base_verbose"),
    ],
    ignored_parameters: LAUNCHER_PARAMETERS,
    satisfied_settings: SATISFIED_SETTINGS,
    translations: &[("smsc", single_copy), ("btl_sm_single_copy_mechanism", single_copy)],
    ineffective_parameters: INEFFECTIVE_PARAMETERS,
    priority_synonyms: &[("btl", "exclusivity")],
    component_aliases: &[("btl", "vader", "sm")],
    absent_components: &[
        ("btl", &["ofi", "openib", "portals4", "smcuda", "uct", "ugni", "usnic"]),
        ("pml", &["bfo", "cm", "monitoring", "ubcl", "v", "yalla"]),
        ("coll", &["accelerator", "acoll", "adapt", "cuda", "fca", "ftagree", "hcoll", "ml"]),
        ("coll", &["monitoring", "portals4", "sync", "ucc", "xhc"]),
        ("osc", &["monitoring", "portals4", "ubcl", "ucx"]),
        ("io", &["romio314", "romio321", "romio341"]),
        ("fs", &["gpfs", "ime", "lustre", "pvfs2"]),
        ("fbtl", &["ime", "pvfs2"]),
        ("fcoll", &["dynamic", "dynamic_gen2", "two_phase"]),
        ("sharedfp", &["individual"]),
        ("topo", &["treematch"]),
    ],
    counterparts: &[
        ("btl", &["openib", "portals4", "uct", "ugni", "usnic"], &["ofi", "tcp"]),
        ("btl", &["smcuda"], &["sm"]),
        ("pml", &["bfo", "cm", "ubcl", "yalla"], &["ob1"]),
        ("coll", &["acoll", "adapt", "fca", "hcoll", "ml", "portals4", "ucc"], &["han", "tuned"]),
        ("coll", &["xhc"], &["sm"]),
        ("osc", &["portals4", "ubcl", "ucx"], &["pt2pt", "rdma", "sm"]),
        ("io", &["romio314", "romio321", "romio341"], &["ompio"]),
        ("fs", &["gpfs", "ime", "lustre", "pvfs2"], &["ufs"]),
        ("fbtl", &["ime", "pvfs2"], &["posix"]),
        ("fcoll", &["dynamic", "dynamic_gen2", "two_phase"], &["vulcan"]),
        ("sharedfp", &["individual"], &["lockedfile", "sm"]),
        ("topo", &["treematch"], &["bisect"]),
    ],
    merged_components: &[("coll", &["libnbc"]), ("op", &["aarch64", "avx"]), ("topo", &["basic"])],
    essential_components: &[("btl", &["self"]), ("op", &["cpu"])],
    optional_frameworks: &["addon"],
};

/// The same for `mpirun`, which answers for the parameters of Open MPI's launcher.
pub const LAUNCHER_DIALECT: Dialect = Dialect {
    environment_prefixes: &["PRTE_MCA_", "OMPI_MCA_"],
    ignored_parameters: &[],
    ..DIALECT
};

/// The parameters of Open MPI's launchers, ORTE and PRRTE. A rank leaves them to what started it.
#[rustfmt::skip]
const LAUNCHER_PARAMETERS: &[&str] = &[
    "orte_*", "prte*", "pmix*", "plm*", "ras*", "rmaps*", "routed*", "rml*", "oob*", "ess*", "hwloc*",
    "state*", "odls*", "iof*", "errmgr*", "filem*", "grpcomm*", "regx*", "rtc*", "schizo*", "gds*",
    "psec*", "ptl*", "mca_base_env_list*", "mapby", "map_by", "rankby", "rank_by", "bindto",
    "bind_to", "display", "rtos", "runtime_options",
];

/// In these tables, a parameter that Mortise declares is not affected.
#[rustfmt::skip]
const SATISFIED_SETTINGS: &[&str] = &[
    // What Open MPI's launcher tells its ranks.
    "num_procs=*", "initial_wdir=*", "cpu_type=*",
    // Hosts keep the names that they were given, each is asked for its hardware, and ssh is the default.
    "orte_keep_fqdn_hostnames=true", "prte_keep_fqdn_hostnames=true", "prte_do_not_resolve=true",
    "orte_hetero_nodes=*", "prte_hetero_nodes=*", "orte_hetero_apps=*", "orte_assume_same_shell=*",
    "prte_assume_same_shell=*", "plm_rsh_assume_same_shell=*", "plm_ssh_assume_same_shell=*",
    "plm_rsh_pass_environ_mca_params=true", "plm_ssh_pass_environ_mca_params=true",
    "plm_rsh_disable_llspawn=true", "plm_ssh_disable_llspawn=true", "routed=radix",
    "orte_base_help_aggregate=true", "orte_allow_run_as_root=true", "orte_no_session_dirs=true",
    "prte_no_session_dirs=true", "prte_silence_shared_fs=true", "orte_execute_quiet=true",
    "prte_execute_quiet=true", "schizo_proxy=ompi", "schizo_ompi_warn_deprecations=off",
    "hwloc_base_mem_alloc_policy=off", "hwloc_default_mem_alloc_policy=off", "*_base_verbose=off",
    "oob=off", "oob=tcp", "ess=off", "pmix=off", "gds=off", "gds=hash", "psec=off", "psec=native",
    // Frameworks, hardware and warnings that Mortise does not have, turned off.
    "accelerator=off", "accelerator=null", "memory=off", "mpool=off", "mtl=off", "patcher=off",
    "rcache=off", "cuda_support=off", "mpi_cuda_support=off", "warn_on_missing_libcuda=off",
    "mpi_warn_on_fork=off", "mpi_leave_pinned*=off", "btl_base_warn_component_unused=off",
    "pml_base_check_pml=*",
    // The kernel's copy is the only single copy, and is used where it is faster.
    "smsc=off", "smsc=cma", "btl_sm_single_copy_mechanism=cma",
    // Writes are never sieved.
    "fbtl_posix_write_datasieving=off",
    // Naming an algorithm or a rule file is enough.
    "coll_tuned_use_dynamic_rules=*",
];

/// Sites turn the kernel's copy off where it is forbidden, or kills the process.
fn single_copy(mechanisms: &str) -> &'static [(&'static str, &'static str)] {
    let names_cma = mechanisms.trim_start_matches('^').split(',').any(|name| name.trim() == "cma");
    match mechanisms.is_empty() || names_cma != mechanisms.starts_with('^') {
        true => &[],
        false => &[("btl_sm_single_copy", "none"), ("coll_sm_single_copy", "never")],
    }
}

#[rustfmt::skip]
const INEFFECTIVE_PARAMETERS: &[(&[&str], &str)] = &[
    (&["oob_tcp_*", "prte_if_*"], "the launcher needs no choice of network; `btl_tcp_if_include` makes the ranks'"),
    (&["*_tmpdir_base", "orte_top_session_dir"], "set TMPDIR; a job has no session directory"),
    (&["hwloc_base_bind_to_*", "hwloc_bind_to_*"], "use `--bind-to`"),
    (&["rmaps_base_by*", "rmaps_base_n_persocket", "rmaps_ppr_*"], "use `--map-by`"),
    (&["*_topo_file", "ras_simulator_*"], "use `--synthetic-topology` and `--virtual-nodes`"),
    (&["*_mem_alloc_policy", "*_mem_bind_failure_action"], "start the program through `numactl`"),
    (&["*_num_concurrent"], "`routed_radix` limits how many hosts each daemon logs in to"),
    (&["orte_xterm", "orte_xml_file", "*_map_stddiag_to_*"], "use `--output`"),
    (LAUNCHER_PARAMETERS, "remove it; `mortise info --all` lists what Mortise's launcher reads"),
    (&["smsc*", "btl_sm_single_copy_mechanism"], "use `btl_sm_single_copy`"),
    (&["mpi_initial_errhandler"], "use `--initial-errhandler`"),
    (&["mtl*"], "btl/ofi reaches such networks; see `mortise info --param btl ofi`"),
    (&["accelerator*", "*cuda_support", "warn_on_missing_libcuda"], "copy data from the GPU before sending it"),
    (&["btl_sm_segment_size", "btl_sm_backing_directory"], "remove it: shared memory has no file, and grows as needed"),
    (&["fbtl_posix_write_datasieving"], "remove it: writes are never sieved"),
    (
        &["common_*", "memory*", "mpool*", "patcher*", "rcache*", "mpi_warn_on_fork", "mpi_leave_pinned*",
          "btl_base_warn_component_unused", "btl_sm_rndv_eager_limit", "btl_self_rndv_eager_limit"],
        "remove it",
    ),
];

/// Declares every framework, and the runtime's own parameters. It opens no plugin. What is missing
/// here is missing from `mortise info`, and the launcher warns of it as unknown.
pub fn declare_all(mca: &Mca) {
    mca.declare_framework::<pmi::Framework>();
    mca.declare_framework::<btl::Framework>();
    mca.declare_framework::<pml::Framework>();
    mca.declare_framework::<coll::Framework>();
    mca.declare_framework::<op::Framework>();
    mca.declare_framework::<osc::Framework>();
    mca.declare_framework::<io::Framework>();
    mca.declare_framework::<io::fs::Framework>();
    mca.declare_framework::<io::fbtl::Framework>();
    mca.declare_framework::<io::fcoll::Framework>();
    mca.declare_framework::<io::sharedfp::Framework>();
    mca.declare_framework::<topo::Framework>();
    mca.declare_framework::<addon::Framework>();
    mca.declare::<LinkParams>("btl_base");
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
    Mca::new(&Sources::of_process(NAME, prefix), DIALECT)
}

/// Only these settings, as if from `--mca`, and the components that are linked in.
pub fn mca_with(settings: &[(&str, &str)]) -> Result<Mca> {
    let mut sources = Sources::new(NAME);
    settings.iter().try_for_each(|(name, value)| sources.mca(name, value))?;
    Mca::new(&sources, DIALECT)
}
