//! Geometries, which the program `gmsh` meshes.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use halogrid_comm::{Error, Result, ensure_input};

const CAD_ENDINGS: [&str; 5] = ["step", "stp", "brep", "iges", "igs"];

/// Gmsh runs this after a CAD file, which has no groups. It joins the solids that touch, and makes a group of each
/// solid and of each outer surface.
const CAD_SCRIPT: &str = r#"SetFactory("OpenCASCADE");
solids() = Volume{:};
If (#solids() > 1)
  BooleanFragments{ Volume{:}; Delete; }{}
  solids() = Volume{:};
EndIf
If (#solids() > 0)
  For i In {0 : #solids() - 1}
    Physical Volume(solids(i)) = {solids(i)};
  EndFor
  skin() = Abs(CombinedBoundary{ Volume{:}; });
  For i In {0 : #skin() - 1}
    Physical Surface(skin(i)) = {skin(i)};
  EndFor
EndIf
"#;

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|own| endings.iter().any(|ending| own.eq_ignore_ascii_case(ending)))
}

pub(super) fn is_geometry(path: &Path) -> bool {
    has_ending(path, &["geo"]) || has_ending(path, &CAD_ENDINGS)
}

/// The contents of a Gmsh file with a mesh of the geometry, whose cells have at most this `size`.
pub(super) fn mesh(path: &Path, size: Option<f64>) -> Result<Vec<u8>> {
    let name = path.display();
    // These settings come after the geometry, and so replace its own.
    let mut script = String::from("Mesh.MshFileVersion = 4.1;\nMesh.Binary = 1;\n");
    if let Some(size) = size {
        ensure_input!(size > 0.0 && size.is_finite(), "{name} cannot have cells of size {size}; give a positive one");
        script += &format!("Mesh.CharacteristicLengthMax = {size:e};\n");
    }
    if has_ending(path, &CAD_ENDINGS) {
        script += CAD_SCRIPT;
    }
    let run = || -> io::Result<_> {
        let folder = tempfile::tempdir()?;
        let [settings, mesh] = ["settings.geo", "mesh.msh"].map(|name| folder.path().join(name));
        std::fs::write(&settings, script)?;
        let mut gmsh = Command::new("gmsh");
        // An absolute path cannot be taken for an option.
        gmsh.arg(std::path::absolute(path)?).arg(settings).args(["-3", "-v", "2", "-o"]).arg(&mesh);
        Ok((gmsh.stdin(Stdio::null()).output()?, std::fs::read(mesh)))
    };
    let (output, bytes) = run().map_err(|error| {
        let option = size.map_or(String::new(), |size| format!(" -clmax {size}"));
        Error::Input(format!(
            "{name} is a geometry, and `gmsh` cannot be run to mesh it ({error}); put Gmsh on the PATH, or run \
             `gmsh -3{option} {name} -o mesh.msh` elsewhere and give that file"
        ))
    })?;
    let log = String::from_utf8_lossy(&output.stderr) + String::from_utf8_lossy(&output.stdout);
    let complaint = log.lines().find_map(|line| Some(line.split_once("Error   : ")?.1.trim().to_string()));
    match (bytes, complaint) {
        (Ok(bytes), None) if output.status.success() => Ok(bytes),
        (_, complaint) => Err(Error::Input(format!(
            "{name}: Gmsh made no mesh ({}); correct the geometry until `gmsh -3 {name}` succeeds",
            complaint.unwrap_or_else(|| output.status.to_string())
        ))),
    }
}
