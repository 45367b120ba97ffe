//! The trees that `sync-tree`, `diff` and `import` name: subtrees, exports and directories.

use std::{
    fs::File,
    io::IsTerminal,
    path::{Path, PathBuf},
};

use actix_zookeeper::{Client, ErrorKind, tree::Node};

use crate::{
    context::{Context, Mode},
    dump::{Exclusions, Reading, Saved, directory},
    failure::{Exit, Result},
    input, output, paths,
};

/// What the smallest request that writes a node holds beside its path and data.
const SET_OVERHEAD: usize = 20;

pub const KINDS: &str = "a node is written /PATH, an export file:FILE, and a directory dir:DIRECTORY";

pub enum End {
    Subtree(String),
    Export(PathBuf),
    Directory(PathBuf),
}

impl End {
    /// `resolve` finds the node that `typed` names, if it names one.
    pub fn parse(cx: &Context, typed: &str, resolve: fn(&Context, &str) -> Result<String>) -> Result<Self> {
        match typed.split_once(':') {
            Some(("file" | "dir", "")) => Err(Exit::Usage.because(format!("{typed:?} lacks its name"))),
            Some(("file", file)) => Ok(Self::Export(with_home(file))),
            Some(("dir", directory)) => Ok(Self::Directory(with_home(directory))),
            _ => resolve(cx, typed).map(Self::Subtree).map_err(|failure| {
                if cx.mode == Mode::Single && !typed.starts_with('/') { failure.and(KINDS) } else { failure }
            }),
        }
    }

    pub fn subtree(&self) -> Option<&str> {
        if let Self::Subtree(path) = self { Some(path) } else { None }
    }

    /// What a user may write for the root of this tree.
    pub fn root_names<'e>(&'e self, part: &'e Part) -> Vec<&'e str> {
        match self {
            Self::Subtree(path) => vec![path.as_str()],
            Self::Export(_) => Vec::from_iter(part.part.as_deref()),
            Self::Directory(directory) => {
                let typed = directory.to_str();
                typed.into_iter().chain(typed.and_then(|typed| typed.strip_prefix("./"))).collect()
            }
        }
    }
}

/// A Unix shell leaves the `~` of `dir:~/config` as it is.
fn with_home(typed: &str) -> PathBuf {
    match (Path::new(typed).strip_prefix("~"), std::env::home_dir()) {
        (Ok(below), Some(home)) => home.join(below),
        _ => typed.into(),
    }
}

/// The option of commands that read an export.
#[derive(clap::Args)]
pub struct Part {
    /// Use only this subtree of the export, whose paths start from the exported node
    #[arg(long, value_name = "PATH")]
    part: Option<String>,
}

impl Part {
    pub fn refuse_without_export(&self, ends: &[&End]) -> Result {
        if self.part.is_some() && !ends.iter().any(|end| matches!(end, End::Export(_))) {
            return Err(
                Exit::Usage.because("--part picks a subtree of an export, which is written file:FILE")
            );
        }
        Ok(())
    }

    /// Checks all of the export that was opened from `file`.
    pub async fn read(&self, source: File, file: &Path, fit: Fit) -> Result<Saved> {
        let part = paths::exact(self.part.as_deref().unwrap_or("/"))?;
        let reading =
            Reading { part, request_size: fit.place.as_ref().map_or(0, |place| place.request_size) };
        let saved = input::in_background(move || Saved::check(source, reading, |node| fit.check(node)));
        saved.await.map_err(|failure| failure.at(input::name(file)))
    }
}

/// Opens an export, or standard input for `-`.
pub async fn open_export(cx: &Context, file: &Path) -> Result<File> {
    let source = input::open(cx, file).await?;
    if source.is_terminal() {
        return Err(Exit::Usage.because("pipe an export in, or name its file"));
    }
    Ok(source)
}

/// The nodes of a directory that has to exist.
pub fn open_directory(directory: &Path, exclusions: &Exclusions) -> Result<directory::Reader> {
    directory::Reader::open(directory, exclusions)?
        .ok_or_else(|| Exit::Usage.because("there is no such directory").at(directory.display()))
}

/// Reads a whole directory, and fails at its first fault. Returns the number of its nodes.
pub async fn check_directory(directory: &Path, fit: Fit) -> Result<u64> {
    let mut reader = open_directory(directory, &fit.exclusions)?;
    input::in_background(move || {
        let nodes = reader.by_ref().try_fold(0, |nodes, node| fit.check(&node?).map(|()| nodes + 1))?;
        if let Some(first) = reader.ignored.first() {
            output::note(format_args!(
                "left out {}, such as {}; the file of a node whose name starts with a dot starts with %2E",
                output::counted(reader.ignored.len() as u64, "dot file"),
                first.display()
            ));
        }
        Ok(nodes)
    })
    .await
}

/// What the nodes from a file must be like, so that none is refused after others have been written.
#[derive(Default)]
pub struct Fit {
    place: Option<Place>,
    exclusions: Exclusions,
}

struct Place {
    root: String,
    chroot_size: usize,
    request_size: usize,
    allows_unreachable: bool,
}

impl Fit {
    pub fn subtree(zk: &Client, root: &str, allows_unreachable: bool) -> Self {
        let (chroot_size, request_size) =
            (zk.root().trim_end_matches('/').len(), zk.config().limits.request_size);
        let place = Place { root: root.to_owned(), chroot_size, request_size, allows_unreachable };
        Self { place: Some(place), ..Self::default() }
    }

    pub fn without(self, exclusions: &Exclusions) -> Self {
        Self { exclusions: exclusions.clone(), ..self }
    }

    fn check(&self, node: &Node) -> Result {
        let Some(place) = self.place.as_ref().filter(|_| !self.exclusions.covers(&node.path)) else {
            return Ok(());
        };
        let (path, limit) = (paths::below(&place.root, &node.path), place.request_size);
        let size =
            SET_OVERHEAD + place.chroot_size + path.len() + node.data.as_ref().map_or(0, |data| data.len());
        if size > limit {
            return Err(
                Exit::Usage.because(format!("{path:?}: {}", ErrorKind::RequestTooLarge { size, limit }))
            );
        }
        // One entry that matches nobody is restored as the server held it. A node with no other is beyond repair.
        let faults: Option<Vec<_>> = node.acl.iter().flatten().map(|entry| entry.validate().err()).collect();
        if let Some([fault, ..]) = faults.as_deref().filter(|_| !place.allows_unreachable) {
            return Err(Exit::Usage.because(format!("{path:?}: {fault}; --force restores it all the same")));
        }
        Ok(())
    }
}
