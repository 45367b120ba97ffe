//! Refuses a small file that stands for a huge or deep value, before a parser builds it.
//!
//! The parsers recurse and copy what a YAML alias names, so such a file would abort the process. Only that for
//! JSON guards itself in full. Faults of syntax are left for the parsers to describe.

use std::collections::HashMap;

use toml_parser::{Source, lexer::TokenKind};
use yaml_rust2::{Event, parser::Parser};

const MOST_LEVELS: usize = 32;
/// Values and their bytes, together.
const MOST_COPIED: usize = 1 << 20;

fn too_deep() -> String {
    format!("is nested more than {MOST_LEVELS} levels deep")
}

/// Each dot of a key is a level too.
pub(super) fn check_toml(text: &str) -> Result<(), String> {
    let (mut open, mut level) = (Vec::new(), 0);
    for token in Source::new(text).lex() {
        match token.kind() {
            TokenKind::Dot => level += 1,
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => {
                level += 1;
                open.push(level);
            }
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => _ = open.pop(),
            TokenKind::Newline if !open.is_empty() => {}
            TokenKind::Comma | TokenKind::Newline => level = open.last().copied().unwrap_or(0),
            _ => {}
        }
        if level > MOST_LEVELS {
            return Err(too_deep());
        }
    }
    Ok(())
}

/// What a YAML value comes to with its aliases written out.
#[derive(Clone, Copy, Default)]
struct Extent {
    size: usize,
    levels: usize,
}

pub(super) fn check_yaml(text: &str) -> Result<(), String> {
    let mut parser = Parser::new_from_str(text);
    let (mut open, mut anchors, mut copied) = (Vec::new(), HashMap::<usize, Extent>::new(), 0);
    while let Ok((event, _)) = parser.next_token() {
        let (anchor, value) = match event {
            Event::StreamEnd => break,
            Event::SequenceStart(..) | Event::MappingStart(..) if open.len() == MOST_LEVELS => {
                return Err(too_deep());
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push((anchor, Extent { size: 1, levels: 1 }));
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => open.pop().unwrap_or_default(),
            Event::Scalar(text, _, anchor, _) => (anchor, Extent { size: 1 + text.len(), levels: 0 }),
            Event::Alias(anchor) => {
                let value = anchors.get(&anchor).copied().unwrap_or_default();
                copied += value.size;
                (0, value)
            }
            _ => continue,
        };
        if open.len() + value.levels > MOST_LEVELS {
            return Err(too_deep());
        }
        if copied > MOST_COPIED {
            return Err(format!("has aliases that stand for more than {} MiB", MOST_COPIED >> 20));
        }
        // 0 stands for no anchor.
        if anchor > 0 {
            anchors.insert(anchor, value);
        }
        if let Some((_, parent)) = open.last_mut() {
            *parent = Extent { size: parent.size + value.size, levels: parent.levels.max(value.levels + 1) };
        }
    }
    Ok(())
}
