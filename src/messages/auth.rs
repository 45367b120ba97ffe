use std::sync::Arc;

use secrecy::{ExposeSecret, SecretSlice};

use super::{Decoder, Effect, Encoder, Operation, Role, Spec, actix_messages};
use crate::{
    Result, ServerVersion,
    wire::{Writer, opcode},
};

/// What an `addauth` request carries.
#[derive(Clone, Debug)]
pub struct Credential {
    pub(crate) scheme: String,
    pub(crate) secret: Arc<SecretSlice<u8>>,
}

impl Credential {
    pub(crate) fn encode(&self, out: &mut Writer<'_>) {
        out.int(0);
        out.str(&self.scheme);
        out.buffer(Some(self.secret.expose_secret()));
    }
}

impl PartialEq for Credential {
    fn eq(&self, other: &Self) -> bool {
        self.scheme == other.scheme && self.secret.expose_secret() == other.secret.expose_secret()
    }
}

/// Adds an identity to the client, for all its handles. Once accepted it is presented on every later link.
///
/// The `digest` scheme accepts any password: a wrong one shows only as [`NoAuth`](crate::ErrorKind::NoAuth) later.
#[derive(Clone, Debug)]
pub struct AddAuth(Credential);

impl AddAuth {
    /// Presents `credential` to the server's provider for `scheme`.
    pub fn new(scheme: impl Into<String>, credential: impl AsRef<[u8]>) -> Self {
        Self(Credential { scheme: scheme.into(), secret: Arc::new(credential.as_ref().to_vec().into()) })
    }

    /// The identity that [`Acl::digest`](crate::Acl::digest) names.
    pub fn digest(user: &str, password: &str) -> Self {
        Self::new("digest", format!("{user}:{password}"))
    }
}

impl Operation for AddAuth {
    type Reply = ();

    fn spec(&self) -> Spec {
        Spec::new("add auth", opcode::AUTH, Role::Auth)
    }

    fn subject(&self) -> Option<&str> {
        None
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        self.0.encode(out);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        reply.effect = Some(Effect::Authenticated(self.0.clone()));
        Ok(())
    }
}

/// Lists the identities that the server knows this connection by. Needs ZooKeeper 3.7.
#[derive(Clone, Copy, Debug)]
pub struct WhoAmI;

/// One answer to [`WhoAmI`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    /// The scheme, such as `digest`, `sasl`, `x509` or `ip`.
    pub scheme: String,
    /// The user, principal, subject or address.
    pub user: String,
}

impl Operation for WhoAmI {
    type Reply = Vec<Identity>;

    fn spec(&self) -> Spec {
        Spec::new("who am I", opcode::WHO_AM_I, Role::Read).since(ServerVersion::V3_7)
    }

    fn subject(&self) -> Option<&str> {
        None
    }

    fn encode(&self, _: &mut Encoder<'_>) {}

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        let mut identities =
            reply.vec(|entry| Ok(Identity { scheme: entry.string()?, user: entry.string()? }))?;
        identities.sort_unstable();
        Ok(identities)
    }
}

actix_messages!(AddAuth, WhoAmI);
