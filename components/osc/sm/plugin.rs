use mortise_osc_sm as _;
