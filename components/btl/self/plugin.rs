use mortise_btl_self as _;
