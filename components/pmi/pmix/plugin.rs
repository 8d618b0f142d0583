use mortise_pmi_pmix as _;
