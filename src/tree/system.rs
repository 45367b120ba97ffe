//! The server's own subtree, as handles with any chroot see it.

use crate::{Client, Error, ErrorKind, path};

pub(super) const SYSTEM_ROOT: &str = "/zookeeper";

/// The server's name for the valid path `local`.
pub(super) fn server_path(zk: &Client, local: &str) -> String {
    match local.strip_prefix('/') {
        Some("") | None => zk.root().to_owned(),
        Some(rest) => path::join(zk.root(), rest),
    }
}

pub(super) fn refuse_system_path(zk: &Client, local: &str) -> Result<(), Error> {
    let outermost = if zk.root() == "/" { local } else { zk.root() };
    match path::strip_root(outermost, SYSTEM_ROOT) {
        Some(_) => Err(Error::not_sent(ErrorKind::BadArguments)
            .because("it lies in the server's own /zookeeper subtree, which is never written")
            .during("write", Some(local))),
        None => Ok(()),
    }
}
