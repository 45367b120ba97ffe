//! The lines of this session, for `history` and `redo`.

use std::collections::VecDeque;

use crate::failure::{Exit, Result};

pub const LENGTH: usize = 1000;
/// Older lines also go to keep the history at this size.
pub const BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct History {
    lines: VecDeque<String>,
    bytes: usize,
    forgotten: usize,
}

impl History {
    pub fn push(&mut self, line: &str) {
        self.bytes += line.len();
        while (self.lines.len() == LENGTH || self.bytes > BYTES)
            && let Some(oldest) = self.lines.pop_front()
        {
            self.bytes -= oldest.len();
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

/// The name of the command that a line is meant for, even if the rest of it is faulty.
pub fn command_name(line: &str) -> &str {
    let command = line.trim_start_matches("--json").trim_start();
    command.split(|character: char| !character.is_ascii_alphabetic()).next().unwrap_or_default()
}

/// What may be kept of a line. Of one that may hold a password or its hash, that is the first word.
pub fn without_secrets<'a>(grammar: &clap::Command, line: &'a str) -> &'a str {
    let name = command_name(line);
    let is_harmless = match grammar.find_subcommand(name).map(clap::Command::get_name) {
        Some("addauth") => false,
        Some("digest") => !line.contains(':') && line.split_whitespace().count() <= 2,
        Some("create" | "setAcl") => !has_secret_acl(line),
        Some(_) => true,
        None => !line.contains(':') && !line.to_lowercase().contains("auth"),
    };
    if is_harmless { line } else { name }
}

/// Many runbooks say `auth:user:password:cdrwa`, although the server ignores that id.
fn has_secret_acl(line: &str) -> bool {
    line.split([' ', '\t', ',', '=', '"', '\'']).any(|entry| {
        matches!(entry.split_once(':'), Some(("auth" | "digest", rest)) if rest.trim_start_matches(':').contains(':'))
    })
}
