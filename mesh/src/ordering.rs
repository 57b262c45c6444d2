//! The order of a file's cells, and of each one's corners.

use crate::coarse::{Cell, CoarseMesh, Shape, bounds};

/// Refining a tetrahedron joins the middles of its edges 0-2 and 1-3. The shortest of the three
/// ways to do that gives the best-shaped cells.
pub fn turned_to_refine_well(coarse: &CoarseMesh, cell: Cell) -> Cell {
    if cell.shape != Shape::Tetrahedron {
        return cell;
    }
    let points = [0, 1, 2, 3].map(|corner| coarse.points[cell.corners[corner] as usize]);
    let diagonal = |turn: &[usize; 3]| {
        let (a, [b, c, d]) = (points[0], turn.map(|corner| points[corner]));
        (0..3)
            .map(|axis| a[axis] + c[axis] - b[axis] - d[axis])
            .map(|side| side * side)
            .sum::<f64>()
    };
    let turns = [[1, 2, 3], [2, 3, 1], [3, 1, 2]].map(|turn| (diagonal(&turn), turn));
    let (_, best) = turns
        .into_iter()
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .expect("three turns");
    let mut turned = cell;
    turned.corners[1..4].copy_from_slice(&best.map(|corner| cell.corners[corner]));
    turned
}

/// The cells in the order of a recursive bisection of their centres.
pub fn spatial_order(coarse: &CoarseMesh) -> Vec<u32> {
    fn bisect(cells: &mut [([f64; 3], u32)]) {
        if cells.len() < 2 {
            return;
        }
        let [low, high] = bounds(cells.iter().map(|cell| cell.0));
        let axis = (0..3)
            .max_by(|&a, &b| (high[a] - low[a]).total_cmp(&(high[b] - low[b])))
            .unwrap_or(0);
        let middle = cells.len() / 2;
        cells.select_nth_unstable_by(middle, |a, b| {
            a.0[axis].total_cmp(&b.0[axis]).then(a.1.cmp(&b.1))
        });
        let (below, above) = cells.split_at_mut(middle);
        bisect(below);
        bisect(above);
    }
    let centre = |cell: &Cell| {
        let points = || {
            cell.used_corners()
                .iter()
                .map(|&corner| coarse.points[corner as usize])
        };
        [0, 1, 2].map(|axis| {
            points().map(|point| point[axis]).sum::<f64>() / cell.shape.corners() as f64
        })
    };
    let mut cells: Vec<_> = coarse.cells.iter().map(centre).zip(0..).collect();
    bisect(&mut cells);
    cells.into_iter().map(|(_, cell)| cell).collect()
}
