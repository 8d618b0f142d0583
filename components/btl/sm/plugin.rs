use mortise_btl_sm as _;
