//! Links the components that ship with Mortise into a program that has no installed tree: write
//! `use mortise_builtin as _;`. A plugin of the same name still beats each of them.
//!
//! This is the only crate of the core that names components.

#![forbid(unsafe_code)]

use mortise_btl_ofi as _;
use mortise_btl_self as _;
use mortise_btl_sm as _;
use mortise_btl_tcp as _;
use mortise_coll_basic as _;
use mortise_coll_han as _;
use mortise_coll_inter as _;
use mortise_coll_self as _;
use mortise_coll_sm as _;
use mortise_coll_tuned as _;
use mortise_fbtl_posix as _;
use mortise_fcoll_individual as _;
use mortise_fcoll_vulcan as _;
use mortise_fs_ufs as _;
use mortise_io_ompio as _;
use mortise_network_dragonfly as _;
use mortise_network_fat_tree as _;
use mortise_network_torus as _;
use mortise_op_cpu as _;
use mortise_osc_pt2pt as _;
use mortise_osc_rdma as _;
use mortise_osc_sm as _;
use mortise_pmi_pmi1 as _;
use mortise_pmi_pmix as _;
use mortise_pmi_singleton as _;
use mortise_pml_ob1 as _;
use mortise_pml_ucx as _;
use mortise_sharedfp_lockedfile as _;
use mortise_sharedfp_sm as _;
use mortise_topo_bisect as _;
