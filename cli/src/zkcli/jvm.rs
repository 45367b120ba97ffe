//! The system properties that zkCli.sh would have given its JVM. They may hold the TLS and JAAS settings.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use super::Invocation;
use crate::failure::{Doing, Exit, Result};

/// The shell scripts that zkCli.sh reads from ZooKeeper's configuration directory, in its order.
const SCRIPTS: [&str; 2] = ["zookeeper-env.sh", "java.env"];
const QUOTES: [char; 2] = ['"', '\''];

/// Each `-Dkey=value` in the JVM's order, in which a later one replaces an earlier one.
pub fn system_properties(invocation: &Invocation) -> Result<Vec<(String, String)>> {
    let of_script = if invocation.is_kafka { variable("KAFKA_OPTS") } else { zkcli_flags(invocation)? };
    let flags =
        [variable("JAVA_TOOL_OPTIONS"), variable("JDK_JAVA_OPTIONS"), of_script, variable("_JAVA_OPTIONS")];
    let properties = flags.iter().flat_map(|flags| flags.split_ascii_whitespace()).filter_map(|flag| {
        // The JVM takes the quotes off a flag in its own variables.
        let flag = if flag.starts_with(QUOTES) { flag.trim_matches(QUOTES) } else { flag };
        let property = flag.strip_prefix("-D")?;
        let (key, value) = property.split_once('=').unwrap_or((property, ""));
        Some((key.to_owned(), value.to_owned()))
    });
    Ok(properties.collect())
}

fn variable(name: &str) -> String {
    env::var_os(name).unwrap_or_default().to_string_lossy().into_owned()
}

/// `CLIENT_JVMFLAGS` and `JVMFLAGS`, as the scripts of the installation leave them.
fn zkcli_flags(Invocation { program, directory, .. }: &Invocation) -> Result<String> {
    let directory = directory.clone().or_else(|| configuration_directory(program));
    let scripts = directory.into_iter().flat_map(|it| SCRIPTS.map(|name| it.join(name)));
    let scripts: Vec<_> = scripts.filter(|script| script.is_file()).collect();
    let Some(last) = scripts.last() else {
        return Ok(format!("{} {}", variable("CLIENT_JVMFLAGS"), variable("JVMFLAGS")));
    };
    const READ: &str = r#"ZOOCFGDIR=${1%/*}
        for script; do [ -r "$script" ] || exit; . "$script" >&2; done
        printf '%s %s' "$CLIENT_JVMFLAGS" "$JVMFLAGS""#;
    let mut bash = Command::new("bash");
    bash.args(["-c", READ, "bash"]).args(&scripts).stdin(Stdio::null()).stderr(Stdio::inherit());
    let step = format!("cannot take the JVM's flags from {}", last.display());
    let output = bash.output().doing(&step)?;
    if !output.status.success() {
        return Err(Exit::Usage.because(format!("bash ended with {}", output.status)).at(step));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// `$ZOOCFGDIR`, or that of the installation in which a link to zkctl stands in for zkCli.sh.
fn configuration_directory(program: &Path) -> Option<PathBuf> {
    if let Some(directory) = env::var_os("ZOOCFGDIR").filter(|directory| !directory.is_empty()) {
        return Some(directory.into());
    }
    let bin = match program.parent().filter(|_| program.ends_with("zkCli.sh"))? {
        bin if bin != "" => bin.to_owned(),
        _ => env::split_paths(&env::var_os("PATH")?).find(|bin| bin.join(program).is_file())?,
    };
    ["../conf", "../etc/zookeeper"].iter().map(|directory| bin.join(directory)).find(|it| it.is_dir())
}
