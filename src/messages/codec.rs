//! The one place where the chroot is added to and stripped from paths.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

use bytes::Bytes;

use super::Credential;
use crate::{
    Acl, Error, ErrorKind, Perms, Stat,
    path::{self, PathError},
    watch::{Watch, WatchKind, Watcher},
    wire::{Malformed, Reader, Writer},
};

/// The two halves of the server's name for `path`.
#[inline]
fn rooted<'a>(root: &'a str, path: &'a str) -> [&'a str; 2] {
    [root, if path == "/" && !root.is_empty() { "" } else { path }]
}

pub(crate) fn server_path(root: &str, path: &str) -> String {
    rooted(root, path).concat()
}

/// Writes a request body. While it only measures, it also checks the arguments.
pub struct Encoder<'a> {
    writer: Writer<'a>,
    root: &'a str,
    default_acl: &'a [Acl],
    /// The watch to set on the server, which is not always the one that the caller gets.
    pub(crate) watch: Option<WatchKind>,
    pub(crate) fault: Option<Error>,
    /// The encoded size of the paths of the ephemeral nodes that the request creates.
    pub(crate) ephemeral_bytes: usize,
}

impl<'a> Encoder<'a> {
    #[inline]
    pub(crate) fn new(
        writer: Writer<'a>,
        root: &'a str,
        default_acl: &'a [Acl],
        watch: Option<WatchKind>,
    ) -> Self {
        Self { writer, root, default_acl, watch, fault: None, ephemeral_bytes: 0 }
    }

    #[inline]
    pub(crate) fn path(&mut self, path: &str) {
        self.checked_path(path, path::validate, rooted(self.root, path));
    }

    pub(crate) fn absolute_path(&mut self, path: &str) {
        self.checked_path(path, path::validate, ["", path]);
    }

    /// The start of a path that the server completes or matches. It may end in `/`.
    pub(crate) fn path_prefix(&mut self, prefix: &str) {
        self.checked_path(prefix, path::validate_prefix, [self.root, prefix]);
    }

    #[inline]
    fn checked_path(
        &mut self,
        path: &str,
        check: fn(&str) -> Result<(), PathError>,
        [root, rest]: [&str; 2],
    ) {
        if self.is_measuring()
            && let Err(fault) = check(path)
        {
            self.fault.get_or_insert(Error::not_sent(ErrorKind::InvalidPath(fault)));
        }
        self.length(root.len() + rest.len());
        self.raw(root.as_bytes());
        self.raw(rest.as_bytes());
    }

    #[inline]
    pub(crate) fn watched_path(&mut self, path: &str) {
        self.path(path);
        self.writer.bool(self.watch.is_some());
    }

    /// Notes an ephemeral node whose path has `length` bytes below the root.
    pub(crate) fn note_ephemeral(&mut self, length: usize) {
        self.ephemeral_bytes += size_of::<i32>() + self.root.len() + length;
    }

    /// Writes `acl`, or the default one.
    pub(crate) fn acl(&mut self, acl: Option<&[Acl]>) {
        let acl = acl.unwrap_or(self.default_acl);
        if acl.is_empty() {
            self.refuse(ErrorKind::InvalidAcl, "it has no entries");
        }
        self.length(acl.len());
        for entry in acl {
            if self.is_measuring()
                && let Err(fault) = entry.validate_for_writing()
            {
                self.refuse(ErrorKind::InvalidAcl, &fault.to_string());
            }
            self.int(entry.perms.bits());
            self.str(&entry.scheme);
            self.str(&entry.id);
        }
    }

    pub(crate) fn refuse(&mut self, kind: ErrorKind, why: &str) {
        self.fault.get_or_insert_with(|| Error::not_sent(kind).because(why));
    }
}

impl<'a> Deref for Encoder<'a> {
    type Target = Writer<'a>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.writer
    }
}

impl DerefMut for Encoder<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.writer
    }
}

/// What a reply changes in the client.
pub enum Effect {
    Watch(Watcher),
    Unwatch { path: Arc<str>, kind: Option<WatchKind> },
    Authenticated(Credential),
}

/// Reads a reply body.
pub struct Decoder<'a> {
    reader: Reader<'a>,
    root: &'a str,
    /// The server's name for the path that the call watches.
    watched: Option<&'a Arc<str>>,
    pub(crate) effect: Option<Effect>,
}

impl<'a> Decoder<'a> {
    #[inline]
    pub(crate) fn new(body: &'a [u8], root: &'a str, watched: Option<&'a Arc<str>>) -> Self {
        Self { reader: Reader::new(body), root, watched, effect: None }
    }

    pub(crate) fn server_path(&self, path: &str) -> Arc<str> {
        server_path(self.root, path).into()
    }

    /// Names the chroot where that is the node that a call on `path` has missed.
    pub(crate) fn explain(&self, error: Error, path: Option<&str>) -> Error {
        if error.kind() != ErrorKind::NoNode || path != Some("/") || self.root.is_empty() {
            return error;
        }
        error.because(format!(
            "the chroot {:?} is missing; create it through a client without the chroot",
            self.root
        ))
    }

    pub(crate) fn local<'p>(&self, server_path: &'p str) -> Option<&'p str> {
        path::strip_root(server_path, self.root)
    }

    #[inline]
    pub(crate) fn path(&mut self) -> Result<String, Malformed> {
        let server_path = self.str()?;
        self.local(server_path).map(str::to_owned).ok_or(Malformed("a path lies outside the chroot"))
    }

    /// Copied, so that a small value never pins the input buffer.
    #[inline]
    pub(crate) fn data(&mut self) -> Result<Option<Bytes>, Malformed> {
        Ok(self.buffer()?.map(Bytes::copy_from_slice))
    }

    #[inline]
    pub(crate) fn stat(&mut self) -> Result<Stat, Malformed> {
        Stat::decode(self)
    }

    pub(crate) fn acl(&mut self) -> Result<Vec<Acl>, Malformed> {
        self.vec(|entry| {
            let perms = Perms::from_bits_retain(entry.int()?);
            Ok(Acl::stored(entry.str()?, entry.str()?, perms))
        })
    }

    pub(crate) fn watch(&mut self, kind: WatchKind) -> Watch {
        let (watch, watcher) = Watch::new(kind, self.watched.cloned().unwrap_or_default(), self.root.len());
        self.effect = Some(Effect::Watch(watcher));
        watch
    }
}

impl<'a> Deref for Decoder<'a> {
    type Target = Reader<'a>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.reader
    }
}

impl DerefMut for Decoder<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.reader
    }
}
