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
            .env("CHECKSUM_MCA_mca_base_component_path", target.join("debug"))
            .env(format!("CHECKSUM_MCA_{name}"), value)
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

#[test]
fn it_reads_its_own_variables_and_files_and_none_of_mortises() {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("checksum-home");
    for (file, text) in [
        ("mortise/mortise.toml", "sum = 'theirs'"),
        ("checksum/mortise.toml", "sum = 'theirs'"),
        ("checksum/mca-params.conf", "sum = theirs"),
        ("checksum/checksum.toml", "from_its_file = 1"),
    ] {
        let path = home.join(".config").join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let theirs = ["MORTISE_MCA_sum", "MORTISE_OPTION_sum", "OMPI_MCA_sum"];
    let output = Command::new(env!("CARGO_BIN_EXE_checksum"))
        .arg("/dev/null")
        .env_clear()
        .envs(theirs.map(|name| (name, "theirs")))
        .env("HOME", &home)
        .output()
        .unwrap();
    let warnings = String::from_utf8(output.stderr).unwrap().replace(home.to_str().unwrap(), "~");
    assert_eq!(output.stdout, b"adler32 00000001\n", "{warnings}");
    assert!(warnings.contains("`from_its_file`") && warnings.contains("checksum/checksum.toml"));
    assert!(!warnings.to_lowercase().contains("mortise"), "{warnings}");
}
