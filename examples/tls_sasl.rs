//! Mutual TLS and SASL, set up by a config file alone.
//!
//! `cargo run --example tls_sasl` starts a throwaway server with both, and writes a config for it.
//! `cargo run --example tls_sasl -- zookeeper.toml` uses your own.

use std::{error::Error, fs};

use actix_zookeeper::{
    Acl, Client, Config, Perms,
    messages::{Create, GetAcl},
};
use actix_zookeeper_testkit::{Authority, Server, Tls};

const SECURITY: &str = r#"
[tls]
ca_file = "ca.pem"
cert_file = "client.pem"
key_file = "client.key"

[sasl]
mechanism = "digest-md5"
username = "app"
password_file = "password.txt"
"#;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let acl = match std::env::args_os().nth(1) {
        Some(file) => create_private_node(Config::load(file)?).await?,
        None => on_throwaway_server().await?,
    };
    for entry in acl {
        println!("the node was open only to {entry}");
    }
    Ok(())
}

/// Creates a node that only this client's identities may use, and returns its ACL.
async fn create_private_node(config: Config) -> Result<Vec<Acl>, Box<dyn Error>> {
    let zk = Client::connect(config).await?;
    let node = Create::new("/private-", "hello").ephemeral().sequential().acl([Acl::auth(Perms::ALL)]);
    let path = zk.send(node).await?;
    let (acl, _) = zk.send(GetAcl::new(path)).await?;
    zk.close().await?;
    Ok(acl)
}

async fn on_throwaway_server() -> Result<Vec<Acl>, Box<dyn Error>> {
    let authority = Authority::new()?;
    let client = authority.client("app")?;
    let server = Server::builder().tls(Tls::new(&authority)?).sasl_user("app", "s3cret").start()?;

    let directory = tempfile::tempdir()?;
    let config = format!("servers = \"{}\"\n{SECURITY}", server.tls_connect_string());
    for (name, content) in [
        ("zookeeper.toml", config.as_str()),
        ("ca.pem", authority.ca_pem()),
        ("client.pem", client.cert_pem()),
        ("client.key", client.key_pem()),
        ("password.txt", "s3cret\n"),
    ] {
        fs::write(directory.path().join(name), content)?;
    }
    // Unlike `Config::load`, this does not let `ZK__SERVERS` lead to another server.
    let config = Config::from_sources(Some(&directory.path().join("zookeeper.toml")), [("", ""); 0])?;
    create_private_node(config).await
}
