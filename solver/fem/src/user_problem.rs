//! A problem that the user poses on the physical groups of a mesh file.

use itertools::Itertools;
use mesh::{Mesh, Restraint};
use protocol::case::{ByGroup, Case, Numbers, Problem};

pub struct UserProblem {
    pub body_force: [f64; 3],
    /// The values of each boundary condition, as `Numbering::fixed_by` numbers them.
    pub fixed: Vec<[f64; 3]>,
    /// Groups of facets, each with its flux or traction.
    pub loads: Vec<(usize, [f64; 3])>,
    /// For each unrefined cell, as `Form::flux_in` takes them. Empty for the standard material.
    pub materials: Vec<[f64; 2]>,
    /// Equal for problems with the same values on the same elements.
    pub digest: u64,
}

impl UserProblem {
    /// Also tells the mesh which nodes are fixed.
    pub fn new(case: &Case, mesh: &mut Mesh) -> Result<Self, String> {
        let (dimension, is_elastic) = (mesh.dimension(), case.problem() == Problem::Elasticity);
        let components = if is_elastic { dimension } else { 1 };
        let (loads, materials) = match is_elastic {
            true => (("--traction", &case.traction), ("--elastic", &case.elastic)),
            false => (
                ("--flux", &case.flux),
                ("--conductivity", &case.conductivity),
            ),
        };
        let flag = materials.0;
        let fixed = by_group(mesh, ("--fixed", &case.fixed), None, components)?;
        let loads = by_group(mesh, loads, Some(dimension - 1), components)?;
        let materials = by_group(
            mesh,
            materials,
            Some(dimension),
            if is_elastic { 2 } else { 1 },
        )?;
        let body_force = match &case.body_force {
            Some(numbers) => {
                vector(numbers, components).map_err(|cause| format!("--body-force {cause}"))?
            }
            None => [0.0; 3],
        };
        let mut words = body_force.map(f64::to_bits).to_vec();
        for list in [&fixed, &loads, &materials] {
            words.push(list.len() as u64);
            words.extend(list.iter().flat_map(|(group, values)| {
                [mesh.groups()[*group].digest()]
                    .into_iter()
                    .chain(values.map(f64::to_bits))
            }));
        }
        let materials = of_each_cell(mesh, &materials, case.problem())
            .map_err(|cause| format!("{flag}: {cause}"))?;
        let (groups, fixed): (Vec<_>, _) = fixed.into_iter().unzip();
        mesh.fix(&groups);
        if let Some([x, y, z]) = mesh.loose_body(if is_elastic {
            Restraint::OfRigidMotion
        } else {
            Restraint::OfValue
        }) {
            return Err(format!(
                "nothing holds the body with a vertex at ({x}, {y}, {z}), so there is no single solution: give --fixed a group on it{}. {}",
                if is_elastic {
                    " that also keeps it from turning"
                } else {
                    ""
                },
                listing(mesh)
            ));
        }
        let bytes = words
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .collect_vec();
        Ok(Self {
            body_force,
            fixed,
            loads,
            materials,
            digest: xxhash_rust::xxh3::xxh3_64(&bytes),
        })
    }

    /// Whether the solution is zero, as all that drives it is.
    pub fn is_at_rest(&self) -> bool {
        let loads = self.loads.iter().map(|(_, load)| load);
        loads
            .chain(&self.fixed)
            .chain([&self.body_force])
            .all(|values| *values == [0.0; 3])
    }
}

/// Each named group with its `count` values, in order of falling dimension and then of tag.
fn by_group(
    mesh: &Mesh,
    (flag, given): (&str, &Option<ByGroup>),
    dimension: Option<usize>,
    count: usize,
) -> Result<Vec<(usize, [f64; 3])>, String> {
    let (groups, mut found) = (mesh.groups(), Vec::new());
    for (name, numbers) in given.iter().flat_map(|given| &given.0) {
        let mut named = groups
            .iter()
            .positions(|group| group.name.as_ref() == Some(name))
            .collect_vec();
        if named.is_empty() {
            named.extend(
                groups
                    .iter()
                    .positions(|group| name.parse() == Ok(group.tag)),
            );
        }
        let suitable = named
            .iter()
            .filter(|&&group| dimension.is_none_or(|wanted| groups[group].dimension == wanted));
        let group = match suitable.copied().collect_vec()[..] {
            [group] if !groups[group].is_empty() => Ok(group),
            [_] => Err(format!("no element of `{name}` lies on the mesh's cells")),
            [] if named.is_empty() => Err(format!("there is no physical group `{name}`")),
            [] => Err(format!("`{name}` is a group of the wrong dimension")),
            _ => Err(format!("`{name}` stands for groups of several dimensions")),
        };
        let group = group.map_err(|cause| format!("{flag}: {cause}. {}", listing(mesh)))?;
        found.push((
            group,
            vector(numbers, count).map_err(|cause| format!("{flag} for `{name}` {cause}"))?,
        ));
    }
    found.sort_by_key(|&(group, _)| {
        (
            std::cmp::Reverse(groups[group].dimension),
            groups[group].tag,
        )
    });
    match found.iter().tuple_windows().find(|(a, b)| a.0 == b.0) {
        Some((&(group, _), _)) => Err(format!(
            "{flag}: group {} is given twice",
            groups[group].tag
        )),
        None => Ok(found),
    }
}

/// A lone zero stands for a vector of zeros.
fn vector(Numbers(numbers): &Numbers, count: usize) -> Result<[f64; 3], String> {
    match numbers.len() == count || numbers[..] == [0.0] {
        true => Ok(std::array::from_fn(|index| {
            numbers.get(index).copied().unwrap_or(0.0)
        })),
        false => Err(format!(
            "takes {}, not {}",
            protocol::text::plural(count, "number"),
            numbers.len()
        )),
    }
}

fn of_each_cell(
    mesh: &Mesh,
    materials: &[(usize, [f64; 3])],
    problem: Problem,
) -> Result<Vec<[f64; 2]>, String> {
    let mut of_cell = vec![
        None;
        if materials.is_empty() {
            0
        } else {
            mesh.patches()
        }
    ];
    for &(group, [modulus, ratio, _]) in materials {
        if modulus < 1e-30 {
            return Err(format!(
                "{modulus} is no modulus or conductivity, which is at least 1e-30"
            ));
        } else if ratio <= -1.0 || ratio >= 0.5 {
            return Err(format!(
                "Poisson's ratio must lie between -1 and 0.5, and not be {ratio}"
            ));
        }
        let mu = modulus / (2.0 + 2.0 * ratio);
        let constants = match problem {
            Problem::Elasticity => [2.0 * mu * ratio / (1.0 - 2.0 * ratio), mu],
            _ => [0.0, modulus],
        };
        for patch in mesh.groups()[group].patches() {
            if of_cell[patch]
                .replace(constants)
                .is_some_and(|other| other != constants)
            {
                return Err("some cells are in two groups with different materials".into());
            }
        }
    }
    let lacking = of_cell.iter().filter(|material| material.is_none()).count();
    let materials = of_cell.into_iter().collect::<Option<_>>();
    materials.ok_or_else(|| {
        format!(
            "no material is given for {}. {}",
            protocol::text::plural(lacking, "cell"),
            listing(mesh)
        )
    })
}

fn listing(mesh: &Mesh) -> String {
    let describe = |group: &mesh::Group| {
        let kind = ["point", "curve", "surface", "volume"][group.dimension];
        match &group.name {
            Some(name) => format!("`{}` ({kind} {})", name.escape_debug(), group.tag),
            None => format!("{kind} {}", group.tag),
        }
    };
    match mesh.groups() {
        [] => "The mesh has no physical groups".into(),
        groups => format!("The groups are {}", groups.iter().map(describe).join(", ")),
    }
}
