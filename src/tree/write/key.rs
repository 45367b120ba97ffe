//! The ACL entry by which a writer keeps access to a node until the node's subtree is complete.

use std::net::Ipv4Addr;

use crate::{
    Acl, Client, Error, ErrorKind, Perms, Result,
    messages::{AddAuth, SetAcl, WhoAmI},
    retry::Retry,
    tree::catch_up,
};

/// An entry that admits the writer and is never open to all.
#[derive(Clone)]
pub(super) struct Key {
    pub entry: Acl,
    /// The session that the entry admits, if the caller's own has no identity that an ACL can name.
    pub session: Option<Client>,
}

impl Key {
    pub async fn find(zk: &Client) -> Result<Self> {
        let own = |entry| Ok(Self { entry, session: None });
        match Retry::new(zk).run(|zk| zk.send(WhoAmI)).await {
            Ok(identities) if identities.iter().any(|it| it.scheme != "ip") => own(Acl::auth(Perms::all())),
            // No server takes an IPv6 address in an ACL.
            Ok(identities) => match identities.iter().find_map(|it| it.user.parse::<Ipv4Addr>().ok()) {
                Some(address) => own(Acl::ip(address, Perms::all())),
                None => Self::of_new_session(zk).await,
            },
            Err(error) if !matches!(error.kind(), ErrorKind::Unsupported { .. }) => Err(error),
            Err(_) if is_authenticated(zk).await? => own(Acl::auth(Perms::all())),
            Err(_) => Self::of_new_session(zk).await,
        }
    }

    /// Opens a session with a random password. The caller's session must not get that identity, or its later `auth`
    /// entries would stand for a password that nobody knows.
    async fn of_new_session(zk: &Client) -> Result<Self> {
        let password = random_password()?;
        let session = zk.sibling().await?;
        Retry::new(&session).run(|zk| zk.send(AddAuth::digest(USER, &password))).await?;
        catch_up(&session).await?;
        Ok(Self { entry: Acl::digest(USER, &password, Perms::all()), session: Some(session) })
    }
}

const USER: &str = "tree-writer";

fn random_password() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::not_sent(ErrorKind::AuthFailed).because(error.to_string()))?;
    Ok(format!("{:032x}", u128::from_be_bytes(bytes)))
}

/// Asks a server that has no who-am-I. It checks an ACL before it looks for the node, so nothing is written.
async fn is_authenticated(zk: &Client) -> Result<bool> {
    let probe = SetAcl::new(format!("/probe-{:016x}", fastrand::u64(..)), [Acl::auth(Perms::all())]);
    match Retry::new(zk).run(|zk| zk.send(probe.clone().version(i32::MAX))).await {
        Err(error) if error.kind() == ErrorKind::InvalidAcl => Ok(false),
        Err(error) if error.kind() != ErrorKind::NoNode => Err(error),
        _ => Ok(true),
    }
}
