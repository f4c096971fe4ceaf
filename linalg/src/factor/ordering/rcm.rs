//! Reverse Cuthill-McKee, from the pseudo-peripheral nodes of George and Liu (ACM TOMS 5 (1979)).

use std::mem::replace;

use super::graph::Graph;

/// The most searches for a good start in one connected piece. Two or three are usual.
const SEARCHES: usize = 6;

pub(super) fn order(graph: &Graph) -> Vec<u32> {
    let (mut order, mut is_seen) = (Vec::with_capacity(graph.size()), vec![false; graph.size()]);
    for mut root in 0..graph.size() as u32 {
        if is_seen[root as usize] {
            continue;
        }
        let (start, mut deepest) = (order.len(), 0);
        for _ in 0..SEARCHES {
            order.drain(start..).for_each(|node| is_seen[node as usize] = false);
            let (depth, farthest) = search(graph, root, &mut order, &mut is_seen);
            if depth <= replace(&mut deepest, depth) {
                break;
            }
            root = farthest;
        }
    }
    order.reverse();
    order
}

/// Appends the piece around `root` breadth first, each node's new neighbours by rising degree.
/// Returns the greatest distance, and a node of least degree at that distance.
fn search(graph: &Graph, root: u32, order: &mut Vec<u32>, is_seen: &mut [bool]) -> (usize, u32) {
    let degree = |node: &u32| graph.of(*node).len();
    let (mut front, mut depth) = (order.len()..order.len() + 1, 0);
    order.push(root);
    is_seen[root as usize] = true;
    loop {
        for place in front.clone() {
            let (node, new) = (order[place], order.len());
            order.extend(graph.of(node).iter().filter(|&&other| !replace(&mut is_seen[other as usize], true)));
            order[new..].sort_by_key(degree);
        }
        if order.len() == front.end {
            return (depth, order[front].iter().copied().min_by_key(degree).unwrap_or(root));
        }
        (front, depth) = (front.end..order.len(), depth + 1);
    }
}
