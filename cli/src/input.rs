//! Files and standard input.

use std::{
    fs::File,
    io::{self, BufRead, Read},
    os::fd::AsFd,
    path::Path,
};

use crate::{
    context::{Context, Mode},
    failure::{Doing, Exit, Failure, Result},
};

/// A line holds at most one node, whose size the server limits to 1 MiB unless told otherwise.
const LONGEST_LINE: u64 = 64 << 20;

pub fn is_standard(file: &Path) -> bool {
    file == Path::new("-")
}

pub fn name(file: &Path) -> String {
    if is_standard(file) { "standard input".into() } else { file.display().to_string() }
}

pub fn unreadable(error: io::Error) -> Failure {
    Exit::Usage.because(format!("cannot be read: {error}"))
}

/// Opens `file`, or standard input for `-`.
pub fn open(cx: &Context, file: &Path) -> Result<File> {
    let opened = match cx.mode {
        _ if !is_standard(file) => File::open(file),
        Mode::Single => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        _ => return Err(Exit::Usage.because("standard input holds the commands; name a file with -f")),
    };
    opened.map_err(|error| unreadable(error).at(name(file)))
}

/// The whole of `file`, which may hold at most `limit` bytes.
pub async fn read(cx: &Context, file: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut source = open(cx, file)?.take(limit as u64 + 1);
    let content = in_background(move || {
        let mut content = Vec::new();
        source.read_to_end(&mut content).map_err(unreadable)?;
        if content.len() > limit {
            return Err(Exit::Usage.because(format!("is larger than limits.request_size, {limit} bytes")));
        }
        Ok(content)
    });
    content.await.map_err(|failure| failure.at(name(file)))
}

/// Runs work that may block, so that a signal can still end the command.
pub async fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.doing("a thread failed")?
}

/// The lines of UTF-8 text that are not blank, without byte order mark and surrounding spaces.
pub struct Lines<R> {
    source: R,
    line: String,
    /// That of the latest line, counted from 1.
    pub number: u64,
}

impl<R: BufRead> Lines<R> {
    pub fn new(source: R) -> Self {
        Self { source, line: String::new(), number: 0 }
    }

    pub fn next(&mut self) -> Result<Option<&str>> {
        loop {
            self.line.clear();
            self.number += 1;
            match self.source.by_ref().take(LONGEST_LINE).read_line(&mut self.line) {
                Ok(0) => return Ok(None),
                Ok(length) if length as u64 == LONGEST_LINE => {
                    return Err(Exit::Usage.because("is longer than 64 MiB"));
                }
                Ok(_) if self.text().is_empty() => {}
                Ok(_) => return Ok(Some(self.text())),
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    return Err(Exit::Usage.because("is not UTF-8 text"));
                }
                Err(error) => return Err(unreadable(error)),
            }
        }
    }

    fn text(&self) -> &str {
        self.line.trim_start_matches('\u{feff}').trim()
    }
}
