use mortise_pml_ucx as _;
