//! The Gmsh reader, on files as people save them and on broken ones.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use shakedown_mesh::coarse::{CoarseMesh, Shape};
use shakedown_mesh::gmsh::{self, Place};

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name)
}

fn read(name: &str) -> CoarseMesh {
    gmsh::read(&path(name)).unwrap()
}

fn parse(bytes: impl AsRef<[u8]>) -> Result<CoarseMesh, gmsh::Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    gmsh::read(file.path())
}

/// A file of version 2.2 with these lines as its nodes and elements.
fn file(nodes: &[&str], elements: &[&str]) -> String {
    let section = |name, lines: &[&str]| {
        format!(
            "${name}\n{}\n{}\n$End{name}\n",
            lines.len(),
            lines.join("\n")
        )
    };
    format!(
        "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n{}{}",
        section("Nodes", nodes),
        section("Elements", elements)
    )
}

const CUBE: [&str; 8] = [
    "1 0 0 0", "2 1 0 0", "3 1 1 0", "4 0 1 0", "5 0 0 1", "6 1 0 1", "7 1 1 1", "8 0 1 1",
];

/// The signed volume or area by the divergence theorem, exact where faces are planar.
fn measure(mesh: &CoarseMesh) -> f64 {
    let mut total = 0.0;
    for cell in &mesh.cells {
        for face in cell.shape.faces() {
            let p = face
                .iter()
                .map(|&i| mesh.points[cell.corners[i] as usize])
                .collect_vec();
            let cross = |a: [f64; 3], b: [f64; 3], i: usize| {
                a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]
            };
            total += match p[..] {
                [a, b] => cross(a, b, 2) / 2.0,
                _ => p[1..]
                    .windows(2)
                    .flat_map(|w| (0..3).map(|i| p[0][i] * cross(w[0], w[1], i) / 6.0))
                    .sum(),
            };
        }
    }
    total
}

fn centres(mesh: &CoarseMesh) -> Vec<[i64; 3]> {
    let centre = |corners: &[u32]| {
        [0, 1, 2].map(|axis| {
            (1e6 * corners
                .iter()
                .map(|&c| mesh.points[c as usize][axis])
                .sum::<f64>()
                + 0.123) as i64
        })
    };
    mesh.cells
        .iter()
        .map(|cell| centre(cell.used_corners()))
        .sorted()
        .collect()
}

#[test]
fn every_way_of_saving_gives_the_same_mesh() {
    for (plain, other, cells) in [
        ("inputs/bracket.msh", "bracket-22-two-groups.msh", Some(743)),
        ("inputs/bracket.msh", "bracket-41-binary.msh", Some(743)),
        ("inputs/bracket.msh", "bracket-41-parametric.msh", Some(743)),
        (
            "inputs/bracket.msh",
            "bracket-41-partitioned.msh",
            Some(743),
        ),
        (
            "inputs/hexring.msh",
            "hexring-41-hex27-binary.msh",
            Some(180),
        ),
        (
            "tests/meshes/mixed-3d.msh",
            "mixed-3d-22-binary-parametric.msh",
            None,
        ),
    ] {
        let (plain, saved) = (read(plain), read(&format!("tests/meshes/{other}")));
        assert_eq!(
            saved.cells.len(),
            cells.unwrap_or(plain.cells.len()),
            "{other}"
        );
        assert_eq!(saved.points.len(), plain.points.len(), "{other}");
        assert!(centres(&saved) == centres(&plain), "{other}");
    }
}

#[test]
fn windows_editors_change_nothing() {
    let text = fs::read_to_string(path("inputs/bracket.msh")).unwrap();
    let edited = format!(
        "\u{feff}{}",
        text.trim_end()
            .replace(' ', " \t")
            .replace('\n', " \r\n\r\n")
    );
    assert_eq!(parse(edited).unwrap(), read("inputs/bracket.msh"));
}

#[test]
fn big_endian_files_are_read() {
    let ints = |ints: &[i32]| ints.iter().flat_map(|int| int.to_be_bytes()).collect_vec();
    let node = |tag, point: [f64; 3]| [ints(&[tag]), point.map(f64::to_be_bytes).concat()].concat();
    let parts = [
        b"$MeshFormat\n2.2 1 8\n".to_vec(),
        ints(&[1]),
        b"\n$EndMeshFormat\n$Nodes\n3\n".to_vec(),
        node(1, [0.0, 0.0, 0.0]),
        node(2, [1.0, 0.0, 0.0]),
        node(3, [1.0, 1.0, 0.0]),
        b"\n$EndNodes\n$Elements\n1\n".to_vec(),
        ints(&[2, 1, 0, 1, 1, 2, 3]),
        b"\n$EndElements\n".to_vec(),
    ];
    assert_eq!(
        parse(parts.concat()).unwrap(),
        parse(file(&CUBE, &["1 2 0 1 2 3"])).unwrap()
    );
}

#[test]
fn mixed_meshes_fill_their_domain() {
    for (name, shapes) in [("mixed-2d", 2), ("mixed-3d", 4)] {
        let mesh = read(&format!("tests/meshes/{name}.msh"));
        assert_eq!(
            mesh.cells.iter().map(|cell| cell.shape).unique().count(),
            shapes
        );
        assert!((measure(&mesh) - 1.0).abs() < 1e-12, "{name}");
    }
}

#[test]
fn mirrored_cells_are_turned_over() {
    for (element, volume) in [
        ("1 2 0 1 3 2", 0.5),
        ("1 3 0 4 3 2 1", 1.0),
        ("1 4 0 1 4 2 5", 1.0 / 6.0),
        ("1 5 0 5 6 7 8 1 2 3 4", 1.0),
        ("1 6 0 5 6 8 1 2 4", 0.5),
        ("1 7 0 4 3 2 1 5", 1.0 / 3.0),
        ("1 3 0 2 3 7 6", 1.0),
    ] {
        let mesh = parse(file(&CUBE, &[element])).unwrap();
        assert!((measure(&mesh) - volume).abs() < 1e-15, "{element}");
    }
}

#[test]
fn tags_may_be_sparse_huge_and_unused() {
    let nodes = [
        "18000000000000000000 0 1 0",
        "7 0 0 0",
        "8 5 5 5",
        "5000000000 1 0 0",
    ];
    let mesh = parse(file(
        &nodes,
        &["9 1 0 7 8", "3 2 0 7 5000000000 18000000000000000000"],
    ))
    .unwrap();
    assert_eq!(
        mesh.points,
        [[0.0, 0.0, 0.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]
    );
    assert_eq!(
        (mesh.cells[0].shape, mesh.cells[0].used_corners()),
        (Shape::Triangle, &[0, 1, 2][..])
    );
}

#[test]
fn bad_cells_are_named_with_their_line() {
    for (element, cause) in [
        ("2 4 0 1 2 3 4", "element 2 is flat"),
        ("2 5 0 1 2 3 3 5 6 7 7", "element 2 is flat"),
        ("2 5 0 1 2 4 3 5 6 7 8", "element 2 is tangled"),
        ("2 5 0 1 2 3 4 7 8 5 6", "element 2 is tangled"),
        (
            "2 4 0 1 2 4 7",
            "element 2 is tangled: it overlaps element 1",
        ),
        ("2 4 0 1 2 4 9", "node 9"),
        ("2 999 0 1", "unknown element type 999"),
        ("2 4 0 2 3 4 7 8", "expected the end of the line"),
        ("2 4 0 2 3 4 x", "found `x`"),
    ] {
        let error = parse(file(&CUBE, &["1 4 0 1 2 4 5", element])).unwrap_err();
        assert!(error.cause.contains(cause), "{error}");
        assert_eq!(error.place, Some(Place::Line(18)), "{error}");
    }
}

#[test]
fn bad_files_are_refused_with_the_cause() {
    let surfaces = fs::read_to_string(path("tests/meshes/bracket-surface-only.msh")).unwrap();
    for (text, cause) in [
        (surfaces, "Physical Volume"),
        (
            file(&CUBE, &["1 3 0 1 2 3 4", "2 3 0 1 2 6 5"]),
            "Physical Volume",
        ),
        (file(&CUBE, &["1 1 0 1 2"]), "no 2D or 3D cells"),
        (
            file(&["1 0 0 0", "1 1 0 0"], &[]),
            "node 1 is defined twice",
        ),
        (file(&["1 0 nan 0"], &[]), "coordinate NaN"),
        (
            "$MeshFormat\n4.1 0 8\n$EndMeshFormat\n$Nodes\n0 99999999999999 1 1\n".into(),
            "claims 99999999999999 nodes",
        ),
        (
            "$MeshFormat\n4 0 8\n$EndMeshFormat\n".into(),
            "-format msh41",
        ),
        ("Point(1) = {0, 0, 0};\n".into(), "not a Gmsh mesh"),
        (String::new(), "holds no mesh"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.cause.contains(cause), "{error}");
    }
    assert!(
        gmsh::read(&path("missing.msh"))
            .unwrap_err()
            .to_string()
            .contains("missing.msh")
    );
}

#[test]
fn damaged_files_give_an_error_or_a_valid_mesh() {
    let mut rng = fastrand::Rng::with_seed(5);
    let numbers: [&[u8]; 6] = [
        b"0",
        b"-1",
        b"4294967295",
        b"18446744073709551615",
        b"1e308",
        &[0xff; 8],
    ];
    for name in [
        "mixed-2d",
        "mixed-3d",
        "mixed-3d-22-binary-parametric",
        "bracket-41-binary",
        "bracket-22-two-groups",
    ] {
        let whole = fs::read(path(&format!("tests/meshes/{name}.msh"))).unwrap();
        for _ in 0..30 {
            assert!(
                parse(&whole[..rng.usize(..whole.len() - 1)]).is_err(),
                "{name} was cut off"
            );
        }
        let marks = whole.iter().positions(|&byte| byte == b'$').collect_vec();
        for _ in 0..200 {
            let mut bytes = whole.clone();
            // Headers are few bytes with much power, so half of the damage goes there.
            let at = if rng.bool() {
                rng.choice(&marks).unwrap() + rng.usize(..64)
            } else {
                rng.usize(..)
            } % bytes.len();
            let span = at..bytes.len().min(at + rng.usize(1..9));
            match rng.u8(..3) {
                0 => bytes[at] ^= 1 << rng.u8(..8),
                1 => drop(bytes.drain(span)),
                _ => drop(bytes.splice(span, rng.choice(numbers).unwrap().iter().copied())),
            }
            match parse(bytes) {
                Ok(mesh) => {
                    let corners = mesh.cells.iter().flat_map(|cell| cell.used_corners());
                    assert!(
                        corners
                            .copied()
                            .sorted()
                            .dedup()
                            .eq(0..mesh.points.len() as u32)
                    );
                    assert!(mesh.points.as_flattened().iter().all(|x| x.is_finite()));
                }
                Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
            }
        }
    }
}
