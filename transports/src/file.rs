//! Reads the files of a configuration. It is public only for `actix-zookeeper`.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use secrecy::zeroize::Zeroizing;

/// Reads a file of at most `mebibytes` into memory that is wiped afterwards.
pub fn read_bounded(path: &Path, mebibytes: u64) -> io::Result<Zeroizing<Vec<u8>>> {
    // Opening a pipe would wait for a writer, and it could not be read again for the next connection.
    let (metadata, limit) = (path.metadata()?, mebibytes << 20);
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // Room from the start, as a buffer that grows leaves copies behind.
    let mut content = Zeroizing::new(Vec::with_capacity(metadata.len().min(limit) as usize + 1));
    File::open(path)?.take(limit + 1).read_to_end(&mut content)?;
    if content.len() as u64 > limit {
        return Err(io::Error::other(format!("it is larger than the limit of {mebibytes} MiB")));
    }
    Ok(content)
}
