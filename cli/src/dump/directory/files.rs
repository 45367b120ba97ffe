//! Reads and replaces single files, and never follows a symbolic link.

use std::{
    fs::{self, File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
};

use actix_zookeeper::Bytes;
use nix::fcntl::OFlag;
use tempfile::{Builder, TempDir};

use crate::failure::{Doing, Exit, Failure, Result};

/// The most bytes that a node's file may have.
const LARGEST: u64 = 64 << 20;
/// Its dot keeps a draft from being read as a node.
const DRAFT_PREFIX: &str = ".zkctl-";

pub const NOT_PLAIN: &str = "it is a symbolic link or a special file, which is neither read nor replaced";

pub fn refuse(file: &Path, why: impl std::fmt::Display) -> Failure {
    Exit::Usage.because(why).at(file.display())
}

/// `None` if the file is missing.
pub fn read(file: &Path) -> Result<Option<Bytes>> {
    let size = match file.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Ok(found) if !found.is_file() => return Err(refuse(file, NOT_PLAIN)),
        found => found.doing(file.display())?.len(),
    };
    let mut content = Vec::new();
    if size <= LARGEST {
        let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
        let opened = File::options().read(true).custom_flags(flags.bits()).open(file);
        content.reserve_exact(size as usize);
        opened.and_then(|opened| opened.take(LARGEST + 1).read_to_end(&mut content)).doing(file.display())?;
    }
    if size.max(content.len() as u64) > LARGEST {
        return Err(refuse(file, format!("it has more than {} MiB", LARGEST >> 20)));
    }
    Ok(Some(content.into()))
}

/// Gives `file` this content in one step. An existing file keeps its mode, unless it has to become private.
pub fn write(file: &Path, content: &[u8], is_private: bool) -> io::Result<()> {
    let mask = if is_private { 0o700 } else { 0o777 };
    let mut builder = Builder::new();
    builder.prefix(DRAFT_PREFIX).permissions(Permissions::from_mode(0o666 & mask));
    let mut draft = builder.tempfile_in(file.parent().unwrap_or(file))?;
    let old = file.symlink_metadata().ok();
    if let Some(old) = &old {
        draft.as_file().set_permissions(Permissions::from_mode(old.permissions().mode() & mask))?;
    }
    draft.write_all(content)?;
    if old.is_some() {
        // After a crash, the file must have the old content or the new.
        draft.as_file().sync_data()?;
    }
    Ok(draft.persist(file).map(drop)?)
}

/// A new directory beside `file`, which is to take its name.
pub fn draft_directory(file: &Path) -> io::Result<TempDir> {
    Builder::new().prefix(DRAFT_PREFIX).tempdir_in(file.parent().unwrap_or(file))
}

pub fn remove_if_there(file: &Path) -> io::Result<()> {
    fs::remove_file(file)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
