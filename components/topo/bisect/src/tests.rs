use fastrand::Rng;
use mortise_sdk::topo::is_permutation;

use super::*;

fn grid(lens: &[u32], periodic: bool) -> (Vec<Axis>, Vec<Edge>) {
    let (mut edges, mut stride) = (Vec::new(), 1);
    for len in lens.iter().rev() {
        for from in 0..lens.iter().product() {
            let at = from / stride % len;
            let to = from - at * stride + (at + 1) % len * stride;
            edges.extend((periodic || at + 1 < *len).then_some(Edge { from, to, weight: 1 }));
        }
        stride *= len;
    }
    (lens.iter().map(|&len| Axis { len, periodic }).collect(), edges)
}

/// Ranks in order, with that many to a node and to a package.
fn machine(ranks: u32, node: u32, package: u32) -> Vec<Place> {
    let place = |rank| [rank - rank % node, rank - rank % package, rank, rank, rank, rank];
    (0..ranks).map(|rank| Place { parts: place(rank) }).collect()
}

fn map(axes: &[Axis], edges: &[Edge], places: &[Place]) -> Vec<u32> {
    let ranks = Bisect { level: Level::Core }.map(axes, edges, places).unwrap();
    assert!(is_permutation(&ranks, places.len()));
    ranks
}

#[test]
fn a_grid_is_cut_into_blocks_by_node_and_package() {
    for (lens, periodic, node, package, expected) in [
        (&[4, 4][..], false, 4, 4, [8, 8]),
        (&[4, 4], true, 4, 2, [16, 24]),
        (&[6, 6], false, 4, 4, [24, 24]),
        (&[8, 8], false, 16, 4, [16, 48]),
        (&[8, 8], false, 64, 16, [0, 16]),
        (&[12, 12], true, 16, 16, [72, 72]),
        (&[16, 16, 16], false, 64, 8, [3 * 3 * 256, 3 * 7 * 256]),
    ] {
        let ((axes, edges), places) =
            (grid(lens, periodic), machine(lens.iter().product(), node, package));
        let ranks = map(&axes, &edges, &places);
        assert_eq!(cut_weights(&edges, &places, &ranks)[..2], expected, "{lens:?}");
        assert_eq!(ranks[0], 0);
    }
}

#[test]
fn a_shuffled_mesh_is_cut_nearly_as_well_as_a_grid() {
    let (mut names, (_, mut edges)) = ((0..1024).collect::<Vec<_>>(), grid(&[32, 32], false));
    Rng::with_seed(1).shuffle(&mut names);
    for edge in &mut edges {
        (edge.from, edge.to) = (names[edge.from as usize], names[edge.to as usize]);
    }
    let (places, in_blocks) = (machine(1024, 64, 64), 6 * 32);
    let cut = cut_weights(&edges, &places, &map(&[], &edges, &places))[0];
    assert!(cut <= in_blocks * 5 / 4, "{cut}");
}

#[test]
fn heavy_edges_stay_inside_nodes() {
    let ring = (0..24).map(|from| Edge { from, to: (from + 1) % 24, weight: 1 });
    let heavy = (0..24).map(|from| Edge { from, to: (from + 6) % 24, weight: u32::MAX });
    let (edges, places) = (ring.chain(heavy).collect::<Vec<_>>(), machine(24, 4, 4));
    assert_eq!(cut_weights(&edges, &places, &map(&[], &edges, &places))[0], 24);
}

#[test]
fn ranks_move_only_for_a_gain() {
    let (mut rng, mut moved) = (Rng::with_seed(2), 0);
    for _ in 0..500 {
        let (count, nodes) = (rng.u32(1..40), rng.u32(1..8));
        let homes: Vec<_> =
            (0..count).map(|_| [rng.u32(..nodes), rng.u32(..2), rng.u32(..2)]).collect();
        let first = |rank: usize, level: usize| {
            let depth = homes[rank].len().min(level + 1);
            homes.iter().position(|home| home[..depth] == homes[rank][..depth]).unwrap() as u32
        };
        let place = |rank| Place { parts: std::array::from_fn(|level| first(rank, level)) };
        let places: Vec<_> = (0..homes.len()).map(place).collect();
        let edge = |rng: &mut Rng| Edge {
            from: rng.u32(..count),
            to: rng.u32(..count),
            weight: rng.u32(..9),
        };
        let edges: Vec<_> = (0..rng.u32(..3 * count)).map(|_| edge(&mut rng)).collect();
        let (ranks, unchanged) = (map(&[], &edges, &places), (0..count).collect::<Vec<_>>());
        if ranks != unchanged {
            assert!(
                cut_weights(&edges, &places, &ranks) < cut_weights(&edges, &places, &unchanged)
            );
            moved += 1;
        }
    }
    assert!(moved > 400, "{moved}");
}
