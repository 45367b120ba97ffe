//! Who is measured. A new contender is one entry in [`CONTENDERS`].

use std::env::{current_exe, var};
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::clients::ours::{Address, Handle};
use crate::clients::tokio_zookeeper::TokioZookeeper;
use crate::clients::zookeeper_async::ZookeeperAsync;
use crate::clients::zookeeper_client::ZookeeperClient;
use crate::worker::{Client, Runtime, serve, word};

pub const CONTENDERS: &[Contender] = &[
    ours("handle", on_tokio::<Handle>(), &[]),
    ours("address", on_tokio::<Address>(), &[]),
    ours("arbiter", Program::Rust(serve::<Handle>, &[Runtime::Actix]), &["arbiter=caller"]),
    ours("unmerged", on_tokio::<Handle>(), &["merge=off"]),
    ours("spans-off", on_tokio::<Handle>(), &["log=info"]),
    ours("spans-on", on_tokio::<Handle>(), &["log=debug"]),
    ours("zkctl", Program::Tool, &[]),
    // It makes no ordinary calls, so it sets no bar.
    Contender { is_peer: false, ..peer("batched-by-hand", on_tokio::<ZookeeperClient<32>>()) },
    // The first peer, so that its warm-up also readies the server for the others.
    peer("java", Program::Java),
    peer("zookeeper-client", on_tokio::<ZookeeperClient<1>>()),
    peer("tokio-zookeeper", on_tokio::<TokioZookeeper>()),
    peer("c", Program::C),
    peer("zookeeper-async", on_tokio::<ZookeeperAsync>()),
    peer("zkCli.sh", Program::Tool),
];

pub struct Contender {
    pub name: &'static str,
    /// Ratios are against the best of the peers.
    pub is_peer: bool,
    pub program: Program,
    /// Added to each `connect` and `sessions`.
    options: &'static [&'static str],
}

pub enum Program {
    Rust(fn(Runtime) -> Result<()>, &'static [Runtime]),
    Java,
    C,
    /// A command-line tool, which is started anew for each measurement.
    Tool,
}

const fn ours(name: &'static str, program: Program, options: &'static [&'static str]) -> Contender {
    Contender { name, is_peer: false, program, options }
}

const fn peer(name: &'static str, program: Program) -> Contender {
    Contender { name, is_peer: true, program, options: &[] }
}

const fn on_tokio<C: Client>() -> Program {
    Program::Rust(serve::<C>, &[Runtime::CurrentThread, Runtime::MultiThread])
}

pub fn named(name: &str) -> Result<&'static Contender> {
    CONTENDERS
        .iter()
        .find(|contender| contender.name == name)
        .with_context(|| format!("no contender {name:?}"))
}

/// One way to run a contender. Each row uses whichever is faster there.
#[derive(Clone, Copy)]
pub struct Variant {
    pub contender: &'static Contender,
    pub runtime: Option<Runtime>,
}

impl Contender {
    /// `runtime` narrows the choice of a contender that has one.
    pub fn variants(&'static self, runtime: Option<Runtime>) -> Vec<Variant> {
        let variant = |runtime| Variant { contender: self, runtime };
        match self.program {
            Program::Rust(_, all) if runtime.is_some_and(|it| all.contains(&it)) => vec![variant(runtime)],
            Program::Rust(_, all) => all.iter().copied().map(Some).map(variant).collect(),
            Program::Java | Program::C | Program::Tool => vec![variant(None)],
        }
    }

    pub fn serve(&self, runtime: Runtime) -> Result<()> {
        let Program::Rust(serve, _) = self.program else { bail!("{} is not a Rust client", self.name) };
        serve(runtime)
    }
}

impl Variant {
    pub fn name(&self) -> &'static str {
        self.contender.name
    }

    pub fn label(&self) -> String {
        match self.runtime {
            Some(runtime) => format!("{} ({})", self.name(), word(runtime)),
            None => self.name().to_owned(),
        }
    }

    /// A command that starts sessions, with this contender's options after the given words.
    pub fn connecting(&self, words: &[&str]) -> String {
        [words, self.contender.options].concat().join("\t")
    }

    pub fn command(&self) -> Result<Command> {
        let built = |name| var(name).with_context(|| format!("{name} is not set: run scripts/bench"));
        let (program, arguments) = match self.contender.program {
            Program::Rust(..) => {
                let runtime = self.runtime.map(word).unwrap_or_default();
                (current_exe()?, vec!["serve".into(), self.name().into(), runtime])
            }
            Program::Java => {
                // Curator's queue lists its whole backlog, which the default limit on a reply would refuse.
                let (replies, classes) = ("-Djute.maxbuffer=4194304", built("BENCH_CLASSPATH")?);
                let flags = ["-Xms1g", "-XX:+UseSerialGC", replies, "-cp", &classes, "Worker"];
                ("java".into(), flags.map(String::from).into())
            }
            Program::C => (built("BENCH_C_WORKER")?.into(), Vec::new()),
            Program::Tool => bail!("{} takes part only in the rows for commands", self.name()),
        };
        let mut command = Command::new(program);
        command.args(arguments);
        Ok(command)
    }
}
