//! Keeps text from the server from acting on a terminal.

/// Control characters, and those that reorder the text around them.
fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn replace(text: &str, is_kept: impl Fn(char) -> bool, escape: impl Fn(u32) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_active(character) && !is_kept(character) {
            safe += &escape(character.into());
        } else {
            safe.push(character);
        }
    }
    safe
}

fn visible(code: u32) -> String {
    if code < 0x80 { format!("\\x{code:02x}") } else { format!("\\u{{{code:x}}}") }
}

/// Text that stays on one line.
pub fn for_terminal(text: &str) -> String {
    replace(text, |character| character == '\t', visible)
}

/// Any bytes. Lines and tabs stay.
pub fn data_for_terminal(data: &[u8]) -> String {
    let chunks = data.utf8_chunks().map(|chunk| {
        let text = replace(chunk.valid(), |character| matches!(character, '\n' | '\t'), visible);
        format!("{text}{}", chunk.invalid().escape_ascii())
    });
    chunks.collect()
}

/// Any bytes, on one line.
pub fn one_line(data: &[u8]) -> String {
    for_terminal(&data_for_terminal(data))
}

/// The same JSON value. An encoder leaves the characters from DEL upwards as they are.
pub fn json_for_terminal(json: &str) -> String {
    replace(json, |_| false, |code| format!("\\u{code:04x}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_active_is_left() {
        assert_eq!(
            data_for_terminal(b"\x1b[2J\r\n\t\xff\xc2\x9b\xc3\xbc"),
            "\\x1b[2J\\x0d\n\t\\xff\\u{9b}\u{fc}"
        );
        assert_eq!(for_terminal("a\nb\u{202e}"), "a\\x0ab\\u{202e}");
        assert_eq!(json_for_terminal("\"\u{7f}\u{9b}\""), r#""\u007f\u009b""#);
    }
}
