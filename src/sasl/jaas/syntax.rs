//! The grammar of a JAAS login file: `Section { module flag key=value ...; ... };`.
//!
//! No error quotes the file, which holds passwords.

use std::collections::BTreeMap;

use secrecy::zeroize::Zeroizing;

type Text = Zeroizing<String>;

/// One login module of a section.
pub(super) struct Module {
    pub class: String,
    pub options: BTreeMap<String, Text>,
}

/// The modules of each section.
pub(super) fn parse(text: &str) -> Result<BTreeMap<String, Vec<Module>>, String> {
    let mut parser = Parser { rest: text };
    parser.sections().map_err(|problem| {
        let read = text[..text.len() - parser.rest.len()].replace("\r\n", "\n");
        let hint =
            if parser.rest.starts_with('#') { "; a comment starts with `//`, not with `#`" } else { "" };
        format!("line {}: {problem}{hint}", Zeroizing::new(read).split(['\r', '\n']).count())
    })
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn sections(&mut self) -> Result<BTreeMap<String, Vec<Module>>, String> {
        let mut sections = BTreeMap::new();
        while self.peek().is_some() {
            let name = self.text("the name of a section")?.to_string();
            if sections.contains_key(&name) {
                return Err("a section has the name of an earlier one".into());
            }
            self.expect('{')?;
            let mut modules = Vec::new();
            while !self.accept('}') {
                modules.push(self.module()?);
            }
            self.expect(';')?;
            sections.insert(name, modules);
        }
        Ok(sections)
    }

    fn module(&mut self) -> Result<Module, String> {
        const FLAGS: &str = "required, requisite, sufficient or optional";
        let class = self.text("a login module or `}`")?.to_string();
        let flag = self.text(FLAGS)?.to_lowercase();
        if !["required", "requisite", "sufficient", "optional"].contains(&flag.as_str()) {
            return Err(format!("expected {FLAGS}"));
        }
        let mut options = BTreeMap::new();
        while !self.accept(';') {
            let key = self.text("an option or `;`")?.to_string();
            self.expect('=')?;
            options.insert(key, self.text("a value in straight quotes")?);
        }
        Ok(Module { class, options })
    }

    /// Skips spaces and comments. For Java's tokenizer a single `/` starts a comment too.
    fn peek(&mut self) -> Option<char> {
        loop {
            self.rest = self.rest.trim_start_matches(|c: char| c <= ' ' || c.is_whitespace());
            self.rest = match (self.rest.strip_prefix("/*"), self.rest.strip_prefix('/')) {
                (Some(comment), _) => comment.split_once("*/").map_or("", |(_, after)| after),
                (_, Some(comment)) => comment.trim_start_matches(|c| !matches!(c, '\r' | '\n')),
                _ => return self.rest.chars().next(),
            };
        }
    }

    fn accept(&mut self, mark: char) -> bool {
        let is_next = self.peek() == Some(mark);
        if is_next {
            self.rest = &self.rest[mark.len_utf8()..];
        }
        is_next
    }

    fn expect(&mut self, mark: char) -> Result<(), String> {
        self.accept(mark).then_some(()).ok_or_else(|| format!("expected `{mark}`"))
    }

    /// A word, or text in quotes.
    fn text(&mut self, wanted: &str) -> Result<Text, String> {
        if self.accept('"') {
            return self.quoted();
        }
        let after = self.rest.trim_start_matches(|c: char| c.is_alphanumeric() || "$_-*.".contains(c));
        let word = &self.rest[..self.rest.len() - after.len()];
        // In `principal=app/host` Java would take the rest for a comment, and log in as another.
        let is_cut = after.starts_with('/') && !after.starts_with("//") && !after.starts_with("/*");
        if word.is_empty() || is_cut {
            return Err(format!("expected {wanted}"));
        }
        self.rest = after;
        Ok(word.to_owned().into())
    }

    fn quoted(&mut self) -> Result<Text, String> {
        let mut text = Text::default();
        loop {
            match self.next_in_line()? {
                '"' => return Ok(text),
                '\\' => text.push(self.escaped()?),
                character => text.push(character),
            }
        }
    }

    fn escaped(&mut self) -> Result<char, String> {
        let longest = if self.rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
        let digits = self.rest.bytes().take(longest).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        if let Ok(code) = u8::from_str_radix(&self.rest[..digits], 8) {
            self.rest = &self.rest[digits..];
            return Ok(code.into());
        }
        Ok(match self.next_in_line()? {
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            other => other,
        })
    }

    fn next_in_line(&mut self) -> Result<char, String> {
        let next = self.rest.chars().next().filter(|next| !matches!(next, '\r' | '\n'));
        let next = next.ok_or("a quote is not closed")?;
        self.rest = &self.rest[next.len_utf8()..];
        Ok(next)
    }
}
