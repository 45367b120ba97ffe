//! Commands on the ensemble's members.

use std::path::{Path, PathBuf};

use actix_zookeeper::{
    Client, Stat,
    ensemble::EnsembleConfig,
    messages::{self, GetConfig},
};
use serde_json::json;

use crate::{
    arguments::hexadecimal,
    cluster,
    context::Context,
    failure::{Exit, Failure, Result},
    input::{self, Lines},
    output::{self, stat_json, stat_lines},
    terminal::{Confirmation, confirm},
};

/// Print the ensemble's members
#[derive(clap::Args)]
pub struct Config {
    /// Print only the version and the clients' connect string
    #[arg(short, long)]
    client: bool,
    /// Report the next reconfiguration
    #[arg(short, long)]
    watch: bool,
    /// Also print the stat of /zookeeper/config
    #[arg(short, long)]
    stat: bool,
}

impl Config {
    pub async fn run(self, cx: &mut Context) -> Result {
        let zk = cx.client().await?;
        let (config, stat) = if self.watch {
            cx.watches.kept(zk.send(GetConfig.watch()).await?)
        } else {
            zk.send(GetConfig).await?
        };
        if config.members.is_empty() && cx.out.is_terminal() {
            output::note("a standalone server lists no members");
        }
        self.show(cx, &config, &stat)
    }

    fn show(&self, cx: &mut Context, config: &EnsembleConfig, stat: &Stat) -> Result {
        let version = format!("{:x}", config.version);
        let hosts = config.client_hosts(cx.open_client().is_some_and(|zk| zk.config().tls.is_some()));
        let clients = hosts.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
        let members: Vec<_> = config.members.iter().map(ToString::to_string).collect();
        let text = if self.client { format!("{version} {clients}") } else { config.to_string() };
        let cluster = cx.open_client().map(cluster::name);
        let object = || {
            json!({
                "version": version,
                "members": members,
                "other": config.other_lines,
                "connect": clients,
                "cluster": cluster,
                "stat": stat_json(stat),
            })
        };
        let stat_lines = self.stat.then(|| stat_lines(stat)).into_iter().flatten();
        cx.out.show(object, text.lines().map(str::to_owned).chain(stat_lines))
    }
}

/// Change the ensemble's members, and print the new ones
#[derive(clap::Args)]
#[command(after_help = "Example:\n  zkctl reconfig --remove 3 --add 'server.4=zk4:2888:3888;2181'")]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct Reconfig {
    /// Add or change these members, written as in zoo.cfg
    #[arg(long, value_name = "MEMBER,...", value_delimiter = ',', group = "change")]
    add: Vec<String>,
    /// Remove the members with these ids
    #[arg(long, value_name = "ID,...", value_delimiter = ',', group = "change")]
    remove: Vec<i64>,
    /// Replace all members by these
    #[arg(long, value_name = "MEMBER,...", value_delimiter = ',', group = "change", conflicts_with_all = ["add", "remove"])]
    members: Vec<String>,
    /// Replace all members by those in a dynamic configuration file
    #[arg(long, group = "change", conflicts_with_all = ["add", "remove", "members"])]
    file: Option<PathBuf>,
    /// Only if the configuration still has this version, in hex as `config` prints it
    #[arg(short, long, value_name = "HEX", value_parser = hexadecimal, allow_negative_numbers = true)]
    version: Option<i64>,
    /// Also print the stat of /zookeeper/config
    #[arg(short, long)]
    stat: bool,
    #[command(flatten)]
    confirmation: Confirmation,
}

impl Reconfig {
    pub async fn run(mut self, cx: &mut Context) -> Result {
        let zk = cx.client().await?;
        if let Some(file) = &self.file {
            self.members = read_members(cx, &zk, file).await?;
        }
        if self.confirmation.is_needed() && !(self.remove.is_empty() && self.members.is_empty()) {
            let cluster = cluster::name(&zk);
            let question = match self.members.is_empty() {
                true => {
                    let members: Vec<_> = self.remove.iter().map(|id| format!("server.{id}")).collect();
                    format!("Remove {} from {cluster}?", members.join(", "))
                }
                false => format!("Replace all members of {cluster} by {}?", self.members.join(", ")),
            };
            confirm(cx, question).await?;
        }
        let request = match self.members.is_empty() {
            true => messages::Reconfig::change(self.add, self.remove),
            false => messages::Reconfig::replace(self.members),
        };
        let (config, stat) =
            zk.send(request.version(self.version.unwrap_or(-1))).await.map_err(Failure::of_write)?;
        cx.name_cluster(&zk, "changed the members");
        Config { client: false, watch: false, stat: self.stat }.show(cx, &config, &stat)
    }
}

/// The members in a dynamic configuration file.
pub async fn read_members(cx: &Context, zk: &Client, file: &Path) -> Result<Vec<String>> {
    let content = input::read(cx, file, zk.config().limits.request_size).await?;
    members_in(&content).map_err(|failure| failure.at(input::name(file)))
}

fn members_in(content: &[u8]) -> Result<Vec<String>> {
    let (mut lines, mut members) = (Lines::new(content, content.len()), Vec::new());
    while let Some(line) = lines.next()? {
        if !line.starts_with(['#', '!']) && !line.starts_with("version") {
            members.push(line.split_whitespace().collect());
        }
    }
    if members.is_empty() { Err(Exit::Usage.because("names no member")) } else { Ok(members) }
}
