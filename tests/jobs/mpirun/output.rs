//! Standard input, output and error.

use std::fs;

use mortise_tests::{Finished, require, require_root};

use super::*;

#[test]
fn lines_written_in_pieces_stay_whole() {
    let rank = "for i in 1 2 3; do printf $PMI_RANK; sleep 0.15; done; echo
                for i in 1 2 3; do head -c 200000 /dev/zero | tr '\\0' $PMI_RANK; echo; done";
    let job = mpirun("-n 3").shell(rank).run();
    let lengths = [3, 200_000, 200_000, 200_000];
    let expected = ["0", "1", "2"].map(|rank| lengths.map(|length| rank.repeat(length)));
    assert!(job.success().sorted_lines() == expected.concat());
}

#[test]
fn tags_name_the_rank_and_the_stream() {
    let rank = "printf 'one\\ntwo'; echo oops >&2";
    let job = mpirun("-n 2 --tag-output").shell(rank).run();
    let expected =
        ["[1,0]<stdout>: one", "[1,0]<stdout>: two", "[1,1]<stdout>: one", "[1,1]<stdout>: two"];
    assert_eq!(job.success().says("[1,1]<stderr>: oops\n").sorted_lines(), expected);

    let job = mpirun("-n 1 --output TAG-D,time,merge").shell("echo $$ >&2").run();
    let (time, rest) = job.success().quiet().stdout.split_at("[2026-01-01 00:00:00.000]".len());
    let pid = rest.trim().rsplit(' ').next().unwrap();
    assert_eq!(rest, format!("[1,0][{}:{pid}]<stdout>: {pid}\n", hostname()));
    assert!(time.starts_with("[2") && time.ends_with(']'), "{time}");
}

#[test]
fn xml_is_escaped() {
    let job = mpirun("-n 1 --output xml echo <a&b>").run();
    let expected = "<mpirun>\n<stdout rank=\"0\">&lt;a&amp;b&gt;&#010;</stdout>\n</mpirun>\n";
    assert_eq!(job.success().stdout, expected);
}

#[test]
fn each_rank_gets_its_own_files() {
    let rank = "echo out$PMI_RANK; echo err$PMI_RANK >&2";
    let job = mpirun("-n 2 --output dir=logs:nocopy").shell(rank).run();
    assert_eq!(job.success().quiet().stdout, "");
    let folder = fs::read_dir(job.folder().join("logs")).unwrap().next().unwrap().unwrap().path();
    assert_eq!(fs::read_to_string(folder.join("rank.0/stdout")).unwrap(), "out0\n");
    assert_eq!(fs::read_to_string(folder.join("rank.1/stderr")).unwrap(), "err1\n");

    let job =
        script("$MPIRUN -n 2 --output file=log printenv PMI_RANK | wc -l; cat log.*.1.out").run();
    assert_eq!(job.success().stdout, "2\n1\n");
}

#[test]
fn input_reaches_one_rank_whole() {
    let input = "0123456789".repeat(100_000);
    let count = "echo $PMI_RANK $(wc -c)";
    for (job, expected) in [
        (mpirun("-n 2"), ["0 1000000", "1 0"]),
        (mpirun("-n 2 --stdin none"), ["0 0", "1 0"]),
        (with_local_agent("--mca routed_radix 1 -H a,b --stdin 1"), ["0 0", "1 1000000"]),
    ] {
        assert_eq!(job.shell(count).stdin(&input).run().success().sorted_lines(), expected);
    }
}

#[test]
fn a_slow_reader_loses_nothing_and_holds_the_ranks_back() {
    let agent = r#"--mca plm_ssh_agent "sh -c 'eval \"exec \$1\"'" --mca routed_radix 1"#;
    let rank = "yes 0123456789012345678901234567890 | head -c 32000000; touch done";
    let job =
        script(&format!("$MPIRUN {agent} -H a,b sh -c '{rank}' | (sleep 2; ls; wc -c)")).run();
    assert_eq!(job.success().stdout, "64000000\n");
}

#[test]
fn a_time_limit_holds_while_the_reader_stalls() {
    let job = script("mkfifo pipe; exec 3<>pipe; $MPIRUN -n 2 --timeout 0.5 yes >pipe").run();
    job.exits(110).says("time limit");
}

#[test]
fn a_closed_pipe_ends_the_job() {
    let job = script("set -o pipefail; $MPIRUN -n 2 yes | head -1").run();
    assert_eq!(job.exits(141).says("cannot write the job's stdout").stdout, "y\n");
}

#[test]
fn children_of_a_rank_may_finish_writing() {
    assert_eq!(mpirun("-n 1").shell("(sleep 0.1; echo late) &").run().success().stdout, "late\n");
}

#[test]
fn on_a_terminal_ranks_have_one_and_prompts_show() {
    if !require("script") {
        return;
    }
    // The prompt must show before any line ends, since only then does the job go on.
    let rank = "[ -t 1 ] && printf prompt; until [ -e seen ]; do sleep 0.05; done";
    let job = script(
        r#"script -qec '$MPIRUN -n 2 sh -c "$RANK"' /dev/null >log &
           until grep -qs prompt log; do sleep 0.05; done; touch seen; wait $!"#,
    );
    job.env("RANK", rank).run().success();
}

const EACH_RANK: [&str; 4] = ["after 0", "after 1", "before 0", "before 1"];

fn last_lines(job: Job, scene: &str) -> Finished {
    job.arg(Tree::installed().compile("last_lines")).arg(scene).run()
}

#[test]
fn whole_lines_survive_every_failure() {
    for (scene, status) in [("abort", 3), ("kill", 137)] {
        for job in
            [mpirun("-n 2"), mpirun("-n 2 --merge-stderr-to-stdout"), with_local_agent("-H a:2")]
        {
            assert_eq!(last_lines(job, scene).exits(status).sorted_lines(), EACH_RANK);
        }
    }
    assert_eq!(last_lines(mpirun("-n 2 --timeout 5"), "hang").exits(110).sorted_lines(), EACH_RANK);
}

#[test]
fn whole_lines_survive_without_terminals() {
    if require_root() && require("unshare") {
        let hide = r#"mount -t tmpfs tmpfs /dev/pts && exec "$0" -n 2 sh -c '[ ! -t 1 ] && exec "$0" "$1"' "$@""#;
        let job =
            Job::new("unshare").arg("--mount").shell(hide).arg(Tree::installed().bin("mpirun"));
        assert_eq!(last_lines(job, "kill").exits(137).sorted_lines(), EACH_RANK);
    }
}

#[test]
fn whole_lines_of_python_and_fortran_survive_a_kill() {
    if require("python3") {
        let job =
            mpirun("-n 1 python3 -c").arg("import os; print('said'); os.kill(os.getpid(), 9)");
        assert_eq!(job.run().exits(137).stdout, "said\n");
    }
    if require("gfortran") {
        let job = script("gfortran said.f90 && $MPIRUN -n 1 ./a.out");
        let job = job.file("said.f90", "print '(a)', 'said'\ncall kill(getpid(), 9)\nend\n");
        assert_eq!(job.run().exits(137).stdout, "said\n");
    }
}

#[test]
fn whole_lines_of_a_spawned_job_survive_its_parents_failure() {
    let job = last_lines(mpirun("-n 1"), "spawn");
    assert_eq!(job.exits(3).stdout.lines().filter(|line| *line == "child").count(), 20_000);
}

#[test]
fn an_abort_ends_the_job_whatever_is_locked() {
    for scene in ["streams-held", "runtime-held"] {
        let job = last_lines(mpirun("-n 2"), scene);
        assert_eq!(job.exits(3).says("MPI_Abort was called").sorted_lines(), EACH_RANK);
    }
}

#[test]
fn binary_output_is_unchanged() {
    let bytes: Vec<_> = (0..1_000_000u32).map(|index| (index ^ index >> 8) as u8).collect();
    script("$MPIRUN -n 1 cat data | cmp - data").file("data", bytes).run().success();
}

#[test]
fn a_slow_reader_gets_all_that_was_printed_in_time() {
    let reader =
        "for i in 1 2 3 4 5 6 7 8 9 10; do sleep 0.6; dd bs=8k count=1 status=none; done; cat";
    let rank = "seq 100000; exec sleep 600";
    let job =
        script(&format!("$MPIRUN -n 1 --timeout 3 sh -c '{rank}' | ({reader}) | wc -l")).run();
    assert_eq!(job.says("time limit").stdout, "100000\n");
}
