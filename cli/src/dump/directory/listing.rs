//! What one directory holds.

use std::{
    collections::BTreeMap,
    fs::{self, DirEntry},
    path::{Path, PathBuf},
};

use actix_zookeeper::Bytes;

use super::{DATA, KEEP, NAME, files, names};
use crate::failure::{Doing, Result};

/// The file or directory of a node.
#[derive(Clone)]
pub struct Item {
    pub file: PathBuf,
    pub kind: Kind,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Kind {
    File,
    Directory,
    /// It cannot be a node, for this reason. That is no error if it is excluded.
    Unusable(String),
}

impl Item {
    /// The root, which may be named by a symbolic link. `None` if it is missing.
    pub fn root(directory: &Path) -> Result<Option<Self>> {
        match directory.try_exists().doing(directory.display())? {
            false => Ok(None),
            true if directory.is_dir() => {
                Ok(Some(Self { file: directory.to_owned(), kind: Kind::Directory }))
            }
            true => Err(files::refuse(directory, "it is not a directory")),
        }
    }

    pub fn data(&self) -> Result<Option<Bytes>> {
        match &self.kind {
            Kind::File => {
                files::read(&self.file)?.map(Some).ok_or_else(|| files::refuse(&self.file, "it has gone"))
            }
            Kind::Directory => files::read(&self.file.join(DATA)),
            Kind::Unusable(why) => Err(files::refuse(&self.file, why)),
        }
    }
}

#[derive(Default)]
pub struct Listing {
    /// By the names of their nodes.
    pub children: BTreeMap<String, Item>,
    /// What starts with a dot and is not part of the format.
    pub foreign: Vec<PathBuf>,
}

impl Listing {
    pub fn of(directory: &Path) -> Result<Self> {
        let mut listing = Self::default();
        for entry in fs::read_dir(directory).doing(directory.display())? {
            let entry = entry.doing(directory.display())?;
            match &*entry.file_name().to_string_lossy() {
                DATA | KEEP | NAME => {}
                spelling if spelling.starts_with('.') => listing.foreign.push(entry.path()),
                spelling => {
                    let (name, kind) = identify(&entry, spelling)?;
                    if let Some(twin) = listing.children.insert(name, Item { file: entry.path(), kind }) {
                        let why = format!("it stands for the same node as {}", twin.file.display());
                        return Err(files::refuse(&entry.path(), why));
                    }
                }
            }
        }
        Ok(listing)
    }
}

fn identify(entry: &DirEntry, spelling: &str) -> Result<(String, Kind)> {
    let (file, kind) = (entry.path(), entry.file_type());
    let kind = match kind.doing(file.display())? {
        kind if kind.is_file() => Kind::File,
        kind if kind.is_dir() => Kind::Directory,
        _ => Kind::Unusable(files::NOT_PLAIN.into()),
    };
    let name = if entry.file_name().to_str().is_none() {
        Err("its name is not UTF-8".into())
    } else if names::is_shortened(spelling) {
        let whole = if kind == Kind::Directory { files::read(&file.join(NAME))? } else { None };
        match whole.as_deref().map(crate::input::without_mark).map(str::from_utf8) {
            Some(Ok(whole)) => names::decode(whole.trim()),
            _ => {
                Err(format!("its name is shortened, so it must be a directory with the whole name in {NAME}"))
            }
        }
    } else {
        names::decode(spelling)
    };
    Ok(match name {
        Ok(name) => (name, kind),
        Err(why) => (spelling.to_owned(), Kind::Unusable(why)),
    })
}
