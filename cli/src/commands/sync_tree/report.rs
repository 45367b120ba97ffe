//! What `sync-tree` prints.

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use actix_zookeeper::{
    Acl,
    tree::{Change, Differences, Entry, FollowEvent, Summary},
};
use serde_json::{Value, json};
use similar::TextDiff;

use crate::{
    failure::Result,
    output::{self, Data, Output, counted},
};

/// After this long, the difference between two values is shown in more lines than it needs.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

/// Names the target.
pub struct Report {
    place: String,
    keys: Value,
}

impl Report {
    pub fn subtree(cluster: String, path: &str) -> Self {
        Self { place: format!("at {path} on {cluster}"), keys: json!({ "path": path, "cluster": cluster }) }
    }

    pub fn directory(directory: &Path) -> Self {
        let directory = directory.display().to_string();
        Self { place: format!("in {directory}"), keys: json!({ "directory": directory }) }
    }

    pub fn place(&self) -> &str {
        &self.place
    }

    pub fn summary(&self, out: &mut Output, summary: Summary, is_dry: bool) -> Result {
        let object = || merged([json!(summary), self.keys.clone(), json!({ "dry_run": is_dry })]);
        out.show(object, [format!("{} {}", counts(summary, is_dry), self.place)])?;
        self.note_losses(out, summary)
    }

    pub fn event(&self, out: &mut Output, event: &FollowEvent) -> Result {
        let with_place = |summary| merged([json!(summary), self.keys.clone()]);
        let (name, details, text) = match event {
            FollowEvent::Lag { lag, written, compared } => (
                "lag",
                json!({ "lag_ms": lag.as_millis(), "written": written, "compared": compared }),
                with_counts(
                    format!("{:.3}s, {written} written", lag.as_secs_f64()),
                    [(*compared, "compared")],
                ),
            ),
            FollowEvent::Resyncing(cause) => ("resyncing", json!({ "cause": cause }), format!("({cause})")),
            FollowEvent::Retrying(error) => {
                ("retrying", json!({ "cause": error.to_string() }), format!("({error})"))
            }
            FollowEvent::Synced(summary) => {
                ("synced", with_place(summary), format!("{} {}", counts(*summary, false), self.place))
            }
            FollowEvent::Verified(summary) => ("verified", with_place(summary), verified(*summary)),
            FollowEvent::Unequal(summary) => (
                "unequal",
                with_place(summary),
                format!(
                    "({} only in the target; --prune deletes those with no ephemeral or excluded node below)",
                    counted(summary.extra, "node")
                ),
            ),
            FollowEvent::Changed => {
                ("changed", json!({}), "(the source has changed since it was verified)".into())
            }
            _ => return Ok(()),
        };
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        out.show(
            || merged([json!({ "time": time, "event": name }), details]),
            [format!("{time} {name} {text}")],
        )?;
        if let FollowEvent::Synced(summary) = event {
            self.note_losses(out, *summary)?;
        }
        out.flush()
    }

    /// The JSON has these counts already.
    fn note_losses(&self, out: &mut Output, summary: Summary) -> Result {
        if out.json {
            return Ok(());
        }
        out.flush()?;
        let (acls, counters) = (summary.acls_left_out, summary.counters_left_out);
        if acls + counters > 0 && self.keys.get("directory").is_some() {
            let (acls, counters) = (counted(acls, "ACL"), counted(counters, "sequence counter"));
            output::note(format_args!(
                "a directory keeps only data: {acls} and {counters} are left out; an export keeps them"
            ));
        } else if counters > 0 {
            output::note(format_args!(
                "going by the names of nodes, {} would take too long to advance, so new sequential nodes may be \
                 numbered below the written ones; --sequences continue takes the time",
                counted(counters, "sequence counter")
            ));
        }
        Ok(())
    }
}

fn merged(objects: impl IntoIterator<Item = Value>) -> Value {
    let entries = objects
        .into_iter()
        .filter_map(|it| if let Value::Object(entries) = it { Some(entries) } else { None });
    Value::Object(entries.flatten().collect())
}

fn counts(summary: Summary, is_dry: bool) -> String {
    let Summary { created, changed, deleted, unchanged, counters_advanced, .. } = summary;
    let [create, change, delete, advance] = match is_dry {
        true => ["to create", "to change", "to delete", "to advance"],
        false => ["created", "changed", "deleted", "advanced"],
    };
    let line = format!("{created} {create}, {changed} {change}, {deleted} {delete}, {unchanged} unchanged");
    let advanced = format!("{} {advance}", if counters_advanced == 1 { "counter" } else { "counters" });
    with_counts(
        line,
        [
            (counters_advanced, advanced.as_str()),
            (summary.extra, "only in the target"),
            (summary.ephemeral, EPHEMERAL),
        ],
    )
}

const EPHEMERAL: &str = "ephemeral left out";

fn verified(summary: Summary) -> String {
    let (nodes, counters) =
        (counted(summary.unchanged, "node"), counted(summary.counters_equal, "sequence counter"));
    with_counts(
        format!("equal: {nodes} and {counters}"),
        [
            (summary.counters_ahead, "more higher in the target"),
            (summary.counters_left_out, "more left out"),
            (summary.ephemeral, EPHEMERAL),
        ],
    )
}

fn with_counts<'w>(line: String, counts: impl IntoIterator<Item = (u64, &'w str)>) -> String {
    counts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .fold(line, |line, (count, what)| format!("{line}, {count} {what}"))
}

/// Shows one change of a dry run.
pub fn change(out: &mut Output, change: &Change) -> Result {
    let path = change.path();
    let (old, new) = match change {
        Change::Create(new) => (None, new),
        Change::Update { old, new } => (Some(&**old), new),
        Change::Delete { .. } => {
            return out.show(|| json!({ "change": "delete", "path": path }), [format!("delete {path}")]);
        }
        Change::Advance { old, new, .. } => {
            let object = || json!({ "change": "advance", "path": path, "old": old, "new": new });
            return out.show(object, [format!("advance {path} (sequence counter from {old} to {new})")]);
        }
    };
    let differences = old.map(|old| Differences::between(old, new));
    if out.json {
        let side =
            |node: &Entry| merged([json!(Data::new(node.data.as_deref())), json!({ "acl": node.acl })]);
        return out.object(&match old.zip(differences) {
            None => json!({ "change": "create", "path": path, "new": side(new) }),
            Some((old, it)) => {
                json!({ "change": "update", "path": path, "in": it.names(), "old": side(old), "new": side(new) })
            }
        });
    }
    out.lines([match differences {
        None => format!("create {path}"),
        Some(differences) => format!("update {path} ({})", differences.names().join(", ")),
    }])?;
    if differences.map_or(new.acl.as_ref().is_some_and(|acl| *acl != [Acl::open()]), |it| it.acl) {
        let sides = old.map(|old| ('-', old)).into_iter().chain([('+', new)]);
        out.lines(sides.map(|(sign, node)| {
            let entries: Vec<_> = node.acl.iter().flatten().map(Acl::to_string).collect();
            format!("  acl {sign}{}", entries.join(","))
        }))?;
    }
    if differences.map_or(new.data.is_some(), |it| it.data) {
        out.lines(data_lines(old, new).iter().map(|line| format!("  {line}")))?;
    }
    Ok(())
}

/// The lines that differ, with some around them. Data that is not text is only described.
fn data_lines(old: Option<&Entry>, new: &Entry) -> Vec<String> {
    let (old, new) = (old.map(text_of), text_of(new));
    let (old_text, new_text) =
        (old.as_ref().and_then(|it| it.as_deref().ok()).unwrap_or(""), new.as_deref().unwrap_or(""));
    let mut lines =
        Vec::from_iter(old.as_ref().and_then(|it| it.as_ref().err()).map(|what| format!("-({what})")));
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old_text, new_text);
    // Most values lack the final line break, so it is only worth a word if it is what differs.
    let shows_end =
        !old_text.is_empty() && !new_text.is_empty() && old_text.ends_with('\n') != new_text.ends_with('\n');
    for (index, hunk) in diff.unified_diff().iter_hunks().enumerate() {
        lines.extend((index > 0).then(|| "...".to_owned()));
        for line in hunk.iter_changes() {
            lines.push(format!("{}{}", line.tag(), line.value().strip_suffix('\n').unwrap_or(line.value())));
            lines.extend(
                (shows_end && line.missing_newline()).then(|| "\\ no line break at the end".to_owned()),
            );
        }
    }
    lines.extend(new.as_ref().err().map(|what| format!("+({what})")));
    lines
}

/// A node's text, or else what it has.
fn text_of(node: &Entry) -> Result<&str, String> {
    match node.data.as_deref() {
        None => Err("null".into()),
        Some([]) => Err("empty".into()),
        Some(data) => {
            str::from_utf8(data).map_err(|_| format!("{}, not text", counted(data.len() as u64, "byte")))
        }
    }
}
