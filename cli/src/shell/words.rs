//! Splits a line into words.
//!
//! As in zkCli, a quote counts only where a word starts, and backslashes are plain text. So `set /a {"k":"v\n"}`
//! stores what was typed, which the rules of a Unix shell would not.

use crate::failure::{Exit, Result};

pub struct Word {
    /// Its offset in the line.
    pub start: usize,
    pub text: String,
    /// Whether the line ends before its closing quote.
    pub is_open: bool,
    /// A space that is not ASCII and not quoted. Text that was copied from a web page has them between its words.
    odd_space: Option<char>,
}

pub fn split(line: &str) -> Result<Vec<String>> {
    let words = scan(line);
    if words.iter().any(|word| word.is_open) {
        return Err(Exit::Usage.because("a quote is not closed"));
    }
    if let Some(space) = words.iter().find_map(|word| word.odd_space) {
        let code = u32::from(space);
        return Err(Exit::Usage
            .because(format!("U+{code:04X} looks like a space but is none; replace it, or quote its word")));
    }
    Ok(words.into_iter().filter(|word| word.start < line.len()).map(|word| word.text).collect())
}

/// The words of a line that may be unfinished. The last is empty if a new one would start at the end.
pub fn scan(line: &str) -> Vec<Word> {
    let mut characters = line.char_indices().peekable();
    let mut words = Vec::new();
    loop {
        while characters.next_if(|(_, character)| character.is_ascii_whitespace()).is_some() {}
        let start = characters.peek().map_or(line.len(), |(offset, _)| *offset);
        let (mut text, mut quote, mut odd_space) = (String::new(), None, None);
        while let Some((offset, character)) =
            characters.next_if(|(_, character)| quote.is_some() || !character.is_ascii_whitespace())
        {
            match (quote, character) {
                (None, '"' | '\'') if opens_value(&line[start..offset]) => quote = Some(character),
                (Some('"'), '\\') if characters.next_if(|(_, next)| *next == '"').is_some() => text.push('"'),
                _ if quote == Some(character) => quote = None,
                (None, '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}') => {
                    odd_space = Some(character);
                    text.push(character);
                }
                _ => text.push(character),
            }
        }
        words.push(Word { start, text, is_open: quote.is_some(), odd_space });
        if characters.peek().is_none() {
            return words;
        }
    }
}

fn opens_value(before: &str) -> bool {
    before.is_empty() || before.starts_with("--") && before.ends_with('=')
}

/// What to type to get `word`.
pub fn quote(word: &str) -> String {
    if split(word).is_ok_and(|words| words == [word]) {
        word.to_owned()
    } else if word.contains('\'') {
        let body = word.trim_end_matches('\\');
        format!("\"{}\"{}", body.replace('"', "\\\""), &word[body.len()..])
    } else {
        format!("'{word}'")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_as_it_was_typed() {
        for (line, words) in [
            (r#"set /a {"k":"v\n"} "#, &["set", "/a", r#"{"k":"v\n"}"#][..]),
            (r#" 'a b'  "c 'd' \"e\" C:\\x" '' it's"#, &["a b", r#"c 'd' "e" C:\\x"#, "", "it's"]),
            ("'/a b'/c --name='x y' #z", &["/a b/c", "--name=x y", "#z"]),
        ] {
            assert_eq!(split(line).unwrap(), words);
        }
        assert_eq!(split("set /a 'open").unwrap_err().exit, Exit::Usage);
    }

    #[test]
    fn quoted_words_come_back() {
        for word in [
            "plain",
            "a b",
            "it's a \"b\"",
            "'",
            "\"",
            "a b\\",
            "it's \\",
            "' \\\"",
            "",
            "a\tb",
            "a\u{a0}b",
            "--a='b",
        ] {
            assert_eq!(split(&quote(word)).unwrap(), [word]);
        }
    }
}
