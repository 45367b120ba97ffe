//! Files and standard input.

use std::{
    fs::File,
    io::{self, BufRead, Read},
    os::fd::AsFd,
    path::Path,
};

use actix_zookeeper::{Error, ErrorKind};

use crate::{
    context::{Context, Mode},
    failure::{Doing, Exit, Failure, Result},
};

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub fn without_mark(content: &[u8]) -> &[u8] {
    content.strip_prefix(BYTE_ORDER_MARK).unwrap_or(content)
}

pub fn is_standard(file: &Path) -> bool {
    file == Path::new("-")
}

pub fn name(file: &Path) -> String {
    if is_standard(file) { "standard input".into() } else { file.display().to_string() }
}

pub fn unreadable(error: io::Error) -> Failure {
    Exit::Usage.because(format!("cannot be read: {error}"))
}

/// Carries a failure through one of the library's jobs. It comes out unchanged.
pub fn as_error(failure: Failure) -> Error {
    Error::not_sent(ErrorKind::Input).with_source(failure)
}

/// Opens `file`, or standard input for `-`. A named pipe waits for its writer.
pub async fn open(cx: &Context, file: &Path) -> Result<File> {
    let named = file.to_owned();
    let opened = match cx.mode {
        _ if !is_standard(file) => in_background(|| Ok(File::open(named))).await?,
        Mode::Single => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        _ => return Err(Exit::Usage.because("standard input holds the commands; name a file with -f")),
    };
    opened.map_err(|error| unreadable(error).at(name(file)))
}

/// The whole of `file`, which is meant for one request and may hold at most `limit` bytes.
pub async fn read(cx: &Context, file: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut source = open(cx, file).await?.take(limit as u64 + 1);
    let content = in_background(move || {
        let mut content = Vec::new();
        source.read_to_end(&mut content).map_err(unreadable)?;
        if content.len() > limit {
            return Err(Exit::Usage
                .because(format!("has more than the {limit} bytes that limits.request_size allows")));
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
///
/// As in zkCli, a line ends in LF, CRLF or CR.
pub struct Lines<R> {
    source: R,
    line: String,
    ended_in_cr: bool,
    /// The most bytes that a line may have, its line break included.
    pub longest: usize,
    /// The number of the latest line, counted from 1.
    pub number: u64,
}

impl<R: BufRead> Lines<R> {
    pub fn new(source: R, longest: usize) -> Self {
        Self { source, line: String::new(), ended_in_cr: false, longest, number: 0 }
    }

    pub fn next(&mut self) -> Result<Option<&str>> {
        loop {
            self.number += 1;
            let bytes = self.read_line()?;
            if bytes.is_empty() {
                return Ok(None);
            }
            self.line = String::from_utf8(bytes).map_err(|_| Exit::Usage.because("is not UTF-8 text"))?;
            if !self.text().is_empty() {
                return Ok(Some(self.text()));
            }
        }
    }

    /// The next line with its line break, or nothing at the end of the input.
    fn read_line(&mut self) -> Result<Vec<u8>> {
        let mut line = std::mem::take(&mut self.line).into_bytes();
        line.clear();
        loop {
            let buffered = match self.source.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result.map_err(unreadable)?,
            };
            if std::mem::take(&mut self.ended_in_cr) && buffered.starts_with(b"\n") {
                self.source.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', buffered);
            let length = end.map_or(buffered.len(), |end| end + 1);
            if line.len() + length > self.longest {
                return Err(Exit::Usage.because(format!("is longer than {} MiB", self.longest >> 20)));
            }
            line.extend_from_slice(&buffered[..length]);
            self.source.consume(length);
            if end.is_some() || length == 0 {
                self.ended_in_cr = line.ends_with(b"\r");
                return Ok(line);
            }
        }
    }

    fn text(&self) -> &str {
        self.line.trim_start_matches('\u{feff}').trim()
    }
}
