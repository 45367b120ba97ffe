//! Lets a test run a Rust block of the manual. A doc test would need set-up lines, which a forge shows.

mod blocks;

use std::{env, fs, path::Path};

use proc_macro::TokenStream;

/// `snippet!("docs/watches.md", 2)` expands to the second Rust block of that page.
#[proc_macro]
pub fn snippet(arguments: TokenStream) -> TokenStream {
    let arguments = arguments.to_string();
    let (page, number) = arguments.split_once(',').expect("a page and a number");
    let number: usize = number.trim().parse().expect("a number");
    let path = Path::new(&env::var_os("CARGO_MANIFEST_DIR").unwrap()).join(page.trim().trim_matches('"'));
    let text = fs::read_to_string(&path).expect("the page");
    let code = blocks::blocks(&text, "rust").nth(number - 1).expect("the page has fewer Rust blocks");
    // Including the page has cargo build the test again when it changes.
    format!("const _: &str = include_str!({path:?});\n{code}").parse().expect("Rust")
}
