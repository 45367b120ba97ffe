//! Node paths, against a plain statement of the server's rules.

#![no_main]

use actix_zookeeper::path;
use actix_zookeeper_fuzz::fuzz_target;

fn server_accepts(text: &str) -> bool {
    let forbidden = |unit| matches!(unit, 0..=0x1f | 0x7f..=0x9f | 0xd800..=0xf8ff | 0xfff0..);
    let whole = |rest: &str| rest.split('/').all(|segment| !matches!(segment, "" | "." | ".."));
    text == "/" || text.strip_prefix('/').is_some_and(whole) && !text.encode_utf16().any(forbidden)
}

fuzz_target!(|input: &str| {
    assert_eq!(path::validate(input).is_ok(), server_accepts(input));
    let (text, root) = input.split_once('\n').unwrap_or((input, "/"));
    let (parent, name, seen) = (path::parent(text), path::name(text), path::strip_root(text, root));
    if !server_accepts(text) || !server_accepts(root) {
        return;
    }
    assert_eq!(parent.map_or("/".into(), |parent| path::join(parent, name)), text);
    let is_inside = std::iter::successors(Some(text), |below| path::parent(below)).any(|above| above == root);
    assert_eq!(seen.is_some(), is_inside);
    if let Some(seen) = seen {
        assert!(server_accepts(seen));
        assert_eq!(if seen == "/" { root.into() } else { path::join(root, &seen[1..]) }, text);
    }
});
