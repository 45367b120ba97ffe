//! zkCli's commands, and how it reads a line and its options.

use super::exception::{Exception, Result};

pub struct Syntax {
    pub name: &'static str,
    /// What follows the name in the usage.
    arguments: &'static str,
    /// Their names, each with a colon if it takes a value. `None` if a dash has no meaning for the command.
    options: Option<&'static [&'static str]>,
    /// How many arguments there must be.
    least: usize,
    /// The lines that follow the usage of this command alone.
    help: &'static str,
}

const fn command(
    name: &'static str,
    arguments: &'static str,
    options: &'static [&'static str],
    least: usize,
) -> Syntax {
    Syntax { name, arguments, options: Some(options), least, help: "" }
}

const fn without_options(name: &'static str, arguments: &'static str) -> Syntax {
    Syntax { name, arguments, options: None, least: 0, help: "" }
}

const ADD_WATCH: &str = "[-m mode] path # optional mode is one of [PERSISTENT, PERSISTENT_RECURSIVE] - default is \
                         PERSISTENT_RECURSIVE";
const RECONFIG: &str = "[-s] [-v version] [[-file path] | [-members serverID=host:port1:port2;port3[,...]*]] | \
                        [-add serverId=host:port1:port2;port3[,...]]* [-remove serverId[,...]*]";
const GET_HELP: &str = "
 -b   Output data in base64 format
 -s   Print znode stats additionally
 -w   Watch for changes on the znode
 -x   Output data in hexdump format
";
const SET_HELP: &str = "
 -b         Supply data in base64 format
 -s         Print znode stats additionally
 -v <arg>   Set with an expected version
";

/// In the order of the usage.
pub const COMMANDS: &[Syntax] = &[
    command("addWatch", ADD_WATCH, &["m:"], 1),
    command("addauth", "scheme auth", &[], 1),
    without_options("close", ""),
    command("config", "[-c] [-w] [-s]", &["c", "w", "s"], 0),
    without_options("connect", "host:port"),
    command("create", "[-s] [-e] [-c] [-t ttl] path [data] [acl]", &["s", "e", "c", "t:"], 1),
    command("delete", "[-v version] path", &["v:"], 1),
    command("deleteall", "path [-b batch size]", &["b:"], 1),
    command("delquota", "[-n|-b|-N|-B] path", &["n", "b", "N", "B"], 1),
    Syntax { help: GET_HELP, ..command("get", "[-s] [-w] [-b] [-x] path", &["s", "w", "b", "x"], 1) },
    command("getAcl", "[-s] path", &["s"], 1),
    command("getAllChildrenNumber", "path", &[], 1),
    command("getEphemerals", "path", &[], 0),
    without_options("history", ""),
    command("listquota", "path", &[], 1),
    // `ls -?` prints its help before it misses the path.
    command("ls", "[-s] [-w] [-R] path", &["s", "w", "R", "?"], 0),
    without_options("printwatches", "on|off"),
    without_options("quit", ""),
    command("reconfig", RECONFIG, &["s", "v:", "file:", "members:", "add:", "remove:"], 0),
    without_options("redo", "cmdno"),
    command("removewatches", "path [-c|-d|-a] [-l]", &["c", "d", "p", "r", "a", "l"], 1),
    Syntax { help: SET_HELP, ..command("set", "path data [-s] [-v version] [-b]", &["s", "v:", "b"], 2) },
    command("setAcl", "[-s] [-v version] [-R] path acl", &["s", "v:", "R"], 2),
    // A missing limit is reported before a missing path.
    command("setquota", "-n|-b|-N|-B val path", &["n:", "b:", "N:", "B:"], 0),
    command("stat", "[-w] path", &["w"], 1),
    command("sync", "path", &[], 1),
    command("version", "", &[], 0),
    without_options("whoami", ""),
];

/// Commands that ZooKeeper 3.5 was the last to have.
const REMOVED: &[Syntax] = &[command("ls2", "path [watch]", &[], 1), command("rmr", "path", &[], 1)];

pub fn all() -> impl Iterator<Item = &'static Syntax> {
    COMMANDS.iter().chain(REMOVED)
}

pub fn usage() -> String {
    let lines = COMMANDS.iter().map(|syntax| format!("\n\t{} {}", syntax.name, syntax.arguments));
    format!(
        "ZooKeeper -server host:port -client-configuration properties-file cmd args{}",
        lines.collect::<String>()
    )
}

/// The words of a line. zkctl's own rules would store other data: here a backslash never escapes a quote, a closing
/// quote ends its word, and a quote that is not closed is dropped.
pub fn split(line: &str) -> Vec<String> {
    let is_space = |character: char| character.is_ascii_whitespace();
    let (mut rest, mut words) = (line.trim_start_matches(is_space), Vec::new());
    while let Some(first) = rest.chars().next() {
        let (word, after) = match first {
            '"' | '\'' => {
                rest[1..].split_once(first).map_or((None, &rest[1..]), |(word, after)| (Some(word), after))
            }
            _ => rest.split_once(is_space).map_or((Some(rest), ""), |(word, after)| (Some(word), after)),
        };
        words.extend(word.map(str::to_owned));
        rest = after.trim_start_matches(is_space);
    }
    words
}

/// A command with its options and arguments.
pub struct Call<'a> {
    pub syntax: &'static Syntax,
    /// In the order given. An option without a value has an empty one.
    pub options: Vec<(&'static str, &'a str)>,
    pub arguments: Vec<&'a str>,
}

impl Syntax {
    /// Reads the words after the name, as the `DefaultParser` of Apache Commons CLI does.
    pub fn parse<'a>(&'static self, words: &'a [String]) -> Result<Call<'a>> {
        let mut call = Call { syntax: self, options: Vec::new(), arguments: Vec::new() };
        let mut words = words.iter().map(String::as_str).peekable();
        while let Some(word) = words.next() {
            let mut rest = match word.strip_prefix('-').filter(|_| self.options.is_some()) {
                None | Some("") => {
                    call.arguments.push(word);
                    continue;
                }
                Some("-") => break,
                Some(rest) => rest,
            };
            while !rest.is_empty() {
                // A word of `addauth` may be a password.
                let shown = if self.name == "addauth" { "-" } else { word };
                let unknown =
                    || parser_exception("UnrecognizedOption", format!("Unrecognized option: {shown}"));
                let (name, takes_value) = self.option_at(rest).ok_or_else(unknown)?;
                rest = &rest[name.len()..];
                let value = match rest {
                    _ if !takes_value => Some(""),
                    "" => words.next_if(|next| self.is_value(next)),
                    _ => {
                        Some(std::mem::take(&mut rest)).map(|value| value.strip_prefix('=').unwrap_or(value))
                    }
                };
                let missing =
                    || parser_exception("MissingArgument", format!("Missing argument for option: {name}"));
                call.options.push((name, value.ok_or_else(missing)?));
            }
        }
        call.arguments.extend(words);
        if call.arguments.len() < self.least { Err(call.misuse()) } else { Ok(call) }
    }

    /// The name of the option that `text` starts with, and whether it takes a value.
    fn option_at(&self, text: &str) -> Option<(&'static str, bool)> {
        let mut options =
            self.options?.iter().map(|option| (option.trim_end_matches(':'), option.ends_with(':')));
        options.find(|(name, _)| text.starts_with(name))
    }

    fn is_value(&self, word: &str) -> bool {
        word != "--" && word.strip_prefix('-').and_then(|rest| self.option_at(rest)).is_none()
    }
}

pub fn parser_exception(class: &str, message: String) -> Exception {
    Exception::new(format!("org.apache.commons.cli.{class}Exception: {message}"))
}

impl<'a> Call<'a> {
    /// The first value of `option`; zkCli passes over later ones.
    pub fn value(&self, option: &str) -> Option<&'a str> {
        self.options.iter().find(|(name, _)| *name == option).map(|(_, value)| *value)
    }

    pub fn has(&self, option: &str) -> bool {
        self.value(option).is_some()
    }

    pub fn argument(&self, index: usize) -> Option<&'a str> {
        self.arguments.get(index).copied()
    }

    pub fn required(&self, index: usize) -> Result<&'a str> {
        self.argument(index).ok_or_else(|| self.misuse())
    }

    /// The command's usage, as a failure.
    pub fn misuse(&self) -> Exception {
        let Syntax { name, arguments, help, .. } = self.syntax;
        Exception::new(format!("{name} {arguments}{help}"))
    }
}
