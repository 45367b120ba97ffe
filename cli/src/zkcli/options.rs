//! The command lines of zkCli.sh and of Kafka's zookeeper-shell.sh.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use crate::failure::{Exit, Result};

const KAFKA_FILE: &str = "-zk-tls-config-file";
const DEFAULT_SESSION_TIMEOUT: &str = "30s";

/// What zkCli mode takes from a command line, besides zkctl's own options.
pub struct Invocation {
    pub(super) program: PathBuf,
    /// ZooKeeper's configuration directory, from zkCli.sh's own `--config`.
    pub(super) directory: Option<PathBuf>,
    /// Whether the servers came as the first word, as zookeeper-shell.sh takes them.
    pub(super) is_kafka: bool,
    /// As they were typed.
    pub(super) servers: Option<String>,
    pub(super) waits_for_connection: bool,
    /// Empty if the commands come from standard input.
    pub(super) command: Vec<String>,
}

impl Invocation {
    pub fn has_command(&self) -> bool {
        !self.command.is_empty()
    }
}

/// Translates the words after the program's name. In zkCli mode the command is left out of them, and comes with the
/// invocation. `grammar` tells which of zkctl's options take a value.
pub fn translate(
    grammar: &clap::Command,
    program: &Path,
    words: impl Iterator<Item = OsString>,
) -> Result<(Vec<OsString>, Option<Invocation>)> {
    let takes_value = |word: &str| {
        let is_named =
            |option: &&clap::Arg| option.get_long().is_some_and(|long| word.strip_prefix("--") == Some(long));
        grammar.get_arguments().find(is_named).is_some_and(|option| option.get_action().takes_values())
    };
    let name = program.file_name().and_then(OsStr::to_str).unwrap_or_default();
    let mut is_kafka = matches!(name, "zookeeper-shell.sh" | "zookeeper-shell");
    let mut is_zkcli = is_kafka || matches!(name, "zkCli.sh" | "zkCli");
    let (mut words, mut options, mut unknown) = (words.peekable(), Vec::new(), Vec::new());
    let (mut servers, mut timeout, mut is_read_only, mut waits_for_connection) = (None, None, false, false);
    let mut directory = None;
    if is_kafka {
        servers = words.next_if(|word| !is_option(word));
        if servers.is_none() && words.peek().is_none() {
            return Err(Exit::Refused.because(format!("usage: {name} HOST:PORT[/CHROOT] [COMMAND]")));
        }
    }
    // No command has a colon in its name.
    while let Some(word) =
        words.next_if(|word| is_option(word) || servers.is_none() && word.as_encoded_bytes().contains(&b':'))
    {
        match word.to_str().unwrap_or_default() {
            _ if !is_option(&word) => (servers, is_kafka) = (Some(word), true),
            "-server" => servers = Some(value_of(&word, &mut words)?),
            "-timeout" => timeout = Some(OsString::from_iter([value_of(&word, &mut words)?, "ms".into()])),
            "-r" | "--read-only" => is_read_only = true,
            "--config" if is_zkcli && words.peek().is_some_and(|next| Path::new(next).is_dir()) => {
                directory = words.next().map(PathBuf::from);
            }
            "-waitforconnection" => waits_for_connection = true,
            "-client-configuration" | KAFKA_FILE => {
                options.extend(["--java-config".into(), value_of(&word, &mut words)?]);
            }
            text if text.starts_with("--") || text == "-h" => {
                is_zkcli |= text == "--zkcli";
                let value = if takes_value(text) { words.next() } else { None };
                options.extend([word].into_iter().chain(value));
            }
            _ => unknown.push(word),
        }
    }
    let names_timeout = |option: &OsString| option.as_encoded_bytes().starts_with(b"--session-timeout");
    if is_zkcli && !options.iter().any(names_timeout) {
        timeout.get_or_insert(DEFAULT_SESSION_TIMEOUT.into());
    }
    for (option, value) in [("--server", servers.clone()), ("--session-timeout", timeout)] {
        options.extend(value.into_iter().flat_map(|value| [option.into(), value]));
    }
    options.extend(is_read_only.then(|| "--read-only".into()));
    if !is_zkcli {
        options.extend(unknown.into_iter().chain(translate_command(words)));
        return Ok((options, None));
    }

    // zkCli passes over the options that it does not know, and Kafka finds its own anywhere.
    let mut command = Vec::new();
    while let Some(word) = words.next() {
        if word == KAFKA_FILE {
            options.extend(["--java-config".into(), value_of(&word, &mut words)?]);
        } else {
            command
                .push(word.into_string().map_err(|_| Exit::Usage.because("an argument is not UTF-8 text"))?);
        }
    }
    let servers = servers.and_then(|servers| servers.into_string().ok());
    let invocation =
        Invocation { program: program.into(), directory, is_kafka, servers, waits_for_connection, command };
    Ok((options, Some(invocation)))
}

fn is_option(word: &OsStr) -> bool {
    word.as_encoded_bytes().starts_with(b"-")
}

fn value_of(option: &OsStr, words: &mut impl Iterator<Item = OsString>) -> Result<OsString> {
    words.next().ok_or_else(|| Exit::Usage.because(format!("{} needs a value", option.display())))
}

/// Translates a command with its arguments.
pub fn translate_command(words: impl IntoIterator<Item: Into<OsString>>) -> Vec<OsString> {
    let mut words: Vec<OsString> = words.into_iter().map(Into::into).collect();
    if words.iter().find(|word| *word != "--json").is_some_and(|command| command == "reconfig") {
        for word in &mut words {
            let option = word.to_str().and_then(|word| word.split('=').next());
            if matches!(option, Some("-add" | "-remove" | "-members" | "-file")) {
                *word = OsString::from_iter(["-".as_ref(), word.as_os_str()]);
            }
        }
    }
    words
}

/// zkCli still takes `get PATH true` for `get -w PATH`, and likewise for `ls` and `stat`.
#[derive(clap::Args)]
pub struct TrailingWatch {
    #[arg(hide = true, value_name = "WATCH", value_parser = trailing_watch)]
    trailing_watch: Option<bool>,
}

impl TrailingWatch {
    pub fn is_given(&self) -> bool {
        self.trailing_watch.is_some()
    }
}

fn trailing_watch(word: &str) -> Result<bool, &'static str> {
    if matches!(word, "true" | "watch") {
        Ok(true)
    } else {
        Err("unexpected argument; the command takes one path")
    }
}
