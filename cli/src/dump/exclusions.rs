//! The nodes that `--exclude` leaves out.

use std::sync::Arc;

use actix_zookeeper::path;
use globset::{GlobBuilder, GlobSet};

use crate::{
    arguments::check_glob_length,
    failure::{Exit, Result},
};

#[derive(Clone, Default)]
pub struct Exclusions(Arc<GlobSet>);

impl Exclusions {
    /// `roots` are the nodes and directories that the patterns start from, as they may be typed.
    pub fn new(patterns: &[String], roots: &[&str]) -> Result<Self> {
        let refuse = |why: &dyn std::fmt::Display| Exit::Usage.because(why).at("--exclude");
        let compile = |pattern: &String| {
            check_glob_length(pattern).map_err(|why| refuse(&why))?;
            let trimmed = pattern.trim_end_matches('/');
            if trimmed.is_empty() {
                return Err(refuse(&"a pattern must name nodes"));
            }
            let whole = match trimmed.strip_prefix("./").unwrap_or(trimmed) {
                anchored if anchored.starts_with('/') => anchored.to_owned(),
                relative if trimmed.contains('/') => format!("/{relative}"),
                name => format!("/**/{name}"),
            };
            let mut roots =
                roots.iter().map(|root| root.trim_end_matches('/')).filter(|root| !matches!(*root, "" | "."));
            // It would match nothing, and a prune would delete what it was to protect.
            let below = |root| path::strip_root(trimmed, root).filter(|meant| *meant != "/");
            if let Some((root, meant)) = roots.find_map(|root| Some((root, below(root)?))) {
                let nested = if whole == trimmed { format!(".{whole}") } else { whole.clone() };
                return Err(refuse(&format!(
                    "patterns start from {root}, so write {meant:?} for {trimmed}, or {nested:?} for {root}{whole}"
                )));
            }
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
