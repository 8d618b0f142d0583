use mortise_sharedfp_lockedfile as _;
