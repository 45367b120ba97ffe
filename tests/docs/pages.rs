//! What holds for every page of the manual.

use std::{fs, path::PathBuf};

use actix_zookeeper::{Config, messages::SavedSession};
use actix_zookeeper_testkit::Authority;
use tempfile::TempDir;

use crate::blocks::blocks;

/// The files of `directory` that end in `extension`, with their text.
pub fn files(directory: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let wanted = paths.filter(|path| path.extension().is_some_and(|found| found == extension));
    wanted.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    let mut pages = files("docs", "md");
    pages.push(("README.md".into(), fs::read_to_string("README.md").unwrap()));
    pages
}

#[test]
fn every_rust_block_has_a_test() {
    let tests: String = files("tests/docs", "rs").into_iter().map(|(_, text)| text).collect();
    // The blocks of the service's guide are parts of its example, which has tests.
    for (path, page) in pages().into_iter().filter(|(path, _)| !path.ends_with("service.md")) {
        for number in 1..=blocks(&page, "rust").count() {
            let call = format!("snippet!({path:?}, {number})");
            assert!(tests.contains(&call), "no test in tests/docs has {call}");
        }
    }
}

#[test]
fn every_toml_block_loads() {
    let (authority, directory) = (Authority::new().unwrap(), TempDir::new().unwrap());
    let client = authority.client("app").unwrap();
    for (name, content) in [
        ("ca.pem", authority.ca_pem()),
        ("client.pem", client.cert_pem()),
        ("client.key", client.key_pem()),
        ("sasl.password", "secret"),
        ("app.keytab", "\x05\x02keys"),
        ("jaas.conf", blocks(include_str!("../../docs/java-files.md"), "text").last().unwrap()),
        ("digest.credential", "app:secret"),
    ] {
        fs::write(directory.path().join(name), content).unwrap();
    }
    let file = directory.path().join("zookeeper.toml");
    for (path, page) in pages() {
        for block in blocks(&page, "toml") {
            fs::write(&file, block).unwrap();
            let error = Config::from_sources(Some(&file), [("", ""); 0]).err();
            let lacks_feature = block.contains("gssapi") && !cfg!(feature = "gssapi");
            assert_eq!(error.is_some(), lacks_feature, "{path:?}: {error:?}");
        }
    }
}

#[test]
fn the_saved_session_is_as_the_client_writes_it() {
    let shown = blocks(include_str!("../../docs/sessions.md"), "json").next().unwrap().trim();
    let session: SavedSession = serde_json::from_str(shown).unwrap();
    assert_eq!(serde_json::to_string(&session).unwrap(), shown);
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        let kept = heading.trim().chars().filter(|&c| c.is_alphanumeric() || " -_".contains(c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for (path, page) in pages() {
        let links = page.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.contains("://")) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.parent().unwrap().join(file) };
            assert!(target.exists(), "{path:?} links to {link}");
            if !section.is_empty() {
                let text = fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                let found = headings.any(|line| anchor(line.trim_start_matches('#')) == section);
                assert!(found, "{path:?} links to {link}");
            }
        }
    }
}
