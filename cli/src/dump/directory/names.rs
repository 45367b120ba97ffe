//! How a node's name is spelled as the name of a file.

use flate2::Crc;
use percent_encoding::{percent_decode_str, percent_encode_byte};

/// Most file systems allow this many bytes.
const LONGEST: usize = 255;
/// What a shortened spelling keeps of the whole one.
const KEPT: usize = 100;
/// No whole spelling has it, since `%` is always escaped.
const SHORTENED: &str = "%~";

/// The spelling of `name` that is easiest to read, and that neither git nor a file system treats specially.
pub fn plain(name: &str) -> String {
    // For git, this is another name of `.git`.
    let is_git = name.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("git~"));
    escape(name, |index, character| match character {
        '%' | '\\' => true,
        '.' => index == 0,
        ' ' => index == 0 || index + 1 == name.len(),
        '~' => is_git,
        // File systems merge combining marks with their letters, and pass over invisible characters.
        _ => !character.is_ascii() && !character.is_alphanumeric(),
    })
}

/// A spelling of `name` that `is_taken` does not refuse.
pub fn choose(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let plain = plain(name);
    let caseless = escape(name, |_, character| !character.is_ascii_digit());
    if let Some(whole) = [&plain, &caseless].into_iter().find(|it| it.len() <= LONGEST && !is_taken(it)) {
        return whole.clone();
    }
    let (start, mut checksum) = (&plain[..plain.floor_char_boundary(KEPT)], Crc::new());
    loop {
        checksum.update(name.as_bytes());
        let shortened = format!("{start}{SHORTENED}{:08x}", checksum.sum());
        if !is_taken(&shortened) {
            return shortened;
        }
    }
}

pub fn is_shortened(spelling: &str) -> bool {
    spelling.contains(SHORTENED)
}

/// What is the same for spellings that a file system may take for one.
pub fn fold(spelling: &str) -> String {
    spelling.to_uppercase().to_lowercase()
}

/// The name that a whole spelling stands for, or why it stands for none.
pub fn decode(spelling: &str) -> Result<String, String> {
    let name =
        percent_decode_str(spelling).decode_utf8().map_err(|_| "its name is not UTF-8 once decoded")?;
    if name.is_empty() || name.contains('/') {
        return Err("a node's name must not be empty or hold a slash".into());
    }
    actix_zookeeper::path::validate(&format!("/{name}")).map_err(|fault| fault.to_string())?;
    Ok(name.into_owned())
}

fn escape(name: &str, is_escaped: impl Fn(usize, char) -> bool) -> String {
    let spell = |(index, character): (usize, char)| match is_escaped(index, character) {
        true => character.to_string().bytes().map(percent_encode_byte).collect(),
        false => character.to_string(),
    };
    name.char_indices().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_comes_back_as_its_name() {
        for (name, spelling) in [
            ("db1:5432", "db1:5432"),
            (".git", "%2Egit"),
            ("GIT~1", "GIT%7E1"),
            ("a%2Fb\\", "a%252Fb%5C"),
            (" a b ", "%20a b%20"),
            ("zürich", "zürich"),
            ("zu\u{308}rich", "zu%CC%88rich"),
        ] {
            assert_eq!(
                (choose(name, |_| false).as_str(), decode(spelling).unwrap().as_str()),
                (spelling, name)
            );
            assert_eq!(decode(&choose(name, |it| it == spelling)).unwrap(), name);
        }
        assert_eq!(decode("100%").unwrap(), "100%");
        for spelling in ["%2E%2E", "%2E", "a%2Fb", "%FF", "%00", "😀"] {
            assert!(decode(spelling).is_err(), "{spelling}");
        }
    }
}
