//! GSSAPI with Kerberos (RFC 4752), with no security layer. The system's library does all the cryptography.

use std::sync::Arc;

use async_trait::async_trait;
use libgssapi::{
    context::{ClientCtx, CtxFlags, SecurityContext},
    credential::{Cred, CredUsage},
    error::Error as GssError,
    name::Name,
    oid::{GSS_MECH_KRB5, GSS_NT_HOSTBASED_SERVICE, GSS_NT_KRB5_PRINCIPAL, OidSet},
};
use tokio::sync::Mutex;

use super::{Exchange, Mechanism, SaslError, Step, blocking, keytab::Keytab};
use crate::{ConfigError, config::GssapiConfig, transports::Endpoint};

const NO_SECURITY_LAYER: u8 = 1;

/// The process has one ticket cache, which a login rewrites. The lock also keeps attempts from piling up
/// on threads while a KDC is silent.
static TICKET_CACHE: Mutex<()> = Mutex::const_new(());

#[derive(Clone)]
pub(crate) struct Gssapi {
    principal: Option<String>,
    service_principal: Option<String>,
    keytab: Option<Arc<Keytab>>,
}

impl Gssapi {
    pub(crate) fn new(config: &GssapiConfig) -> Result<Self, ConfigError> {
        let GssapiConfig { principal, keytab_file, service_principal } = config.clone();
        for (key, name) in [("sasl.principal", &principal), ("sasl.service_principal", &service_principal)] {
            if name.as_ref().is_some_and(|name| name.is_empty() || name.contains(char::is_control)) {
                return Err(ConfigError::new(
                    key,
                    "must be a Kerberos principal, such as name/host@EXAMPLE.COM",
                ));
            }
        }
        let keytab = match (keytab_file, &principal) {
            (Some(path), Some(principal)) => Some(Arc::new(Keytab::new(path, principal)?)),
            (Some(_), None) => return Err(ConfigError::new("sasl.keytab_file", "needs `principal`")),
            (None, _) => None,
        };
        Ok(Self { principal, service_principal, keytab })
    }

    /// Gets a ticket for `host`, from the KDC if the cache has none, and makes the first token of it.
    fn initiate(&self, host: &str) -> Result<(Login, Vec<u8>), SaslError> {
        let host = host.to_lowercase();
        let (service, kind) = match &self.service_principal {
            Some(principal) => (principal.replace("_HOST", &host), GSS_NT_KRB5_PRINCIPAL),
            None => (format!("zookeeper@{host}"), GSS_NT_HOSTBASED_SERVICE),
        };
        let attempt = || -> Result<_, GssError> {
            let credential = credential(self.principal.as_deref())?;
            let target = Name::new(service.as_bytes(), Some(kind))?;
            let flags =
                CtxFlags::GSS_C_MUTUAL_FLAG | CtxFlags::GSS_C_SEQUENCE_FLAG | CtxFlags::GSS_C_INTEG_FLAG;
            let mut context = ClientCtx::new(Some(credential), target, flags, Some(GSS_MECH_KRB5));
            let token = context.step(None, None)?.as_deref().unwrap_or_default().to_vec();
            Ok((Login { context, chose_layer: false }, token))
        };
        // Whatever the KDC says, the server has not said no, and an operator can mend it while we wait.
        attempt().map_err(|cause| {
            SaslError::Unavailable(format!("could not get a Kerberos ticket for {service}: {cause}"))
        })
    }
}

fn principal_name(principal: &str) -> Result<Name, GssError> {
    Name::new(principal.as_bytes(), Some(GSS_NT_KRB5_PRINCIPAL))
}

fn credential(principal: Option<&str>) -> Result<Cred, GssError> {
    let name = principal.map(principal_name).transpose()?;
    Cred::acquire(name.as_ref(), None, CredUsage::Initiate, Some(&OidSet::singleton(GSS_MECH_KRB5)?))
}

/// Whose live tickets the cache holds, unless it holds none or those of `principal`.
pub(super) fn other_cache_owner(principal: &str) -> Option<String> {
    let owner = credential(None).and_then(|credential| credential.name()).ok()?.to_string();
    let ours = principal_name(principal).and_then(|name| name.canonicalize(Some(GSS_MECH_KRB5)));
    (!ours.is_ok_and(|ours| ours.to_string() == owner)).then_some(owner)
}

#[async_trait]
impl Mechanism for Gssapi {
    async fn start(&self, server: &Endpoint) -> Result<(Box<dyn Exchange>, Vec<u8>), SaslError> {
        let (this, host) = (self.clone(), server.host.clone());
        let guard = TICKET_CACHE.lock().await;
        let (login, token) = blocking(move || {
            let _guard = guard;
            match &this.keytab {
                Some(keytab) => keytab.logged_in(|| this.initiate(&host)),
                None => this.initiate(&host),
            }
        })
        .await?;
        Ok((Box::new(login), token))
    }
}

struct Login {
    context: ClientCtx,
    chose_layer: bool,
}

#[async_trait]
impl Exchange for Login {
    async fn step(&mut self, challenge: Option<&[u8]>) -> Result<Step, SaslError> {
        let unproven = |cause| {
            SaslError::Refused(format!("the server failed to prove that it is the Kerberos service: {cause}"))
        };
        match challenge {
            None | Some([]) if self.chose_layer => Ok(Step::Done),
            Some(_) if self.chose_layer => {
                Err(SaslError::Refused("the server went on after GSSAPI had ended".into()))
            }
            None => Err(SaslError::unfinished("GSSAPI")),
            Some(token) if !self.context.is_complete() => {
                let answer = self.context.step(Some(token), None).map_err(unproven)?;
                Ok(Step::Send(answer.as_deref().unwrap_or_default().to_vec()))
            }
            Some(token) => {
                let offer = self.context.unwrap(token).map_err(unproven)?;
                if !matches!(*offer, [layers, _, _, _] if layers & NO_SECURITY_LAYER != 0) {
                    return Err(SaslError::Refused(
                        "the server insists on a SASL security layer; use TLS".into(),
                    ));
                }
                self.chose_layer = true;
                Ok(Step::Send(
                    self.context.wrap(false, &[NO_SECURITY_LAYER, 0, 0, 0]).map_err(unproven)?.to_vec(),
                ))
            }
        }
    }
}
