//! Runs the program with its plugin.

use std::path::Path;
use std::process::Command;

#[test]
fn the_plugin_is_loaded_and_chosen_by_priority() {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "-p", "checksum-crc32", "--target-dir"]).arg(target);
    assert!(cargo.status().unwrap().success());
    let digits = Path::new(env!("CARGO_TARGET_TMPDIR")).join("digits");
    std::fs::write(&digits, "123456789").unwrap();

    let run = |name: &str, value: &str| {
        let output = Command::new(env!("CARGO_BIN_EXE_checksum"))
            .arg(&digits)
            .env_clear()
            .env("MORTISE_MCA_mca_base_component_path", target.join("debug"))
            .env(format!("MORTISE_MCA_{name}"), value)
            .output()
            .unwrap();
        let printed = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
        let lines = printed.lines().map(|line| line.split_once("] ").map_or(line, |parts| parts.1));
        lines.map(String::from).collect::<Vec<_>>()
    };
    let (crc, adler) = ("crc32 cbf43926", "adler32 091e01de");
    assert_eq!(run("sum", ""), [crc]);
    assert_eq!(run("sum_adler32_priority", "30"), [adler]);
    assert_eq!(run("sum_crc32_max_size", "8"), [adler]);
    assert_eq!(
        run("sum_base_verbose", "component"),
        [
            &format!("sum: found crc32 in {}", target.join("debug/libmca_sum_crc32.so").display()),
            "sum: found adler32, which is linked in",
            "sum: crc32 (priority 20) eligible",
            "sum: adler32 (priority 10) eligible",
            "sum/crc32: using the polynomial 0xedb88320",
            "sum: crc32 (priority 20) chosen",
            crc
        ]
    );
}
