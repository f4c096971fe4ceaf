//! The entries of `[tables]`.

use halogrid::{Formula, LookupTable, Result};

use super::form::NAME_RULE;
use super::quantity::Scope;
use super::tree::{Entry, Value};

type Interpolation = fn(&[[f64; 2]]) -> Result<LookupTable>;

const BETWEEN: [(&str, Interpolation); 2] = [("linear", LookupTable::linear), ("steps", LookupTable::steps)];

/// Parameters may use tables, so the points are plain numbers.
pub(super) fn table(entry: &Entry) -> Result<(String, LookupTable)> {
    if !Formula::is_free_name(&entry.key) {
        return Err(entry.place().error(format!("cannot be a table: {NAME_RULE}")));
    }
    let [points, between] = entry.pick(["points", "between"])?;
    let (points, scope) = (entry.needs(points, "points = [[0, 1], [10, 2]]")?, Scope::default());
    let refusal = || points.place().error("must be a list of pairs, such as [[0, 1], [10, 2]]");
    let pair = |item: &Value| match item {
        Value::List(pair) if pair.len() == 2 => Ok([scope.number(points, &pair[0])?, scope.number(points, &pair[1])?]),
        _ => Err(refusal()),
    };
    let Value::List(items) = &points.value else { return Err(refusal()) };
    let (pairs, interpolation) = (
        items.iter().map(pair).collect::<Result<Vec<_>>>()?,
        between.map_or(Ok(BETWEEN[0].1), |own| own.one_of(&BETWEEN))?,
    );
    let table = interpolation(&pairs).map_err(|error| points.place().error(format!("is refused: {error}")))?;
    Ok((entry.key.clone(), table))
}
