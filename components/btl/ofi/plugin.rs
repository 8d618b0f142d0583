use mortise_btl_ofi as _;
