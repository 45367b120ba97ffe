//! What a caller was told about a write is what happened to it.

use super::Violation;
use crate::history::{Answer, History, Write};

pub fn check(history: &History) -> Vec<Violation> {
    let judge = |write: &Write| {
        let numbers: Vec<_> = history.applications(write).collect();
        let is_in_ledger = |name: &str| numbers.iter().any(|number| name == format!("{}{number}", write.id));
        let check = match &write.answer {
            _ if numbers.len() > 1 => "no write is applied twice",
            _ if history.lost_by_servers.contains(&write.id) => return None,
            Answer::Acknowledged(name) if !is_in_ledger(name) => "no acknowledged write is missing",
            Answer::NotSent(_) | Answer::Refused(_) if !numbers.is_empty() => {
                "no write reported as not sent or refused is applied"
            }
            _ => return None,
        };
        Some(Violation::new(check, format!("{write:?} is in the ledger as {numbers:?}")))
    };
    history.writes().filter_map(judge).collect()
}
