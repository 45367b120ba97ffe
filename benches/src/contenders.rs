//! Who is measured. A new contender is one entry in [`CONTENDERS`].

use std::env::{current_exe, var};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use self::Feature::*;
use crate::clients::ours::{Address, CallersArbiter, Handle, Ours, Unmerged};
use crate::clients::tokio_zookeeper::TokioZookeeper;
use crate::clients::zookeeper_async::ZookeeperAsync;
use crate::clients::zookeeper_client::ZookeeperClient;
use crate::worker::{Client, Runtime, serve, word};

pub const CONTENDERS: &[Contender] = &[
    Contender { name: "handle", role: Role::Named, program: on_tokio::<Ours<Handle>>() },
    Contender { name: "address", role: Role::Named, program: on_tokio::<Ours<Address>>() },
    Contender {
        name: "arbiter",
        role: Role::Named,
        program: Program::Rust(serve::<Ours<CallersArbiter>>, &[Runtime::Actix]),
    },
    Contender { name: "unmerged", role: Role::Named, program: on_tokio::<Ours<Unmerged>>() },
    Contender { name: "batched-by-hand", role: Role::Named, program: on_tokio::<ZookeeperClient<32>>() },
    Contender {
        name: "zookeeper-client",
        // A restore that takes several requests makes it reconnect until its session expires.
        role: Role::Peer(&[Failover, Locks, PersistentWatches, Security, Walk]),
        program: on_tokio::<ZookeeperClient<1>>(),
    },
    Contender { name: "zookeeper-async", role: Role::Peer(&[]), program: on_tokio::<ZookeeperAsync>() },
    Contender { name: "tokio-zookeeper", role: Role::Peer(&[]), program: on_tokio::<TokioZookeeper>() },
    Contender {
        name: "java",
        role: Role::Peer(&[Failover, Locks, PersistentWatches, Security, TreeRecipes, Walk, WatchRestore]),
        program: Program::Java,
    },
    Contender { name: "c", role: Role::Peer(&[Failover, WatchRestore]), program: Program::C },
];

pub struct Contender {
    pub name: &'static str,
    pub role: Role,
    pub program: Program,
}

pub enum Role {
    /// Runs in every row that needs nothing beyond these features, and sets the bar there.
    Peer(&'static [Feature]),
    /// Runs in the rows that name it.
    Named,
}

/// What only some peers can do.
#[derive(PartialEq)]
pub enum Feature {
    Failover,
    /// For Java, through Curator.
    Locks,
    PersistentWatches,
    /// TLS and DIGEST-MD5.
    Security,
    /// A cache and a recursive delete.
    TreeRecipes,
    /// Some way to read a whole subtree.
    Walk,
    WatchRestore,
}

pub enum Program {
    Rust(fn(Runtime) -> Result<()>, &'static [Runtime]),
    Java,
    C,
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
    pub fn variants(&'static self) -> Vec<Variant> {
        let variant = |runtime| Variant { contender: self, runtime };
        match self.program {
            Program::Rust(_, runtimes) => runtimes.iter().copied().map(Some).map(variant).collect(),
            Program::Java | Program::C => vec![variant(None)],
        }
    }

    /// How much unmeasured work it is given in each row, beyond one turn.
    pub fn warm_up(&self) -> Duration {
        match self.program {
            Program::Java => Duration::from_millis(1500),
            Program::Rust(..) | Program::C => Duration::ZERO,
        }
    }

    pub fn serve(&self, runtime: Runtime) -> Result<()> {
        let Program::Rust(serve, _) = self.program else { bail!("{} is not a Rust client", self.name) };
        serve(runtime)
    }
}

impl Variant {
    pub fn label(&self) -> String {
        match self.runtime_name() {
            Some(runtime) => format!("{} ({runtime})", self.contender.name),
            None => self.contender.name.to_owned(),
        }
    }

    fn runtime_name(&self) -> Option<String> {
        self.runtime.map(word)
    }

    pub fn command(&self) -> Result<Command> {
        let built = |name| var(name).with_context(|| format!("{name} is not set: run scripts/bench"));
        let (program, arguments) = match self.contender.program {
            Program::Rust(..) => {
                let runtime = self.runtime_name().unwrap_or_default();
                (current_exe()?, vec!["serve".into(), self.contender.name.into(), runtime])
            }
            Program::Java => {
                let flags = ["-Xms1g", "-XX:+UseSerialGC", "-cp", &built("BENCH_CLASSPATH")?, "Worker"];
                ("java".into(), flags.map(String::from).into())
            }
            Program::C => (built("BENCH_C_WORKER")?.into(), Vec::new()),
        };
        let mut command = Command::new(program);
        command.args(arguments);
        Ok(command)
    }
}
