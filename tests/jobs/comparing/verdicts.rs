//! What `compare` finds.

use mortise_tests::comparison::{
    BY_SIZE, allreduces, assert_verdicts, compare, each, planted, result,
};
use mortise_tests::{Job, Tree, mpich};

#[test]
fn tcp_is_slower_than_shared_memory() {
    let job = compare("-n 2 --runs 200", &["btl=sm,self", "btl=tcp,self"]);
    let job = allreduces(job, "2000 8").run();
    assert_verdicts(job.success().quiet(), &["baseline", "slower"]);
    let tcp = &result(&job)["variants"][1];
    let [low, ratio, high] = ["low", "ratio", "high"].map(|name| tcp[name].as_f64().unwrap());
    assert!(1.0 < low && low <= ratio && ratio <= high, "{tcp}");
    assert_eq!(tcp["settings"], "btl=tcp,self");
    assert!(tcp["ran"]["components"].as_array().unwrap().contains(&"btl/tcp".into()));
}

#[test]
fn a_slowed_build_of_a_plugin_fails_the_gate_and_the_time_is_in_its_function() {
    let slowed = Tree::installed().plugin("mca_coll_planted_slowed");
    let options = format!("-n 2 {} --metric mpi --fail-if-slower 10", planted());
    let job = compare(&options, &["", &format!("--plugin {}", slowed.display())]);
    let job = allreduces(job, "2 8").run();
    assert_verdicts(job.exits(1).says("and 10% is allowed"), &["baseline", "slower"]);
    assert!(!job.stderr.contains("ran the same"), "{}", job.stderr);
    let result = result(&job);
    let mut plugins = result["variants"][1]["ran"]["plugins"].as_array().unwrap().iter();
    let plugin = plugins.find(|plugin| plugin["component"] == "coll/planted").unwrap();
    let recorded = format!("{}  {}\n", plugin["sha256"], plugin["file"]).replace('"', "");
    assert_eq!(Job::new("sha256sum").arg(slowed).run().stdout, recorded);
    let parts = result["variants"][1]["parts"].as_array().unwrap();
    let allreduce = parts.iter().find(|part| part["operation"] == "MPI_Allreduce").unwrap();
    assert!(allreduce["median"].as_f64().unwrap() >= 0.2, "{allreduce}");
    assert_eq!(allreduce["verdict"], "slower");
}

#[test]
fn a_sweep_finds_the_planted_slow_algorithm() {
    let options =
        "-n 2 --mca coll_planted_delay 100ms --mca coll_planted_allreduce_algorithm quick";
    let sweep = "--sweep coll_planted_allreduce_algorithm";
    let job = compare(&format!("{options} {} {sweep}", planted()), &[]).args(["--metric", BY_SIZE]);
    let job = allreduces(job, "1 8").run();
    assert_verdicts(job.success(), &["baseline", "slower", "slower"]);
    let values =
        ["quick", "ignore", "slow"].map(|it| format!("coll_planted_allreduce_algorithm={it}"));
    assert_eq!(each(&result(&job)["variants"], "settings"), values.each_ref().map(String::as_str));
    // With no algorithm forced, the plugin's first runs.
    job.says(&format!("`{}` and `{}` ran the same", values[1], values[2]));
}

#[test]
fn sweeps_are_crossed_and_the_number_of_ranks_varies() {
    let options = "-n 2 --runs 1 --warmup 0 --sweep -n=1,2 --sweep mpi_yield_when_idle";
    let job = allreduces(compare(options, &[]), "1 8").run();
    let result = result(job.success().quiet());
    let crossed = [(2, false), (2, true), (1, false), (1, true)];
    let settings =
        crossed.map(|(ranks, yields)| format!("-n {ranks} mpi_yield_when_idle={yields}"));
    assert_eq!(each(&result["variants"], "settings"), settings.each_ref().map(String::as_str));
    let ran = each(&result["variants"], "ran");
    assert_eq!(Vec::from_iter(ran.iter().map(|ran| &ran["ranks"])), [2, 2, 1, 1]);
}

#[test]
fn another_launcher_is_the_baseline_and_gets_the_options_in_its_own_words() {
    let Some(mpich) = mpich() else { return };
    let hydra = mpich.join("bin/mpiexec");
    let options =
        format!(r"-n 3 -N 3 -x TIME=7 --metric took=(\S+) --launcher {}", hydra.display());
    let script = r#"[ $PMI_SIZE = 3 ] && if [ "$MORTISE_LINK" ]; then echo took=1; else echo took=$TIME; fi"#;
    let job = compare(&options, &[]).shell(script).run();
    assert_verdicts(job.success().quiet(), &["baseline", "faster"]);
    assert!(job.stdout.contains("7.00 times faster") && job.stdout.contains("-ppn 3 -n 3 sh"));
}

#[test]
fn another_launcher_is_held_to_the_time_limit_and_may_turn_out_to_run_mortise() {
    let own = format!("--launcher {}", Tree::installed().bin("mpiexec").display());
    let stuck = format!("{own} -- sh -c 'exec sleep 600'");
    let job = compare("-n 2 --runs 1 --warmup 0 --timeout 5", &["", &own, &stuck]);
    let job = allreduces(job, "1 8").run();
    assert_verdicts(job.success().says("runs on Mortise too"), &["baseline", "unclear", "failed"]);
    assert!(job.stdout.contains("passed its time limit"), "{}", job.stdout);
}

#[test]
fn a_profiler_under_the_built_in_benchmark_draws_a_warning() {
    let job = compare("-n 2 --runs 1 --warmup 0", &["", "-x LD_PRELOAD=libm.so.6"]);
    let job = job.words("-- bench barrier --iterations 1 --samples 1").run();
    job.success().says("`-x LD_PRELOAD=libm.so.6` preloads libm.so.6, but `bench` does not");
}

#[test]
fn a_setting_that_changes_nothing_is_pointed_out_and_one_that_does_is_not() {
    let variants = ["", "btl_tcp_eager_limit=1k", "btl_sm_eager_limit=1k", "-x OMP_NUM_THREADS=2"];
    let job =
        allreduces(compare("-n 2 --runs 1 --warmup 0 --mca coll ^sm", &variants), "1 8").run();
    job.success().says("ran the same").says("`defaults` and `btl_tcp_eager_limit=1k` ran the same");
    assert!(job.stdout.contains("Settings that had no effect"), "{}", job.stdout);
    assert!(job.stdout.contains("unclear: only 1 run"), "{}", job.stdout);
}

#[test]
fn a_variant_overrides_the_common_options() {
    let options = "-n 2 --runs 1 --warmup 0 --mca coll ^sm --mca btl_sm_eager_limit 1k";
    let job = compare(options, &["", "btl_sm_eager_limit=2k", "--tune more.conf"]);
    let job = allreduces(job.file("more.conf", "btl_sm_eager_limit = 4k\n"), "1 8").run();
    let result = result(job.success());
    let ran = each(&result["variants"], "ran");
    let limits: Vec<_> = ran.iter().map(|ran| &ran["parameters"]["btl_sm_eager_limit"]).collect();
    assert_eq!(limits, ["1KiB", "2KiB", "4KiB"]);
}

#[test]
fn a_printed_rate_is_better_when_higher_and_a_clear_answer_ends_the_runs() {
    let options = r"-n 1 -x RATE=100 --metric rate=(\S+) --higher-is-better --fail-if-slower 10";
    let job = compare(options, &["", "-x RATE=125", "-x RATE=95", "-x OTHER=1"]);
    let job = job.shell("echo rate=$RATE").run();
    assert_verdicts(job.success(), &["baseline", "faster", "slower", "unclear"]);
    for words in ["25% faster", "5.3% slower", "the same to within 1%"] {
        assert!(job.stdout.contains(words), "{}", job.stdout);
    }
    let result = result(&job);
    assert!((result["variants"][1]["ratio"].as_f64().unwrap() - 1.25).abs() < 1e-4);
    assert!(result["variants"][0]["samples"].as_array().unwrap().len() < 20);
    assert!(result["version"] == 1 && result["machine"]["cpus"].is_u64());
}

#[test]
fn the_time_budget_ends_the_runs() {
    let job = compare("-n 1 --time 1s --warmup 0", &["", ""]).shell("sleep 0.4").run();
    let result = result(job.success());
    let runs =
        each(&result["variants"], "samples").into_iter().map(|it| it.as_array().unwrap().len());
    assert!((1..=3).contains(&runs.sum::<usize>()), "{result}");
}

#[test]
fn changed_output_fails_a_variant_unless_the_baselines_own_varies() {
    let check = |more: &str| {
        let options = format!("-n 2 --runs 2 --check-output -x SUM=6 {more}");
        let job = compare(&options, &["", "-x SUM=7", "-x OTHER=1"]);
        job.shell("echo rank $PMI_RANK has $SUM; echo pid $$").run()
    };
    let job = check("--ignore pid.*");
    assert_verdicts(job.exits(1).says("changed the output"), &["baseline", "failed", "unclear"]);
    assert!(job.stdout.contains("`rank 0 has 7` in place of `rank 0 has 6`"), "{}", job.stdout);
    assert_verdicts(
        check("").says("the baseline's own varies"),
        &["baseline", "unclear", "unclear"],
    );
}

#[test]
fn a_built_in_benchmark_shows_at_which_size_the_difference_lies() {
    let options = format!("-n 2 --runs 12 {} --mca coll_planted_from 1k", planted());
    let job = compare(&options, &["", "coll_planted_delay=100ms"]);
    let job = job.words("-- bench allreduce --sizes 8,1k --iterations 1 --samples 1").run();
    let result = result(job.success());
    let parts = &result["variants"][1]["parts"];
    assert_eq!(each(parts, "bytes"), [8, 1024]);
    assert_eq!(parts[1]["verdict"], "slower", "{}", job.stdout);
    assert!(parts[0]["median"].as_f64().unwrap() < 0.1, "{}", job.stdout);
    compare("-n 2", &["", ""]).words("bench alreduce").run().exits(2).says("mean `allreduce`?");
    compare("", &["", ""]).words("bench allreduce -n 2").run().exits(2).says("before `--`");
}
