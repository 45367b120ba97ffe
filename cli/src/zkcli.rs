//! Translates the options that zkCli.sh spells with one dash.

use std::ffi::OsString;

use crate::failure::{Exit, Result};

/// Translates a command line, without the program's name. `grammar` tells which of zkctl's options take a value.
pub fn translate(grammar: &clap::Command, words: impl Iterator<Item = OsString>) -> Result<Vec<OsString>> {
    let takes_value = |word: &str| {
        let is_named =
            |option: &&clap::Arg| option.get_long().is_some_and(|long| word.strip_prefix("--") == Some(long));
        grammar.get_arguments().find(is_named).is_some_and(|option| option.get_action().takes_values())
    };
    let (mut words, mut options) = (words.peekable(), Vec::new());
    while let Some(word) = words.next_if(|word| word.as_encoded_bytes().starts_with(b"-")) {
        match word.to_str().unwrap_or_default() {
            "-server" => options.extend(["--server".into()].into_iter().chain(words.next())),
            "-timeout" => {
                options.push("--session-timeout".into());
                options.extend(words.next().map(|number| OsString::from_iter([number, "ms".into()])));
            }
            "-r" => options.push("--read-only".into()),
            // zkctl always waits for the connection.
            "-waitforconnection" => {}
            // Passing over it would drop its TLS and SASL settings.
            "-client-configuration" => {
                return Err(Exit::Usage.because(
                    "-client-configuration names Java properties, which zkctl does not read; \
                     put the TLS and SASL settings in a config file, and name it with --config",
                ));
            }
            text => {
                let value = if takes_value(text) { words.next() } else { None };
                options.extend([word].into_iter().chain(value));
            }
        }
    }
    options.extend(translate_command(words));
    Ok(options)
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
