//! The entries of `[tables]`.

use std::path::{Path, PathBuf};

use halogrid::{Comm, Formula, LookupTable, Result};

use super::form::NAME_RULE;
use super::mesh::file_path;
use super::scope::Scope;
use super::sheet;
use super::tree::{Entry, Value};

type Interpolation = fn(&[[f64; 2]]) -> Result<LookupTable>;

const KEYS: [&str; 4] = ["points", "file", "columns", "between"];
const BETWEEN: [(&str, Interpolation); 2] = [("linear", LookupTable::linear), ("steps", LookupTable::steps)];

/// A table of the `case`, with its file if it has one. Rank 0 reads that.
pub(super) fn table(comm: &Comm, entry: &Entry, case: &Path) -> Result<(LookupTable, Option<PathBuf>)> {
    if !Formula::is_free_name(&entry.key) {
        return Err(entry.place().error(format!("cannot be a table: {NAME_RULE}")));
    }
    let (file, columns) = match entry.pick(KEYS)? {
        [Some(_), None, None, _] => return Ok((inline(entry)?, None)),
        [None, Some(file), columns, _] => (file, columns),
        _ => {
            return Err(entry.place().error("needs `points = [[0, 1], [10, 2]]`, or else a `file` with its `columns`"));
        }
    };
    let pair = |columns: &Entry| {
        let refusal = |_| columns.place().error("must be two names, such as [\"time\", \"power\"]");
        <[String; 2]>::try_from(columns.words()?).map_err(refusal)
    };
    let (path, columns) = (file_path(case, file)?, columns.map(pair).transpose()?);
    let points = comm.broadcast(|| sheet::read(&path, columns.as_ref())).map_err(|error| file.place().before(error))?;
    Ok((interpolated(entry, file, &points)?, Some(path)))
}

/// Parameters may use tables, so the points are plain numbers.
pub(super) fn inline(entry: &Entry) -> Result<LookupTable> {
    let (points, scope) = (entry.needs(entry.find("points"), "points")?, Scope::default());
    let refusal = || points.place().error("must be a list of pairs, such as [[0, 1], [10, 2]]");
    let pair = |item: &Value| match item {
        Value::List(pair) if pair.len() == 2 => Ok([scope.number(points, &pair[0])?, scope.number(points, &pair[1])?]),
        _ => Err(refusal()),
    };
    let Value::List(items) = &points.value else { return Err(refusal()) };
    interpolated(entry, points, &items.iter().map(pair).collect::<Result<Vec<_>>>()?)
}

fn interpolated(table: &Entry, source: &Entry, points: &[[f64; 2]]) -> Result<LookupTable> {
    let interpolation = table.find("between").map_or(Ok(BETWEEN[0].1), |own| own.one_of(&BETWEEN))?;
    interpolation(points).map_err(|error| source.place().error(format!("is refused: {error}")))
}
