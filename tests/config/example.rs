use actix_zookeeper::Config;

use crate::load;

const EXAMPLE: &str = include_str!("../../config.example.toml");
const MANUAL: &str = include_str!("../../docs/configuration.md");

#[test]
fn it_holds_the_defaults_however_it_is_saved() {
    let windows = format!("\u{feff}{}", EXAMPLE.replace('\n', " \r\n"));
    for text in [EXAMPLE, &windows] {
        assert_eq!(format!("{:?}", load("zk.toml", text).unwrap()), format!("{:?}", Config::default()));
    }
}

#[test]
fn it_and_the_manual_have_every_key_and_no_other() {
    let lines =
        EXAMPLE.lines().filter(|line| !line.starts_with("# ")).map(|line| line.trim_start_matches('#'));
    let mut shown: Vec<_> = lines.filter_map(|line| Some(line.split_once(" = ")?.0.to_owned())).collect();
    let tables = ["limits", "tls", "sasl", "auth"];
    let mut known = Vec::new();
    for header in tables.map(|table| format!("[{table}]")).into_iter().chain([String::new()]) {
        let error = load("zk.toml", format!("{header}\nno_such_key = 1")).unwrap_err();
        let listed = error.cause().split('`').skip(1).step_by(2);
        known.extend(listed.filter(|key| !tables.contains(key)).map(String::from));
    }
    shown.sort();
    known.sort();
    assert_eq!(shown, known);
    assert_eq!(known.iter().find(|key| !MANUAL.contains(&format!("`{key}`"))), None);
}
