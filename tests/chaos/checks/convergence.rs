//! Every cache comes to equal the servers, and the servers hold exactly the instances that are registered.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
};

use super::Violation;
use crate::{audit::Truth, protocol::View};

const CACHES: &str = "caches converge";
const LIVE: &str = "live values converge";
const DISCOVERY: &str = "discovery converges";

pub fn check(truth: &Truth, views: &[View]) -> Vec<Violation> {
    let registered = views.iter().filter_map(|view| Some((view.name.clone(), Some(view.registered?))));
    let mut violations = differences(DISCOVERY, "the registrations", &registered.collect(), &truth.instances);
    for view in views {
        violations.extend(differences(CACHES, &view.name, &view.tree, &truth.tree));
        violations.extend(differences(DISCOVERY, &view.name, &view.instances, &truth.instances));
        violations.extend(differences(LIVE, &view.name, &view.settings, &truth.settings));
        if !view.is_current {
            violations.push(Violation::new(CACHES, format!("{} has a cache that is not current", view.name)));
        }
    }
    violations
}

fn differences<T: PartialEq + Debug>(
    check: &'static str,
    who: &str,
    seen: &BTreeMap<String, T>,
    held: &BTreeMap<String, T>,
) -> Vec<Violation> {
    let keys: BTreeSet<_> = seen.keys().chain(held.keys()).collect();
    let describe =
        |key: &String| format!("{key}: {:?} for {who}, {:?} on the servers", seen.get(key), held.get(key));
    let differing = keys.into_iter().filter(|key| seen.get(*key) != held.get(*key));
    differing.map(|key| Violation::new(check, describe(key))).collect()
}
