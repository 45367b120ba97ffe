//! Accepts the certificates that Java accepts: with only a common name, or with any name if that is asked for.

use std::{net::IpAddr, sync::Arc};

use pkcs8::der::{Encode, Tag, asn1::AnyRef};
use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::verify_tls13_signature_with_raw_key,
    pki_types::{
        CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, TrustAnchor,
        UnixTime,
    },
};
use x509_parser::{
    certificate::X509Certificate,
    extensions::GeneralName,
    x509::{X509Name, X509Version},
};

use super::provider;

/// Leaves everything to rustls but the name, and version 1 certificates, which rustls cannot read.
#[derive(Debug)]
pub(super) struct JavaVerifier {
    pub strict: Arc<WebPkiServerVerifier>,
    pub roots: Arc<RootCertStore>,
    pub checks_name: bool,
    pub checks_revocation: bool,
}

impl ServerCertVerifier for JavaVerifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let leaf = parse(der)?;
        let mut presented = Vec::new();
        match self.strict.verify_server_cert(der, intermediates, name, ocsp, now) {
            // rustls looks at the name last, when the chain has passed.
            Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext {
                presented: names,
                ..
            })) => {
                presented = names;
            }
            // rustls would blame the version, when it is the trust store that lacks the issuer.
            Err(_)
                if leaf.version() == X509Version::V1 && self.roots_named(leaf.issuer()).next().is_none() =>
            {
                return Err(CertificateError::UnknownIssuer.into());
            }
            Err(_) if self.is_plain_version_1(&leaf) => self.verify_version_1(&leaf, now)?,
            outcome => return outcome,
        }
        let common_name =
            common_name(&leaf, name).filter(|_| !self.has_name_constraints(&leaf, intermediates));
        if !self.checks_name || common_name.is_some_and(|pattern| matches(pattern, name)) {
            return Ok(ServerCertVerified::assertion());
        }
        presented.extend(common_name.map(String::from));
        Err(CertificateError::NotValidForNameContext { expected: name.to_owned(), presented }.into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let leaf = parse(der)?;
        if leaf.version() != X509Version::V1 {
            return self.strict.verify_tls12_signature(message, der, signed);
        }
        let mut schemes = provider().signature_verification_algorithms.mapping.iter();
        let algorithms =
            schemes.find(|(scheme, _)| *scheme == signed.scheme).map_or(&[][..], |found| found.1);
        match is_signed(leaf.public_key().raw, algorithms, message, signed.signature()) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let (leaf, algorithms) = (parse(der)?, provider().signature_verification_algorithms);
        verify_tls13_signature_with_raw_key(message, &leaf.public_key().raw.into(), signed, &algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.strict.supported_verify_schemes()
    }
}

impl JavaVerifier {
    /// Whether a trusted authority issued it directly, and its dates and signature are all there is to check.
    fn is_plain_version_1(&self, leaf: &X509Certificate<'_>) -> bool {
        // An identifier starts with the tag and the length of its OID.
        let is_used = |algorithm: &&dyn SignatureVerificationAlgorithm| {
            algorithm.signature_alg_id()[2..].starts_with(leaf.signature_algorithm.algorithm.as_bytes())
        };
        leaf.version() == X509Version::V1
            && provider().signature_verification_algorithms.all.iter().any(is_used)
            && leaf.extensions().is_empty()
            && !self.checks_revocation
            && self.roots_named(leaf.issuer()).any(|root| root.name_constraints.is_none())
    }

    /// `openssl x509 -req` long wrote version 1 by default, and Kafka's manual signs certificates with it.
    fn verify_version_1(&self, leaf: &X509Certificate<'_>, now: UnixTime) -> Result<(), CertificateError> {
        let algorithms = provider().signature_verification_algorithms.all;
        let has_signed = |root: &TrustAnchor<'_>| {
            let (content, signature) = (leaf.tbs_certificate.as_ref(), &leaf.signature_value.data);
            sequence(&root.subject_public_key_info)
                .is_some_and(|key| is_signed(&key, algorithms, content, signature))
        };
        if !self.roots_named(leaf.issuer()).filter(|root| root.name_constraints.is_none()).any(has_signed) {
            return Err(CertificateError::BadSignature);
        }
        let [not_before, not_after] = [leaf.validity().not_before, leaf.validity().not_after].map(|time| {
            UnixTime::since_unix_epoch(std::time::Duration::from_secs(
                time.timestamp().try_into().unwrap_or(0),
            ))
        });
        match now {
            time if time < not_before => Err(CertificateError::NotValidYetContext { time, not_before }),
            time if time > not_after => Err(CertificateError::ExpiredContext { time, not_after }),
            _ => Ok(()),
        }
    }

    /// rustls holds only alternative names to an authority's constraints, so a common name would escape them.
    fn has_name_constraints(&self, leaf: &X509Certificate<'_>, intermediates: &[CertificateDer<'_>]) -> bool {
        let is_constrained = |certificate: &X509Certificate<'_>| {
            !matches!(certificate.name_constraints(), Ok(None))
                || self.roots_named(certificate.issuer()).any(|root| root.name_constraints.is_some())
        };
        is_constrained(leaf)
            || !intermediates.iter().all(|der| parse(der).is_ok_and(|it| !is_constrained(&it)))
    }

    fn roots_named(&self, name: &X509Name<'_>) -> impl Iterator<Item = &TrustAnchor<'static>> {
        self.roots.roots.iter().filter(|root| sequence(&root.subject).as_deref() == Some(name.as_raw()))
    }
}

fn parse<'a>(der: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, CertificateError> {
    x509_parser::parse_x509_certificate(der)
        .map(|(_, parsed)| parsed)
        .map_err(|_| CertificateError::BadEncoding)
}

/// A trust anchor keeps its fields without their outer tag.
fn sequence(content: &[u8]) -> Option<Vec<u8>> {
    AnyRef::new(Tag::Sequence, content).and_then(|value| value.to_der()).ok()
}

fn is_signed(
    public_key: &[u8],
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    webpki::RawPublicKeyEntity::try_from(&SubjectPublicKeyInfoDer::from(public_key)).is_ok_and(|key| {
        algorithms.iter().any(|algorithm| key.verify_signature(*algorithm, message, signature).is_ok())
    })
}

/// The most specific common name, unless alternative names for such a host take its place.
fn common_name<'a>(leaf: &'a X509Certificate<'a>, host: &ServerName<'_>) -> Option<&'a str> {
    let replaces_it = |name: &GeneralName<'_>| match name {
        GeneralName::DNSName(_) | GeneralName::Invalid(..) => true,
        GeneralName::IPAddress(_) => matches!(host, ServerName::IpAddress(_)),
        _ => false,
    };
    if leaf
        .subject_alternative_name()
        .ok()?
        .is_some_and(|names| names.value.general_names.iter().any(replaces_it))
    {
        return None;
    }
    leaf.subject().iter_common_name().last()?.as_str().ok()
}

/// A `*` stands for a part of the first label, in a name that has further labels.
fn matches(pattern: &str, host: &ServerName<'_>) -> bool {
    if let ServerName::IpAddress(address) = host {
        return pattern.parse() == Ok(IpAddr::from(*address));
    }
    let (pattern, host) = (pattern.to_ascii_lowercase(), host.to_str().to_ascii_lowercase());
    let host = host.trim_end_matches('.');
    match pattern.split_once('*') {
        Some((before, after)) if !before.contains('.') && after.contains('.') => {
            let middle = host.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
            middle.is_some_and(|middle| !middle.contains('.'))
        }
        _ => pattern == host,
    }
}
