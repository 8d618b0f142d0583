use mortise_btl_tcp as _;
