//! What a failed run leaves for whoever looks into it.

use std::{fs, process::Command};

use actix_zookeeper_testkit::Ensemble;
use tempfile::TempDir;

use crate::{checks::Violation, history::History};

const SHOWN_FOR_EACH_CHECK: usize = 10;

pub fn print(violations: &[Violation]) {
    for group in violations.chunk_by(|a, b| a.check == b.check) {
        println!("VIOLATED, {} times: {}", group.len(), group[0].check);
        group.iter().take(SHOWN_FOR_EACH_CHECK).for_each(|violation| println!("    {}", violation.evidence));
    }
}

/// The servers' own logs tell a fault of theirs from one of the client.
pub fn keep(history: &History, ensemble: &Ensemble) {
    let directory = TempDir::with_prefix_in("chaos-", env!("CARGO_TARGET_TMPDIR")).unwrap().keep();
    fs::write(directory.join("history.json"), serde_json::to_vec_pretty(history).unwrap()).unwrap();
    for (id, member) in (1..).zip(ensemble.members()) {
        member.kill();
        let copy = directory.join(format!("server-{id}"));
        assert!(Command::new("cp").arg("-R").arg(member.directory()).arg(copy).status().unwrap().success());
    }
    println!("the history and the servers' logs and data are in {}", directory.display());
}
