//! Columns under headings.

use std::fmt::Display;

/// Built a column at a time. Each column needs a cell for every row.
#[derive(Default)]
pub struct Table {
    lines: Vec<String>,
}

impl Table {
    pub fn left(self, heading: &str, cells: impl IntoIterator<Item: Display>) -> Self {
        self.column(heading, cells, false)
    }

    pub fn right(self, heading: &str, cells: impl IntoIterator<Item: Display>) -> Self {
        self.column(heading, cells, true)
    }

    /// The headings, and then the rows.
    pub fn lines(mut self) -> Vec<String> {
        self.lines.iter_mut().for_each(|line| line.truncate(line.trim_end_matches(' ').len()));
        self.lines
    }

    fn column(mut self, heading: &str, cells: impl IntoIterator<Item: Display>, is_right: bool) -> Self {
        /// One huge cell must not make every line as long.
        const WIDEST: usize = 100;
        let cells = cells.into_iter().map(|cell| cell.to_string());
        let cells: Vec<_> = [heading.to_owned()].into_iter().chain(cells).collect();
        let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0).min(WIDEST);
        self.lines.resize(cells.len(), String::new());
        for (line, cell) in self.lines.iter_mut().zip(cells) {
            *line += &if is_right { format!("{cell:>width$}  ") } else { format!("{cell:width$}  ") };
        }
        self
    }
}

/// The cell for a value that may be missing.
pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}
