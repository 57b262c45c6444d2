//! What a user's problem does with the physical groups of a mesh file.

use std::sync::Arc;

use crate::mesh::{Domain, Mesh};
use crate::patches::{Group, Patches};

/// What it takes to keep a body still.
#[derive(Clone, Copy, PartialEq)]
pub enum Restraint {
    /// One fixed vertex, and bodies that touch anywhere are one.
    OfValue,
    /// Enough fixed vertices to stop it turning, and only a shared face joins two bodies.
    OfRigidMotion,
}

impl Group {
    /// The unrefined cells that a group of the mesh's own dimension holds, as `Space::patches` numbers them.
    pub fn patches(&self) -> impl Iterator<Item = usize> {
        self.elements.iter().map(|&(patch, _)| patch as usize)
    }

    pub fn is_empty(&self) -> bool {
        self.elements.is_empty()
    }

    /// Equal for groups with the same elements.
    pub fn digest(&self) -> u64 {
        let bytes = self
            .elements
            .iter()
            .flat_map(|&(patch, mask)| patch.to_le_bytes().into_iter().chain([mask]));
        xxhash_rust::xxh3::xxh3_64(&bytes.collect::<Vec<_>>())
    }
}

impl Mesh {
    pub fn groups(&self) -> &[Group] {
        self.file().map_or(&[], |file| &file.groups)
    }

    /// Fixes the nodes of these groups in place of the boundary. Where two meet, the later one holds.
    /// Call it before the mesh is cloned or refined.
    pub fn fix(&mut self, groups: &[usize]) {
        let Domain::File(file) = &mut self.domain else {
            return;
        };
        let file = Arc::get_mut(file).expect("the mesh is not shared yet");
        file.entities
            .iter_mut()
            .for_each(|entity| entity.fixed_by = None);
        for (&group, condition) in groups.iter().zip(0..) {
            for &(patch, element) in &file.groups[group].elements {
                let masks = &file.outlines[file.cells[patch as usize].shape as usize].masks;
                for &mask in masks.iter().filter(|&&mask| mask & element == mask) {
                    let entity = file.entity(patch as usize, mask);
                    file.entities[entity].fixed_by = Some(condition);
                }
            }
        }
    }

    /// A vertex of a body that its fixed vertices do not hold, if there is such a body.
    pub fn loose_body(&self, restraint: Restraint) -> Option<[f64; 3]> {
        let (file, mut is_seen) = (self.file()?, vec![false; self.patches()]);
        let (shared_vertices, needed) = match restraint {
            Restraint::OfValue => (1, 1),
            Restraint::OfRigidMotion => (self.dimension(), self.dimension()),
        };
        for first in 0..self.patches() {
            if std::mem::replace(&mut is_seen[first], true) {
                continue;
            }
            let (mut pending, mut anchors) = (vec![first], Vec::new());
            while let Some(patch) = pending.pop() {
                let corners = file.cells[patch].used_corners();
                for (corner, &vertex) in corners.iter().enumerate() {
                    let point = file.points[vertex as usize];
                    if file.entities[file.entity(patch, 1 << corner)]
                        .fixed_by
                        .is_some()
                        && is_independent(&anchors, point)
                    {
                        anchors.push(point);
                    }
                    for other in file.around(vertex).iter().map(|&other| other as usize) {
                        if !is_seen[other]
                            && common_vertices(file, corners, other) >= shared_vertices
                        {
                            is_seen[other] = true;
                            pending.push(other);
                        }
                    }
                }
            }
            if anchors.len() < needed {
                return Some(file.points[file.cells[first].corners[0] as usize]);
            }
        }
        None
    }
}

fn common_vertices(file: &Patches, corners: &[u32], other: usize) -> usize {
    let others = file.cells[other].used_corners();
    corners
        .iter()
        .filter(|corner| others.contains(corner))
        .count()
}

/// Whether a point lies off the point or the line that the others span.
fn is_independent(others: &[[f64; 3]], point: [f64; 3]) -> bool {
    let dot = |a: [f64; 3], b: [f64; 3]| (0..3).map(|axis| a[axis] * b[axis]).sum::<f64>();
    match *others {
        [] => true,
        [first] => first != point,
        [first, second] => {
            let [a, b] = [second, point].map(|end| [0, 1, 2].map(|axis| end[axis] - first[axis]));
            dot(a, b) * dot(a, b) < (1.0 - 1e-10) * dot(a, a) * dot(b, b)
        }
        _ => false,
    }
}
