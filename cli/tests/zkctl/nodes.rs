//! Commands on single nodes.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::running::{Ended, Place, Running, until};

#[test]
fn data_stays_exact() {
    let place = Place::new();
    let bytes: Vec<u8> = (0..=255).collect();
    assert_eq!(place.feed("create /bytes -f -", &bytes).ok(), "/bytes\n");
    assert_eq!(place.run("get /bytes").bytes, bytes);

    place.script("create /null\ncreate /empty ''\ncreate /text -5\ncreate -b /binary /wA=");
    place.feed("set -b /text -f -", "\u{feff}LT\r\nU=\r\n").ok();
    assert_eq!(place.ok("get /text"), "-5");
    assert_eq!(place.ok("get /null"), "");
    assert_eq!(place.json("get /null").get("data"), Some(&Value::Null));
    assert_eq!(place.json("get /empty")["data"], "");
    assert_eq!(place.json("get /binary")["data_base64"], "/wA=");
    assert_eq!(place.ok("get -b /text"), "LTU=\n");
    assert_eq!(place.ok("get -x /binary"), format!("00000000  {:48} |..|\n", "ff 00"));
    assert!(place.ok("get -s /text").starts_with("-5\ncZxid = 0x"));
}

#[test]
fn failures_have_their_own_statuses_and_leave_the_output_empty() {
    let place = Place::new();
    place.ok("create -p /a/b");
    place.write("large", vec![0; 2 << 20]);
    for (arguments, status, cause) in [
        ("get /missing", 1, "\"/missing\": the node does not exist"),
        ("stat /missing", 1, "does not exist"),
        ("create /a", 1, "already exists"),
        ("create /x/y", 1, "-p creates parents"),
        ("delete /a", 1, "has children"),
        ("set -v 7 /a x", 1, "version does not match"),
        ("get a", 2, "must start with '/'"),
        ("deleteall /a/", 2, "must not end with '/'"),
        ("deleteall /a/b/..", 2, "'..'"),
        ("deleteall /", 2, "--force"),
        ("set /a", 2, "required"),
        ("set /a -f nowhere", 2, "nowhere: cannot be read"),
        ("set /a -f large", 2, "limits.request_size"),
        ("create -t 0 /ttl", 2, "a TTL must be"),
        ("set -b /a !", 2, "not base64"),
        ("setAcl /a digest:bob:x:r", 2, "matches nobody"),
        ("setAcl /a world:anyone:", 2, "allows nobody anything"),
        ("cp /a/ /b", 2, "must not end with '/'"),
        ("export /a -f nowhere/file", 2, "cannot write"),
        ("setquota -n 1 /a", 2, "without a chroot"),
        ("--timeout 0s ls /", 2, "between 1 ms"),
        ("--config nowhere.toml ls /", 2, "nowhere.toml"),
    ] {
        assert_eq!(place.run(arguments).fails(status, cause), "", "{arguments}");
    }
    assert_eq!(place.ok("ls /a/"), "b\n");
    let error: Value = serde_json::from_str(&place.run("get /missing --json").errors).unwrap();
    assert_eq!([&error["code"], &error["exit"]], [-101, 1]);
}

#[test]
fn every_command_answers_in_json() {
    let commands = "create /a x\nset /a y\nget -s /a\nstat /a\nls -s /\nls -R /a\ngetAcl -s /a\nsync /\nwhoami\n\
                    setAcl /a world:anyone:cdrwa\nsetAcl -R /a world:anyone:cdrwa\naddauth digest a:b\ngetEphemerals\n\
                    getAllChildrenNumber /\naddWatch /q\nremovewatches /q\nprintwatches on\ntree /a\ndu /a\nfind /a\n\
                    cp /a /b\nexport /a -f a\nimport /c -f a\ndelete /b\ndeleteall /c\ncd /a\npwd\nversion\n\
                    config\ndoctor\nconnect\nclose";
    let output = Place::new().feed("--json", commands).ok();
    let objects: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(objects.len(), commands.lines().count(), "{output}");
    assert_eq!(objects[4]["children"], json!(["a"]));
    assert_eq!(objects[3]["stat"]["ephemeral_owner"], "0x0");
}

#[test]
fn a_single_command_with_a_watch_waits_for_its_event() {
    let place = Place::new();
    place.ok("create /a old");
    let mut get = place.start("get -w /a");
    get.expect("old");
    place.ok("set /a new");
    let output = get.finish().ok();
    assert!(output.starts_with("old\n") && output.ends_with("Z changed /a\n"), "{output}");
}

fn edit(place: &Place, editor: &str) -> Ended {
    place.write("editor", editor);
    Running::start(place.command("edit /a.json").env("EDITOR", "sh editor")).finish()
}

#[test]
fn edit_saves_without_the_editors_newline() {
    let place = Place::new();
    place.ok("create /a.json old");
    assert_eq!(edit(&place, "echo >> \"$1\"").fails(0, "nothing changed"), "");
    edit(&place, "echo ' new' >> \"$1\"").ok();
    assert_eq!(place.ok("get /a.json"), "old new");
    assert_eq!(edit(&place, r"printf '\r\n' >> $1").fails(0, "nothing changed"), "");
    assert_eq!(place.directory.path().read_dir().unwrap().count(), 1, "a draft is left");
}

#[test]
fn edit_keeps_the_text_that_it_cannot_save() {
    for (meanwhile, status, cause) in [
        ("$ZKCTL delete /a.json; $ZKCTL create /a.json theirs", 1, "someone changed the node"),
        ("$ZKCTL set /a.json theirs", 1, "someone changed the node"),
        ("$ZKCTL set /a.json theirs; exit 1", 2, "the editor failed"),
    ] {
        let place = Place::new();
        place.ok("create /a.json old");
        let ended = edit(&place, &format!("echo mine > \"$1\"; {meanwhile}"));
        ended.fails(status, cause);
        assert_eq!(place.read(ended.errors.split_once("is kept in ").unwrap().1.trim()), "mine\n");
        assert_eq!(place.ok("get /a.json"), "theirs");
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly_and_a_full_one_does_not_hide_a_signal() {
    let place = Place::new();
    place.feed("create /large -f -", vec![b'x'; 900_000]).ok();
    let pipeline = "{ $ZKCTL get /large; echo $? >&2; } | head -c 1";
    let ended = Running::start(place.program("sh").args(["-c", pipeline])).finish();
    assert_eq!((ended.text().as_str(), ended.errors.as_str()), ("x", "141\n"));

    place.write("script", "create -e /alive\nget /large\n");
    let script = std::fs::File::open(place.directory.path().join("script")).unwrap();
    let mut blocked = place.command("");
    let mut blocked =
        crate::running::Process(blocked.stdin(script).stdout(std::process::Stdio::piped()).spawn().unwrap());
    until(|| place.run("stat /alive").status == 0, || "the ephemeral node".into());
    blocked.signal(Signal::SIGTERM);
    assert_eq!(blocked.status(), 143);
    assert_eq!(place.ok("ls /"), "large\n");
}

#[test]
fn help_and_completions_need_no_server() {
    let place = Place::at(String::new());
    assert!(place.ok("--help").contains("Examples:"));
    assert!(place.ok("create --help").contains("zkctl create -p"));
    assert!(place.ok("completions bash").contains("getAllChildrenNumber"));
}
