//! The code blocks of a Markdown page.

/// Those in `language`, in order, each from the end of its opening line.
pub fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
}
