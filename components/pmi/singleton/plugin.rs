use mortise_pmi_singleton as _;
