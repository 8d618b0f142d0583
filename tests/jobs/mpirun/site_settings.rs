//! What sites have set for Open MPI does its job, or is named.

use super::*;

#[test]
fn a_launcher_setting_does_what_its_option_does() {
    for (setting, option) in [
        ("orte_tag_output=1", "--tag-output"),
        ("iof_xml_output=1", "--xml"),
        ("hwloc_base_cpu_list=1,3", "--cpu-list 1,3"),
        ("hwloc_default_cpu_list=2", "--cpu-list 2"),
        ("hwloc_base_use_hwthreads_as_cpus=1", "--use-hwthread-cpus"),
        ("hwloc_base_binding_policy=package", "--bind-to package"),
        ("mapby=package", "--map-by package"),
        ("rmaps_base_cpus_per_proc=2", "--cpus-per-proc 2"),
        ("rmaps_base_n_pernode=1", "-N 1"),
        ("rmaps_base_pernode=1", "--pernode"),
        ("rmaps_rank_file_path=ranks", "--rankfile ranks"),
        ("orte_default_dash_host=localhost:3", "-H localhost:3"),
        ("rmaps_base_display_map=1", "--display map"),
        ("display=allocation", "--display allocation"),
        ("rtos=donotlaunch", "--do-not-launch"),
        ("orte_fork_agent=echo", "--rtos exec-agent=echo"),
    ] {
        let output = |option: &str, variable: String| {
            let job = mpirun("--mca mca_base_strict 1 --synthetic-topology package:2,core:2,pu:2");
            let job = job.words(option).file("ranks", "rank 0=localhost slot=1");
            let job = variable.split_once('=').into_iter().fold(job, |job, (n, v)| job.env(n, v));
            let job = job.shell("echo $PMI_RANK $MORTISE_SYNTHETIC_TOPOLOGY").run();
            job.success().quiet().sorted_lines().join("\n")
        };
        let expected = output(option, String::new());
        assert_ne!(expected, output("", String::new()), "{option}");
        for prefix in ["OMPI_MCA_", "PRTE_MCA_"] {
            assert_eq!(output("", format!("{prefix}{setting}")), expected, "{setting}");
        }
    }
}

#[test]
fn a_setting_without_effect_is_named_once() {
    let program = Tree::installed().compile("barriers");
    for (variable, value, advice) in [
        ("OMPI_MCA_oob_tcp_if_include", "eth0", "btl_tcp_if_include"),
        ("PRTE_MCA_prte_tmpdir_base", "/scratch", "TMPDIR"),
        ("OMPI_MCA_orte_base_help_aggregate", "0", "remove it"),
        ("OMPI_MCA_mtl", "psm2", "btl/ofi"),
        ("OMPI_MCA_btl_openib_allow_ib", "1", "does not have that component"),
    ] {
        let run = |words| mpirun(words).arg(&program).env(variable, value).run();
        let named = format!("`{}` has no effect in Mortise", &variable[9..]);
        run("-n 2").success().says(&named).says(advice).says("mortise: warning");
        run("-n 2 --mca mca_base_strict 1").failure().says(&named);
    }
    let job = mpirun("-n 1 --mca orte_default_hostfil x true").run();
    job.success().says("unknown parameter `orte_default_hostfil`").says("did you mean");
}

#[test]
fn a_setting_that_holds_anyway_is_quiet() {
    let settings = "orte_keep_fqdn_hostnames=t opal_cuda_support=0 mtl=^ofi plm=isolated pmix=^s1,s2 \
                    btl_vader_single_copy_mechanism=none rmaps_base_oversubscribe=1 ras=^lsf mapby=node";
    let job = mpirun("-n 2 --mca mca_base_strict 1").arg(Tree::installed().compile("barriers"));
    let settings = settings.split_whitespace().filter_map(|setting| setting.split_once('='));
    let job = settings.fold(job, |job, (name, value)| job.env(format!("OMPI_MCA_{name}"), value));
    job.run().success().quiet();
}

#[test]
fn a_component_of_open_mpis_gives_way_to_its_counterpart() {
    let program = Tree::installed().compile("one_of_each");
    for (framework, list, counterpart) in [
        ("io", "^ompio", "ompio"),
        ("io", "romio341", "ompio"),
        ("fcoll", "dynamic_gen2", "vulcan"),
        ("fs", "lustre", "ufs"),
        ("pml", "cm", "ob1"),
        ("btl", "self,vader,openib", "ofi,tcp"),
    ] {
        let job = mpirun("-n 2").arg(&program).env(format!("OMPI_MCA_{framework}"), list).run();
        job.success().says(&format!("using {framework} `{counterpart}` instead")).says("warning");
    }
}

#[test]
fn a_setting_that_leaves_out_cma_turns_the_kernels_copy_off() {
    for (settings, values) in [
        ("smsc ^cma", ["none", "never"]),
        ("smsc xpmem", ["none", "never"]),
        ("btl_vader_single_copy_mechanism none", ["none", "never"]),
        ("btl_sm_single_copy cma --mca smsc ^knem,cma", ["cma", "never"]),
        ("smsc ^knem", ["auto", "auto"]),
        ("btl_vader_single_copy_mechanism cma", ["auto", "auto"]),
    ] {
        let words = format!("info --parsable --all --mca mca_base_strict 1 --mca {settings}");
        let job = Tree::installed().tool("mortise", &words).run();
        for (framework, value) in ["btl", "coll"].into_iter().zip(values) {
            let line = format!(":{framework}_sm_single_copy:value:{value}\n");
            assert!(job.success().stdout.contains(&line), "{settings}: no {line}");
        }
    }
}
