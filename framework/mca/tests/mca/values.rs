//! The syntax of each type.

use std::time::Duration;

use mortise_mca::Mca;
use mortise_plugin::{ByteSize, Choice, Params};

#[derive(Choice, Debug)]
enum Shape {
    Ring = 4,
    InOrderTree = 6,
}

#[derive(Params)]
#[allow(dead_code)]
struct All {
    /// An integer.
    count: i32,
    /// A size.
    #[param(default = "1k", range = "64B..=1GiB")]
    size: ByteSize,
    /// A duration.
    wait: Duration,
    /// A boolean.
    on: bool,
    /// An enum.
    shape: Shape,
    /// A list.
    names: Vec<String>,
}

/// The canonical value, or why there is none.
fn read(field: &str, text: &str) -> String {
    let name = format!("t_{field}");
    let mca = Mca::with_settings(&[(&name, text)]).unwrap();
    mca.declare::<All>("t");
    match mca.setting(&mca.parameter(&name).unwrap()) {
        Ok(setting) => setting.value.text.to_string(),
        Err(error) => error.summary().rsplit(": ").next().unwrap().to_owned(),
    }
}

#[test]
fn values_read_as_people_type_them() {
    for (field, texts, value) in [
        ("count", &["2048", " +2048 ", "0x800", "04000", "2k", "2K"][..], "2048"),
        ("count", &["-1"], "-1"),
        (
            "count",
            &["", "lots", "12abc", "1.5", "1.000", "1,000", "09", "-", "."],
            "it is not a whole number",
        ),
        ("count", &["2g", &"9".repeat(100)], "it is too large"),
        ("size", &["65536", "64k", "64 KB", "64KiB", "0.0625M"], "64KiB"),
        ("size", &["63", "-1k"], "it is too small"),
        ("size", &["0.3k", "8 kilos"], "it is not a whole number of bytes"),
        ("wait", &["1500ms", "1.5s", "1500000 us"], "1500ms"),
        ("wait", &["0", "0ms"], "0s"),
        ("wait", &["5"], "it is not a number with a unit of time"),
        ("on", &["1", "TRUE", "t", "Yes", "enabled", "7"], "true"),
        ("on", &["0", "False", "n", "off"], "false"),
        ("on", &["maybe", ""], "it is neither true nor false"),
        ("shape", &["6", "in_order_tree", "In-Order_Tree"], "in_order_tree"),
        ("shape", &["5"], "it is not one of the choices"),
        ("names", &["a,b", " a , b ,"], "a,b"),
    ] {
        for text in texts {
            assert_eq!(read(field, text), value, "{field} = {text:?}");
        }
    }
}

#[test]
fn a_bad_value_is_named_with_its_source_and_what_is_valid() {
    let error = |name, text| {
        Mca::with_settings(&[(name, text)]).unwrap().params::<All>("t").err().unwrap().to_string()
    };
    assert_eq!(
        error("t_size", "lots"),
        "\"lots\" is not a valid value for `t_size`
  asked by: --mca
  because:  it is not a whole number of bytes
  help:     give a size from 64B to 1GiB, written like 4096, 8k or 1MiB"
    );
    assert!(
        error("t_shape", "rnig")
            .ends_with("did you mean `ring`?\n            give one of ring (4), in_order_tree (6)")
    );
}

#[test]
fn the_time_of_an_option_has_a_unit_or_is_in_seconds() {
    let millis = |text| mortise_mca::parse_duration(text).map(|time| time.as_millis());
    for text in ["90", " 90.0 ", "9e1", "090", "90s", "1.5 min", "90000ms"] {
        assert_eq!(millis(text), Some(90_000), "{text}");
    }
    assert_eq!(millis("inf"), Some(100 * 365 * 86_400_000));
    assert_eq!(["", "nan", "-1", "-1s", "5 parsecs"].map(millis), [None; 5]);
}
