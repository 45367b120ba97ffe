//! Starts zkctl, and looks at what it does.

use std::{
    ffi::OsStr,
    fs,
    io::{Read, Write},
    os::unix::process::ExitStatusExt,
    process::{Child, Command, Stdio},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use actix_zookeeper_testkit::Server;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tempfile::TempDir;

pub const ZKCTL: &str = env!("CARGO_BIN_EXE_zkctl");

/// Waits for `condition`. Only a hang takes a minute, however loaded the machine is.
#[track_caller]
pub fn until(mut condition: impl FnMut() -> bool, what: impl Fn() -> String) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "waited in vain: {}", what());
        thread::sleep(Duration::from_millis(3));
    }
}

/// A server with a chroot, and a working directory.
pub struct Place {
    pub servers: String,
    pub root: String,
    pub directory: TempDir,
}

impl Place {
    /// Below a new node of the shared server.
    pub fn new() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let root = format!("/test-{}", NEXT.fetch_add(1, Ordering::Relaxed));
        let outside = Self::at(Server::shared().connect_string());
        outside.ok(&format!("create {root}"));
        Self { servers: outside.servers + &root, root, directory: outside.directory }
    }

    pub fn at(servers: String) -> Self {
        Self { servers, root: String::new(), directory: TempDir::new().unwrap() }
    }

    /// `program`, with an environment in which zkctl uses this place.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(self.directory.path());
        command.env("HOME", self.directory.path()).env("TMPDIR", self.directory.path()).env("ZKCTL", ZKCTL);
        command.env("ZK__SERVERS", &self.servers).env("ZK__SESSION_TIMEOUT", "60s");
        command.env("ZK__CONNECT_TIMEOUT", "60s").env("ZK__REQUEST_TIMEOUT", "60s");
        command
    }

    /// zkctl with these arguments, which spaces divide.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(ZKCTL);
        command.args(arguments.split_whitespace());
        command
    }

    pub fn start(&self, arguments: &str) -> Running {
        Running::start(&mut self.command(arguments))
    }

    pub fn run(&self, arguments: &str) -> Ended {
        self.start(arguments).finish()
    }

    pub fn feed(&self, arguments: &str, input: impl AsRef<[u8]>) -> Ended {
        let mut running = self.start(arguments);
        running.send(input);
        running.finish()
    }

    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        self.run(arguments).ok()
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("--json {arguments}"))).unwrap()
    }

    #[track_caller]
    pub fn script(&self, lines: &str) -> String {
        self.feed("", lines).ok()
    }

    /// Runs every line, even after a failure.
    pub fn attempt(&self, lines: impl AsRef<[u8]>) -> Ended {
        self.feed("--keep-going", lines)
    }

    /// The last line of a job that changed this place.
    pub fn summary(&self, counts: &str) -> String {
        format!("{counts} on {}\n", self.servers)
    }

    /// A script that has run these lines and waits for more, so that its session lives.
    pub fn session(&self, lines: &str) -> Running {
        let mut running = self.start("");
        running.send(format!("{lines}\nversion\n"));
        running.expect("zkctl ");
        running
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::write(self.directory.path().join(file), content).unwrap();
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.directory.path().join(file)).unwrap()
    }
}

/// All that a stream has given so far.
pub struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
    seen: usize,
}

impl Capture {
    pub fn new(mut source: impl Read + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let (sink, mut buffer) = (bytes.clone(), [0; 8192]);
        let reader = thread::spawn(move || {
            while let Ok(length @ 1..) = source.read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { bytes, reader: Some(reader), seen: 0 }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    /// Waits for `wanted` to follow what was expected before. Returns all between the two.
    #[track_caller]
    pub fn expect(&mut self, wanted: &str) -> String {
        until(|| self.text()[self.seen..].contains(wanted), || format!("{wanted:?} in {:?}", self.text()));
        let between = self.text()[self.seen..].split_once(wanted).unwrap().0.to_owned();
        self.seen += between.len() + wanted.len();
        between
    }

    /// The stream ends once every process that holds it has ended.
    fn finish(&mut self) -> Vec<u8> {
        until(|| self.reader.as_ref().unwrap().is_finished(), || "the end of the output".into());
        self.bytes.lock().unwrap().clone()
    }
}

/// A process that is killed when this is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id().cast_signed()), signal).unwrap();
    }

    #[track_caller]
    pub fn status(&mut self) -> i32 {
        until(|| self.0.try_wait().unwrap().is_some(), || "the end of the process".into());
        let status = self.0.wait().unwrap();
        status.code().unwrap_or_else(|| -status.signal().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Running {
    pub process: Process,
    output: Capture,
    errors: Capture,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (output, errors) =
            (Capture::new(child.stdout.take().unwrap()), Capture::new(child.stderr.take().unwrap()));
        Self { process: Process(child), output, errors }
    }

    pub fn send(&mut self, input: impl AsRef<[u8]>) {
        // The process may refuse its input early.
        let _ = self.process.0.stdin.as_mut().unwrap().write_all(input.as_ref());
    }

    #[track_caller]
    pub fn expect(&mut self, wanted: &str) -> String {
        self.output.expect(wanted)
    }

    #[track_caller]
    pub fn expect_note(&mut self, wanted: &str) {
        self.errors.expect(wanted);
    }

    #[track_caller]
    pub fn finish(mut self) -> Ended {
        self.process.0.stdin.take();
        let status = self.process.status();
        Ended {
            status,
            bytes: self.output.finish(),
            errors: String::from_utf8(self.errors.finish()).unwrap(),
        }
    }
}

#[derive(Debug)]
pub struct Ended {
    pub status: i32,
    pub bytes: Vec<u8>,
    pub errors: String,
}

impl Ended {
    pub fn text(&self) -> String {
        String::from_utf8(self.bytes.clone()).unwrap()
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!((self.status, self.errors.as_str()), (0, ""));
        self.text()
    }

    /// Returns the output.
    #[track_caller]
    pub fn fails(&self, status: i32, cause: &str) -> String {
        assert!(self.status == status && self.errors.contains(cause), "{}: {}", self.status, self.errors);
        self.text()
    }
}
