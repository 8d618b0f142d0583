//! The three formats, and what is said about bad files.

use mortise_abi::coll::{CallShape, Form, Level, Operation, TeamShape, Tuning};
use mortise_rules::{Rule, Rules};

fn parse(text: &str) -> Rules {
    Rules::parse(text, "f", Some("tuned")).unwrap()
}

fn team(size: u32, nodes: u32) -> TeamShape {
    TeamShape { size, remote_size: 0, nodes, level: Level::GLOBAL, shares_memory: false }
}

fn call(operation: Operation, bytes: usize) -> CallShape {
    CallShape { bytes, item: 8, operation, form: Form::Blocking, commutative: true, ordered: true }
}

/// The matching rules, as `component:algorithm` words.
fn chosen(rules: &Rules, team: TeamShape, operation: Operation, bytes: usize) -> String {
    let name = |rule: &Rule| format!("{}:{}", rule.component.as_deref().unwrap(), rule.algorithm);
    rules.matching(&team, &call(operation, bytes)).map(name).collect::<Vec<_>>().join(" ")
}

const NATIVE: &str = r#"version = 1
allreduce = [
    { bytes = "..4 KiB", use = "Ring" },  # small
    { ranks = "4..=8", nodes = 2, use = "han:*" },
    { level = "inter_node", use = 3 },
]

[[alltoall]]
bytes_per_rank = "1k.."
use = "mine:fast"
segment = "64KiB"
max_requests = 8
"#;

const CLASSIC: &str = "rule-file-version-2
2        # collectives
7 2      # bcast
4 2
0      6 0 0
0x1000 3 2 1024 010
16 2
0  0 0 0
64 7 0 0
1 1 1 2  # allgatherv
0   2 0 0
100 3 0 0
";

const JSON: &str = r#"{"rule_file_version": 3, "module": "tuned", "collectives": {"bcast": [
  {"comm_rank_distribution": "one-per-node", "rules": [{"msg_size_min": 10, "alg": 1}]},
  {"comm_size_min": 2, "comm_size_max": "inf", "rules": [
    {"msg_size_max": 0, "alg": 0},
    {"msg_size_max": 4095, "alg": "binomial"},
    {"alg": 3, "seg_size": 1024},
  ]}]}}
"#;

#[test]
fn our_rules_match_by_size_ranks_nodes_and_level() {
    let rules = parse(NATIVE);
    let allreduce = |team, bytes| chosen(&rules, team, Operation::ALLREDUCE, bytes);
    assert_eq!(allreduce(team(8, 2), 4095), "tuned:ring han:*");
    assert_eq!(allreduce(team(8, 2), 4096), "han:*");
    assert_eq!(allreduce(team(9, 2), 4096), "");
    assert_eq!(allreduce(team(8, 3), 4096), "");
    assert_eq!(allreduce(TeamShape { level: Level::INTER_NODE, ..team(3, 3) }, 4096), "tuned:3");
    assert_eq!(chosen(&rules, team(4, 1), Operation::ALLTOALL, 4095), "");
    assert_eq!(chosen(&rules, team(4, 1), Operation::ALLTOALL, 4096), "mine:fast");
    let last = rules.iter().last().unwrap();
    assert_eq!(last.origin, "f, line 8");
    assert_eq!(last.tuning, Tuning { segment: 65536, max_requests: 8, ..Tuning::default() });
}

#[test]
fn a_classic_file_takes_the_last_block_and_rule_that_start_low_enough() {
    let rules = parse(CLASSIC);
    let bcast = |ranks, bytes| chosen(&rules, team(ranks, 1), Operation::BCAST, bytes);
    assert_eq!([bcast(2, 4095), bcast(15, 4096)], ["tuned:6", "tuned:3"]);
    assert_eq!([bcast(16, 63), bcast(999, 64)], ["", "tuned:7"]);
    let allgatherv = |bytes| chosen(&rules, team(4, 1), Operation::ALLGATHERV, bytes);
    assert_eq!([allgatherv(399), allgatherv(400)], ["tuned:2", "tuned:3"]);
    let pipeline = rules.matching(&team(4, 1), &call(Operation::BCAST, 4096)).next().unwrap();
    assert_eq!(pipeline.origin, "f, line 6");
    assert_eq!(pipeline.tuning, Tuning { segment: 1024, fanout: 2, radix: 0, max_requests: 8 });
}

#[test]
fn open_mpi_measures_a_scan_by_its_type() {
    let rules = parse("1 14 1 1 2 0 1 0 0 64 2 0 0");
    assert_eq!(chosen(&rules, team(7, 1), Operation::SCAN, 1 << 20), "tuned:1");
    assert_eq!(chosen(&rules, team(8, 1), Operation::SCAN, 8), "tuned:2");
}

#[test]
fn a_json_file_fixes_one_block_for_each_communicator() {
    let rules = parse(JSON);
    let bcast = |team, bytes| chosen(&rules, team, Operation::BCAST, bytes);
    assert_eq!([bcast(team(4, 4), 10), bcast(team(4, 4), 9)], ["tuned:1", ""]);
    assert_eq!(bcast(team(4, 2), 0), "");
    assert_eq!(bcast(team(4, 2), 4095), "tuned:binomial tuned:3");
    assert_eq!(bcast(team(4, 2), 4096), "tuned:3");
}

#[test]
fn a_file_from_windows_reads_like_a_clean_one() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let meaning = |rules: Rules| -> Vec<Rule> {
        rules.iter().map(|rule| Rule { origin: String::new(), ..rule.clone() }).collect()
    };
    for text in [NATIVE, CLASSIC, JSON] {
        std::fs::write(&file, format!("\u{feff}\r\n{}", text.replace('\n', "\t\r\n"))).unwrap();
        assert_eq!(meaning(Rules::load(file.path(), Some("tuned")).unwrap()), meaning(parse(text)));
    }
}

#[test]
fn a_bad_file_gives_its_line_and_the_cause() {
    let deep_json = format!("{{\n\"a\": {}", "[".repeat(100_000));
    let deep_toml = format!("version = 1\nbcast = {}", "[".repeat(100_000));
    let cases = [
        (NATIVE.replace("allreduce", "alreduce"), 2, "did you mean `allreduce`?"),
        (NATIVE.replace("nodes", "node"), 4, "did you mean `nodes`?"),
        (NATIVE.replace("4..=8", "8..4"), 4, "not a range with anything in it"),
        (NATIVE.replace("64KiB", "big"), 11, "`segment` is `big`"),
        (NATIVE.replace(", use = 3", ""), 5, "the rule has no `use`"),
        (NATIVE.replace("version = 1", "version = 2"), 1, "has version 2"),
        (NATIVE.replace("version = 1", ""), 1, "put `version = 1`"),
        (CLASSIC.replace("7 2 ", "22 2 "), 3, "22 is no collective's id"),
        (CLASSIC.replace("0  0", "1  0"), 8, "first message size must be 0"),
        (CLASSIC.replace("64 7", "64k 7"), 9, "`64k` cannot be a message size"),
        (CLASSIC.replace("64 7", "64 -7"), 9, "`-7` cannot be an algorithm's number"),
        (CLASSIC.replace("100 3 0 0", "100 3"), 12, "it ends where a fanout should be"),
        (CLASSIC.replace("2        #", "1 #"), 10, "after the last collective"),
        (JSON.replace("bcast", "bcst"), 1, "did you mean `bcast`?"),
        (JSON.replace("4095", "\"lots\""), 5, "`msg_size_max` is `lots`"),
        (JSON.replace("\"alg\": 3,", ""), 6, "`alg` is missing"),
        (deep_json, 2, "nested more than 64 deep"),
        (deep_toml, 2, "nested more than 64 deep"),
    ];
    for (text, line, words) in cases {
        let error = Rules::parse(&text, "f", Some("tuned")).unwrap_err();
        assert_eq!(error.message(), format!("cannot read rules from f, line {line}"), "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_huge_or_missing_file_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((16 << 20) + 1).unwrap();
    let error = Rules::load(file.path(), None).unwrap_err();
    assert!(error.summary().ends_with("it is larger than 16 MiB"), "{error}");
    let error = Rules::load("/no/such/rules".as_ref(), None).unwrap_err();
    assert_eq!(error.message(), "cannot read rules from /no/such/rules");
}
