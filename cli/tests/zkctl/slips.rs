//! Accidents that would lose data.

use crate::running::{Place, Running};

const DOCUMENT: &str = r#"{"limit":5}"#;

/// New data for a node that holds [`DOCUMENT`], and why it is refused.
const ACCIDENTS: [(&str, &str); 8] = [
    ("", "is blank"),
    (" \r\n", "is blank"),
    ("\u{feff}\r\n", "is blank"),
    ("null\n", "a lone value"),
    (r#"{"limit":"#, "is not JSON (EOF"),
    ("{}\n{}\n", "is not JSON (trailing"),
    ("\u{feff}{}", "byte order mark"),
    ("parse error: Invalid numeric literal", "is not JSON"),
];

#[test]
fn set_and_edit_neither_blank_a_node_nor_break_its_json() {
    let place = Place::new();
    place.ok(&format!("create /j {DOCUMENT}"));
    let edit = |arguments| Running::start(place.command(arguments).env("EDITOR", "cp new")).finish();
    for (data, cause) in ACCIDENTS {
        place.feed("set /j -f -", data).fails(2, cause);
        Running::start(place.command("set /j").arg(data)).finish().fails(2, cause);
        place.write("new", data);
        let ended = edit("edit /j");
        ended.fails(2, cause);
        assert_eq!(place.read(ended.errors.split_once("is kept in ").unwrap().1.trim()), data);
    }
    place.feed("set -b /j -f -", "\n").fails(2, "is blank");
    assert_eq!(place.ok("get /j"), DOCUMENT);

    place.write("new", "text");
    edit("edit --force /j").ok();
    assert_eq!(
        place.script("get /j\nset /j []\nset /j {}\nset --force /j ''\nset /j ' '\nget /j"),
        "text\n "
    );
}

#[test]
fn a_node_that_cannot_be_read_is_set_but_not_blanked() {
    let place = Place::new();
    place.script("create /w secret world:anyone:wa\nset /w other");
    place.feed("set /w -f -", "").fails(2, "is blank");
    assert_eq!(place.script("setAcl /w world:anyone:r\nget /w"), "other");
}

#[test]
fn create_refuses_a_failed_pipeline_and_an_acl_in_place_of_data() {
    let place = Place::new();
    place.feed("create /a -f -", "").fails(2, "the input is blank");
    place.run("create /a sasl:app:cdrwa").fails(2, "looks like an ACL");
    place.run("create /a sasl:app:cdrwa,world:anyone:r").fails(2, "looks like an ACL");
    assert_eq!(place.ok("ls /"), "");
    place.feed("create --force /a -f -", "").ok();
    place.script("create /b ''\ncreate /c jdbc:h2:raw\ncreate /d ip:10.0.0.1:2181");
}

#[test]
fn a_password_in_place_of_its_hash_is_refused_and_digest_makes_the_hash() {
    let place = Place::new();
    place.ok("create /c secret");
    for command in ["setAcl -R /c", "setAcl /c", "create /c/d x", "create /c/d --acl"] {
        let ended = place.run(&format!("{command} digest:ann:hunter2:cdrwa"));
        ended.fails(2, "`zkctl digest USER`");
        assert!(!ended.errors.contains("hunter2"), "{ended:?}");
    }
    let id = place.feed("digest ann", "hunter2").ok();
    assert_eq!(place.feed("digest ann", "\u{feff}hunter2\r\n").ok(), id);
    place.feed("digest ann", "\n").fails(2, "the password is empty");
    place.feed("digest ann", "ann\nhunter2\n").fails(2, "more than one line");
    place.feed("digest ann", "hunter2 \n").fails(2, "has a space");

    place.ok(&format!("setAcl /c {}:cdrwa", id.trim()));
    place.run("get /c").fails(1, "does not allow");
    assert_eq!(place.script("addauth digest ann:hunter2\nget /c"), "secret");
}
