//! Programs that were built for another MPI get Mortise with no option, or are refused.

use mortise_tests::{Cluster, Finished, Job, Tree, mpich, repository, require};

/// `build FLAGS...` compiles `which_mpi.c` for MPICH, with the kind of RPATH that outranks
/// `LD_LIBRARY_PATH`. `stub FLAGS...` compiles an MPI whose every process is alone, and that sleeps
/// for `$PAUSE` seconds.
const FUNCTIONS: &str = r#"
    build() { cc "$SOURCE" -I$MPICH/include -L$MPICH/lib -lmpi \
        -Wl,--disable-new-dtags,--allow-shlib-undefined,-rpath,$MPICH/lib "$@"; }
    echo 'int MPI_Init(); int main() { return MPI_Init(); }' >caller.c
    stub() { cc -include stdio.h -include stdlib.h -include unistd.h "$@" -xc - <<<'
        int MPI_Init() { puts(getenv("PAUSE") ? WORDS : "alone"); fflush(0);
                         return sleep(atoi(getenv("PAUSE") ?: "0")); }'; }
"#;

const ON_MORTISE: &str = "Morti 2\n";

fn script(script: &str) -> Job {
    let tree = Tree::installed();
    (Job::new("bash").arg("-ec").arg(format!("{FUNCTIONS}{script}")))
        .env("SOURCE", repository().join("tests/c/which_mpi.c"))
        .env("TREE", tree.prefix())
        .env("MPIRUN", tree.bin("mpirun"))
}

fn with_mpich(text: &str) -> Option<Finished> {
    Some(script(text).env("MPICH", mpich()?).run())
}

#[track_caller]
fn assert_prints(text: &str, expected: &str) {
    if let Some(job) = with_mpich(text) {
        assert_eq!(job.success().quiet().stdout, expected);
    }
}

#[test]
fn in_spite_of_an_rpath_and_behind_a_script() {
    let text = "build; $MPIRUN -n 2 ./a.out; $MPIRUN -n 2 sh -c './a.out; exit $?'";
    assert_prints(text, &ON_MORTISE.repeat(2));
}

#[test]
fn with_the_standard_abi_of_another_library_or_without_a_run_path() {
    let text = r#"
        cc "$SOURCE" -I$TREE/include $MPICH/lib/libmpi_abi.so.1 \
            -Wl,--disable-new-dtags,--allow-shlib-undefined,-rpath,$MPICH/lib
        $MPIRUN -n 2 ./a.out
        cc "$SOURCE" -I$TREE/include $TREE/lib/libmpi_abi.so.1; $MPIRUN -n 2 ./a.out"#;
    assert_prints(text, &ON_MORTISE.repeat(2));
}

#[test]
fn in_a_module_that_python_loads() {
    if require("python3") {
        let text = r#"build -shared -fPIC -o module.so
            $MPIRUN -n 2 python3 -c 'import ctypes; ctypes.CDLL("./module.so").main(1, None)'"#;
        assert_prints(text, ON_MORTISE);
    }
}

#[test]
fn by_any_name_that_dlopen_is_given() {
    let text = r#"
        cc -xc - -ldl -include dlfcn.h -include stdio.h <<<'
            int main(int count, char **names) {
                void *mpi = dlopen(names[1], RTLD_NOW);
                char version[8192];
                if (!mpi) return puts(dlerror());
                ((int (*)())dlsym(mpi, "MPI_Init"))(NULL, NULL);
                ((int (*)())dlsym(mpi, "MPI_Get_library_version"))(version, &count);
                printf("%.5s ", version);
                return ((int (*)())dlsym(mpi, "MPI_Finalize"))();
            }'
        for name in libmpi.so.12 $MPICH/lib/libmpi.so $(realpath $MPICH/lib/libmpi.so); do
            $MPIRUN -n 1 ./a.out $name
        done
        $MPIRUN -n 1 -x LD_LIBRARY_PATH=$MPICH/lib ./a.out libmpi.so
        $MPIRUN -n 1 --abi mpich ./a.out libmpi.so"#;
    assert_prints(text, &"Morti ".repeat(5));
}

#[test]
fn on_other_hosts() {
    let Some(built) = with_mpich("build") else { return };
    let Some(cluster) = Cluster::start() else { return };
    let job = cluster.mpirun("-H node1,node2 --wdir").arg(built.success().folder());
    assert_eq!(job.arg("./a.out").run().success().quiet().stdout, ON_MORTISE);
}

#[test]
fn in_a_spawned_job() {
    let Some(job) = with_mpich("build; $MPIRUN -n 2 ./a.out 3") else { return };
    assert_eq!(job.success().quiet().sorted_lines(), ["Morti 2", "Morti 3"]);
}

#[test]
fn under_hydra_with_one_word() {
    let text = "build; $MPICH/bin/mpiexec -iface lo -n 2 $TREE/bin/mortise-exec ./a.out";
    assert_prints(text, ON_MORTISE);
    let tree = Tree::installed();
    tree.tool("mortise-exec", "./absent").run().exits(127).says("cannot run `./absent`");
    tree.tool("mortise-exec", "").run().exits(2).says("no program to run");
}

#[test]
fn under_srun_with_the_same_word() {
    let Some(built) = with_mpich("build") else { return };
    let Some(cluster) = Cluster::with_slurm() else { return };
    for pmi in ["--mpi=pmi2", "--mpi=pmix"] {
        let job = cluster.job("srun").words("--quiet -N 2 -n 2").arg(pmi);
        let job = job.arg(Tree::installed().bin("mortise-exec"));
        assert_eq!(
            job.arg(built.success().folder().join("a.out")).run().success().stdout,
            ON_MORTISE
        );
    }
}

#[test]
fn with_address_sanitizer_which_finds_no_leak() {
    assert_prints("build -fsanitize=address; $MPIRUN -n 2 ./a.out", ON_MORTISE);
}

#[test]
fn with_leak_sanitizer_alone_which_finds_only_the_programs_leak() {
    let text = r#"
        build -fsanitize=leak; $MPIRUN -n 2 ./a.out
        echo 'void *malloc(); __attribute__((constructor)) void leak() { for (int i = 99; i--;) malloc(7L); }' >leak.c
        build -w -fsanitize=leak leak.c
        $MPIRUN -n 1 ./a.out 2>&1 | grep -o 'LeakSanitizer: detected memory leaks'"#;
    assert_prints(text, &format!("{ON_MORTISE}LeakSanitizer: detected memory leaks\n"));
}

#[test]
fn under_valgrind_which_finds_nothing() {
    if require("valgrind") {
        let text = "build; $MPIRUN -n 2 valgrind -q --error-exitcode=9 --leak-check=full \
                    --show-leak-kinds=all ./a.out";
        assert_prints(text, ON_MORTISE);
    }
}

#[test]
fn under_valgrinds_heap_profiler() {
    if require("valgrind") {
        assert_prints("build; $MPIRUN -n 2 valgrind -q --tool=massif ./a.out", ON_MORTISE);
    }
}

#[test]
fn from_a_tree_whose_path_no_variable_can_hold() {
    let text = "build; cp -a $TREE 'new: place'; 'new: place/bin/mpirun' -n 2 ./a.out";
    assert_prints(text, ON_MORTISE);
}

#[test]
fn explain_names_the_abi() {
    let Some(job) = with_mpich("build; $MPIRUN -n 2 --explain ./a.out") else { return };
    job.success().says("ABI\n  mpich  libmpi.so.12\n");
}

#[test]
fn the_option_says_what_a_bare_name_means() {
    let text = r#"
        cc -xc - -ldl -include dlfcn.h <<<'
            int main() {
                void *mpi = dlopen("libmpi.so", RTLD_NOW);
                return ((int (*)())dlsym(mpi, "MPI_Init"))(0L, 0L) + ((int (*)())dlsym(mpi, "MPI_Finalize"))();
            }'
        for abi in standard mpich openmpi; do $MPIRUN -n 2 --abi $abi --explain ./a.out; done"#;
    let job = script(text).run();
    job.success().says("  standard  libmpi_abi.so.1\n").says("  mpich  libmpi.so.12\n");
    job.says("  openmpi  libmpi.so.40\n");
}

#[test]
fn abi_none_leaves_a_program_its_own_library_even_in_a_nested_job() {
    let text = "build; $MPIRUN -n 1 $MPIRUN --abi none -n 2 ./a.out";
    assert_prints(text, "MPICH 2\n");
    let job = Tree::installed().mpirun("--abi ompi true").run();
    job.exits(2).says("must be auto, standard, mpich, openmpi or none, not `ompi`");
}

#[test]
fn settings_that_its_own_library_would_ignore_are_pointed_out() {
    let text = "build; $MPIRUN --abi none -n 1 --mca plm ssh ./a.out
                $MPIRUN --abi none -n 2 --mca btl tcp,self sh -c './a.out; true'";
    let Some(job) = with_mpich(text) else { return };
    job.success().says("settings have no effect").says("/libmpi.so.12").says("`--abi none`");
}

#[test]
fn a_program_without_mpi_loads_nothing_more_and_keeps_its_auditors() {
    let text = r#"
        cc -shared -nostdlib -o theirs.so -xc - <<<'unsigned la_version() { return 1; }'
        files() { "$@" awk '$6 ~ "^/" { print $6 }' /proc/self/maps | sort -u; }
        export LD_AUDIT=$PWD/theirs.so
        diff <(files env) <(files $MPIRUN -n 1) | grep '^[<>]'
        cc -static -xc - <<<'int main() {}'; $MPIRUN -n 2 ./a.out"#;
    let module = Tree::installed().prefix().join("lib/mortise/libmortise_audit.so");
    assert_eq!(script(text).run().success().quiet().stdout, format!("> {}\n", module.display()));
}

/// With an audit module, the loader by itself has room for only about a kilobyte.
#[test]
fn a_library_may_have_much_static_thread_local_data() {
    let text = r#"
        for model in initial-exec global-dynamic; do
            cc -shared -fPIC -ftls-model=$model -o lib$model.so -xc - <<<'
                __thread char data[1 << 17] = "kept"; char *get(void) { return data; }'
        done
        main() { cc -include stdio.h -xc - -L. -l$1 -Wl,-rpath,$PWD <<<"
            extern __thread char data[]; char *get(void);
            int main(int count, char **words) { printf(\"%s %s\n\", $2, words[1]); }"; }
        main initial-exec 'get()'; $MPIRUN -n 1 ./a.out 'one word'
        main global-dynamic data; $MPIRUN -n 1 -x GLIBC_TUNABLES=glibc.malloc.check=0 ./a.out two"#;
    assert_eq!(script(text).run().success().quiet().stdout, "kept one word\nkept two\n");
}

#[test]
fn a_static_program_that_cannot_join_is_never_started() {
    for flags in ["-DWORDS=0 -static", "-DWORDS='\"in MPI_Init\"' -static-pie -s"] {
        let job =
            script(&format!("stub caller.c {flags}; $MPIRUN -n 1 ./a.out; $MPIRUN -n 2 ./a.out"));
        let job = job.run();
        job.exits(1).says("does not join the job").says("a.out has another MPI linked in");
        assert_eq!(job.stdout, "alone\n");
    }
}

#[test]
fn a_static_program_behind_a_script_is_stopped() {
    let text =
        r#"stub caller.c -DWORDS='""' -static; PAUSE=600 $MPIRUN -n 2 sh -c './a.out; true'"#;
    script(text).run().exits(1).says("does not join the job").says("a.out has another MPI");
}

#[test]
fn a_library_of_another_abi_is_an_error_unless_it_was_asked_for() {
    let build = r#"stub -DWORDS='"ompi_mpi_init: "' -shared -fPIC -o libmpi.so.20
                   cc caller.c -L. -l:libmpi.so.20 -Wl,-rpath,$PWD"#;
    for run in ["$MPIRUN -n 2 ./a.out", "PAUSE=600 $MPIRUN -n 2 sh -c './a.out; true'"] {
        let job = script(&format!("{build}; {run}")).run();
        job.exits(1).says("mortise: error: ").says("libmpi.so.20, whose ABI Mortise does not have");
    }
    let job = script(&format!("{build}; PAUSE=3 $MPIRUN --abi none -n 2 ./a.out")).run();
    job.success().says("mortise: warning: the program does not join the job");
}

#[test]
fn a_serial_build_with_stubs_fails_when_it_has_not_joined() {
    let job = script("stub caller.c -DWORDS=0; $MPIRUN -n 2 ./a.out").run();
    job.exits(1).says("does not join the job");
}
