//! What ranks find when they start.

use super::*;

#[test]
fn ranks_learn_their_place() {
    let script = "echo $OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_SIZE $MORTISE_HOST_RANKS \
                  $OMPI_COMM_WORLD_LOCAL_RANK/$OMPI_COMM_WORLD_LOCAL_SIZE ${MORTISE_NODE_NAME##*-}";
    let job = mpirun("-np 3 --virtual-nodes 2").shell(script).run();
    assert_eq!(
        job.success().quiet().sorted_lines(),
        ["0/3 3 0/2 v0", "1/3 3 1/2 v0", "2/3 3 0/1 v1"]
    );
}

#[test]
fn values_cross_barriers() {
    let job = mpirun("-n 3 --virtual-nodes 2 --map-by node").args(speaking(EXCHANGE)).run();
    let expected = ["0 a=1 b=1", "1 a=2 b=2", "2 a=0 b=0"].map(|s| format!("{s} (vector,(0,2,1))"));
    assert_eq!(job.success().quiet().sorted_lines(), expected);
}

#[test]
fn values_cross_a_deep_tree_of_daemons() {
    let job = with_local_agent("--mca routed_radix 2 -H a,b,c,d,e,f,g,localhost");
    let job = job.args(speaking(EXCHANGE)).run();
    let line = |rank| format!("{rank} a={0} b={0} (vector,(0,8,1))", (rank + 1) % 8);
    assert_eq!(job.success().quiet().sorted_lines(), (0..8).map(line).collect::<Vec<_>>());
}

#[test]
fn many_ranks_start_under_a_low_descriptor_limit() {
    let job =
        script("ulimit -Sn 128; $MPIRUN -n 320 --virtual-nodes 40 printenv MORTISE_NODE_NAME")
            .run();
    let lines = job.success().sorted_lines();
    assert_eq!(lines.chunk_by(|a, b| a == b).map(<[_]>::len).collect::<Vec<_>>(), [8; 40]);
}

#[test]
fn parts_have_their_own_counts_folders_and_variables() {
    let rank = "pmi get_appnum; echo $PMI_RANK ${reply##*=} $A $B ${PWD##*/} $MORTISE_MCA_plm";
    let job = mpirun("-x A=all --mca plm ssh -n 1").args(speaking(rank));
    let job =
        job.words(": -x B=own -wdir sub -n 2").args(speaking(rank)).file("sub/keep", "").run();
    let expected = ["0 0 all home ssh", "1 1 all own sub ssh", "2 1 all own sub ssh"];
    assert_eq!(job.success().sorted_lines(), expected);
}

#[test]
fn an_app_file_holds_the_parts() {
    let file = "# parts\r\n\r\n-n 2 echo 'a  b'\r\n\techo c # alone\r\n";
    let job = mpirun("-n 1 --app parts").file("parts", file).run();
    assert_eq!(job.success().sorted_lines(), ["a  b", "a  b", "c"]);
}

#[test]
fn each_job_has_its_own_secret() {
    let secret = || {
        let job = mpirun("-n 2 printenv MORTISE_JOB_SECRET").run();
        let [first, second] = job.success().sorted_lines()[..] else { panic!("{}", job.stdout) };
        assert_eq!((first, first.len()), (second, 64));
        first.to_owned()
    };
    assert_ne!(secret(), secret());
}

#[test]
fn a_bound_rank_runs_on_the_cpu_that_was_left_to_mpirun() {
    let job = script(
        "cpu=$(sed -n 's/^Cpus_allowed_list:.*[^0-9]//p' /proc/self/status); echo $cpu
         taskset -c $cpu $MPIRUN --bind-to core --report-bindings \
             sh -c 'sed -n s/^Cpus_allowed_list:.//p /proc/self/status'",
    );
    let job = job.run();
    job.success().says("Rank 0 bound to package[0][core:L0]");
    let [allowed, bound] = job.sorted_lines()[..] else { panic!("{}", job.stdout) };
    assert_eq!(allowed, bound);
}

#[test]
fn ranks_bound_to_threads_get_one_each() {
    let job = mpirun("--map-by hwthread grep Cpus_allowed_list /proc/self/status").run();
    let lines = job.success().sorted_lines();
    assert!(lines.iter().all(|line| !line.contains([',', '-'])), "{lines:?}");
    assert!(lines.windows(2).all(|pair| pair[0] != pair[1]), "{lines:?}");
}

#[test]
fn a_job_on_one_machine_has_only_unix_sockets() {
    let rank = r#"for socket in $(readlink /proc/$PPID/fd/* | sed -n 's/socket:.\(.*\)./\1/p'); do
        cat /proc/net/tcp* /proc/net/udp* | awk -v s=$socket '$10 == s { print "network" }'; echo seen
    done"#;
    let job = mpirun("-n 2 --virtual-nodes 2").shell(rank).run();
    assert!(job.stdout.contains("seen") && !job.stdout.contains("network"), "{}", job.stdout);
}

#[test]
fn bad_command_lines_are_explained() {
    for (words, status, message) in [
        (
            "--bind-too core true",
            2,
            "unknown option `--bind-too`\n  help:     did you mean `--bind-to`?",
        ),
        ("-n 0 true", 2, "`-n` must be a number from 1"),
        ("-n", 2, "`-n` lacks a value"),
        ("-n 2", 2, "no program to run"),
        ("-n 1 true :", 2, "no program to run"),
        ("--mca btl sm --mca btl tcp true", 2, "given twice, as `sm` and as `tcp`"),
        ("--mca btl=sm true", 2, "as two words"),
        ("--map-by cores true", 2, "`--map-by` does not take `cores`"),
        ("--oversubscribe=no true", 2, "takes no value"),
        ("-n 2 --stdin 2 true", 2, "in a job of 2 ranks"),
        ("--forward-signals KILL true", 2, "cannot be forwarded"),
        ("--hostfile none true", 1, "cannot read hostfile `none`"),
        ("-n 2 --wdir none true", 1, "cannot work in `none`"),
        ("-n 4 no-such-program", 127, "neither on PATH nor in the working directory"),
        ("-n 4 ./none", 127, "No such file"),
        ("-n 4 ./text", 126, "Permission denied"),
    ] {
        mpirun(words).file("text", "").run().exits(status).says("mortise: error: ").says(message);
    }
}

#[test]
fn help_and_version_need_no_program() {
    assert!(mpirun("--version").run().success().stdout.starts_with("mpirun (Mortise) "));
    assert!(
        Tree::installed().tool("mortise", "run -h").run().success().stdout.contains("--map-by")
    );
}
