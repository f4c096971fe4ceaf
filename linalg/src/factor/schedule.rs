//! The levels of a factorization.

use super::pattern::Pattern;

/// Rows sorted by level. Two rows with an entry between them keep their order, so renumbering a
/// matrix in this way renumbers its incomplete factors, and changes nothing else.
pub(super) struct Schedule {
    pub(super) rows: Vec<u32>,
    /// Where each level starts in `rows`, and where the last one ends.
    pub(super) starts: Vec<u32>,
}

impl Schedule {
    /// A row's level is the lowest above those of all earlier rows that it is linked to, either way.
    /// One schedule then serves `L` upwards and `U` downwards. The pattern's rows are sorted,
    /// and each has its diagonal.
    pub(super) fn new(pattern: &Pattern) -> Self {
        let mut levels = vec![0_u32; pattern.rows()];
        for row in 0..pattern.rows() {
            let mut linked = pattern.row(row).iter().map(|&column| column as usize);
            let earlier = linked.by_ref().take_while(|&column| column != row);
            let level = earlier.fold(levels[row], |level, column| level.max(levels[column] + 1));
            linked.for_each(|column| levels[column] = levels[column].max(level + 1));
            levels[row] = level;
        }

        let mut starts = vec![0; levels.iter().max().map_or(1, |&last| last as usize + 2)];
        levels.iter().for_each(|&level| starts[level as usize + 1] += 1);
        (1..starts.len()).for_each(|level| starts[level] += starts[level - 1]);
        let (mut rows, mut next) = (vec![0; levels.len()], starts.clone());
        for (row, &level) in levels.iter().enumerate() {
            rows[next[level as usize] as usize] = row as u32;
            next[level as usize] += 1;
        }
        Self { rows, starts }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_on_either_side_of_the_diagonal_separates_levels() {
        // Entries (0, 1) and (3, 1), and a row 2 on its own.
        let Schedule { rows, starts } =
            Schedule::new(&Pattern { offsets: vec![0, 2, 3, 4, 6], columns: vec![0, 1, 1, 2, 1, 3] });
        assert_eq!((rows, starts), (vec![0, 2, 1, 3], vec![0, 2, 3, 4]));
    }
}
