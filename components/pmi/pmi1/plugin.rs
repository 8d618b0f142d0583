use mortise_pmi_pmi1 as _;
