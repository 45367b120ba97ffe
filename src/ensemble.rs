//! The ensemble's dynamic configuration, as the node `/zookeeper/config` holds it.

use std::{collections::HashSet, fmt, net::IpAddr, str::FromStr};

use crate::{Error, ErrorKind, Result, config::Host};

/// The node that holds the configuration. It is never below a chroot.
pub const CONFIG_PATH: &str = "/zookeeper/config";

/// The members of an ensemble. `Display` gives the server's text form.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EnsembleConfig {
    /// The zxid of the change that made this configuration; 0 on a standalone server.
    pub version: i64,
    /// The servers; none on a standalone server.
    pub members: Vec<Member>,
    /// Other lines, such as the `group.N=` and `weight.N=` of a hierarchical quorum.
    pub other_lines: Vec<String>,
}

/// One server: `server.1=zk1:2888:3888:participant;0.0.0.0:2181`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// The number in its `myid` file.
    pub id: i64,
    /// Where the other servers reach it: one address, or from 3.6 several.
    pub addresses: Vec<QuorumAddress>,
    /// Whether it votes.
    pub role: Role,
    /// Where it listens for plaintext clients, which may be a wildcard address.
    pub client: Option<Host>,
    /// Where it listens for TLS clients, on servers that publish that.
    pub tls_client: Option<Host>,
}

/// Where servers talk to each other. Clients cannot use these ports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuorumAddress {
    /// A DNS name or an IP address, without brackets.
    pub host: String,
    /// The port that followers connect to.
    pub quorum_port: u16,
    /// The port for leader election.
    pub election_port: u16,
}

/// A member's part in the quorum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It votes, and may lead.
    Participant,
    /// It only follows.
    Observer,
}

fn malformed(line: &str, expected: &str) -> Error {
    let line: String = line.chars().take(200).collect();
    Error::not_sent(ErrorKind::InvalidData)
        .because(format!("cannot read {line:?} as ensemble configuration: expected {expected}"))
}

impl EnsembleConfig {
    /// Reads the data of `/zookeeper/config`. Anything else fails as [`ErrorKind::InvalidData`].
    pub fn parse(data: &[u8]) -> Result<Self> {
        let text =
            str::from_utf8(data).map_err(|_| malformed(&String::from_utf8_lossy(data), "UTF-8 text"))?;
        let mut config = Self::default();
        let is_padding = |character: char| character.is_whitespace() || character == '\u{feff}';
        for line in text.lines().map(|line| line.trim_matches(is_padding)).filter(|line| !line.is_empty()) {
            if let Some(version) = line.strip_prefix("version=") {
                let version =
                    u64::from_str_radix(version, 16).map_err(|_| malformed(line, "a hexadecimal version"))?;
                config.version = version.cast_signed();
            } else if line.starts_with("server.") {
                config.members.push(line.parse()?);
            } else {
                config.other_lines.push(line.into());
            }
        }
        Ok(config)
    }

    /// The hosts that a plaintext client, or with `tls` a TLS client, can dial. It may be none.
    ///
    /// A member that listens on a wildcard address is reached under its own host name.
    pub fn client_hosts(&self, tls: bool) -> Vec<Host> {
        let mut seen = HashSet::new();
        let hosts = self.members.iter().flat_map(|member| member.client_hosts(tls));
        hosts.filter(|host| !is_wildcard(&host.name) && seen.insert(host.clone())).collect()
    }
}

pub(crate) fn is_wildcard(host: &str) -> bool {
    host.parse::<IpAddr>().is_ok_and(|address| address.is_unspecified())
}

impl Member {
    fn client_hosts(&self, tls: bool) -> Vec<Host> {
        match if tls { &self.tls_client } else { &self.client } {
            Some(listener) if is_wildcard(&listener.name) => {
                self.addresses.iter().map(|address| Host::new(&address.host, listener.port)).collect()
            }
            listener => listener.iter().cloned().collect(),
        }
    }

    fn parse(line: &str) -> Option<Self> {
        let (id, rest) = line.trim().strip_prefix("server.")?.split_once('=')?;
        let mut parts = rest.split(';').map(str::trim);
        let mut role = Role::Participant;
        let mut addresses = Vec::new();
        for mut address in parts.next()?.split('|') {
            if let Some((rest, word)) = address.rsplit_once(':')
                && let Some(named) = Role::parse(word)
            {
                (address, role) = (rest, named);
            }
            addresses.push(QuorumAddress::parse(address)?);
        }
        let mut listener = || match parts.next().unwrap_or_default() {
            "" => Some(None),
            text if text.contains(':') => text.parse().ok().map(Some),
            port => format!("0.0.0.0:{port}").parse().ok().map(Some),
        };
        Some(Self {
            id: id.trim().parse().ok()?,
            addresses,
            role,
            client: listener()?,
            tls_client: listener()?,
        })
    }
}

impl QuorumAddress {
    fn parse(text: &str) -> Option<Self> {
        let (quorum, election_port) = text.rsplit_once(':')?;
        let Host { name: host, port: quorum_port } = quorum.parse().ok()?;
        // A port that is left out has a default, and the end of a bare IPv6 address can look like one.
        let has_port = quorum.ends_with(|last: char| last.is_ascii_digit()) && quorum.trim() != host;
        has_port.then_some(Self { host, quorum_port, election_port: election_port.parse().ok()? })
    }
}

impl Role {
    fn parse(word: &str) -> Option<Self> {
        [Self::Participant, Self::Observer]
            .into_iter()
            .find(|role| word.eq_ignore_ascii_case(&role.to_string()))
    }
}

impl FromStr for Member {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        Self::parse(line).ok_or_else(|| malformed(line, "server.ID=host:port:port[:role][;[host:]port]"))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Participant => "participant",
            Self::Observer => "observer",
        })
    }
}

impl fmt::Display for QuorumAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", Host::new(&self.host, self.quorum_port), self.election_port)
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses: Vec<_> = self.addresses.iter().map(QuorumAddress::to_string).collect();
        write!(f, "server.{}={}:{}", self.id, addresses.join("|"), self.role)?;
        match (&self.client, &self.tls_client) {
            (None, None) => Ok(()),
            (Some(plain), None) => write!(f, ";{plain}"),
            (None, Some(tls)) => write!(f, ";;{tls}"),
            (Some(plain), Some(tls)) => write!(f, ";{plain};{tls}"),
        }
    }
}

impl fmt::Display for EnsembleConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::default() {
            return Ok(());
        }
        self.members.iter().try_for_each(|member| writeln!(f, "{member}"))?;
        self.other_lines.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        write!(f, "version={:x}", self.version)
    }
}
