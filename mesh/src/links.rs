//! Splitting a graph that is given by its links, such as that of a matrix.

use halogrid_comm::Result;
use metis::Idx;

use crate::partition::Graph;

/// The part of each node. A link may repeat, come in one direction or both, or join a node to itself.
pub fn split_links(nodes: usize, links: impl Iterator<Item = [usize; 2]> + Clone, parts: usize) -> Result<Vec<u32>> {
    let links = links.filter(|[a, b]| a != b).flat_map(|[a, b]| [(a, b), (b, a)]);
    let mut ends = vec![0; nodes + 1];
    links.clone().for_each(|(node, _)| ends[node + 1] += 1);
    (0..nodes).for_each(|node| ends[node + 1] += ends[node]);
    let mut listed = vec![0; ends[nodes]];
    links.for_each(|(node, other)| {
        listed[ends[node]] = other as Idx;
        ends[node] += 1;
    });

    let (mut graph, mut start) = (Graph { starts: vec![0], ..Graph::default() }, 0);
    for &end in &ends[..nodes] {
        listed[start..end].sort_unstable();
        graph.neighbours.extend(listed[start..end].chunk_by(|a, b| a == b).map(|repeats| repeats[0]));
        graph.starts.push(graph.neighbours.len() as Idx);
        start = end;
    }
    drop(listed);
    // Runs of nodes serve where there is nothing to cut, or more links than METIS can count.
    if !(1..=Idx::MAX as usize).contains(&graph.neighbours.len()) {
        return Ok((0..nodes).map(|node| (node * parts / nodes) as u32).collect());
    }
    graph.split(parts)
}
