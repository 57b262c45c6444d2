//! From what a file says to a mesh that can be solved on.

use itertools::Itertools;

use super::error::Fault;
use super::orient::orient;
use super::sections::{Contents, Node, Origin};
use crate::coarse::{Cell, CoarseMesh};

const SAVE_THE_VOLUME: &str = "Once a model has physical groups, Gmsh saves only those: \
    add `Physical Volume(\"solid\") = Volume{:};` or pass `-save_all`, and mesh with `gmsh -3`";

pub fn clean(contents: Contents) -> Result<CoarseMesh, Fault> {
    let Contents {
        nodes,
        mut cells,
        origins,
        volumes,
        groups,
        simplified,
    } = contents;
    let Some(dimension) = cells.first().map(|cell| cell.shape.dimension()) else {
        return Err(Fault::in_file(format!(
            "the file has no 2D or 3D cells. {SAVE_THE_VOLUME}"
        )));
    };
    let (mut points, numbers) = used_points(nodes, &mut cells);
    let groups = groups.map_or(Vec::new(), |groups| {
        groups.finish(|node| numbers[node as usize])
    });
    if dimension == 2 {
        if volumes > 0 {
            return Err(Fault::in_file(format!(
                "the file has only surfaces of a solid. {SAVE_THE_VOLUME}"
            )));
        }
        move_to_xy_plane(&mut points)?;
    }
    for (cell, origin) in cells.iter_mut().zip(&origins) {
        orient(cell, &points).map_err(|what| {
            Fault::at(origin.offset, format!("element {} is {what}", origin.tag))
        })?;
    }
    let mut repeats = repeats(&cells, points.len(), &origins)?.into_iter();
    cells.retain(|_| repeats.next() == Some(false));
    cells.shrink_to_fit();
    Ok(CoarseMesh {
        points,
        cells,
        groups,
        simplified,
    })
}

/// Drops the nodes that are no cell's corner, and numbers the corners anew. Also gives each node's new number.
fn used_points(nodes: Vec<Node>, cells: &mut [Cell]) -> (Vec<[f64; 3]>, Vec<Option<u32>>) {
    let mut numbers = vec![None; nodes.len()];
    for &corner in cells.iter().flat_map(Cell::used_corners) {
        numbers[corner as usize] = Some(0);
    }
    let mut points = Vec::new();
    for (number, node) in numbers.iter_mut().zip(nodes) {
        if let Some(number) = number {
            *number = points.len() as u32;
            points.push(node.point);
        }
    }
    for cell in cells {
        for corner in &mut cell.corners[..cell.shape.corners()] {
            *corner = numbers[*corner as usize].expect("every corner was numbered");
        }
    }
    (points, numbers)
}

fn move_to_xy_plane(points: &mut [[f64; 3]]) -> Result<(), Fault> {
    let extents = [0, 1, 2].map(|axis| {
        let range = points
            .iter()
            .map(|point| point[axis])
            .minmax()
            .into_option();
        range.map_or(0.0, |(low, high)| high - low)
    });
    let size = extents.into_iter().fold(0.0, f64::max);
    let Some(normal) = extents.iter().rposition(|&extent| extent <= 1e-10 * size) else {
        return Err(Fault::in_file(format!(
            "the file has only surfaces, and they do not lie in one coordinate plane. {SAVE_THE_VOLUME}"
        )));
    };
    let [x, y] = [[1, 2], [0, 2], [0, 1]][normal];
    for point in points {
        *point = [point[x], point[y], 0.0];
    }
    Ok(())
}

/// Marks the cells that repeat an earlier one, as version 2 does for each physical group.
///
/// Neighbours see their common face from opposite sides. Two cells that see a face from the same side
/// are therefore the same cell, or the mesh is folded.
fn repeats(cells: &[Cell], points: usize, origins: &[Origin]) -> Result<Vec<bool>, Fault> {
    // A counting sort by first corner keeps the time linear.
    let mut next = vec![0; points + 1];
    for [first, ..] in cells.iter().flat_map(directed_faces) {
        next[first as usize + 1] += 1;
    }
    for point in 0..points {
        next[point + 1] += next[point];
    }
    let mut faces = vec![([0; 2], 0); next[points]];
    for (index, cell) in (0u32..).zip(cells) {
        for [first, rest @ ..] in directed_faces(cell) {
            faces[next[first as usize]] = (rest, index);
            next[first as usize] += 1;
        }
    }
    let mut repeats = vec![false; cells.len()];
    for (start, end) in [0].into_iter().chain(next).tuple_windows() {
        let faces = &mut faces[start..end];
        faces.sort_unstable();
        for pair in faces.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            let (earlier, later) = (pair[0].1 as usize, pair[1].1 as usize);
            if sorted_corners(&cells[earlier]) != sorted_corners(&cells[later]) {
                let (earlier, later) = (&origins[earlier], &origins[later]);
                let cause = format!(
                    "element {} is tangled: it overlaps element {}",
                    later.tag, earlier.tag
                );
                return Err(Fault::at(later.offset, cause));
            }
            repeats[later] = true;
        }
    }
    Ok(repeats)
}

/// Each face as a first corner and the two beside it, which also tells the side that it is seen from.
fn directed_faces(cell: &Cell) -> impl Iterator<Item = [u32; 3]> {
    cell.shape.faces().iter().map(|face| {
        let corner = |i: usize| cell.corners[face[i % face.len()]];
        let first = match face.len() {
            2 => 0,
            length => (0..length).min_by_key(|&i| corner(i)).unwrap_or(0),
        };
        [
            corner(first),
            corner(first + 1),
            corner(first + face.len() - 1),
        ]
    })
}

fn sorted_corners(cell: &Cell) -> [u32; 8] {
    let mut corners = cell.corners;
    corners.sort_unstable();
    corners
}
