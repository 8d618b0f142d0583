//! Files as people save them.

use crate::host::Site;

/// The assignments of a file as `line:name=value`, or its error's first two lines.
fn read(name: &str, content: impl AsRef<[u8]>) -> String {
    let mut site = Site::new();
    let file = site.write(name, content);
    if let Err(error) = site.sources.tune(&file) {
        return site.tidy(error.summary());
    }
    let all = site.mca().unwrap().assignments();
    let shown = all.iter().map(|a| format!("{}:{}={}", a.origin.line.unwrap(), a.name, a.text));
    shown.collect::<Vec<_>>().join(" | ")
}

#[test]
fn untidy_lines_read_like_clean_ones() {
    for text in [
        "a = x y\nb = 2\n",
        "\u{feff}a = x y\r\nb = 2\r\n",
        "a=x y\rb=2",
        "\ta\t=\tx y\t\n  b = 2  \n\n\n",
        "a = \"x y\" # why\nb = '2' // because",
        "a = “x y”\nb = 2 # two",
        "/* first */ a = x y\nb = 2 /* two */\n/* and\nno = more */\n# c = 3\n// d = 4",
        "--mca a 'x y'\n-mca b 2 # two",
        "--mca a x y -x B\n--gmca\tb \"2\"",
    ] {
        assert_eq!(read("f.conf", text), "1:a=x y | 2:b=2", "{text:?}");
    }
    assert_eq!(read("f.conf", b"# caf\xe9\nurl = a#b//c\nempty ="), "2:url=a#b//c | 3:empty=");
    assert_eq!(read("f.conf", "--mca a -1 --mca b ^c"), "1:a=-1 | 1:b=^c");
}

#[test]
fn toml_tables_and_lists_become_names_and_words() {
    let text = "\u{feff}z = ['a', 'b'] # two\r\n\r\n[x.y]\r\nsize = 0x1_0\r\non = true\r\n";
    assert_eq!(read("f.toml", text), "1:z=a,b | 4:x_y_size=16 | 5:x_y_on=true");
}

#[test]
fn a_file_may_give_its_version_and_a_later_one_is_refused() {
    for name in ["f.toml", "f.conf"] {
        assert_eq!(read(name, "version = 1\na = 2"), "2:a=2");
        let cause = "its format has version 2, and this Mortise reads 1";
        let refusal = format!("cannot read settings from {name}, line 1: {cause}");
        assert_eq!(read(name, "version = 2\na = 2"), refusal);
    }
}

#[test]
fn a_fault_is_named_with_its_line() {
    for (name, text, fault) in [
        ("f.conf", "a = 1\nb 2", "line 2: the line has no `=`"),
        ("f.conf", "\n\na = \"x", "line 3: a quote is not closed"),
        ("f.conf", "a = 'x' y", "line 1: text follows the closing quote"),
        ("f.conf", "a b = 1", "line 1: \"a b\" is not a parameter's name"),
        ("f.conf", "a = 1\n/* b = 2\n", "line 2: this comment has no `*/`"),
        ("f.conf", "--mca a", "line 1: `--mca` lacks an argument"),
        ("f.conf", "-n 4", "line 1: `-n` is neither `--mca` nor `-x`"),
        ("f.toml", "a = 1\nb = [[1]]", "line 2: the list `b` holds a list or a table"),
        ("f.toml", "a = 1\na = 2", "line 2: duplicate key"),
        ("f.toml", "a = 1\nb = 64 KB", "line 2: "),
    ] {
        let (read, expected) =
            (read(name, text), format!("cannot read settings from {name}, {fault}"));
        assert!(read.starts_with(&expected), "{read}");
    }
}

#[test]
fn a_value_that_is_not_utf8_is_refused_with_its_line() {
    for (name, place) in [("f.conf", ", line 2: the line"), ("f.toml", ": line 2")] {
        assert_eq!(
            read(name, b"a = 1\r\nb = 'caf\xe9'"),
            format!("cannot read settings from {name}{place} is not UTF-8 text; save it as UTF-8")
        );
    }
}

#[test]
fn huge_deep_and_binary_files_are_refused() {
    let refusal = |cause| format!("cannot read settings from f.toml{cause}");
    assert_eq!(read("f.toml", vec![b'#'; (16 << 20) + 1]), refusal(": it is larger than 16 MiB"));
    assert_eq!(
        read("f.toml", b"\xff\xfea\0=\x001\0"),
        refusal(": it is not UTF-8 text; save it as UTF-8")
    );
    let too_deep = refusal(", line 1: it is nested more than 64 deep");
    assert_eq!(read("f.toml", format!("{}b = 1", "a.".repeat(65))), too_deep);
    assert_eq!(read("f.toml", format!("a = {}", "[".repeat(100_000))), too_deep);
    assert_eq!(read("f.toml", format!("a = {}", "{a = ".repeat(100_000))), too_deep);
    assert!(read("f.toml", format!("{}b = 1", "a.".repeat(100_000))).ends_with("64 deep"));
}
