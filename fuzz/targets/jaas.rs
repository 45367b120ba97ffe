//! JAAS login files.

#![no_main]
#![allow(dead_code)]

#[path = "../../src/sasl/jaas/syntax.rs"]
mod syntax;

use actix_zookeeper_fuzz::fuzz_target;

fuzz_target!(|text: &str| {
    drop(syntax::parse(text));
    let quoted = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('\r', r"\r");
    let sections = syntax::parse(&format!("Client {{ a.Module required password=\"{quoted}\"; }};")).unwrap();
    assert_eq!(*sections["Client"][0].options["password"], text);
});
