//! MPI-IO, with each of its components.

use std::fs;
use std::path::PathBuf;

use mortise_tests::{Finished, Job, Tree, mpich, repository, require, require_root};

fn run(options: &str, program: &str, arguments: &str) -> Finished {
    let tree = Tree::installed();
    let job = tree.mpirun(options).arg(tree.compile(program)).words(arguments).run();
    assert_eq!(job.success().stdout, "ok\n");
    job
}

fn files_left(job: &Finished) -> Vec<String> {
    let entries = fs::read_dir(job.folder()).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn random_views(fcoll: &str) {
    for ranks in 1..=5 {
        for (seed, sharedfp) in ["sm", "lockedfile"].iter().enumerate() {
            let options = format!("-n {ranks} --mca fcoll {fcoll} --mca sharedfp {sharedfp}");
            let job = run(&options, "file_views", &format!("{ranks}{seed} 12"));
            assert_eq!(files_left(job.quiet()), ["views.dat"]);
        }
    }
}

#[test]
fn random_views_match_a_model_with_individual() {
    random_views("individual");
}

#[test]
fn random_views_match_a_model_with_vulcan() {
    random_views("vulcan");
}

#[test]
fn random_views_match_a_model_across_nodes_and_without_sieving() {
    run("-n 4 --virtual-nodes 2", "file_views", "7 12");
    let plain = "--mca fbtl_posix_read_datasieving 0 --mca fbtl_posix_write_datasieving 0";
    run(&format!("-n 3 {plain}"), "file_views", "8 6").quiet();
    run("-n 3 --mca fbtl_posix_max_tmpbuf_size 100", "file_views", "9 6");
}

#[test]
fn modes_pointers_far_offsets_and_representations() {
    for options in ["-n 1", "-n 3", "-n 2 --mca fcoll individual", "-n 4 --virtual-nodes 2"] {
        assert!(files_left(run(options, "file_rules", "").quiet()).is_empty());
    }
}

#[test]
fn nonblocking_calls_go_on_outside_mpi() {
    for options in ["-n 1", "-n 3", "-n 2 --mca fcoll individual", "-n 4 --virtual-nodes 2"] {
        run(options, "file_overlap", "").quiet();
    }
}

#[test]
fn writes_leave_all_other_bytes_alone() {
    for options in ["-n 3", "-n 3 --mca fcoll individual", "-n 3 --virtual-nodes 2"] {
        run(options, "file_writers", "").quiet();
    }
}

#[test]
fn names_lead_to_the_file_that_was_opened() {
    for options in ["-n 1", "-n 3", "-n 3 --virtual-nodes 2"] {
        assert!(files_left(run(options, "file_names", "").quiet()).is_empty());
    }
}

#[test]
fn collective_calls_wait_for_ranks_and_nfs_accesses_for_locks() {
    for options in ["-n 3", "-n 3 --virtual-nodes 2"] {
        run(options, "file_waits", "").quiet();
    }
}

#[test]
fn explain_names_the_parts_that_served() {
    let job = run("-n 2 --explain --mca fcoll ^vulcan --mca btl tcp,self", "file_views", "1 1");
    for part in ["ompio", "ufs", "posix", "individual", "lockedfile"] {
        assert!(job.stderr.contains(part), "no {part} in {}", job.stderr);
    }
}

#[test]
fn verbosity_tells_how_a_file_was_set_up() {
    let verbose = ["io", "fs", "fbtl", "fcoll", "sharedfp"]
        .map(|name| format!("--mca {name}_base_verbose 40"));
    let job =
        run(&format!("-n 2 --mca sharedfp lockedfile {}", verbose.join(" ")), "file_views", "1 1");
    job.says("[rank 0] io/ompio: opened `")
        .says("[rank 1] fs/ufs: opened \"")
        .says("[rank 0] sharedfp/lockedfile: the pointer of ");
    for text in ["data sieving for reads is on", "with cb_nodes="] {
        assert_eq!(job.stderr.matches(text).count(), 2, "{}", job.stderr);
    }
}

#[test]
fn a_full_disk_and_a_denied_permission_fail_on_every_rank() {
    if !require_root() || !require("unshare") {
        return;
    }
    let tree = Tree::installed();
    for fcoll in ["vulcan", "individual"] {
        // The mount lives in a namespace of its own, and so ends with the job.
        let script = r#"mkdir disk && mount -t tmpfs -o size=1m none disk && cd disk && exec "$@""#;
        let job =
            Job::new("unshare").arg("--mount").shell(script).arg("sh").arg(tree.bin("mpirun"));
        let job =
            job.words(&format!("-n 3 --mca fcoll {fcoll}")).arg(tree.compile("file_full")).run();
        assert_eq!(job.success().stdout, "ok\n");
    }
}

#[test]
fn stripes_are_whole_blocks_of_the_file_system() {
    if !require_root() || !require("unshare") {
        return;
    }
    // With huge pages, tmpfs reports blocks that are larger than the usual stripe.
    let script = r#"mkdir disk && mount -t tmpfs -o huge=always none disk && cd disk && exec "$@""#;
    let tree = Tree::installed();
    let job = Job::new("unshare").arg("--mount").shell(script).arg("sh").arg(tree.bin("mpirun"));
    assert_eq!(job.words("-n 2").arg(tree.compile("file_stripes")).run().success().stdout, "ok\n");
}

#[test]
fn external32_files_pass_between_mortise_and_mpich() {
    let Some(mpich) = mpich() else { return };
    let folder = tempfile::tempdir().unwrap();
    let (theirs, lib) = (folder.path().join("theirs"), mpich.join("lib"));
    let build =
        Job::new("cc").arg(repository().join("tests/c/file_portable.c")).arg("-o").arg(&theirs);
    let build = build.arg("-I").arg(mpich.join("include")).arg("-L").arg(&lib);
    build.arg(format!("-Wl,-rpath,{}", lib.display())).arg("-lmpi").run().success();
    let on_mpich = |action, file: &PathBuf| {
        let job = Job::new(mpich.join("bin/mpiexec")).words("-iface lo -n 2").arg(&theirs);
        assert_eq!(
            job.env("UCX_TLS", "self,sm").arg(action).arg(file).run().success().stdout,
            "ok\n"
        );
    };

    let [ours, other] = ["ours.dat", "other.dat"].map(|name| folder.path().join(name));
    run("-n 2", "file_portable", &format!("write {}", ours.display()));
    on_mpich("read", &ours);
    on_mpich("write", &other);
    run("-n 2", "file_portable", &format!("read {}", other.display()));
    assert!(fs::read(ours).unwrap() == fs::read(other).unwrap());
}
