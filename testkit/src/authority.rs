use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, DistinguishedName, DnType, IsCa,
    Issuer, KeyIdMethod, KeyPair, KeyUsagePurpose, RevokedCertParams, date_time_ymd,
};

use crate::Result;
use crate::sandbox::Sandbox;

/// A certificate authority made for one test. Keys are ECDSA P-256, and files are PEM.
#[derive(Debug)]
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    root_pem: String,
    root_file: PathBuf,
    /// The intermediates from this authority up to, but without, the root.
    chain_pem: String,
    files: Arc<Sandbox>,
}

/// What an [`Authority`] is asked to certify.
#[derive(Clone, Debug)]
pub struct CertificateRequest {
    common_name: String,
    hosts: Vec<String>,
    valid_years: (i32, i32),
}

/// A certificate chain with its private key. The files last as long as this value or its authority.
#[derive(Clone, Debug)]
pub struct Identity {
    cert_pem: String,
    key_pem: String,
    cert_file: PathBuf,
    key_file: PathBuf,
    serial: u64,
    _files: Arc<Sandbox>,
}

impl Authority {
    /// Makes a root authority, with a name that no other in this process has.
    pub fn new() -> Result<Self> {
        let (params, key) = (authority_params(), KeyPair::generate()?);
        let root_pem = params.self_signed(&key)?.pem();
        let files = Arc::new(Sandbox::new()?);
        let root_file = files.write("ca.pem", &root_pem)?;
        Ok(Self { issuer: Issuer::new(params, key), root_pem, root_file, chain_pem: String::new(), files })
    }

    /// Makes an authority below this one. What it issues carries the chain up to the same root.
    pub fn intermediate(&self) -> Result<Self> {
        let (params, key) = (authority_params(), KeyPair::generate()?);
        Ok(Self {
            chain_pem: params.signed_by(&key, &self.issuer)?.pem() + &self.chain_pem,
            issuer: Issuer::new(params, key),
            root_pem: self.root_pem.clone(),
            root_file: self.root_file.clone(),
            files: self.files.clone(),
        })
    }

    /// The root certificate, which peers are to trust.
    pub fn ca_pem(&self) -> &str {
        &self.root_pem
    }

    /// A file holding [`ca_pem`](Self::ca_pem).
    pub fn ca_file(&self) -> &Path {
        &self.root_file
    }

    /// Issues a certificate for `localhost` and `127.0.0.1`.
    pub fn server(&self) -> Result<Identity> {
        self.issue(CertificateRequest::new("server").host("localhost").host("127.0.0.1"))
    }

    /// Issues a certificate whose `x509` id in ZooKeeper is `CN=<common_name>`.
    pub fn client(&self, common_name: &str) -> Result<Identity> {
        self.issue(CertificateRequest::new(common_name))
    }

    /// Issues a certificate that serves for either end of a connection.
    pub fn issue(&self, request: CertificateRequest) -> Result<Identity> {
        let serial = next_serial();
        let mut params = CertificateParams::new(request.hosts)?;
        params.distinguished_name = named(request.common_name);
        params.serial_number = Some(serial.into());
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.not_before = date_time_ymd(request.valid_years.0, 1, 1);
        params.not_after = date_time_ymd(request.valid_years.1, 1, 1);
        let key = KeyPair::generate()?;
        let cert_pem = params.signed_by(&key, &self.issuer)?.pem() + &self.chain_pem;
        let key_pem = key.serialize_pem();
        Ok(Identity {
            cert_file: self.files.write(&format!("{serial}.pem"), &cert_pem)?,
            key_file: self.files.write(&format!("{serial}.key"), &key_pem)?,
            cert_pem,
            key_pem,
            serial,
            _files: self.files.clone(),
        })
    }

    /// Writes a revocation list naming certificates that this authority issued, and returns its file.
    pub fn revocation_list(&self, revoked: &[&Identity]) -> Result<PathBuf> {
        let number = next_serial();
        let entry = |identity: &&Identity| RevokedCertParams {
            serial_number: identity.serial.into(),
            revocation_time: date_time_ymd(2001, 1, 1),
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update: date_time_ymd(2001, 1, 1),
            next_update: date_time_ymd(3000, 1, 1),
            crl_number: number.into(),
            issuing_distribution_point: None,
            revoked_certs: revoked.iter().map(entry).collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        self.files.write(&format!("{number}.crl"), list.signed_by(&self.issuer)?.pem()?)
    }
}

impl CertificateRequest {
    /// A certificate with the subject `CN=<common_name>`, valid now, for no host.
    pub fn new(common_name: impl Into<String>) -> Self {
        Self { common_name: common_name.into(), hosts: Vec::new(), valid_years: (2000, 3000) }
    }

    /// Adds a DNS name or an IP address.
    pub fn host(mut self, host: impl Into<String>) -> Self {
        self.hosts.push(host.into());
        self
    }

    /// Ends its validity in 2001.
    pub fn expired(self) -> Self {
        Self { valid_years: (2000, 2001), ..self }
    }

    /// Begins its validity in 2999.
    pub fn not_yet_valid(self) -> Self {
        Self { valid_years: (2999, 3000), ..self }
    }
}

impl Identity {
    /// The certificate, followed by any intermediates.
    pub fn cert_pem(&self) -> &str {
        &self.cert_pem
    }

    /// The private key, as unencrypted PKCS#8.
    pub fn key_pem(&self) -> &str {
        &self.key_pem
    }

    /// A file holding [`cert_pem`](Self::cert_pem).
    pub fn cert_file(&self) -> &Path {
        &self.cert_file
    }

    /// A file holding [`key_pem`](Self::key_pem).
    pub fn key_file(&self) -> &Path {
        &self.key_file
    }
}

fn authority_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = named(format!("Test authority {}", next_serial()));
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

fn named(common_name: String) -> DistinguishedName {
    let mut name = DistinguishedName::new();
    name.push(DnType::CommonName, common_name);
    name
}

fn next_serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
