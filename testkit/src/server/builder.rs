use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

use super::sasl::{self, Kerberos};
use super::{Server, Tls, installation};
use crate::port::retry_if_taken;
use crate::sandbox::Sandbox;
use crate::{Kdc, Port, Result};

/// Sessions may last from 400 ms to 60 s, and a test may open any number of them.
const CONFIG: &[&str] = &["tickTime=200", "maxSessionTimeout=60000", "maxClientCnxns=0"];

const JVM_OPTIONS: &[&str] = &[
    // The counters live in a file under /tmp, which a killed JVM leaves behind.
    "-XX:-UsePerfData",
    "-Dzookeeper.forceSync=no",
    "-Dzookeeper.preAllocSize=1024",
    "-Dzookeeper.admin.enableServer=false",
    "-Dzookeeper.jmx.log4j.disable=true",
    "-Dzookeeper.4lw.commands.whitelist=*",
    "-Dzookeeper.extendedTypesEnabled=true",
    "-Dznode.container.checkIntervalMs=100",
];

const UNLESS_BENCHMARKING: &[&str] = &[
    // A test server lives for seconds, so starting is most of its cost.
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:CompileThresholdScaling=5",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    // One handshake at a time. Two for one session at once, as when a client answers a forced expiry
    // by reconnecting, can make the server lose track of the client's connection and never close it.
    "-Dzookeeper.nio.numWorkerThreads=1",
    "-Dio.netty.eventLoopThreads=1",
];

/// Apache's distributions log through Logback, which without a file logs every request.
const LOGBACK: &str = r#"<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>[%thread] %level %logger - %msg%n</pattern></encoder>
  </appender>
  <root level="INFO"><appender-ref ref="out"/></root>
</configuration>"#;

/// The settings of a [`Server`]. A later setting overrides an earlier one, and the kit's own.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ServerBuilder {
    home: Option<PathBuf>,
    config: Vec<String>,
    jvm_options: Vec<String>,
    full_jit: bool,
    tls: Option<Tls>,
    sasl_users: Vec<(String, String)>,
    kerberos: Option<Kerberos>,
}

impl ServerBuilder {
    /// Runs the distribution in this directory, whatever `ZOOKEEPER_HOME` says.
    pub fn home(self, home: impl Into<PathBuf>) -> Self {
        Self { home: Some(home.into()), ..self }
    }

    /// Adds a line to `zoo.cfg`, such as `maxClientCnxns=2`.
    pub fn config(mut self, line: impl Into<String>) -> Self {
        self.config.push(line.into());
        self
    }

    /// Sets a Java system property, such as `jute.maxbuffer`.
    pub fn property(self, name: &str, value: impl std::fmt::Display) -> Self {
        self.jvm_option(format!("-D{name}={value}"))
    }

    /// Adds an option to the `java` command.
    pub fn jvm_option(mut self, option: impl Into<String>) -> Self {
        self.jvm_options.push(option.into());
        self
    }

    /// Sets the largest heap. The default is 256.
    pub fn heap_megabytes(self, megabytes: u32) -> Self {
        self.jvm_option(format!("-Xmx{megabytes}m"))
    }

    /// Leaves the compiler, the collector and the I/O threads as in production, for benchmarks. Starting costs more.
    pub fn full_jit(self) -> Self {
        Self { full_jit: true, ..self }
    }

    /// Opens a TLS port beside the plain one. Needs ZooKeeper 3.5.
    pub fn tls(self, tls: Tls) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// Turns on SASL DIGEST-MD5, and adds a user.
    pub fn sasl_user(mut self, name: impl Into<String>, password: impl Into<String>) -> Self {
        self.sasl_users.push((name.into(), password.into()));
        self
    }

    /// Turns on SASL GSSAPI as the service `zookeeper/localhost`, which this adds to the realm.
    pub fn kerberos(self, kdc: &Kdc) -> Result<Self> {
        Ok(Self { kerberos: Some(Kerberos::enrol(kdc)?), ..self })
    }

    /// Refuses the requests of clients that have not logged in with SASL. Needs ZooKeeper 3.7.
    pub fn enforce_sasl(self) -> Self {
        self.config("enforce.auth.enabled=true").config("enforce.auth.schemes=sasl")
    }

    /// Lets a client whose SASL login failed stay, unauthenticated.
    pub fn allow_sasl_failed_clients(self) -> Self {
        self.property("zookeeper.allowSaslFailedClients", true)
    }

    /// Exempts a SASL user from ACLs.
    pub fn sasl_super_user(self, name: &str) -> Self {
        self.property("zookeeper.superUser", name)
    }

    /// Exempts clients that add the `digest` credentials [`Server::SUPER_USER`] from ACLs.
    pub fn super_user(self) -> Self {
        self.property(
            "zookeeper.DigestAuthenticationProvider.superDigest",
            "super:D/InIHSb7yEEbrWz8b9l71RjZJU=",
        )
    }

    /// Starts a standalone server, and waits until it serves.
    pub fn start(&self) -> Result<Server> {
        retry_if_taken(|| {
            let port = Port::reserve()?;
            let address = port.address();
            let lines =
                [format!("clientPort={}", address.port()), format!("clientPortAddress={}", address.ip())];
            let server = self.prepare(port, None, &lines)?;
            server.restart()?;
            Ok(server)
        })
    }

    /// Writes a server's files without starting it. `placement` is the part of `zoo.cfg` that has its ports.
    pub(crate) fn prepare(
        &self,
        port: Port,
        member_id: Option<usize>,
        placement: &[String],
    ) -> Result<Server> {
        let sandbox = Sandbox::new()?;
        let sasl_options = sasl::install(&sandbox, &self.sasl_users, self.kerberos.as_ref())?;

        let mut config: Vec<_> = CONFIG.iter().map(|line| line.to_string()).collect();
        config.push(format!("dataDir={}", sandbox.path().display()));
        config.extend_from_slice(placement);
        if !sasl_options.is_empty() {
            config.push(sasl::PROVIDER.to_owned());
        }
        let mut tls_port = None;
        if let Some(tls) = &self.tls {
            config.extend(tls.install(&sandbox, tls_port.insert(Port::reserve()?).address())?);
        }
        config.extend_from_slice(&self.config);

        let main_class = match member_id {
            Some(id) => {
                sandbox.write("myid", id.to_string())?;
                "org.apache.zookeeper.server.quorum.QuorumPeerMain"
            }
            None => "org.apache.zookeeper.server.ZooKeeperServerMain",
        };
        let mut command_line = self.java_command(&sandbox, sasl_options)?;
        command_line.extend([main_class.into(), sandbox.write("zoo.cfg", config.join("\n") + "\n")?.into()]);
        Ok(Server { sandbox, command_line, port, tls_port, member_id, version: OnceLock::new() })
    }

    fn java_command(&self, sandbox: &Sandbox, sasl_options: Vec<OsString>) -> Result<Vec<OsString>> {
        let mut command: Vec<OsString> = vec![installation::java()?.into(), "-Xmx256m".into()];
        command.extend(JVM_OPTIONS.iter().map(OsString::from));
        if !self.full_jit {
            command.extend(UNLESS_BENCHMARKING.iter().map(OsString::from));
        }
        command.push(format!("-Djava.io.tmpdir={}", sandbox.path().display()).into());
        command.push(
            format!("-Dlogback.configurationFile={}", sandbox.write("logback.xml", LOGBACK)?.display())
                .into(),
        );
        command.extend(sasl_options);
        command.extend(self.jvm_options.iter().map(OsString::from));
        command.extend(["-cp".into(), installation::class_path(self.home.as_deref())?]);
        Ok(command)
    }
}
