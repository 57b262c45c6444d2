//! Physical groups: their names, and which elements they hold.

use std::collections::BTreeMap;

use super::cursor::Cursor;
use super::error::Fault;
use crate::coarse::PhysicalGroup;

/// A dimension and a tag.
type Key = (usize, i64);

#[derive(Default)]
pub struct Groups {
    names: BTreeMap<Key, String>,
    /// In version 4, elements belong to entities, and those to groups.
    of_entity: BTreeMap<Key, Vec<i64>>,
    elements: BTreeMap<Key, Vec<[u32; 8]>>,
}

impl Groups {
    pub fn read_names(&mut self, cursor: &mut Cursor) -> Result<(), Fault> {
        for _ in 0..cursor.text::<u64>("the number of names")? {
            let key = (
                cursor.text("a group's dimension")?,
                cursor.text("a group's tag")?,
            );
            let name = String::from_utf8_lossy(cursor.rest_of_line());
            self.names.insert(key, name.trim().trim_matches('"').into());
        }
        cursor.end_section(b"PhysicalNames")
    }

    /// The lists of `$Entities`, after their counts.
    pub fn read_entities(&mut self, cursor: &mut Cursor, counts: [u64; 4]) -> Result<(), Fault> {
        for (dimension, count) in counts.into_iter().enumerate() {
            for _ in 0..count {
                let tag = cursor.int("an entity's tag")?;
                self.of_entity
                    .insert((dimension, tag), groups_of_entity(cursor, dimension)?);
            }
        }
        Ok(())
    }

    pub fn read_partitioned_entities(&mut self, cursor: &mut Cursor) -> Result<(), Fault> {
        cursor.end_line()?;
        cursor.size("the number of partitions")?;
        for _ in 0..cursor.size("the number of ghost entities")? {
            cursor.int("a ghost entity's tag")?;
            cursor.int("a ghost entity's partition")?;
        }
        for (dimension, count) in entity_counts(cursor)?.into_iter().enumerate() {
            for _ in 0..count {
                let (tag, parent_dimension) = (
                    cursor.int("an entity's tag")?,
                    cursor.int("a parent's dimension")?,
                );
                cursor.int("a parent's tag")?;
                tags(cursor)?;
                let groups = groups_of_entity(cursor, dimension)?;
                // A face between two partitions lists the groups of the volume that it cuts.
                if parent_dimension == dimension as i64 {
                    self.of_entity.insert((dimension, tag), groups);
                }
            }
        }
        cursor.end_section(b"PartitionedEntities")
    }

    pub fn of_entity(&self, dimension: usize, tag: i64) -> Vec<i64> {
        self.of_entity
            .get(&(dimension, tag))
            .cloned()
            .unwrap_or_default()
    }

    pub fn add(&mut self, dimension: usize, groups: &[i64], corners: [u32; 8]) {
        for group in groups {
            // The sign only turns the element over.
            self.elements
                .entry((dimension, group.abs()))
                .or_default()
                .push(corners);
        }
    }

    /// `number` gives a node's place among the mesh's points. An element that lacks one is dropped.
    pub fn finish(mut self, number: impl Fn(u32) -> Option<u32>) -> Vec<PhysicalGroup> {
        let renumbered = |mut corners: [u32; 8]| {
            for corner in corners.iter_mut().take_while(|corner| **corner != u32::MAX) {
                *corner = number(*corner)?;
            }
            Some(corners)
        };
        let groups = self
            .elements
            .into_iter()
            .map(|(key, elements)| PhysicalGroup {
                name: self.names.remove(&key),
                dimension: key.0,
                tag: key.1,
                elements: elements.into_iter().filter_map(&renumbered).collect(),
            });
        groups.collect()
    }
}

/// The numbers of points, curves, surfaces and volumes.
pub fn entity_counts(cursor: &mut Cursor) -> Result<[u64; 4], Fault> {
    let mut counts = [0; 4];
    for count in &mut counts {
        *count = cursor.size("a number of entities")?;
    }
    Ok(counts)
}

/// Reads an entity from its bounding box on.
fn groups_of_entity(cursor: &mut Cursor, dimension: usize) -> Result<Vec<i64>, Fault> {
    for _ in 0..if dimension == 0 { 3 } else { 6 } {
        cursor.real("an entity's bounds")?;
    }
    let groups = tags(cursor)?;
    if dimension > 0 {
        tags(cursor)?;
    }
    Ok(groups)
}

fn tags(cursor: &mut Cursor) -> Result<Vec<i64>, Fault> {
    (0..cursor.size("a number of tags")?)
        .map(|_| cursor.int("a tag"))
        .collect()
}
