//! Allocations other than Slurm's. Grid Engine is real; PBS, LSF and Flux are their documented
//! variables, files and commands.

use std::os::unix::fs::PermissionsExt;

use mortise_tests::Cluster;

use super::*;

const RANK: &str = "echo $PMI_RANK $(hostname) $COLOUR";

/// Puts a script called `name` first on the job's `PATH`.
fn with_command(job: Job, name: &str, script: &str) -> Job {
    let job = job.file(&format!("bin/{name}"), format!("#!/bin/bash\n{script}"));
    let folder = job.folder().join("bin");
    std::fs::set_permissions(folder.join(name), PermissionsExt::from_mode(0o755)).unwrap();
    job.env("PATH", format!("{}:/usr/bin:/bin:/usr/sbin:/sbin", folder.display()))
}

/// Defines `on HOSTS COMMAND...`, which passes on the environment.
const ON_HOSTS: &str = r#"on() {
    for host in $1; do
        ip netns exec $host unshare --uts sh -c 'hostname $0 && exec "$@"' $host "${@:2}" &
    done
    wait
}
"#;

#[test]
fn a_job_runs_in_grid_engines_slots_and_under_its_control() {
    let Some(cluster) = Cluster::with_grid_engine() else { return };
    let batch = r#"
        awk '{ for (n = 0; n < $2; n++) print rank++, $1, "red" }' $PE_HOSTFILE >expected
        COLOUR=red $MPIRUN sh -c "$RANK \$SSH_CLIENT"
        $MPIRUN $PROGRAM && $MPIRUN -n 6 true 2>refusal
        touch done"#;
    // qsub makes a folder below HOME relative to the job's own, and `-sync` may end before the job.
    let job = cluster.shell(
        "HOME=/nowhere qsub -cwd -V -j y -o log -pe mpi 5 batch
         until [ -e done ]; do sleep 0.05; done; cat log >&2",
    );
    let job = job.env("RANK", RANK).env("PROGRAM", Tree::installed().compile("barriers"));
    let job = job.file("batch", batch).run();
    let read = |name| std::fs::read_to_string(job.success().folder().join(name)).unwrap();
    let mut ranks: Vec<_> = job.stderr.lines().filter(|line| line.contains(" node")).collect();
    ranks.sort_unstable();
    assert_eq!((ranks.len(), ranks.join("\n") + "\n"), (5, read("expected")));
    let refusal = read("refusal");
    assert!(refusal.contains("the 3 nodes have room for 5"), "{refusal}");
}

#[test]
fn pbs_lsf_and_flux_give_their_nodes() {
    let Some(cluster) = Cluster::start() else { return };
    let job = || cluster.mpirun("").shell(RANK).env("COLOUR", "red");
    let expected = ["0 node2 red", "1 node2 red", "2 node3 red"];
    let pbs = job().env("PBS_NODEFILE", "nodes").file("nodes", "node2\nnode2\nnode3\n");
    assert_eq!(pbs.run().success().quiet().sorted_lines(), expected);

    let blaunch = format!("{ON_HOSTS} [ $1 = -z ] && touch used && on \"${{@:2}}\"");
    let lsf =
        with_command(job().env("LSB_MCPU_HOSTS", "node2 2 node3 1 "), "blaunch", &blaunch).run();
    assert_eq!(lsf.success().quiet().sorted_lines(), expected);
    assert!(lsf.folder().join("used").exists());

    let resources = r#"{"version": 1, "execution": {"nodelist": ["node[2-3]"], "R_lite": [
        {"rank": "1", "children": {"core": "5"}}, {"rank": "0", "children": {"core": "0-1", "gpu": "0"}}]}}"#;
    let flux = format!(
        r#"{ON_HOSTS} case "$1 $2 $3" in
            "getattr security.owner ") echo $OWNER;;
            "kvs get resource.R") cat resources;;
            "exec -r 0-1") on "node2 node3" "${{@:4}}";;
            *) exit 1;;
        esac"#
    );
    let flux = |owner| {
        let job = job().env("FLUX_URI", "local:///run/flux").env("OWNER", owner);
        with_command(job.file("resources", resources), "flux", &flux).run()
    };
    assert_eq!(flux("0").success().quiet().sorted_lines(), expected);
    // The system's instance is no allocation.
    assert!(flux("500").success().stdout.contains("0 login red"));
}

#[test]
fn each_schedulers_slots_are_the_default_and_the_limit() {
    for (variable, value, file) in [
        ("PBS_NODEFILE", "file", "localhost\r\nlocalhost\r\nlocalhost\r\n"),
        ("LSB_MCPU_HOSTS", "localhost 1 localhost 2", ""),
        ("LSB_DJOB_HOSTFILE", "file", "localhost\nlocalhost\nlocalhost"),
        (
            "PE_HOSTFILE",
            "file",
            "localhost 2 a.q@localhost UNDEFINED\nlocalhost 1 b.q@localhost 0,1",
        ),
    ] {
        let run = |words| mpirun(words).env(variable, value).file("file", file).run();
        assert_eq!(run("echo rank").success().quiet().sorted_lines(), ["rank"; 3], "{variable}");
        run("-n 4 true").failure().says("has room for 3");
        run("-n 4 --mca ras none true").success().quiet();
    }
}

#[test]
fn an_allocation_that_cannot_be_read_stops_the_job() {
    for (variable, value, cause) in [
        ("PBS_NODEFILE", "none", "cannot read PBS_NODEFILE `none`"),
        ("LSB_MCPU_HOSTS", "a 2 b", "the slots of `b` must be a number"),
        ("PE_HOSTFILE", "/dev/null", "is empty"),
    ] {
        mpirun("true").env(variable, value).run().failure().says(cause).says("`--mca ras ^");
    }
    mpirun("--mca orte_allocation_required 1 true").run().failure().says("outside any scheduler's");
}

#[test]
fn a_container_platform_names_the_hosts_in_the_environment() {
    for variable in [
        "OMPI_MCA_orte_default_hostfile",
        "PRTE_MCA_prte_default_hostfile",
        "HYDRA_HOST_FILE",
        "I_MPI_HYDRA_HOST_FILE",
    ] {
        let job = with_local_agent("printenv MORTISE_NODE_NAME").env(variable, "hosts");
        let job = job.env("OMPI_MCA_orte_keep_fqdn_hostnames", "true");
        let job = job.file("hosts", "w-0.job.svc:2\nw-1.job.svc slots=1\n").run();
        let expected = ["w-0.job.svc", "w-0.job.svc", "w-1.job.svc"];
        assert_eq!(job.success().quiet().sorted_lines(), expected, "{variable}");
    }
}

#[test]
fn a_hostfiles_user_and_port_reach_ssh() {
    let job = mpirun("--hostfile hosts --mca plm_ssh_agent agent true");
    let job = with_command(job, "agent", "echo ${@:1:$#-1} >arguments; eval \"exec ${!#}\"");
    let job = job.file("hosts", "a slots=1 port=2222 username=\"me\"").run();
    let arguments = std::fs::read_to_string(job.success().folder().join("arguments")).unwrap();
    assert_eq!(arguments, "-p 2222 me@a\n");
}

#[test]
fn a_plugin_of_sruns_that_speaks_no_pmi_is_recognised() {
    let job = Job::new(Tree::installed().compile("barriers")).env("PMI_SIZE", "2");
    job.env("SLURM_STEP_ID", "0").run().failure().says("use `srun --mpi=pmi2`");
}

#[test]
fn a_containers_limits_are_heeded() {
    if !mortise_tests::require_root() {
        return;
    }
    let source = r#"
        #include <mpi.h>
        int main(void) {
            void *base;
            MPI_Win window;
            MPI_Init(0, 0);
            MPI_Win_allocate_shared(300 << 20, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
            MPI_Win_free(&window);
            return MPI_Finalize();
        }"#;
    // Files of both versions stand for a container's control groups, in a private view of /sys.
    let inside = r#"
        mount -t tmpfs tmpfs /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir cpu memory || exit
        echo 100000 100000 >cpu.max; echo 100000 | tee cpu/cpu.cfs_{quota,period}_us >/dev/null
        echo 0 >memory.swap.max; echo 268435456 | tee memory.max memory/memory.{,memsw.}limit_in_bytes >/dev/null
        cd; $BIN/mpirun echo rank
        $BIN/mortise simulate -n 64 bcast 16MiB
        $BIN/mpicc window.c && $BIN/mpirun -n 2 ./a.out"#;
    let job = Job::new("unshare").args(["--mount", "bash", "-c", inside]).file("window.c", source);
    let job = job.env("BIN", Tree::installed().prefix().join("bin")).run();
    assert_eq!(job.failure().says("cannot simulate 64 ranks").stdout, "rank\n");
    assert!(job.stderr.contains("may use 268435456 bytes"), "{}", job.stderr);
}
