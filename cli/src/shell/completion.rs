//! What the Tab key offers: commands, options, node paths and files.

use std::time::Duration;

use actix_zookeeper::Client;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use tokio::runtime::Handle;

use super::words;
use crate::{context::Context, output::for_terminal, paths};

/// Short, because the shell takes no keys while it waits for the server.
const TIMEOUT: Duration = Duration::from_secs(2);

pub struct Completion {
    grammar: clap::Command,
    zk: Option<Client>,
    directory: String,
    runtime: Handle,
}

impl Completion {
    pub fn new(cx: &Context, grammar: &clap::Command) -> Self {
        let zk = cx.open_client().map(|zk| zk.with_timeout(TIMEOUT));
        Self { grammar: grammar.clone(), zk, directory: cx.directory.clone(), runtime: Handle::current() }
    }

    fn commands(&self, typed: &str) -> Vec<Pair> {
        keywords(self.grammar.get_subcommands().map(|command| command.get_name().to_owned()), typed)
    }

    fn options(&self, command: &str, typed: &str) -> Vec<Pair> {
        let options =
            self.grammar.find_subcommand(command).into_iter().flat_map(clap::Command::get_arguments);
        let shown = options.filter(|option| !option.is_hide_set());
        keywords(shown.filter_map(|option| Some(format!("--{}", option.get_long()?))), typed)
    }

    fn nodes(&self, typed: &str) -> Option<Vec<Pair>> {
        let zk = self.zk.as_ref()?;
        let (above, start) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
        let parent = paths::resolve(&self.directory, &format!("{above}.")).ok()?;
        let mut names = self.runtime.block_on(zk.children(&parent)).ok()?;
        names.retain(|name| name.starts_with(start) && for_terminal(name) == *name);
        names.sort_unstable();
        let has_children = |name| {
            let stat = self.runtime.block_on(zk.exists(paths::below(&parent, name)));
            stat.is_ok_and(|stat| stat.is_some_and(|stat| stat.num_children > 0))
        };
        let ending = match &names[..] {
            [only] if has_children(only) => "/",
            [_] => " ",
            _ => "",
        };
        let pair =
            |name| Pair { replacement: words::quote(&format!("{above}{name}")) + ending, display: name };
        Some(names.into_iter().map(pair).collect())
    }
}

fn keywords(all: impl Iterator<Item = String>, typed: &str) -> Vec<Pair> {
    let matching = all.filter(|word| word.starts_with(typed));
    matching.map(|word| Pair { replacement: format!("{word} "), display: word }).collect()
}

impl Completer for Completion {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let words = words::scan(&line[..cursor]);
        let texts: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
        let offers = match texts[..] {
            [typed] | ["help", typed] => self.commands(typed),
            [] | ["addauth" | "digest", ..] => Vec::new(),
            [.., "-f" | "--file" | "--to-config", _] => {
                return FilenameCompleter::new().complete_path(line, cursor);
            }
            [command, .., typed] if typed.starts_with('-') => self.options(command, typed),
            [.., typed] => self.nodes(typed).unwrap_or_default(),
        };
        Ok((words.last().map_or(cursor, |word| word.start), offers))
    }
}

impl rustyline::Helper for Completion {}
impl rustyline::highlight::Highlighter for Completion {}
impl rustyline::validate::Validator for Completion {}
impl rustyline::hint::Hinter for Completion {
    type Hint = String;
}
