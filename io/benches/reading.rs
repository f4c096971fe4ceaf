//! How fast one core reads a box of tetrahedra in each text format, at two sizes a factor of ten apart, or
//! else the given files.
//!
//!     cargo bench -p halogrid-io --bench reading [-- FILE...]

use std::fmt::Write;
use std::time::Instant;

use halogrid_cell::lattice::indices;
use halogrid_io::mesh::MeshFile;

/// Nodes count from 1.
struct Mesh {
    points: Vec<[f64; 3]>,
    cells: Vec<[usize; 4]>,
}

/// With `side`³ cubes of six cells each.
fn cube(side: usize) -> Mesh {
    let steps = [1, side + 1, (side + 1) * (side + 1)];
    let of_block = |[i, j, k]: [usize; 3]| {
        let first = 1 + i + j * steps[1] + k * steps[2];
        let last = first + steps.iter().sum::<usize>();
        [[0, 1], [0, 2], [1, 0], [1, 2], [2, 0], [2, 1]]
            .map(|[a, b]| [first, first + steps[a], first + steps[a] + steps[b], last])
    };
    Mesh {
        points: indices([side + 1; 3]).map(|at| at.map(|i| (1.0 + i as f64 / side as f64).ln())).collect(),
        cells: indices([side; 3]).flat_map(of_block).collect(),
    }
}

/// A line for each item, with its number.
fn lines<T: Copy>(items: &[T], line: impl Fn(usize, T) -> String) -> String {
    let mut text = String::new();
    (1..).zip(items).for_each(|(number, &item)| writeln!(text, "{}", line(number, item)).unwrap());
    text
}

fn file(format: &str, Mesh { points, cells }: &Mesh) -> String {
    let (nodes, count) = (points.len(), cells.len());
    let coordinates = || lines(points, |_, [x, y, z]| format!("{x} {y} {z}"));
    let from_zero =
        |start: &str| lines(cells, |_, [a, b, c, d]| format!("{start}{} {} {} {}", a - 1, b - 1, c - 1, d - 1));
    match format {
        "Gmsh" => format!(
            "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$Nodes\n{nodes}\n{}$EndNodes\n$Elements\n{count}\n{}$EndElements\n",
            lines(points, |node, [x, y, z]| format!("{node} {x} {y} {z}")),
            lines(cells, |cell, [a, b, c, d]| format!("{cell} 4 2 1 1 {a} {b} {c} {d}"))
        ),
        "MFEM" => format!(
            "MFEM mesh v1.0\ndimension\n3\nelements\n{count}\n{}boundary\n0\nvertices\n{nodes}\n3\n{}",
            from_zero("1 4 "),
            coordinates()
        ),
        "Abaqus" => format!(
            "*NODE\n{}*ELEMENT, TYPE=C3D4, ELSET=all\n{}",
            lines(points, |node, [x, y, z]| format!("{node}, {x}, {y}, {z}")),
            lines(cells, |cell, [a, b, c, d]| format!("{cell}, {a}, {b}, {c}, {d}"))
        ),
        "Nastran" => {
            lines(points, |node, [x, y, z]| format!("GRID    {node:<16}{x:8.6}{y:8.6}{z:8.6}"))
                + &lines(cells, |cell, [a, b, c, d]| format!("CTETRA  {cell:<8}1       {a:<8}{b:<8}{c:<8}{d:<8}"))
        }
        "Nastran, free" => {
            lines(points, |node, [x, y, z]| format!("GRID,{node},,{x},{y},{z}"))
                + &lines(cells, |cell, [a, b, c, d]| format!("CTETRA,{cell},1,{a},{b},{c},{d}"))
        }
        "Medit" => format!(
            "MeshVersionFormatted 2\nDimension 3\nVertices\n{nodes}\n{}Tetrahedra\n{count}\n{}End\n",
            lines(points, |_, [x, y, z]| format!("{x} {y} {z} 0")),
            lines(cells, |_, [a, b, c, d]| format!("{a} {b} {c} {d} 1"))
        ),
        "XDMF" => format!(
            "<Xdmf><Domain><Grid><Geometry><DataItem>{}</DataItem></Geometry>\
             <Topology Type='Tetrahedron'><DataItem>{}</DataItem></Topology></Grid></Domain></Xdmf>",
            coordinates(),
            from_zero("")
        ),
        _ => format!(
            "# vtk DataFile Version 2.0\n\nASCII\nDATASET UNSTRUCTURED_GRID\nPOINTS {nodes} double\n{}\
             CELLS {count} {}\n{}CELL_TYPES {count}\n{}",
            coordinates(),
            5 * count,
            from_zero("4 "),
            "10\n".repeat(count)
        ),
    }
}

/// The best of some runs, in MB/s.
fn speed(name: &str, bytes: &[u8]) -> f64 {
    let run = |_| {
        let start = Instant::now();
        let _mesh = MeshFile::parse(name, bytes).unwrap();
        bytes.len() as f64 / 1e6 / start.elapsed().as_secs_f64()
    };
    (0..5).map(run).fold(0.0, f64::max)
}

fn main() {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
    let paths = Vec::from_iter(std::env::args().skip(1).filter(|argument| !argument.starts_with("--")));
    if !paths.is_empty() {
        paths.iter().for_each(|path| println!("{path}: {:.0} MB/s", speed(path, &std::fs::read(path).unwrap())));
        return;
    }
    let meshes = [cube(26), cube(56)];
    println!("| Format | MB/s for {} cells | For {} |\n|---|---|---|", meshes[0].cells.len(), meshes[1].cells.len());
    for format in ["Gmsh", "MFEM", "VTK", "XDMF", "Abaqus", "Nastran", "Nastran, free", "Medit"] {
        let [small, large] = meshes.each_ref().map(|mesh| speed(format, file(format, mesh).as_bytes()));
        println!("| {format} | {small:.0} | {large:.0} |");
    }
}
