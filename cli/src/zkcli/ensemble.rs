//! zkCli's commands on the ensemble's members.

use std::path::Path;

use actix_zookeeper::{
    ErrorKind,
    ensemble::EnsembleConfig,
    messages::{GetConfig, Reconfig},
};

use super::{
    exception::{Exception, Result},
    grammar::Call,
    printing::{print, print_stat},
    session::Session,
};
use crate::{commands::ensemble::read_members, context::Context};

pub async fn config(cx: &mut Context, session: &Session, call: &Call<'_>) -> Result {
    let zk = session.client_for("/zookeeper/config")?;
    let (config, stat) = match call.has("w") {
        true => cx.watches.kept(zk.send(GetConfig.watch()).await?),
        false => zk.send(GetConfig).await?,
    };
    print(cx, if call.has("c") { for_clients(&config) } else { config.to_string() })?;
    if call.has("s") { print_stat(cx, &stat) } else { Ok(()) }
}

/// The version and the members' client addresses, wildcards included.
fn for_clients(config: &EnsembleConfig) -> String {
    let version = if config.members.is_empty() { String::new() } else { format!("{:x}", config.version) };
    let addresses =
        config.members.iter().filter_map(|member| member.client.as_ref().map(ToString::to_string));
    format!("{version} {}", addresses.collect::<Vec<_>>().join(","))
}

pub async fn reconfig(cx: &mut Context, session: &Session, call: &Call<'_>) -> Result {
    let (replaces, changes) =
        (call.has("file") || call.has("members"), call.has("add") || call.has("remove"));
    if !replaces && !changes {
        return Err(call.misuse());
    }
    let version = call.value("v").map_or(Ok(-1), |digits| i64::from_str_radix(digits, 16));
    let version =
        version.map_err(|_| Exception::new("-v must be followed by a long (configuration version)"))?;
    if replaces && changes {
        return Err(Exception::new(
            "Can't use -file or -members together with -add or -remove \
             (mixing incremental and non-incremental modes is not allowed)",
        ));
    }
    if call.has("file") && call.has("members") {
        return Err(Exception::new(
            "Can't use -file and -members together (conflicting non-incremental modes)",
        ));
    }
    let zk = session.client()?;
    let list =
        |option| call.value(option).into_iter().flat_map(|list| list.split(',').map(str::to_lowercase));
    let request = match call.value("file") {
        Some(file) => {
            let members = read_members(cx, &zk, Path::new(file)).await;
            Reconfig::replace(
                members.map_err(|failure| Exception::new(format!("Error processing {failure}")))?,
            )
        }
        None if replaces => Reconfig::replace(list("members")),
        None => {
            let ids = list("remove").map(|id| id.trim().parse()).collect::<std::result::Result<Vec<_>, _>>();
            Reconfig::change(list("add"), ids.map_err(|_| Exception::refusal(ErrorKind::BadArguments, ""))?)
        }
    };
    let (config, stat) = zk.send(request.version(version)).await?;
    print(cx, format!("Committed new configuration:\n{config}"))?;
    if call.has("s") { print_stat(cx, &stat) } else { Ok(()) }
}
