//! A chunk's quadrature points, for every integral but the matrix-free operator's.

use std::rc::Rc;

use kernels::each;
use kernels::forms::Jacobian;
use kernels::simd::{Lanes, Real};
use mesh::{Shape, Space};

use super::chunk::Chunk;
use super::element::Element;
use super::small_matrix::SmallMatrix;
use crate::layout::Layout;
use crate::threads::take;
use crate::vector::Vector;

/// The positions of a rank's vertices: a vector with three components on a first-order layout.
pub struct Geometry {
    pub layout: Rc<Layout>,
    pub positions: Vector<f64>,
}

impl Geometry {
    pub fn new(layout: &Rc<Layout>) -> Self {
        Self {
            layout: layout.clone(),
            positions: Self::positions(&layout.space),
        }
    }

    pub fn positions(space: &Space) -> Vector<f64> {
        let (len, mut positions) = (space.nodes.len(), Vector::new(3 * space.nodes.len()));
        let values = &mut positions[..];
        space.for_each_vertex(|node, [x, y, z]| {
            (values[node], values[len + node], values[2 * len + node]) = (x, y, z)
        });
        positions
    }
}

/// Where a cell kernel finds its corners.
#[derive(Clone)]
pub struct Corners {
    pub geometry: Rc<Geometry>,
    /// An origin and a factor, for work on a mesh of unit size. Only double precision can do without.
    pub scaling: Option<([f64; 3], f64)>,
}

impl Corners {
    /// Fills a chunk's rows `8 * axis + corner`.
    pub fn reader<T: Real>(&self) -> impl Fn(&Chunk, &mut [T]) + Sync {
        let (space, positions, scaling) = (
            &self.geometry.layout.space,
            &self.geometry.positions[..],
            self.scaling,
        );
        move |chunk, rows| match scaling {
            Some(scaling) => chunk.gather_scaled(space, positions, scaling, rows),
            None => chunk.gather(space, positions, bytemuck::cast_slice_mut(rows)),
        }
    }
}

/// The tables of every shape in a mesh, for one order and rule.
pub struct Quadrature<'a> {
    vertices: &'a Space,
    positions: &'a [f64],
    rules: Vec<(Shape, Rule)>,
}

pub struct Rule {
    pub element: Element,
    /// Each list has the value, then the derivative along each reference axis.
    geometry: Vec<SmallMatrix<f64>>,
    trial: Vec<SmallMatrix<f64>>,
    test: Vec<SmallMatrix<f64>>,
}

/// Rows for each point, one array for each quantity.
pub type Fields<'a> = Vec<&'a mut [f64]>;

impl<'a> Quadrature<'a> {
    pub fn new(vertices: &'a Space, positions: &'a [f64], order: usize, points: usize) -> Self {
        let rules = vertices.shapes.iter().map(|&(shape, _)| {
            let (element, corners) = (
                Element::new(shape, order, points),
                Element::new(shape, 1, points),
            );
            let geometry = corners
                .tables
                .iter()
                .map(|factors| SmallMatrix::new(factors))
                .collect();
            let trial = element
                .tables
                .iter()
                .map(|factors| SmallMatrix::new(factors))
                .collect();
            let test = element
                .tables
                .iter()
                .map(|factors| SmallMatrix::transposed(factors))
                .collect();
            (
                shape,
                Rule {
                    element,
                    geometry,
                    trial,
                    test,
                },
            )
        });
        Self {
            vertices,
            positions,
            rules: rules.collect(),
        }
    }

    pub fn rules(&self) -> &[(Shape, Rule)] {
        &self.rules
    }

    /// The rows that `at` needs, with room for this many more fields.
    pub fn spare_rows(&self, fields: usize) -> usize {
        let most = self
            .rules
            .iter()
            .map(|(_, rule)| rule.trial[0].spare_rows() / 2)
            .max();
        24 + (9 + 3 + 2 + fields) * most.unwrap_or(0)
    }

    pub fn at<'c>(&'c self, chunk: &Chunk, mut spare: &'c mut [f64]) -> Points<'c> {
        let index = self
            .rules
            .iter()
            .position(|(shape, _)| *shape == chunk.shape)
            .expect("a rule for each shape");
        let (rule, width) = (&self.rules[index].1, chunk.width);
        let (len, corner_rows) = (
            rule.element.weights.len() * width,
            chunk.shape.corners() * width,
        );
        let corners = take(&mut spare, 3 * corner_rows);
        chunk.gather(self.vertices, self.positions, corners);
        let work = take(&mut spare, rule.trial[0].spare_rows() * width);
        // Entries that are known stay empty: in a plane, or off the diagonal for bricks.
        let (dimension, is_cartesian) =
            (chunk.shape.dimension(), self.vertices.mesh().is_cartesian());
        let tangents = each!(d in 0..3 => each!(i in 0..3 => {
            let varies = d < dimension && i < dimension && (d == i || !is_cartesian);
            let field = take(&mut spare, if varies { len } else { 0 });
            if varies {
                rule.geometry[1 + d].apply(width, &corners[i * corner_rows..][..corner_rows], field, work);
            }
            &*field
        }));
        Points {
            rule,
            rule_index: index,
            width,
            len,
            tangents,
            corners,
            work,
            spare,
        }
    }
}

pub struct Points<'c> {
    rule: &'c Rule,
    pub rule_index: usize,
    width: usize,
    /// The length of a field.
    len: usize,
    tangents: [[&'c [f64]; 3]; 3],
    corners: &'c [f64],
    work: &'c mut [f64],
    spare: &'c mut [f64],
}

impl<'c> Points<'c> {
    pub fn dimension(&self) -> usize {
        self.rule.trial.len() - 1
    }

    pub fn rows(&mut self, count: usize) -> &'c mut [f64] {
        take(&mut self.spare, count * self.width)
    }

    pub fn fields(&mut self, count: usize) -> Fields<'c> {
        (0..count)
            .map(|_| take(&mut self.spare, self.len))
            .collect()
    }

    pub fn positions(&mut self) -> Fields<'c> {
        let fields = take(&mut self.spare, 3 * self.len);
        self.rule.geometry[0].apply(self.width, self.corners, fields, self.work);
        fields.chunks_exact_mut(self.len).collect()
    }

    /// The value (`what` = 0) or a reference derivative of each component that has rows in `nodal`.
    pub fn evaluate(&mut self, what: usize, nodal: &[f64]) -> Fields<'c> {
        let table = &self.rule.trial[what];
        let fields = take(
            &mut self.spare,
            nodal.len() / table.inputs() * table.outputs(),
        );
        table.apply(self.width, nodal, fields, self.work);
        fields.chunks_exact_mut(self.len).collect()
    }

    /// Adds a field, times each test function's value or derivative, to that function's row.
    pub fn integrate(&mut self, what: usize, field: &[f64], nodal: &mut [f64]) {
        self.rule.test[what].add(self.width, field, nodal, self.work);
    }

    pub fn contract(&mut self, table: &SmallMatrix<f64>, field: &[f64], nodal: &mut [f64]) {
        table.add(self.width, field, nodal, self.work);
    }

    /// For each vector of cells at each point: the point, the first lane, and the index in a field.
    #[inline(always)]
    pub fn each<V: Lanes>(&self, _: V) -> impl Iterator<Item = (usize, usize, usize)> + use<V> {
        let width = self.width;
        (0..self.rule.element.weights.len()).flat_map(move |point| {
            (0..width)
                .step_by(V::WIDTH)
                .map(move |lane| (point, lane, point * width + lane))
        })
    }

    /// The map from the reference cell, and the weight of the point in that cell.
    #[inline(always)]
    pub fn jacobian<V: Lanes<Real = f64>>(
        &self,
        zero: V,
        point: usize,
        at: usize,
    ) -> (Jacobian<V>, V) {
        let tangents = each!(d in 0..3 => each!(i in 0..3 => match self.tangents[d][i] {
            [] => zero.splat(f64::from(d == i)),
            field => zero.load(&field[at..]),
        }));
        (
            Jacobian::new(tangents),
            zero.splat(self.rule.element.weights[point]),
        )
    }
}
