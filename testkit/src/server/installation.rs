//! Finds Java and ZooKeeper's jars.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::sandbox::find_program;
use crate::{Error, Result};

const DEBIAN_JARS: &str = "/usr/share/java";
const GET_ZOOKEEPER: &str = "install it (on Debian: apt-get install zookeeper), or set ZOOKEEPER_HOME to an \
                             unpacked binary distribution of Apache ZooKeeper";

pub(super) fn java() -> Result<PathBuf> {
    let in_java_home = variable("JAVA_HOME").map(|home| home.join("bin/java")).filter(|java| java.is_file());
    let remedy = "install a Java runtime (on Debian: apt-get install default-jre-headless), or set JAVA_HOME";
    in_java_home.map_or_else(|| find_program("java", None, remedy), Ok)
}

pub(super) fn class_path(home: Option<&Path>) -> Result<OsString> {
    let (place, jars) = match home.map(Path::to_owned).or_else(|| variable("ZOOKEEPER_HOME")) {
        Some(home) => (home.clone(), jars_of_distribution(&home)),
        None => (DEBIAN_JARS.into(), jars_of_debian()),
    };
    if !jars.iter().any(|jar| is_named(jar, "zookeeper") && jar.is_file()) {
        let missing = format!("there is no ZooKeeper jar in {}", place.display());
        return Err(Error::NotInstalled { missing, remedy: GET_ZOOKEEPER });
    }
    env::join_paths(jars)
        .map_err(|error| Error::Invalid(format!("{} cannot be on a class path: {error}", place.display())))
}

/// The manifest of `zookeeper.jar` names the rest, except a logger and the codec that TLS needs.
fn jars_of_debian() -> Vec<PathBuf> {
    ["zookeeper.jar", "slf4j-simple.jar", "netty-codec.jar"]
        .map(|jar| Path::new(DEBIAN_JARS).join(jar))
        .into()
}

fn jars_of_distribution(home: &Path) -> Vec<PathBuf> {
    let mut jars: Vec<_> = [home.to_owned(), home.join("lib")]
        .iter()
        .flat_map(|directory| directory.read_dir().into_iter().flatten().flatten())
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "jar"))
        .collect();
    // A manifest in a jar built by Debian would otherwise pull in the installed version's jute.
    jars.sort_by_key(|jar| (!is_named(jar, "zookeeper-jute"), jar.clone()));
    jars
}

fn is_named(jar: &Path, prefix: &str) -> bool {
    jar.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
