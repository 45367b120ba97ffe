//! Tells the user which cluster a client is on.

use actix_zookeeper::{Client, ConnectString, ErrorKind};

use crate::failure::{Failure, Result};

/// The servers and chroot of `zk`, as `--server` takes them.
pub fn name(zk: &Client) -> String {
    zk.config().servers.to_string()
}

pub async fn is_chroot_missing(zk: &Client) -> bool {
    zk.root() != "/" && matches!(zk.exists("/").await, Ok(None))
}

/// If a node is missing because the whole chroot is, adds that to the failure.
pub async fn blame_chroot<T>(zk: &Client, result: Result<T>) -> Result<T> {
    match result {
        Err(failure) if failure.is(ErrorKind::NoNode) && is_chroot_missing(zk).await => {
            Err(with_chroot_advice(zk, failure))
        }
        result => result,
    }
}

fn with_chroot_advice(zk: &Client, failure: Failure) -> Failure {
    let hosts = ConnectString { chroot: None, ..zk.config().servers.clone() }.to_string();
    let command = format!("zkctl --server {} create -p {}", shell_word(&hosts), shell_word(zk.root()));
    failure.and(format!("to create the missing chroot {:?}, run: {command}", zk.root()))
}

/// `text` as one word of a Unix shell.
fn shell_word(text: &str) -> String {
    if text.chars().all(|character| character.is_alphanumeric() || "/._-:,".contains(character)) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
