//! A chunk's quadrature points, for every integral but the matrix-free operator's.

use kernels::forms::Jacobian;
use kernels::simd::Lanes;
use kernels::{each, on_lanes};
use mesh::{Basis, Shape, Space};
use ndarray::s;

use super::chunk::Chunk;
use super::element::Element;
use super::small_matrix::SmallMatrix;
use super::subcell::{Subcell, subcells};
use crate::threads::take;

/// The tables of every shape in a mesh, for one order and rule.
pub struct Quadrature<'a> {
    vertices: &'a Space,
    positions: &'a [f64],
    materials: &'a [[f64; 2]],
    rules: Vec<(Shape, Rule)>,
    /// Empty unless the cells are macro cells.
    subcells: Vec<Subcell>,
    macro_nodes: usize,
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
    pub fn new(
        vertices: &'a Space,
        positions: &'a [f64],
        materials: &'a [[f64; 2]],
        basis: Basis,
        points: usize,
    ) -> Self {
        let (order, first_shape) = (basis.order, vertices.mesh().shapes()[0]);
        let rules = vertices.shapes.iter().map(|&(shape, _)| {
            let (element, corners) = (
                Element::new(shape, order, points),
                Element::new(shape, 1, points),
            );
            // A simplex has the same tangents at every point, so the first stands for all.
            let geometry = corners
                .tables
                .iter()
                .enumerate()
                .map(|(what, factors)| match shape.is_simplex() && what > 0 {
                    true => SmallMatrix::new(&[factors[0].slice(s![..1, ..]).to_owned()]),
                    false => SmallMatrix::new(factors),
                })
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
            materials,
            rules: rules.collect(),
            subcells: if basis.cuts > 1 {
                subcells(first_shape, basis)
            } else {
                Vec::new()
            },
            macro_nodes: first_shape.nodes(basis.steps()),
        }
    }

    pub fn rules(&self) -> &[(Shape, Rule)] {
        &self.rules
    }

    /// The rows that `for_each_cell` needs, with room for this many more fields.
    pub fn spare_rows(&self, fields: usize) -> usize {
        let most = self
            .rules
            .iter()
            .map(|(_, rule)| rule.trial[0].spare_rows() / 2)
            .max();
        2 * 24 + 2 + (9 + 3 + 2 + 1 + fields) * most.unwrap_or(0)
    }

    /// Gives `work` the points of a chunk: all at once, or for macro cells those of each subcell in turn.
    pub fn for_each_cell(
        &self,
        chunk: &Chunk,
        mut spare: &mut [f64],
        mut work: impl FnMut(Points),
    ) {
        let (width, count) = (chunk.width, chunk.shape.corners());
        let corners = take(&mut spare, 3 * count * width);
        chunk.gather(self.vertices, self.positions, corners);
        let materials = take(&mut spare, 2 * width);
        chunk.gather_materials(self.materials, materials);
        if self.subcells.is_empty() {
            return work(self.at(chunk, [corners, materials], &[], spare));
        }
        let inner = take(&mut spare, corners.len());
        for subcell in &self.subcells {
            on_lanes!(|zero: f64| for (corners, inner) in corners
                .chunks_exact(count * width)
                .zip(inner.chunks_exact_mut(count * width))
            {
                for lane in (0..width).step_by(zero.width()) {
                    let outer = each!(k in 0..4, from zero => if k < count { zero.load(&corners[k * width + lane..]) } else { zero });
                    for (k, weights) in subcell.corners.iter().enumerate() {
                        let terms =
                            each!(j in 0..4, from zero => zero.splat(weights[j]) * outer[j]);
                        (terms[0] + terms[1] + (terms[2] + terms[3]))
                            .store(&mut inner[k * width + lane..]);
                    }
                }
            });
            work(self.at(chunk, [inner, materials], &subcell.nodes, spare));
        }
    }

    fn at<'c>(
        &'c self,
        chunk: &Chunk,
        [corners, materials]: [&'c [f64]; 2],
        nodes: &'c [usize],
        mut spare: &'c mut [f64],
    ) -> Points<'c> {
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
        let selected = take(&mut spare, nodes.len() * width);
        let work = take(&mut spare, rule.trial[0].spare_rows() * width);
        // Entries that are known stay empty: in a plane, or off the diagonal for bricks.
        let (dimension, is_cartesian) =
            (chunk.shape.dimension(), self.vertices.mesh().is_cartesian());
        let tangents = each!(d in 0..3 => each!(i in 0..3 => {
            let varies = d < dimension && i < dimension && (d == i || !is_cartesian);
            let field = take(&mut spare, if varies { rule.geometry[1].outputs() * width } else { 0 });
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
            materials,
            nodes,
            macro_nodes: self.macro_nodes,
            selected,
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
    materials: &'c [f64],
    /// A subcell's nodes among the `macro_nodes`, and rows for them. Empty for an ordinary cell.
    nodes: &'c [usize],
    macro_nodes: usize,
    selected: &'c mut [f64],
    work: &'c mut [f64],
    spare: &'c mut [f64],
}

impl<'c> Points<'c> {
    pub fn dimension(&self) -> usize {
        self.rule.trial.len() - 1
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
        let (table, width) = (&self.rule.trial[what], self.width);
        if !self.nodes.is_empty() {
            let components = nodal.chunks_exact(self.macro_nodes * width);
            let mut fields = self.fields(components.len());
            for (nodal, field) in components.zip(&mut fields) {
                for (row, node) in self.selected.chunks_exact_mut(width).zip(self.nodes) {
                    row.copy_from_slice(&nodal[node * width..][..width]);
                }
                table.apply(width, self.selected, field, self.work);
            }
            return fields;
        }
        let fields = take(
            &mut self.spare,
            nodal.len() / table.inputs() * table.outputs(),
        );
        table.apply(self.width, nodal, fields, self.work);
        fields.chunks_exact_mut(self.len).collect()
    }

    /// Adds a field, times each test function's value or derivative, to that function's row.
    pub fn integrate(&mut self, what: usize, field: &[f64], nodal: &mut [f64]) {
        self.contract(&self.rule.test[what], field, nodal);
    }

    pub fn contract(&mut self, table: &SmallMatrix<f64>, field: &[f64], nodal: &mut [f64]) {
        let width = self.width;
        if self.nodes.is_empty() {
            return table.add(width, field, nodal, self.work);
        }
        table.apply(width, field, self.selected, self.work);
        for (row, node) in self.selected.chunks_exact(width).zip(self.nodes) {
            for (sum, term) in nodal[node * width..].iter_mut().zip(row) {
                *sum += term;
            }
        }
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

    #[inline(always)]
    pub fn material<V: Lanes<Real = f64>>(&self, zero: V, lane: usize) -> [V; 2] {
        [
            zero.load(&self.materials[lane..]),
            zero.load(&self.materials[self.width + lane..]),
        ]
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
            field if field.len() < self.len => zero.load(&field[at - point * self.width..]),
            field => zero.load(&field[at..]),
        }));
        (
            Jacobian::new(tangents),
            zero.splat(self.rule.element.weights[point]),
        )
    }
}
