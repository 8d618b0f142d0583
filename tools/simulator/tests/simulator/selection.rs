//! Which algorithm runs a call, and what the user is told.

use mortise_simulator::{Arithmetic, Case, Form, Machine, Model, Operation, Ran, Simulation};
use tempfile::NamedTempFile;

use crate::Harness;
use crate::algorithms::{NEWER, TUNED};

fn rule_file(rules: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("version = 1\n{rules}")).unwrap();
    file
}

fn warnings(harness: &Harness) -> Vec<String> {
    harness.simulation.take_warnings().iter().map(|warning| warning.summary()).collect()
}

#[test]
fn a_forced_algorithm_that_cannot_serve_falls_back_and_says_so_once() {
    let ordered =
        Case { arithmetic: Arithmetic::NonCommutative, ..Case::new(Operation::ALLREDUCE, 9) };
    let cases = [
        ("tuned", "two_proc", Case::new(Operation::ALLGATHER, 2), "it needs exactly two ranks"),
        ("tuned", "ring", ordered, "it needs a commutative operation"),
        (
            "han",
            "simple",
            Case::new(Operation::BCAST, 2),
            "han declined: all ranks are on one node",
        ),
    ];
    for (component, algorithm, case, why) in cases {
        let (operation, name) = (case.operation, format!("{component}:{algorithm}"));
        let parameter = format!("coll_{component}_{operation}_algorithm");
        let mut harness = Harness::new(Machine::one_node(5).with(&parameter, algorithm));
        for count in 1..=3 {
            assert_ne!(harness.run(&Case { count, ..case.clone() }).algorithm(), name);
        }
        assert_eq!(
            warnings(&harness),
            [format!("`{name}` cannot run some {operation} calls: {why}")]
        );
    }
}

#[test]
fn forcing_beats_rules_which_beat_priorities() {
    let rules = rule_file(
        r#"allreduce = [
            { bytes = 4, use = "next" },
            { bytes = 8, use = "basic" },
            { level = "inter_node", use = "tuned:basic_linear" },
            { bytes = "1KiB..", use = "tuned:ring" },
            { bytes = "1KiB..", use = "tuned:rabenseifner" },
        ]"#,
    );
    let machine = Machine::blocks(3, 2).with("coll_base_rules", rules.path().display());
    let mut harness = Harness::new(machine.clone());
    let mut run = |count, arithmetic| {
        harness.run(&Case { arithmetic, ..Case::new(Operation::ALLREDUCE, count) })
    };
    let is_linear =
        |ran: &Ran| ran.operation == Operation::ALLREDUCE && ran.name == "tuned:basic_linear";
    assert!(!run(1, Arithmetic::Sum).ran.iter().any(is_linear));
    assert!(run(2, Arithmetic::Sum).algorithm().starts_with("basic:"));
    let by_han = run(3, Arithmetic::Sum);
    assert!(by_han.algorithm().starts_with("han:") && by_han.ran.iter().any(is_linear));
    assert_eq!(run(256, Arithmetic::Sum).algorithm(), "tuned:ring");
    assert_eq!(run(256, Arithmetic::NonCommutative).algorithm(), "tuned:rabenseifner");

    let mut forced = Harness::new(machine.with("coll_han_allreduce_algorithm", "simple"));
    assert_eq!(forced.run(&Case::new(Operation::ALLREDUCE, 256)).algorithm(), "han:simple");
}

#[test]
fn a_rule_that_names_nothing_is_an_error_with_its_line() {
    let cases = [
        (
            "coll_base_rules",
            "tuned:rign",
            "no bcast algorithm `rign`\n  help:     it has: 1 basic_linear,",
        ),
        ("coll_base_rules", "tuend:chain", "did you mean `tuned`?"),
        ("coll_base_rules", "chain", "did you mean `sm:chain` or `tuned:chain`?"),
        ("coll_base_rules", "3", "`3` belongs to no component"),
        ("coll_tuned_dynamic_rules_filename", "99", "no bcast algorithm `99`"),
        ("coll_tuned_dynamic_rules_filename", "han", "write `han:*`"),
    ];
    for (parameter, name, words) in cases {
        let rules = rule_file(&format!("\nbcast = [{{ use = \"{name}\" }}]"));
        let machine = Machine::one_node(2).with(parameter, rules.path().display());
        let error = Simulation::new(&machine).err().unwrap().to_string();
        assert!(error.contains(", line 3: ") && error.contains(words), "{error}");
    }
}

#[test]
fn rules_for_a_component_that_is_left_out_are_warned_of() {
    let rules = rule_file(r#"bcast = [{ use = "han" }]"#);
    let machine = Machine::blocks(2, 2).with("coll_base_rules", rules.path().display());
    let warnings = warnings(&Harness::new(machine.with("coll", "^han")));
    assert!(warnings[0].starts_with("the rules for `han` have no effect: han excluded"));
}

#[test]
fn a_level_given_to_an_unknown_name_ends_the_job_and_to_an_unfit_one_falls_back() {
    let (machine, case) = (Machine::blocks(3, 2), Case::new(Operation::BARRIER, 0));
    for (name, words) in [("tund", "did you mean `tuned`?"), ("tuned:brook", "it has: 1 linear,")] {
        let mut simulation =
            Simulation::new(&machine.clone().with("coll_han_up_module", name)).unwrap();
        let error = simulation.run(&case).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    let mut harness = Harness::new(machine.with("coll_han_up_module", "tuned:two_proc"));
    harness.run(&case);
    let warning = "`tuned:two_proc` cannot run some barrier calls: it needs exactly two ranks";
    assert_eq!(warnings(&harness), [warning]);
}

#[test]
fn a_knob_has_one_default_however_the_algorithm_is_named() {
    for &(operation, names) in TUNED.iter().chain(NEWER) {
        for name in names.split_whitespace() {
            let rules = rule_file(&format!("{operation} = [{{ use = \"tuned:{name}\" }}]"));
            let machine = Machine::one_per_node(6).with("coll", "tuned,basic");
            let [ruled, forced] = [
                machine.clone().with("coll_base_rules", rules.path().display()),
                machine.with(&format!("coll_tuned_{operation}_algorithm"), name),
            ]
            .map(|machine| Harness::new(machine).run(&Case::new(operation, 6)).sent);
            assert_eq!(ruled, forced, "{operation} {name}");
        }
    }
}

fn steered(operation: Operation, [small, large]: [&str; 2]) -> Harness {
    let rules = rule_file(&format!(
        r#"{operation} = [{{ bytes = "..=400", use = "{small}" }}, {{ use = "{large}" }}]"#
    ));
    let machine = Machine::one_per_node(5).over(Model::erratic(1));
    Harness::new(machine.with("coll_base_rules", rules.path().display()))
}

#[test]
fn rules_steer_the_v_and_w_forms_by_the_busiest_rank() {
    for (operation, names) in [
        (Operation::ALLTOALLV, ["tuned:forwarding", "tuned:pairwise"]),
        (Operation::ALLTOALLW, ["tuned:forwarding", "tuned:sparse"]),
        (Operation::GATHERV, ["tuned:basic_linear", "tuned:linear_sync"]),
        (Operation::SCATTERV, ["tuned:linear_nb", "tuned:basic_linear"]),
    ] {
        for form in [Form::Blocking, Form::Nonblocking, Form::Persistent] {
            for (count, name) in [20, 21].into_iter().zip(names) {
                let case = Case { form, calls: 7, ..Case::new(operation, count) };
                assert_eq!(steered(operation, names).run(&case).algorithm(), name, "{case:?}");
            }
        }
        let mut harness = steered(operation, names);
        for seed in 0..24 {
            harness.run(&Case { calls: 3, ..Case::seeded(operation, 5, seed) });
        }
    }
}

#[test]
fn ranks_agree_on_a_size_seldom_and_only_for_a_rule() {
    let case = |count, calls| Case { calls, ..Case::new(Operation::SCATTERV, count) };
    let names = ["tuned:linear_nb", "tuned:basic_linear"];
    let mut harness = steered(Operation::SCATTERV, names);
    harness.run(&case(1, 257));
    let between = harness.run(&case(100, 255));
    assert_eq!((&*between.algorithm(), between.total().messages), (names[0], 4 * 255));
    // The next agreement counts the calls since the last.
    assert_eq!(harness.run(&case(1, 1)).algorithm(), names[1]);

    let unsteered = Harness::new(Machine::one_per_node(5)).run(&case(1, 1));
    assert_eq!(unsteered.total().messages, 4);
}

#[test]
fn open_mpis_rules_see_no_size_in_an_alltoallv() {
    let rules = NamedTempFile::new().unwrap();
    std::fs::write(&rules, "1\n4 1\n1 2\n0 2 0 0\n8 1 0 0\n").unwrap();
    let machine = Machine::one_per_node(3);
    let machine = machine.with("coll_tuned_dynamic_rules_filename", rules.path().display());
    let outcome = Harness::new(machine).run(&Case::new(Operation::ALLTOALLV, 100));
    assert_eq!((&*outcome.algorithm(), outcome.total().messages), ("tuned:pairwise", 6));
}

#[test]
fn a_rules_knob_reaches_its_algorithm_or_is_refused_as_one_that_it_ignores() {
    let knobs = [
        ("segment", "segmentsize", 24),
        ("fanout", "tree_fanout", 3),
        ("radix", "knomial_radix", 3),
        ("max_requests", "max_requests", 1),
    ];
    let machine = Machine::one_per_node(8).with("coll", "tuned,basic");
    for &(operation, names) in TUNED.iter().chain(NEWER) {
        let sent = |machine| Harness::new(machine).run(&Case::new(operation, 48)).sent;
        for name in names.split_whitespace() {
            let forcing = format!("coll_tuned_{operation}_algorithm");
            let forced = machine.clone().with(&forcing, name);
            let plain = sent(forced.clone());
            for (key, suffix, value) in knobs {
                let rule = format!("{operation} = [{{ use = \"tuned:{name}\", {key} = {value} }}]");
                let rules = rule_file(&rule);
                let ruled = machine.clone().with("coll_base_rules", rules.path().display());
                let tuned = sent(forced.clone().with(&format!("{forcing}_{suffix}"), value));
                match mortise_simulator::Simulation::new(&ruled) {
                    Ok(_) => assert_eq!(sent(ruled), tuned, "{rule}"),
                    Err(error) => {
                        assert!(error.message().contains(&format!("takes no `{key}`")), "{error}");
                        assert_eq!(tuned, plain, "{rule} is refused, but the knob is read");
                    }
                }
            }
        }
    }
    let rules = rule_file("allreduce = [{ use = \"tuned:ring\", radix = 3 }]");
    let ruled = machine.with("coll_base_rules", rules.path().display());
    assert!(mortise_simulator::Simulation::new(&ruled).is_err());
}
