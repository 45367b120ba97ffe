//! The lines of this session, for `history` and `redo`.

use std::collections::VecDeque;

use crate::failure::{Exit, Result};

pub const LENGTH: usize = 1000;

#[derive(Default)]
pub struct History {
    lines: VecDeque<String>,
    forgotten: usize,
}

impl History {
    pub fn push(&mut self, line: &str) {
        if self.lines.len() == LENGTH {
            self.lines.pop_front();
            self.forgotten += 1;
        }
        self.lines.push_back(line.to_owned());
    }

    /// With their numbers, which start from 0.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &String)> {
        (self.forgotten..).zip(&self.lines)
    }

    pub fn recall(&self, number: usize) -> Result<&str> {
        let line = number.checked_sub(self.forgotten).and_then(|index| self.lines.get(index));
        line.map(String::as_str)
            .ok_or_else(|| Exit::Usage.because(format!("the history has no line {number}")))
    }
}

/// What may be kept of a line. Of `addauth`, and of what may be a mistyped one, that is the first word.
pub fn without_secrets<'a>(grammar: &clap::Command, line: &'a str) -> &'a str {
    let command = line.trim_start_matches("--json").trim_start();
    let name = command.split(|character: char| !character.is_ascii_alphabetic()).next().unwrap_or_default();
    let is_harmless = match grammar.find_subcommand(name) {
        Some(known) => known.get_name() != "addauth",
        None => !line.contains(':') && !line.to_lowercase().contains("auth"),
    };
    if is_harmless { line } else { name }
}
