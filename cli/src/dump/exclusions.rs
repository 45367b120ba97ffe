//! The nodes that `--exclude` leaves out.

use std::sync::Arc;

use actix_zookeeper::path;
use globset::{GlobBuilder, GlobSet};

use crate::failure::{Exit, Result};

/// The parser recurses for each brace.
const LONGEST_PATTERN: usize = 4096;

#[derive(Clone, Default)]
pub struct Exclusions(Arc<GlobSet>);

impl Exclusions {
    /// `roots` are the nodes that the patterns start from.
    pub fn new(patterns: &[String], roots: &[&str]) -> Result<Self> {
        let refuse = |why: &dyn std::fmt::Display| Exit::Usage.because(why).at("--exclude");
        let compile = |pattern: &String| {
            let (trimmed, mut roots) =
                (pattern.trim_end_matches('/'), roots.iter().filter(|root| **root != "/"));
            if trimmed.is_empty() || pattern.len() > LONGEST_PATTERN {
                return Err(refuse(&format!(
                    "a pattern must name nodes, in at most {LONGEST_PATTERN} bytes"
                )));
            }
            // It would match nothing, and a prune would delete what it was to protect.
            let below = |root| path::strip_root(trimmed, root).filter(|meant| *meant != "/");
            if let Some((root, meant)) = roots.find_map(|root| Some((root, below(root)?))) {
                return Err(refuse(&format!(
                    "patterns start from {root}, so write {meant:?} for {trimmed}, or \".{trimmed}\" for {root}{trimmed}"
                )));
            }
            let whole = match trimmed.strip_prefix("./").unwrap_or(trimmed) {
                anchored if anchored.starts_with('/') => anchored.to_owned(),
                relative if trimmed.contains('/') => format!("/{relative}"),
                name => format!("/**/{name}"),
            };
            GlobBuilder::new(&whole).literal_separator(true).build().map_err(|error| refuse(error.kind()))
        };
        let globs: Vec<_> = patterns.iter().map(compile).collect::<Result<_>>()?;
        Ok(Self(Arc::new(GlobSet::new(globs).map_err(|error| refuse(error.kind()))?)))
    }

    /// Whether a pattern matches this path, which starts from the root.
    pub fn matches(&self, path: &str) -> bool {
        path != "/" && self.0.is_match(path)
    }

    /// Whether the node is left out, by itself or with an ancestor.
    pub fn covers(&self, path: &str) -> bool {
        !self.0.is_empty()
            && std::iter::successors(Some(path), |path| path::parent(path)).any(|it| self.matches(it))
    }
}
