//! The solution as HDF5, with an XDMF file that tells ParaView how to read it.

use std::path::Path;

use comm::Error;
use itertools::{Itertools, iproduct};
use mesh::{Basis, Shape};

use super::dataset::Rows;
use super::draft::Draft;
use crate::cells::subcells;
use crate::discretisation::Discretisation;

const FORMAT: u64 = 1;

/// How XDMF draws a cell. High-order tensor cells and third-order simplices become a lattice of first-order ones.
struct Drawing {
    name: &'static str,
    code: i64,
    /// Each drawn cell, as nodes of the real one.
    cells: Vec<Vec<usize>>,
}

impl Drawing {
    fn new(shape: Shape, basis: Basis) -> Self {
        // XDMF has no simplex of the third order.
        let basis = match basis.order {
            3 if shape.is_simplex() => Basis {
                order: 1,
                cuts: basis.steps(),
            },
            _ => basis,
        };
        let order = basis.order;
        let (name, code) = match (shape, order) {
            (Shape::Triangle, 1) => ("Triangle", 4),
            (Shape::Triangle, _) => ("Triangle_6", 36),
            (Shape::Quadrilateral, _) => ("Quadrilateral", 5),
            (Shape::Tetrahedron, 1) => ("Tetrahedron", 6),
            (Shape::Tetrahedron, _) => ("Tetrahedron_10", 38),
            (Shape::Pyramid, _) => ("Pyramid", 7),
            (Shape::Prism, _) => ("Wedge", 8),
            (Shape::Hexahedron, _) => ("Hexahedron", 9),
        };
        let (line, layers) = (
            order + 1,
            if shape == Shape::Hexahedron { order } else { 1 },
        );
        let corners = iproduct!([0, line * line], [0, 1, line + 1, line])
            .map(|(up, around)| up + around)
            .take(shape.corners());
        let cells = match shape {
            _ if shape.is_tensor() => iproduct!(0..layers, 0..order, 0..order)
                .map(|(z, y, x)| {
                    corners
                        .clone()
                        .map(|corner| (z * line + y) * line + x + corner)
                        .collect()
                })
                .collect(),
            // VTK's wedge turns the other way.
            Shape::Prism => vec![vec![0, 2, 1, 3, 5, 4]],
            Shape::Pyramid => vec![(0..5).collect()],
            _ => subcells(shape, basis)
                .into_iter()
                .map(|subcell| subcell.nodes)
                .collect(),
        };
        Self { name, code, cells }
    }
}

pub fn write(path: &Path, discretisation: &Discretisation, solution: &[f64]) -> Result<(), Error> {
    let Discretisation {
        network,
        layout,
        problem,
        subdomain,
        ..
    } = discretisation;
    let (world, shapes) = (network.world, subdomain.mesh().shapes());
    // Refining a pyramid makes tetrahedra too.
    let only = Some(Drawing::new(shapes[0], layout.space.basis))
        .filter(|_| shapes.len() == 1 && shapes[0] != Shape::Pyramid);
    let (owned, numbers) = (
        layout.interface.owned(&layout.space),
        layout.numbers_by_rank(*network),
    );
    let points = discretisation
        .with_positions(|position| owned.spans().flatten().flat_map(position).collect_vec());
    let columns = if problem.components == 1 { 1 } else { 3 };
    let values = owned
        .spans()
        .flatten()
        .cartesian_product(0..columns)
        .map(|(node, c)| {
            solution
                .get(c * layout.nodes() + node)
                .copied()
                .unwrap_or(0.0)
        })
        .collect_vec();
    let (mut topology, mut ranks) = (Vec::new(), Vec::new());
    for (shape, places) in &layout.space.shapes {
        let drawing = Drawing::new(*shape, layout.space.basis);
        for segment in layout
            .space
            .segments_at(places.clone(), layout.space.nodes_of(*shape))
        {
            for (cell, nodes) in iproduct!(0..segment.places.len(), &drawing.cells) {
                topology.extend(only.is_none().then_some(drawing.code));
                topology.extend(
                    nodes
                        .iter()
                        .map(|&node| numbers[segment.firsts[node] as usize + cell] as i64),
                );
                ranks.push(world.rank() as i32);
            }
        }
    }
    let corners = only.as_ref().map_or(1, |drawing| drawing.cells[0].len());
    let values = Rows::new(world, "solution", columns, &values);
    let points = Rows::new(world, "points", 3, &points);
    let topology = Rows::new(world, "cells", corners, &topology);
    let ranks = Rows::new(world, "rank", 1, &ranks);
    let draft = Draft::hdf5(
        world,
        path,
        &[("shakedown_output", FORMAT)],
        &[&values, &points, &topology, &ranks],
    )?;
    let [nodes, entries, cells] = [points.total, topology.total, ranks.total];
    let file = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    let data = |name: &str, kind: &str, bytes: u32, rows: usize, columns: usize| {
        let shape = if columns == 1 {
            rows.to_string()
        } else {
            format!("{rows} {columns}")
        };
        format!(
            r#"<DataItem Format="HDF" DataType="{kind}" Precision="{bytes}" Dimensions="{shape}">{file}:/{name}</DataItem>"#
        )
    };
    let xdmf = format!(
        r#"<?xml version="1.0"?>
<Xdmf Version="3.0">
  <Domain>
    <Grid Name="shakedown">
      <Topology TopologyType="{}" NumberOfElements="{cells}">{}</Topology>
      <Geometry GeometryType="XYZ">{}</Geometry>
      <Attribute Name="solution" AttributeType="{}" Center="Node">{}</Attribute>
      <Attribute Name="rank" AttributeType="Scalar" Center="Cell">{}</Attribute>
    </Grid>
  </Domain>
</Xdmf>
"#,
        only.map_or("Mixed", |drawing| drawing.name),
        data("cells", "Int", 8, entries, corners),
        data("points", "Float", 8, nodes, 3),
        if columns == 1 { "Scalar" } else { "Vector" },
        data("solution", "Float", 8, nodes, columns),
        data("rank", "Int", 4, cells, 1),
    );
    let description = Draft::text(world, &path.with_extension("xdmf"), &xdmf)?;
    draft.publish()?;
    description.publish()
}
