//! Some of a topology's vertices, with the undirected edges among them.

use mortise_sdk::topo::Edge;

#[derive(Clone)]
pub struct Graph {
    /// Their numbers in the topology, ascending. Everything else names a vertex by its index here.
    pub vertices: Vec<u32>,
    /// For each vertex, each neighbour once, with the weight of both directions together.
    pub neighbors: Vec<Vec<(usize, i64)>>,
}

impl Graph {
    pub fn new(count: usize, edges: &[Edge]) -> Self {
        let mut neighbors = vec![Vec::<(usize, i64)>::new(); count];
        for edge in edges.iter().filter(|edge| edge.from != edge.to && edge.weight > 0) {
            neighbors[edge.from as usize].push((edge.to as usize, edge.weight.into()));
            neighbors[edge.to as usize].push((edge.from as usize, edge.weight.into()));
        }
        for list in &mut neighbors {
            list.sort_unstable();
            let runs = list.chunk_by(|one, next| one.0 == next.0);
            *list = runs.map(|run| (run[0].0, run.iter().map(|edge| edge.1).sum())).collect();
        }
        Self { vertices: (0..count as u32).collect(), neighbors }
    }

    pub fn len(&self) -> usize {
        self.vertices.len()
    }

    /// The weight of all its edges, each counted at both ends.
    pub fn weight(&self) -> i64 {
        self.neighbors.iter().flatten().map(|(_, weight)| weight).sum()
    }

    /// A graph for each of `parts`, which ascend and together hold every vertex once.
    pub fn split(&self, parts: &[Vec<usize>]) -> Vec<Self> {
        let mut homes = vec![(0, 0); self.len()];
        for (part, members) in parts.iter().enumerate() {
            members.iter().enumerate().for_each(|(index, vertex)| homes[*vertex] = (part, index));
        }
        let inside = |vertex: &usize| {
            let kept =
                self.neighbors[*vertex].iter().filter(|edge| homes[edge.0].0 == homes[*vertex].0);
            kept.map(|(other, weight)| (homes[*other].1, *weight)).collect()
        };
        let subgraph = |members: &Vec<usize>| Self {
            vertices: members.iter().map(|vertex| self.vertices[*vertex]).collect(),
            neighbors: members.iter().map(inside).collect(),
        };
        parts.iter().map(subgraph).collect()
    }

    /// A vertex that is as many edges away from `start` as any that can be reached.
    pub fn farthest_from(&self, start: usize) -> usize {
        let (mut queue, mut is_seen) = (vec![start], vec![false; self.len()]);
        is_seen[start] = true;
        let mut done = 0;
        while let Some(&vertex) = queue.get(done) {
            let others = self.neighbors[vertex].iter().map(|edge| edge.0);
            queue.extend(others.filter(|other| !std::mem::replace(&mut is_seen[*other], true)));
            done += 1;
        }
        queue[done - 1]
    }
}
