//! The grammar of the command line, and of a line in the shell or a script.

use std::{ffi::OsString, num::ParseIntError};

use clap::Parser;

use crate::{commands::Command, settings::Settings};

const EXAMPLES: &str = "\
Examples:
  zkctl --server zk1,zk2,zk3                  open the shell
  zkctl get /app/settings > settings.json     save a node's exact bytes
  zkctl create -p /app/db/url postgres://db   create a node and its parents
  zkctl export /app -f app.jsonl              back a subtree up
  zkctl lock /locks/backup -- ./backup.sh     run on one machine at a time
  zkctl --config zookeeper.toml doctor        find out why a connection fails
  zkctl < commands.txt                        run a script in one session

Exit status: 0 success, 1 refused or failed, 2 usage or configuration, 3 cannot connect or authenticate.";

/// A command-line tool and shell for Apache ZooKeeper.
///
/// With no command it opens a shell, or runs the commands on standard input as a script.
#[derive(Parser)]
#[command(name = "zkctl", version, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    pub settings: Settings,
    /// Print results as JSON, one object a line
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    #[command(subcommand)]
    pub command: Option<Command>,
}

/// `help COMMAND` explains one command. Tab completes commands and paths.
#[derive(Parser)]
#[command(name = "", bin_name = "", no_binary_name = true, override_usage = "COMMAND [ARGUMENTS]")]
pub struct Line {
    /// Print this command's results as JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

impl Arguments {
    pub fn from_process() -> Self {
        let mut words = std::env::args_os().peekable();
        let mut known: Vec<_> = words.next().into_iter().collect();
        // zkCli.sh takes these before its command.
        while let Some(word) = words.next_if(|word| word == "-server" || word == "-timeout" || word == "-r") {
            if word == "-server" {
                known.push("--server".into());
                known.extend(words.next());
            } else if word == "-timeout" {
                known.push("--session-timeout".into());
                known.extend(
                    words.next().map(|milliseconds| OsString::from_iter([milliseconds, "ms".into()])),
                );
            } else {
                known.push("--read-only".into());
            }
        }
        Self::parse_from(with_double_dashes(known.into_iter().chain(words)))
    }
}

/// zkCli spells the long options of `reconfig` with one dash.
pub fn with_double_dashes(words: impl IntoIterator<Item: Into<OsString>>) -> Vec<OsString> {
    let mut words: Vec<OsString> = words.into_iter().map(Into::into).collect();
    let own = words.iter_mut().take_while(|word| *word != "--");
    for word in own.skip_while(|word| *word != "reconfig") {
        if ["-add", "-remove", "-members", "-file"].iter().any(|option| word == option) {
            *word = OsString::from_iter(["-".as_ref(), word.as_os_str()]);
        }
    }
    words
}

/// A zxid or session id. One with its top bit set is written without a sign.
pub fn hexadecimal(text: &str) -> Result<i64, ParseIntError> {
    let digits = text.trim_start_matches("0x");
    i64::from_str_radix(digits, 16).or_else(|_| u64::from_str_radix(digits, 16).map(u64::cast_signed))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn both_grammars_are_consistent() {
        Arguments::command().debug_assert();
        Line::command().debug_assert();
    }
}
