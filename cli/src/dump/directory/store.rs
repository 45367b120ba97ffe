//! Changes the nodes of a directory, so that a tree has the same files however it came to be.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use actix_zookeeper::{
    Bytes, Error, ErrorKind, Outcome, Perms, path,
    tree::{Entry, Node, Store},
};

use super::{
    DATA, KEEP, NAME, Reader, files,
    listing::{Item, Kind, Listing},
    names,
};
use crate::{
    dump::Exclusions,
    failure::{Doing, Result},
    input::as_error,
};

pub struct Directory {
    root: PathBuf,
    exclusions: Exclusions,
    /// The directories on the way to the latest node.
    branch: Vec<Opened>,
    has_written: bool,
}

struct Opened {
    /// The path of its node.
    path: String,
    directory: PathBuf,
    listing: Listing,
    /// The [folded](names::fold) names of its files.
    taken: HashSet<String>,
}

impl Directory {
    /// The directory, and those above it, are created when the first node is.
    pub fn new(root: &Path, exclusions: &Exclusions) -> Self {
        Self { root: root.to_owned(), exclusions: exclusions.clone(), branch: Vec::new(), has_written: false }
    }

    /// The directory of the node at `path`, if it has one.
    fn open(&mut self, path: &str) -> Result<Option<&mut Opened>> {
        while self.branch.pop_if(|opened| path::strip_root(path, &opened.path).is_none()).is_some() {}
        // A listing may be old, and a link that has taken a directory's place could lead anywhere.
        let is_replaced = |opened: &Opened| !opened.directory.symlink_metadata().is_ok_and(|it| it.is_dir());
        if self.branch.iter().skip(1).any(is_replaced) {
            self.branch.clear();
        }
        loop {
            let (path, item) = match self.branch.last() {
                None => ("/".to_owned(), Item::root(&self.root)?),
                Some(opened) if opened.path == path => return Ok(self.branch.last_mut()),
                Some(opened) => {
                    let name =
                        path[opened.path.len()..].split('/').find(|name| !name.is_empty()).unwrap_or("");
                    (path::join(&opened.path, name), opened.listing.children.get(name).cloned())
                }
            };
            let Some(Item { file: directory, kind: Kind::Directory }) = item else { return Ok(None) };
            if path != "/" && directory.is_symlink() {
                return Err(files::refuse(&directory, files::NOT_PLAIN));
            }
            let listing = Listing::of(&directory)?;
            let taken = listing.children.values().map(|item| names::fold(&spelling(&item.file))).collect();
            self.branch.push(Opened { path, directory, listing, taken });
        }
    }

    fn find(&mut self, path: &str) -> Result<Option<Item>> {
        let Some(parent) = path::parent(path) else { return Item::root(&self.root) };
        Ok(self.open(parent)?.and_then(|parent| parent.listing.children.get(path::name(path)).cloned()))
    }

    /// The node's file, if the node is as `expected`: missing, or there with this data.
    fn find_unchanged(
        &mut self,
        path: &str,
        expected: Option<Option<&Bytes>>,
    ) -> Result<Option<Item>, Error> {
        self.has_written = true;
        let item = self.find(path).map_err(as_error)?;
        let data = item.as_ref().map(Item::data).transpose().map_err(as_error)?;
        if data.as_ref().map(Option::as_ref) == expected { Ok(item) } else { Err(conflict(path)) }
    }

    fn note_kind(&mut self, path: &str, kind: Kind) -> Result {
        if let Some(parent) = self.open(path::parent(path).unwrap_or(path))? {
            parent.listing.children.entry(path::name(path).to_owned()).and_modify(|item| item.kind = kind);
        }
        Ok(())
    }

    /// Gives the node at `path` a directory, if it has a file.
    fn expand(&mut self, path: &str) -> Result {
        let Some(Item { file, kind: Kind::File }) = self.find(path)? else { return Ok(()) };
        let expand = || {
            let draft = files::draft_directory(&file)?.keep();
            fs::rename(&file, draft.join(DATA))?;
            fs::rename(&draft, &file)
        };
        expand().doing(file.display())?;
        self.note_kind(path, Kind::Directory)
    }

    /// If the node at `path` has a directory with no children, makes that a file, or else one that git keeps.
    fn tidy(&mut self, path: &str) -> Result {
        let Some(Opened { directory, listing, .. }) = self.open(path)? else { return Ok(()) };
        if path == "/"
            || !listing.children.is_empty()
            || !listing.foreign.is_empty()
            || names::is_shortened(&spelling(directory))
        {
            return Ok(());
        }
        let directory = directory.clone();
        if !directory.join(DATA).is_file() {
            return files::write(&directory.join(KEEP), b"", false).doing(directory.display());
        }
        let collapse = || {
            let draft = files::draft_directory(&directory)?.keep();
            fs::rename(&directory, &draft)?;
            fs::rename(draft.join(DATA), &directory)?;
            remove_directory(&draft)
        };
        collapse().doing(directory.display())?;
        self.note_kind(path, Kind::File)
    }

    fn create(&mut self, parent: &str, new: &Entry) -> Result<(), Error> {
        self.expand(parent).map_err(as_error)?;
        let parent = self.open(parent).map_err(as_error)?.ok_or_else(|| conflict(parent))?;
        let name = path::name(&new.path);
        let spelling = names::choose(name, |it| parent.taken.contains(&names::fold(it)));
        let file = parent.directory.join(&spelling);
        // The file system may take names for one that `fold` does not.
        if file.symlink_metadata().is_ok() {
            return Err(conflict(&new.path));
        }
        let kind = create_file(&file, new).and_then(|kind| {
            if parent.listing.children.is_empty() {
                files::remove_if_there(&parent.directory.join(KEEP))?;
            }
            Ok(kind)
        });
        let kind = kind.doing(file.display()).map_err(as_error)?;
        parent.taken.insert(names::fold(&spelling));
        parent.listing.children.insert(name.to_owned(), Item { file, kind });
        Ok(())
    }

    fn set(&mut self, Item { file, kind }: Item, new: &Entry) -> Result {
        let written = match (&new.data, kind) {
            (Some(data), Kind::File) => {
                return files::write(&file, data, is_private(new)).doing(file.display());
            }
            (Some(data), _) => files::write(&file.join(DATA), data, is_private(new))
                .and_then(|()| files::remove_if_there(&file.join(KEEP))),
            (None, _) => {
                self.expand(&new.path)?;
                files::remove_if_there(&file.join(DATA))
            }
        };
        written.doing(file.display())?;
        self.tidy(&new.path)
    }

    fn remove(&mut self, path: &str, Item { file, kind }: Item) -> Result {
        let removed = if kind == Kind::File { fs::remove_file(&file) } else { remove_directory(&file) };
        removed.doing(file.display())?;
        let parent = path::parent(path).unwrap_or(path);
        if let Some(parent) = self.open(parent)? {
            parent.listing.children.remove(path::name(path));
            parent.taken.remove(&names::fold(&spelling(&file)));
        }
        self.tidy(parent)
    }
}

impl Store for Directory {
    fn nodes(&mut self) -> Box<dyn Iterator<Item = Result<Node, Error>> + Send> {
        self.branch.clear();
        match Reader::open(&self.root, &self.exclusions) {
            Ok(reader) => Box::new(reader.into_iter().flatten().map(|node| node.map_err(as_error))),
            Err(failure) => Box::new(std::iter::once(Err(as_error(failure)))),
        }
    }

    fn get(&mut self, path: &str) -> Result<Option<Node>, Error> {
        // A new comparison begins, and others may have changed the files since the last.
        if std::mem::take(&mut self.has_written) {
            self.branch.clear();
        }
        let data = self.find(path).and_then(|item| item.as_ref().map(Item::data).transpose());
        Ok(data.map_err(as_error)?.map(|data| Node { path: path.to_owned(), data, acl: None }))
    }

    fn count_children(&mut self, path: &str) -> Result<usize, Error> {
        let opened = self.open(path).map_err(as_error)?;
        Ok(opened.map_or(0, |opened| opened.listing.children.len() + opened.listing.foreign.len()))
    }

    fn put(&mut self, old: Option<&Entry>, new: &Entry) -> Result<(), Error> {
        let item = match (
            self.find_unchanged(&new.path, old.map(|old| old.data.as_ref()))?,
            path::parent(&new.path),
        ) {
            (Some(item), _) => item,
            (None, Some(parent)) => return self.create(parent, new),
            (None, None) => {
                fs::create_dir_all(&self.root).doing(self.root.display()).map_err(as_error)?;
                Item { file: self.root.clone(), kind: Kind::Directory }
            }
        };
        self.set(item, new).map_err(as_error)
    }

    fn delete(&mut self, path: &str, data: Option<&Bytes>) -> Result<(), Error> {
        let item = self.find_unchanged(path, Some(data))?.ok_or_else(|| conflict(path))?;
        self.branch.retain(|opened| opened.path != path);
        if self.count_children(path)? > 0 {
            return Err(conflict(path));
        }
        self.remove(path, item).map_err(as_error)
    }
}

fn create_file(file: &Path, new: &Entry) -> io::Result<Kind> {
    let is_shortened = names::is_shortened(&spelling(file));
    if let Some(data) = new.data.as_ref().filter(|_| !is_shortened) {
        return files::write(file, data, is_private(new)).map(|()| Kind::File);
    }
    let draft = files::draft_directory(file)?;
    if is_shortened {
        fs::write(draft.path().join(NAME), names::plain(path::name(&new.path)) + "\n")?;
    } else {
        fs::write(draft.path().join(KEEP), "")?;
    }
    if let Some(data) = &new.data {
        files::write(&draft.path().join(DATA), data, is_private(new))?;
    }
    fs::rename(draft.keep(), file).map(|()| Kind::Directory)
}

/// Fails if the directory holds anything but the files of the format.
fn remove_directory(directory: &Path) -> io::Result<()> {
    [DATA, KEEP, NAME].into_iter().try_for_each(|own| files::remove_if_there(&directory.join(own)))?;
    fs::remove_dir(directory)
}

fn spelling(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether the node's ACL keeps some clients from reading it.
fn is_private(node: &Entry) -> bool {
    let admits_all =
        |entry: &actix_zookeeper::Acl| entry.scheme == "world" && entry.perms.contains(Perms::READ);
    node.acl.as_ref().is_some_and(|acl| !acl.iter().any(admits_all))
}

fn conflict(path: &str) -> Error {
    Error::new(ErrorKind::BadVersion, Outcome::Refused).during("write", Some(path))
}
