use std::{
    fmt,
    net::{Ipv6Addr, SocketAddr},
    str::FromStr,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{ConfigError, values};
use crate::path;

const DEFAULT_PORT: u16 = 2181;
const MAX_HOSTS: usize = 1000;

fn invalid(cause: impl fmt::Display) -> ConfigError {
    ConfigError::new("servers", cause)
}

/// A server's name or IP address, and its client port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Host {
    /// A DNS name or an IP address, without brackets.
    pub name: String,
    /// The TCP port.
    pub port: u16,
}

impl Host {
    /// The host `name:port`.
    pub fn new(name: impl Into<String>, port: u16) -> Self {
        Self { name: name.into(), port }
    }

    fn is_well_formed(&self) -> bool {
        self.port != 0 && !self.name.is_empty() && (is_name(&self.name) || is_ipv6(&self.name))
    }
}

fn is_name(text: &str) -> bool {
    text.chars().all(|character| character.is_alphanumeric() || matches!(character, '-' | '.' | '_'))
}

fn is_ipv6(name: &str) -> bool {
    let (address, zone) = name.split_once('%').unwrap_or((name, ""));
    address.parse::<Ipv6Addr>().is_ok() && is_name(zone)
}

fn malformed(host: &str) -> ConfigError {
    invalid(format_args!(
        "{host:?} is not host, host:port or [IPv6]:port with a port from 1 to 65535; put commas between servers"
    ))
}

impl From<SocketAddr> for Host {
    fn from(address: SocketAddr) -> Self {
        Self::new(address.ip().to_string(), address.port())
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, port } = self;
        if name.contains(':') { write!(f, "[{name}]:{port}") } else { write!(f, "{name}:{port}") }
    }
}

/// Reads `host`, `host:port`, `[IPv6]` or `[IPv6]:port`. The port is 2181 unless given.
impl FromStr for Host {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let text = text.trim();
        let (name, port) = match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((name, "")) => (name, ""),
            Some((name, rest)) => (name, rest.strip_prefix(':').ok_or_else(|| malformed(text))?),
            // Like the Java client, take what follows the last colon of a bare IPv6 address for the port.
            None => text
                .rsplit_once(':')
                .filter(|(name, _)| is_ipv6(name) || !is_ipv6(text))
                .unwrap_or((text, "")),
        };
        let port = if port.is_empty() { DEFAULT_PORT } else { port.parse().map_err(|_| malformed(text))? };
        Some(Self::new(name, port)).filter(Self::is_well_formed).ok_or_else(|| malformed(text))
    }
}

/// The servers of an ensemble and an optional chroot: `zk1:2181,zk2,[::1]:2182/app`.
///
/// In a config file it is that string, or a list whose entries are servers, a chroot or both.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConnectString {
    /// The servers, in any order.
    pub hosts: Vec<Host>,
    /// The node that the client sees as `/`. Nothing creates it.
    pub chroot: Option<String>,
}

impl ConnectString {
    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        if self.hosts.is_empty() {
            return Err(invalid("no server is named; write something like \"zk1:2181,zk2:2181\""));
        }
        if self.hosts.len() > MAX_HOSTS {
            return Err(invalid(format_args!("more than {MAX_HOSTS} servers are named")));
        }
        if let Some(host) = self.hosts.iter().find(|host| !host.is_well_formed()) {
            return Err(malformed(&host.to_string()));
        }
        self.chroot.iter().try_for_each(|chroot| {
            path::validate(chroot)
                .map_err(|cause| invalid(format_args!("the chroot {chroot:?} is wrong: {cause}")))
        })
    }

    fn from_entries<'a>(entries: impl IntoIterator<Item = &'a str>) -> Result<Self, ConfigError> {
        let mut servers = Self { hosts: Vec::new(), chroot: None };
        for entry in entries {
            let (hosts, chroot) = split_chroot(entry.trim())?;
            for host in hosts.split(',').filter(|host| !host.trim().is_empty()) {
                servers.hosts.push(host.parse()?);
            }
            if !matches!(chroot, "" | "/") && servers.chroot.get_or_insert_with(|| chroot.into()) != chroot {
                return Err(invalid("the entries name different chroots"));
            }
        }
        servers.validate()?;
        Ok(servers)
    }
}

fn split_chroot(text: &str) -> Result<(&str, &str), ConfigError> {
    let (hosts, chroot) = text.split_at(text.find('/').unwrap_or(text.len()));
    if chroot.starts_with("//") && hosts.ends_with(':') || hosts.contains('@') {
        // Not quoted: it may hold a password.
        return Err(invalid("this is not a URL; write host:port,host:port/chroot, with no scheme or user"));
    }
    // "a:2181/app,b:2181/app" would be one server with a very odd chroot.
    if let Some((first, rest)) = chroot.split_once(',')
        && (rest.contains(':') || rest.ends_with(first))
    {
        return Err(invalid("the chroot comes once, after the last server: \"zk1:2181,zk2:2181/app\""));
    }
    Ok((hosts, chroot))
}

impl Default for ConnectString {
    fn default() -> Self {
        Self { hosts: vec![Host::new("localhost", DEFAULT_PORT)], chroot: None }
    }
}

impl fmt::Display for ConnectString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<_> = self.hosts.iter().map(Host::to_string).collect();
        write!(f, "{}{}", hosts.join(","), self.chroot.as_deref().unwrap_or_default())
    }
}

impl FromStr for ConnectString {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        Self::from_entries([text])
    }
}

impl<'de> Deserialize<'de> for ConnectString {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = values::texts(deserializer)?;
        Self::from_entries(entries.iter().map(String::as_str))
            .map_err(|error| de::Error::custom(error.cause()))
    }
}

impl Serialize for ConnectString {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
