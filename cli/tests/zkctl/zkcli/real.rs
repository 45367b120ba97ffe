//! The real zkCli, of the same release as the servers.

use std::{env, path::PathBuf, process::Command};

use crate::running::Place;

const FLAGS: [&str; 3] =
    ["-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8", "-Dorg.slf4j.simpleLogger.defaultLogLevel=off"];

pub fn zkcli(place: &Place) -> Command {
    let Some(home) = env::var_os("ZOOKEEPER_HOME").filter(|home| !home.is_empty()) else {
        let mut script = place.program("/usr/share/zookeeper/bin/zkCli.sh");
        script.env("CLIENT_JVMFLAGS", FLAGS.join(" "));
        return script;
    };
    // Debian's manifest would otherwise pull in the installed release's jute.
    let jars = ["lib/zookeeper-jute.jar", "lib/*"].map(|jars| PathBuf::from(&home).join(jars));
    let mut java = place.program("java");
    java.args(FLAGS).arg("-cp").arg(env::join_paths(jars).unwrap()).arg("org.apache.zookeeper.ZooKeeperMain");
    java
}
