//! Once nobody holds or awaits a lock, no lock node is left, although the members' sessions live on.

use super::Violation;
use crate::{audit::Truth, protocol::View};

pub fn check(truth: &Truth, views: &[View]) -> Vec<Violation> {
    let orphan = |(path, session): &(String, i64)| {
        let owner =
            views.iter().find(|view| view.session == Some(*session)).map_or("no member", |view| &view.name);
        Violation::new("no lock node is orphaned", format!("{path} is in session {session:#x}, of {owner}"))
    };
    truth.lock_nodes.iter().map(orphan).collect()
}
