//! Reads a directory as a tree.

use std::path::{Path, PathBuf};

use actix_zookeeper::{path, tree::Node};

use super::listing::{Item, Kind, Listing};
use crate::{dump::Exclusions, failure::Result};

/// The nodes of a directory in the order of a walk.
pub struct Reader {
    /// The nodes to come, the next one last.
    upcoming: Vec<(String, Item)>,
    exclusions: Exclusions,
    /// The dot files that were passed over, but for git's own.
    pub ignored: Vec<PathBuf>,
}

impl Reader {
    /// `None` if the directory is missing.
    pub fn open(directory: &Path, exclusions: &Exclusions) -> Result<Option<Self>> {
        Ok(Item::root(directory)?.map(|root| Self {
            upcoming: vec![("/".into(), root)],
            exclusions: exclusions.clone(),
            ignored: Vec::new(),
        }))
    }

    fn read(&mut self, path: String, item: &Item) -> Result<Node> {
        let data = item.data()?;
        if item.kind == Kind::Directory {
            let Listing { children, foreign } = Listing::of(&item.file)?;
            let children = children.into_iter().rev().map(|(name, item)| (path::join(&path, &name), item));
            self.upcoming.extend(children.filter(|(path, _)| !self.exclusions.matches(path)));
            self.ignored.extend(foreign.into_iter().filter(|file| {
                let name = file.file_name().unwrap_or_default().to_string_lossy();
                !name.starts_with(".git") && !self.exclusions.matches(&path::join(&path, &name))
            }));
        }
        Ok(Node { path, data, acl: None })
    }
}

impl Iterator for Reader {
    type Item = Result<Node>;

    fn next(&mut self) -> Option<Result<Node>> {
        let (path, item) = self.upcoming.pop()?;
        Some(self.read(path, &item))
    }
}
