//! Choosing components, and seeing what was chosen.

mod explain;
mod info;
mod settings;

use std::path::PathBuf;

use mortise_tests::{Job, Tree};

fn token() -> PathBuf {
    Tree::installed().plugin("mca_coll_token")
}

/// `mpirun` or `mortise`, with the words `before`, then the test plugin, then the words `after`.
fn with_token(tool: &str, before: &str, after: &str) -> Job {
    Tree::installed().tool(tool, before).arg("--plugin").arg(token()).words(after)
}

/// Runs `tests/c/barriers.c` on two ranks, with the test plugin beside basic.
fn barriers(options: &str) -> Job {
    with_token("mpirun", "-n 2 --mca coll basic,token", options)
        .arg(Tree::installed().compile("barriers"))
}

/// The indented lines below the line `title`.
fn section(text: &str, title: &str) -> String {
    let below = text.lines().skip_while(|line| *line != title).skip(1);
    below.take_while(|line| line.starts_with(' ')).map(|line| format!("{line}\n")).collect()
}

#[test]
fn a_tool_lists_reads_and_writes_parameters_and_sees_a_counter_move() {
    let program = Tree::installed().compile("tools_interface");
    let job = with_token("mpirun", "-n 2", "--mca coll_token_laps 3").arg(program).run();
    assert_eq!(job.success().quiet().stdout, "ok\nok\n");
}
