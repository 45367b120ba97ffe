//! The grammar of the command line, and of a line in the shell or a script.

use std::num::ParseIntError;

use clap::{Args, Parser};

use crate::{
    commands::Command,
    failure::{Exit, Result},
    settings::Settings,
    zkcli,
};

/// The parser of globs recurses for each brace.
const LONGEST_GLOB: usize = 4096;

const EXAMPLES: &str = "\
Examples:
  zkctl --server zk1,zk2,zk3                  open the shell
  zkctl get /app/settings > settings.json     save a node's exact bytes
  zkctl create -p /app/db/url postgres://db   create a node and its parents
  zkctl export /app -f app.jsonl              back a subtree up
  zkctl lock /locks/backup -- ./backup.sh     run on one machine at a time
  zkctl --config zookeeper.toml doctor        find out why a connection fails
  zkctl < commands.txt                        run a script in one session
  zkctl --zkcli -server zk1:2181 < old.txt    run a script as zkCli.sh would

Exit status: 0 success, 1 refused, 2 wrong command, input or configuration, 3 cannot connect or authenticate,
4 cut off after a write was sent. diff and lock list their own.";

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
    /// Run the rest of a script after a line has failed
    #[arg(short, long, help_heading = "Script options")]
    pub keep_going: bool,
    /// Take zkCli.sh's commands, and answer with its output and exit statuses, as under the name zkCli.sh
    #[arg(long, help_heading = "Script options")]
    zkcli: bool,
    #[command(subcommand)]
    pub command: Option<Command>,
    /// In zkCli mode, it has the command.
    #[arg(skip)]
    pub invocation: Option<zkcli::Invocation>,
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
    pub fn from_process() -> Result<Self> {
        let mut words = std::env::args_os();
        let program = words.next().unwrap_or_default();
        // Without its commands, the grammar takes no time to build.
        let options = Settings::augment_args(clap::Command::new("zkctl"));
        let (words, invocation) = zkcli::translate(&options, program.as_ref(), words)?;
        let arguments = Self { invocation, ..Self::parse_from([program].into_iter().chain(words)) };
        if arguments.json && arguments.invocation.is_some() {
            return Err(Exit::Usage.because("zkCli has no JSON output, so --json cannot be used in its mode"));
        }
        Ok(arguments)
    }
}

/// A zxid or session id. One with its top bit set is written without a sign.
pub fn hexadecimal(text: &str) -> Result<i64, ParseIntError> {
    let digits = text.trim_start_matches("0x");
    i64::from_str_radix(digits, 16).or_else(|_| u64::from_str_radix(digits, 16).map(u64::cast_signed))
}

pub fn check_glob_length(pattern: &str) -> Result<(), String> {
    if pattern.len() > LONGEST_GLOB {
        return Err(format!("a pattern may have {LONGEST_GLOB} bytes"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;
    use regex::Regex;

    use super::*;

    #[test]
    fn both_grammars_are_consistent() {
        Arguments::command().debug_assert();
        Line::command().debug_assert();
    }

    /// The names in a usage line, without those of options and their values.
    fn positionals_shown(usage: &str) -> Vec<String> {
        let option = Regex::new(r"\[OPTIONS\]|--[a-z-]+( <[^>]+>)?").unwrap();
        let (name, usage) = (Regex::new("[A-Z_]{2,}").unwrap(), option.replace_all(usage, ""));
        name.find_iter(&usage).map(|name| name.as_str().to_owned()).collect()
    }

    #[test]
    fn every_usage_line_shows_the_arguments_in_the_order_that_they_are_read() {
        for mut grammar in [Arguments::command(), Line::command()] {
            grammar.build();
            for command in grammar.get_subcommands_mut().filter(|command| command.get_name() != "help") {
                let mut read: Vec<_> = command.get_positionals().filter(|it| !it.is_hide_set()).collect();
                read.sort_by_key(|argument| argument.get_index());
                let read: Vec<_> =
                    read.iter().map(|it| it.get_value_names().unwrap()[0].to_string()).collect();
                let usage = command.render_usage().to_string();
                assert_eq!(positionals_shown(&usage), read, "{usage}");

                // An error has a usage line of its own, which leaves optional arguments out.
                let Err(error) = command.clone().no_binary_name(true).try_get_matches_from([""; 0]) else {
                    continue;
                };
                let error = error.to_string();
                let shown = positionals_shown(error.lines().find(|line| line.starts_with("Usage")).unwrap());
                assert!(read.starts_with(&shown), "{error}");
            }
        }
    }

    #[test]
    fn every_example_in_the_help_is_accepted() {
        let (grammar, example) =
            (Arguments::command(), Regex::new(r"(?m)^  (?:.*[|(] ?)?(zkctl.*?)(?:  | [|<>]|\)|$)").unwrap());
        let helps = grammar.get_subcommands().chain([&grammar]).filter_map(clap::Command::get_after_help);
        let helps = helps.map(ToString::to_string).collect::<Vec<_>>().join("\n");
        let examples: Vec<_> = example.captures_iter(&helps).map(|found| found[1].to_owned()).collect();
        assert!(examples.len() > 25, "{examples:?}");
        for example in examples {
            let words = example.split(' ').skip(1).map(Into::into);
            let (words, _) = zkcli::translate(&grammar, "zkctl".as_ref(), words).unwrap();
            let parsed = Arguments::try_parse_from(["zkctl".into()].into_iter().chain(words));
            parsed.unwrap_or_else(|error| panic!("{example}: {error}"));
        }
    }
}
