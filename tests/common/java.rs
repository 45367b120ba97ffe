//! Drives a program that uses another ZooKeeper client, a line in and a line out.
//!
//! The program reads commands from standard input, and must exit when that ends.

use std::{
    fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::Mutex,
};

use tokio::sync::mpsc;

/// Debian's `libcurator-{client,framework,recipes,discovery}-java`, and what they need.
const JARS: [&str; 12] = [
    "curator-client",
    "curator-framework",
    "curator-recipes",
    "curator-x-discovery",
    "zookeeper",
    "zookeeper-jute",
    "guava",
    "slf4j-api",
    "slf4j-nop",
    "jackson-core",
    "jackson-databind",
    "jackson-annotations",
];

/// These start a JVM fastest.
const JVM_OPTIONS: [&str; 3] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx256m"];

/// A running program. Dropping it kills the program.
pub struct Peer {
    process: Child,
    lines: mpsc::UnboundedReceiver<String>,
}

impl Peer {
    /// Runs the Java `class` that `source` defines, with Curator on its class path. It is compiled only once.
    pub async fn java(class: &'static str, source: &'static str, arguments: &[&str]) -> Self {
        let classes = tokio::task::spawn_blocking(move || compile(class, source)).await.unwrap();
        let class_path = format!("{}:{}", curator_class_path(), classes.display());
        Self::start(Command::new("java").args(JVM_OPTIONS).args(["-cp", &class_path, class]).args(arguments))
    }

    /// Runs `source` with the system's Python, for which Debian installs kazoo.
    pub fn python(source: &str, arguments: &[&str]) -> Self {
        Self::start(Command::new("/usr/bin/python3").args(["-u", "-c", source]).args(arguments))
    }

    fn start(command: &mut Command) -> Self {
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = process.expect("the program cannot be started; run scripts/setup");
        let output = BufReader::new(process.stdout.take().unwrap());
        let (sender, lines) = mpsc::unbounded_channel();
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { process, lines }
    }

    /// Sends a line, without waiting for an answer.
    pub fn tell(&mut self, line: &str) {
        writeln!(self.process.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// Waits for the next line of output.
    pub async fn hear(&mut self) -> String {
        super::soon(self.lines.recv()).await.expect("the program has ended")
    }

    /// Sends a line, and waits for the answer.
    pub async fn ask(&mut self, line: &str) -> String {
        self.tell(line);
        self.hear().await
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn curator_class_path() -> String {
    JARS.map(|jar| format!("/usr/share/java/{jar}.jar")).join(":")
}

/// Returns the directory of the classes, which is named after the source and outlives the test run.
fn compile(class: &str, source: &str) -> PathBuf {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(source);
    let classes = cache.join(format!("{class}-{hash:x}"));
    if !classes.exists() {
        let draft = tempfile::tempdir_in(cache).unwrap();
        let file = draft.path().join(format!("{class}.java"));
        fs::write(&file, source).unwrap();
        let mut javac = Command::new("javac");
        javac.args(JVM_OPTIONS.map(|option| format!("-J{option}")));
        javac.arg("-d").arg(draft.path());
        javac.args(["-encoding", "UTF-8", "-cp", &curator_class_path()]).arg(file);
        let output = javac.output().expect("javac cannot be started; run scripts/setup");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        // Another test binary may have won the race, with the same result.
        assert!(fs::rename(draft.path(), &classes).is_ok() || classes.exists());
    }
    classes
}
