//! Lines of hostfiles and rankfiles, and Slurm's lists.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| mortise_launcher::fuzz::hosts(bytes));
