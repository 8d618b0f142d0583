use mortise_fs_ufs as _;
