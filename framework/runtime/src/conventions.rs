//! Open MPI's spellings of what Mortise has, and its names for what Mortise lacks.

use mortise_mca::{Dialect, Mca, Sources};
use mortise_plugin::Result;

/// What every MPI program's [`Mca`](mortise_mca::Mca) is made with.
pub const DIALECT: Dialect = Dialect {
    environment_prefix: Some("OMPI_MCA_"),
    name_prefixes: &["ompi_", "opal_"],
    parameter_aliases: &[],
    ignored_parameters: &["num_procs", "initial_wdir", "cpu_type"],
    priority_synonyms: &[("btl", "exclusivity")],
    component_aliases: &[("btl", "vader", "sm")],
    absent_components: &[
        ("btl", &["openib", "portals4", "smcuda", "uct", "ugni", "usnic"]),
        ("coll", &["accelerator", "adapt", "cuda", "ftagree", "hcoll", "sync", "ucc", "xhc"]),
        ("pml", &["cm", "ucx", "v", "yalla"]),
    ],
    merged_components: &[("coll", &["libnbc"])],
    essential_components: &[("btl", &["self"])],
};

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
