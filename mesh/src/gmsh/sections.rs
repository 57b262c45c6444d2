//! The sections of a file, in both versions of the format.

use super::cursor::Cursor;
use super::element_type::ElementType;
use super::error::Fault;
use super::groups::{Groups, entity_counts};
use crate::coarse::{Cell, Simplified};

const SAVE_AGAIN: &str = "save it with `gmsh FILE -save -format msh41 -o NEW.msh`";

/// The largest coordinate, chosen so that squared volumes do not overflow.
const MAX_COORDINATE: f64 = 1e40;

/// What a file says, before any check of the geometry.
#[derive(Default)]
pub struct Contents {
    /// In order of tag.
    pub nodes: Vec<Node>,
    /// The elements of the highest dimension. Their corners index `nodes`.
    pub cells: Vec<Cell>,
    pub origins: Vec<Origin>,
    /// The number of volumes in the model that was meshed, where the file tells.
    pub volumes: u64,
    /// Read only if asked for.
    pub groups: Option<Groups>,
    pub simplified: Simplified,
}

pub struct Node {
    tag: u64,
    pub point: [f64; 3],
}

/// Where a cell stands in the file.
pub struct Origin {
    pub tag: u64,
    pub offset: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Version {
    Two,
    Four,
}

pub fn read(cursor: &mut Cursor, groups: Option<Groups>) -> Result<Contents, Fault> {
    let version = read_format(cursor)?;
    let mut reader = Reader {
        cursor,
        version,
        contents: Contents {
            groups,
            ..Contents::default()
        },
    };
    loop {
        match reader.cursor.word() {
            [] => return Ok(reader.contents),
            [b'$', name @ ..] => reader.section(name)?,
            word => return Err(reader.cursor.unexpected("a section such as $Nodes", word)),
        }
    }
}

fn read_format(cursor: &mut Cursor) -> Result<Version, Fault> {
    loop {
        match cursor.word() {
            b"$MeshFormat" => break,
            b"$NOD" => return Err(cursor.fault(format!("MSH 1 is not supported; {SAVE_AGAIN}"))),
            [] => {
                return Err(Fault::in_file(
                    "the file holds no mesh: $MeshFormat is missing",
                ));
            }
            [b'$', name @ ..] => cursor.skip_section(name)?,
            _ => {
                return Err(cursor.fault(
                    "not a Gmsh mesh, which starts with $MeshFormat; `gmsh -3 FILE.geo` makes one from a geometry",
                ));
            }
        }
    }
    let version = match cursor.text::<f64>("the format's version")? {
        2.0..3.0 => Version::Two,
        4.1 => Version::Four,
        other => return Err(cursor.fault(format!("MSH {other} is not supported; {SAVE_AGAIN}"))),
    };
    let binary = cursor.text::<u8>("0 for ASCII or 1 for binary")? != 0;
    let data_size = cursor.text("the data size")?;
    if binary {
        if !matches!((version, data_size), (_, 8) | (Version::Four, 4)) {
            return Err(cursor.fault(format!(
                "a data size of {data_size} is not supported; {SAVE_AGAIN}"
            )));
        }
        cursor.end_line()?;
        // Version 2 has no `size_t`: its tags and counts are `int`.
        cursor.start_binary(if version == Version::Two {
            4
        } else {
            data_size
        })?;
    }
    cursor.end_section(b"MeshFormat")?;
    Ok(version)
}

struct Reader<'a, 'b> {
    cursor: &'a mut Cursor<'b>,
    version: Version,
    contents: Contents,
}

impl Reader<'_, '_> {
    fn section(&mut self, name: &[u8]) -> Result<(), Fault> {
        let body = match (name, self.version) {
            (b"Nodes" | b"ParametricNodes", _) if !self.contents.cells.is_empty() => {
                return Err(self
                    .cursor
                    .fault(format!("nodes follow the elements; {SAVE_AGAIN}")));
            }
            (b"Nodes", Version::Two) => |reader: &mut Self| reader.nodes_v2(false),
            (b"ParametricNodes", Version::Two) => |reader: &mut Self| reader.nodes_v2(true),
            (b"Nodes", Version::Four) => {
                |reader: &mut Self| reader.blocks("nodes", Self::node_block)
            }
            (b"Elements", Version::Two) => Self::elements_v2,
            (b"Elements", Version::Four) => {
                |reader: &mut Self| reader.blocks("elements", Self::element_block)
            }
            (b"Entities", Version::Four) => return self.entities(),
            _ => return self.other_section(name),
        };
        self.cursor.end_line()?;
        if name == b"Elements" && self.contents.cells.is_empty() {
            self.sort_nodes()?;
        }
        body(self)?;
        self.cursor.end_section(name)
    }

    fn entities(&mut self) -> Result<(), Fault> {
        self.cursor.end_line()?;
        let counts = entity_counts(self.cursor)?;
        self.contents.volumes = counts[3];
        if let Some(groups) = &mut self.contents.groups {
            groups.read_entities(self.cursor, counts)?;
        }
        self.cursor.skip_section(b"Entities")
    }

    fn other_section(&mut self, name: &[u8]) -> Result<(), Fault> {
        self.contents.simplified.was_periodic |= name == b"Periodic";
        match (name, &mut self.contents.groups) {
            (b"PhysicalNames", Some(groups)) => groups.read_names(self.cursor),
            (b"PartitionedEntities", Some(groups)) => groups.read_partitioned_entities(self.cursor),
            _ => self.cursor.skip_section(name),
        }
    }

    /// The line that starts a section of version 2.
    fn count_v2(&mut self, things: &str) -> Result<usize, Fault> {
        let count = self.cursor.text(&format!("the number of {things}"))?;
        let count = self.cursor.bounded(count, 2, things)?;
        self.cursor.end_line()?;
        Ok(count)
    }

    fn nodes_v2(&mut self, parametric: bool) -> Result<(), Fault> {
        for _ in 0..self.count_v2("nodes")? {
            let tag = self.cursor.size("a node's tag")?;
            let point = self.point()?;
            if parametric {
                let dimension = self.dimension()?;
                self.cursor.int("an entity's tag")?;
                // Nodes inside a volume have no parameters.
                self.skip_parameters(dimension % 3)?;
            }
            self.cursor.end_record()?;
            self.contents.nodes.push(Node { tag, point });
        }
        Ok(())
    }

    fn elements_v2(&mut self) -> Result<(), Fault> {
        let mut left = self.count_v2("elements")?;
        while left > 0 {
            // Binary files share one header among a run of elements.
            let (own_tag, kind, run) = if self.cursor.is_binary() {
                (
                    None,
                    self.element_type()?,
                    self.cursor.size("a number of elements")?,
                )
            } else {
                (
                    Some(self.cursor.size("an element's tag")?),
                    self.element_type()?,
                    1,
                )
            };
            let labels = self.cursor.size("an element's number of tags")?;
            left = left.checked_sub(run as usize).ok_or_else(|| {
                self.cursor
                    .fault("there are more elements than the section's header says")
            })?;
            for _ in 0..run {
                let tag = own_tag.map_or_else(|| self.cursor.size("an element's tag"), Ok)?;
                let mut group = None;
                for _ in 0..labels {
                    let tag = self.cursor.int("an element's group")?;
                    group = group.or(Some(tag));
                }
                self.element(tag, kind, group.filter(|&group| group != 0).as_slice())?;
            }
        }
        Ok(())
    }

    /// A section of version 4: a header, then a block for each entity. `block` returns how many it read.
    fn blocks(
        &mut self,
        things: &str,
        block: fn(&mut Self) -> Result<usize, Fault>,
    ) -> Result<(), Fault> {
        let blocks = self.count(4, "blocks")?;
        let claimed = self.count(2, things)?;
        let header = self.cursor.offset();
        self.cursor.size("the smallest tag")?;
        self.cursor.size("the largest tag")?;
        let found = (0..blocks).map(|_| block(self)).sum::<Result<usize, _>>()?;
        if found != claimed {
            return Err(Fault::at(
                header,
                format!("the header claims {claimed} {things}, but the blocks hold {found}"),
            ));
        }
        Ok(())
    }

    fn node_block(&mut self) -> Result<usize, Fault> {
        let dimension = self.dimension()?;
        self.cursor.int("an entity's tag")?;
        let parametric = self.cursor.int("0 or 1 for parametric nodes")? != 0;
        let count = self.count(4, "nodes")?;
        let first = self.contents.nodes.len();
        for _ in 0..count {
            let tag = self.cursor.size("a node's tag")?;
            self.contents.nodes.push(Node {
                tag,
                point: [0.0; 3],
            });
        }
        for index in first..first + count {
            self.contents.nodes[index].point = self.point()?;
            self.skip_parameters(if parametric { dimension } else { 0 })?;
            self.cursor.end_record()?;
        }
        Ok(count)
    }

    fn element_block(&mut self) -> Result<usize, Fault> {
        let (dimension, entity) = (self.dimension()?, self.cursor.int("an entity's tag")?);
        let groups = self
            .contents
            .groups
            .as_ref()
            .map_or(Vec::new(), |groups| groups.of_entity(dimension, entity));
        let kind = self.element_type()?;
        let count = self.count(1 + kind.nodes, "elements")?;
        for _ in 0..count {
            let tag = self.cursor.size("an element's tag")?;
            self.element(tag, kind, &groups)?;
        }
        Ok(count)
    }

    /// Reads an element's nodes, and keeps it unless cells of a higher dimension are known.
    fn element(&mut self, tag: u64, kind: ElementType, groups: &[i64]) -> Result<(), Fault> {
        let top = self
            .contents
            .cells
            .first()
            .map_or(0, |cell| cell.shape.dimension());
        let shape = kind.shape.filter(|shape| shape.dimension() >= top);
        let mut corners = [u32::MAX; 8];
        let is_grouped = self.contents.groups.is_some() && !groups.is_empty();
        let kept = if shape.is_some() || is_grouped {
            kind.corners()
        } else {
            0
        };
        for corner in &mut corners[..kept] {
            let node = self.cursor.size("a node of an element")?;
            *corner = self.index_of(node).ok_or_else(|| {
                self.cursor.fault(format!(
                    "element {tag} uses node {node}, which the file does not define"
                ))
            })?;
        }
        for _ in kept..kind.nodes {
            self.cursor.size("a node of an element")?;
        }
        let offset = self.cursor.end_record()?;
        if let Some(all) = &mut self.contents.groups {
            all.add(kind.dimension(), groups, corners);
        }
        if let Some(shape) = shape {
            self.contents.simplified.was_high_order |= kind.nodes > kept;
            if shape.dimension() > top {
                self.contents.cells.clear();
                self.contents.origins.clear();
            }
            self.contents.cells.push(Cell { shape, corners });
            self.contents.origins.push(Origin { tag, offset });
        }
        Ok(())
    }

    fn sort_nodes(&mut self) -> Result<(), Fault> {
        let nodes = &mut self.contents.nodes;
        nodes.sort_by_key(|node| node.tag);
        nodes.dedup_by(|a, b| a.tag == b.tag && a.point == b.point);
        match nodes.windows(2).find(|pair| pair[0].tag == pair[1].tag) {
            Some(pair) => Err(Fault::in_file(format!(
                "node {} is defined twice, at different points",
                pair[0].tag
            ))),
            None => Ok(()),
        }
    }

    fn index_of(&self, tag: u64) -> Option<u32> {
        let nodes = &self.contents.nodes;
        let (first, last) = (nodes.first()?.tag, nodes.last()?.tag);
        let index = if last - first == nodes.len() as u64 - 1 {
            (first..=last)
                .contains(&tag)
                .then(|| (tag - first) as usize)?
        } else {
            nodes.binary_search_by_key(&tag, |node| node.tag).ok()?
        };
        u32::try_from(index).ok()
    }

    fn count(&mut self, numbers_each: usize, things: &str) -> Result<usize, Fault> {
        let count = self.cursor.size("a count")?;
        self.cursor.bounded(count, numbers_each, things)
    }

    fn dimension(&mut self) -> Result<usize, Fault> {
        match self.cursor.int("an entity's dimension")? {
            dimension @ 0..=3 => Ok(dimension as usize),
            other => Err(self.cursor.fault(format!(
                "expected a dimension from 0 to 3, but found {other}"
            ))),
        }
    }

    fn element_type(&mut self) -> Result<ElementType, Fault> {
        let number = self.cursor.int("an element type")?;
        ElementType::from_number(number)
            .ok_or_else(|| self.cursor.fault(format!("unknown element type {number}")))
    }

    fn point(&mut self) -> Result<[f64; 3], Fault> {
        let mut point = [0.0; 3];
        for x in &mut point {
            *x = self.cursor.real("a coordinate")?;
            if !(-MAX_COORDINATE..=MAX_COORDINATE).contains(x) {
                return Err(self.cursor.fault(format!(
                    "the coordinate {x:e} is not within ±{MAX_COORDINATE:e}"
                )));
            }
        }
        Ok(point)
    }

    fn skip_parameters(&mut self, count: usize) -> Result<(), Fault> {
        (0..count).try_for_each(|_| self.cursor.real("a parametric coordinate").map(drop))
    }
}
