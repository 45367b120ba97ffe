//! Nothing piles up in a client, and nothing outlives it.

use super::Violation;
use crate::protocol::{Usage, View};

/// The allocator keeps pages that were freed, so resident memory is judged against the first audit, with this to spare.
const SPARE_RESIDENT_KIB: usize = 8192;
/// At an audit, some clients that have come and gone may still be closing.
const SPARE_HEAP_KIB: usize = 2048;
/// What the process sets up on first use, and keeps for good.
const KEPT_HEAP_KIB: usize = 256;
/// Those of a member's cache, its service and its settings.
const PERSISTENT_WATCHES: usize = 3;

/// Takes the usage before any client, at the first and the last audit, and after all clients have gone.
pub fn check(before: Usage, first: Usage, last: Usage, after: Usage) -> Vec<Violation> {
    let evidence = format!("before: {before}; first audit: {first}; last audit: {last}; closed: {after}");
    let checks = [
        ("descriptors return", after.descriptors <= before.descriptors),
        ("threads return", after.threads <= before.threads),
        (
            "memory returns",
            last.resident_kib.max(after.resident_kib) <= first.resident_kib + SPARE_RESIDENT_KIB,
        ),
        ("the heap stays level", last.heap_kib <= first.heap_kib + SPARE_HEAP_KIB),
        ("the heap is freed", after.heap_kib <= before.heap_kib + KEPT_HEAP_KIB),
    ];
    checks
        .into_iter()
        .filter(|(_, holds)| !holds)
        .map(|(check, _)| Violation::new(check, evidence.clone()))
        .collect()
}

pub fn check_idle(views: &[View]) -> Vec<Violation> {
    let judge = |View { name, watches, open_calls, registered, .. }: &View| {
        let expected = PERSISTENT_WATCHES + usize::from(registered.is_some());
        let evidence =
            format!("{name} has {open_calls} open calls, and {watches} watches in place of {expected}");
        ((*open_calls, *watches) != (0, expected))
            .then(|| Violation::new("no call or watch is left over", evidence))
    };
    views.iter().filter_map(judge).collect()
}
