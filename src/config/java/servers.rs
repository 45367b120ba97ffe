//! The servers that `zookeeper.connect` or a `zoo.cfg` names.

use std::path::Path;

use super::{
    Translation, keys,
    properties::{Properties, Property},
};
use crate::{
    ConfigError,
    config::Host,
    ensemble::{EnsembleConfig, Member, is_wildcard},
};

const PLAIN_PORT: &str = "clientPort";
const TLS_PORT: &str = "secureClientPort";
const DYNAMIC_FILE: &str = "dynamicConfigFile";

fn is_member(property: &Property<'_>) -> bool {
    property.key.strip_prefix("server.").is_some_and(|id| id.parse::<i64>().is_ok())
}

/// The property that stands for the file's servers in an error.
fn source(file: &Properties) -> Option<Property<'_>> {
    let named =
        [keys::CONNECT[0], DYNAMIC_FILE, PLAIN_PORT, TLS_PORT].into_iter().find_map(|key| file.get(key));
    named.or_else(|| file.iter().find(is_member))
}

pub(super) fn are_in(file: &Properties) -> bool {
    source(file).is_some()
}

pub(super) fn translate<'a>(
    file: &'a Properties,
    is_secure: bool,
    settings: &mut Translation<'a>,
) -> Result<(), ConfigError> {
    let Some(source) = source(file) else { return Ok(()) };
    if keys::CONNECT.contains(&source.key) {
        settings.set("servers", source.text()?, source);
        return Ok(());
    }
    let members = members(file)?;
    let mut found = hosts(file, &members, is_secure)?;
    let is_unified = file.get("client.portUnification").map_or(Ok(false), Property::flag)?;
    if found.is_empty() && is_secure && is_unified {
        found = hosts(file, &members, false)?;
    }
    if found.is_empty() {
        return Err(file.error(match is_secure {
            true => "has no `secureClientPort`, and the other settings ask for TLS",
            false if hosts(file, &members, true)?.is_empty() => "has no `clientPort`",
            false => {
                "has only a TLS port; add client properties with `zookeeper.client.secure=true`, or `tls` settings"
            }
        }));
    }
    settings.set("servers", found.iter().map(Host::to_string).collect::<Vec<_>>().join(","), source);
    Ok(())
}

fn members(file: &Properties) -> Result<Vec<Member>, ConfigError> {
    let dynamic = file.get(DYNAMIC_FILE).map(|property| {
        let path = property.path()?;
        Properties::read(Path::new(&path)).map_err(|error| property.error(error))
    });
    let parse = |property: Property<'_>| {
        let member = format!("{}={}", property.key, property.text()?).parse();
        member.map_err(|_| property.error("must be host:port:port[:role][;[host:]port]"))
    };
    dynamic.transpose()?.as_ref().unwrap_or(file).iter().filter(is_member).map(parse).collect()
}

/// A member whose line has no port is taken to use the port of the server that owns the file.
fn hosts(file: &Properties, members: &[Member], tls: bool) -> Result<Vec<Host>, ConfigError> {
    let mut own = listener(file, if tls { TLS_PORT } else { PLAIN_PORT })?;
    let mut ensemble = EnsembleConfig { members: members.to_vec(), ..EnsembleConfig::default() };
    let anywhere = own.as_ref().map(|own| Host::new("0.0.0.0", own.port));
    for member in &mut ensemble.members {
        let listener = if tls { &mut member.tls_client } else { &mut member.client };
        *listener = listener.take().or_else(|| anywhere.clone());
        own = own.or_else(|| listener.clone());
    }
    let hosts = ensemble.client_hosts(tls);
    // One server is reached where it listens, and so is one whose own line says 0.0.0.0 and that has no peers.
    Ok(match own {
        Some(own) if members.len() <= 1 && !is_wildcard(&own.name) => vec![own],
        Some(own) if hosts.is_empty() => vec![Host::new("localhost", own.port)],
        _ => hosts,
    })
}

fn listener(file: &Properties, port_key: &str) -> Result<Option<Host>, ConfigError> {
    let Some(property) = file.get(port_key) else { return Ok(None) };
    let port = u16::try_from(property.number()?).map_err(|_| property.error("must be at most 65535"))?;
    let Some(address) = file.get(&format!("{port_key}Address")).filter(|address| !address.is_blank()) else {
        return Ok((port != 0).then(|| Host::new("0.0.0.0", port)));
    };
    let host = Host::new(address.text()?.trim_matches(['[', ']']), port);
    let parse =
        || host.to_string().parse().map_err(|_| address.error("must be a host name or an IP address"));
    (port != 0).then(parse).transpose()
}
