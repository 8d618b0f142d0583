use mortise_osc_pt2pt as _;
