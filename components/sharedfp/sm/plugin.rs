use mortise_sharedfp_sm as _;
