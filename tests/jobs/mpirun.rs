//! The launcher on one machine.

use mortise_tests::Tree;

#[test]
fn each_rank_learns_its_place() {
    let script = "echo $PMI_RANK/$PMI_SIZE";
    let job = Tree::installed().mpirun("-n 2").shell(script).run();
    assert_eq!(job.success().quiet().sorted_lines(), ["0/2", "1/2"]);
}
