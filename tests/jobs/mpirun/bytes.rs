//! Names and values that are not UTF-8.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::*;

fn odd() -> &'static OsStr {
    OsStr::from_bytes(b"caf\xe9")
}

#[test]
fn the_library_gives_back_what_it_was_given() {
    let job = mpirun("-n 1").arg(Tree::installed().compile("bytes")).arg(odd());
    assert_eq!(job.run().success().quiet().stdout, "ok\n");
}

#[test]
fn a_killed_job_leaves_no_shared_pointer_in_any_folder() {
    let program = Tree::installed().compile("file_killed");
    // With one rank, none is left for the launcher to terminate.
    for job in [mpirun("-n 1"), mpirun("-n 2"), with_local_agent("-H a")] {
        let job = job.words("--mca sharedfp lockedfile").arg(&program).run();
        assert_eq!(job.status, 128 + 9, "{}", job.stderr);
        let left = std::fs::read_dir(job.folder().join(odd())).unwrap();
        assert_eq!(Vec::from_iter(left.map(|entry| entry.unwrap().file_name())), ["data"]);
    }
}

#[test]
fn ranks_get_arguments_variables_and_folders_unchanged() {
    let job = script(
        r#"set -e; mkdir $ODD; cd $ODD; mkdir $ODD; ln -s "$(dirname "$MPIRUN")/.." tree
           printf '#!/bin/sh\necho $1 $ODD $GIVEN ${PWD##*/}' >$ODD/$ODD; chmod +x $ODD/$ODD
           check() { [ "$("$MPIRUN" "$@")" = "$ODD $ODD $ODD $ODD" ]; }
           part="-n 1 -x ODD -x GIVEN=$ODD --wdir $ODD ./$ODD $ODD"
           check $part
           check --mca plm_ssh_agent "sh -c 'eval \"exec \$1\"'" --prefix $PWD/tree -H a $part
           echo "$part" >app$ODD; check --app app$ODD
           echo localhost >hosts$ODD; check --map-by seq:file=hosts$ODD $part
           echo '--mca btl self' >tune$ODD; check --tune tune$ODD $part
           check --output file=log$ODD $part; [ -s log$ODD.*.out ]"#,
    );
    job.env("ODD", odd()).run().success().quiet();
}

#[test]
fn wrappers_pass_on_flags_unchanged() {
    let job = script(
        r#"shown=" $(MORTISE_CFLAGS=-DA=$ODD "${MPIRUN%/*}/mpicc" --showme $ODD.c) "
           [[ $shown = *" -DA=$ODD "* && $shown = *" $ODD.c "* ]]"#,
    );
    job.env("ODD", odd()).run().success().quiet();
}

#[test]
fn a_setting_in_the_environment_is_refused_rather_than_changed() {
    let job = mpirun("-n 1 true").env("MORTISE_MCA_coll_tuned_dynamic_rules_filename", odd());
    job.run().failure().says("is not UTF-8");
}
