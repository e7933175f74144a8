//! Trees laid out for scoring one row: several are walked at once, and no step branches on the row.
//!
//! A leaf-wise tree is deep and uneven, so an ordinary walk spends most of its time on wrong guesses of the way.

/// The widest row. Each value is there twice, and a byte picks one.
pub(crate) const WIDTH: usize = 128;
const LANES: usize = 8;

/// A node, as its tree numbers it.
#[derive(Clone, Copy)]
pub(crate) enum Fork {
    Leaf(f32),
    /// A value below the threshold goes to the first child.
    Split {
        column: usize,
        threshold: f32,
        missing_goes_first: bool,
        children: [usize; 2],
    },
}

#[derive(Clone, Default)]
pub(crate) struct Flat {
    nodes: Vec<Node>,
    /// The roots of trees that are walked together, and the depth of the deepest.
    groups: Vec<([u32; LANES], usize)>,
}

/// A leaf is its own child, so a short tree waits for the others.
#[derive(Clone, Copy)]
struct Node {
    /// A threshold, or a leaf's value.
    number: f32,
    slot: u8,
    children: [u32; 2],
}

impl Flat {
    /// From each tree's depth and nodes, the root first.
    pub(crate) fn new(mut trees: Vec<(usize, Vec<Fork>)>) -> Self {
        trees.sort_by_key(|tree| tree.0);
        // Spare lanes stay on the first node, which adds nothing.
        let mut flat = Self { nodes: vec![Node { number: 0.0, slot: 0, children: [0; 2] }], groups: Vec::new() };
        for group in trees.chunks(LANES) {
            let mut roots = [0; LANES];
            for (root, (_, forks)) in roots.iter_mut().zip(group) {
                *root = flat.nodes.len() as u32;
                flat.nodes.extend(forks.iter().zip(*root..).map(|(fork, own)| match *fork {
                    Fork::Leaf(number) => Node { number, slot: 0, children: [own; 2] },
                    Fork::Split { column, threshold, missing_goes_first, children } => Node {
                        number: threshold,
                        slot: (2 * column + usize::from(!missing_goes_first)) as u8,
                        children: children.map(|child| *root + child as u32),
                    },
                }));
            }
            flat.groups.push((roots, group.last().map_or(0, |tree| tree.0)));
        }
        flat
    }

    /// The sum of the leaves that a row reaches.
    pub(crate) fn sum(&self, row: &[f32]) -> f64 {
        let mut values = [0.0; 2 * WIDTH];
        for (pair, &value) in values.as_chunks_mut().0.iter_mut().zip(row) {
            *pair = if value.is_nan() { [f32::NEG_INFINITY, f32::INFINITY] } else { [value; 2] };
        }
        let (nodes, mut sum) = (self.nodes.as_slice(), 0.0);
        for &(mut places, depth) in &self.groups {
            for _ in 0..depth {
                for place in &mut places {
                    let node = &nodes[*place as usize];
                    *place = node.children[usize::from(values[usize::from(node.slot)] >= node.number)];
                }
            }
            sum += places.iter().map(|&place| f64::from(nodes[place as usize].number)).sum::<f64>();
        }
        sum
    }
}
