//! One file of certificates, keys or revocation lists, and the formats that it may be in.

use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
};

use aws_lc_rs::digest;
use p12_keystore::error::Error as StoreError;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use secrecy::{ExposeSecret, SecretString, zeroize::Zeroizing};

use super::{Password, TlsError};

const MAX_MIB: u64 = 256;
const DER_SEQUENCE: u8 = 0x30;
const PEM_BEGIN: &str = "-----BEGIN ";
const PEM_END: &str = "-----END ";

/// A file's content at one moment, with the password that opens it.
pub(super) struct Snapshot {
    setting: &'static str,
    pub path: PathBuf,
    pub bytes: Zeroizing<Vec<u8>>,
    password: Option<SecretString>,
}

impl Snapshot {
    pub fn read(setting: &'static str, path: &Path, password: Option<&Password>) -> Result<Self, TlsError> {
        let mut file = Self { setting, path: path.to_owned(), bytes: Zeroizing::default(), password: None };
        *file.bytes = read_bounded(path).map_err(|cause| file.error(format!("cannot be read: {cause}")))?;
        file.password = (password.map(Password::fetch).transpose())
            .map_err(|cause| file.error(format!("cannot be opened without its password: {cause}")))?;
        match file.bytes.as_slice() {
            [] => Err(file.error("is empty")),
            [0xfe, 0xed, 0xfe, 0xed, ..] | [0xce, 0xce, 0xce, 0xce, ..] => Err(file.error(format!(
                "is a Java JKS or JCEKS store: convert it with `keytool -importkeystore -srckeystore {} \
                 -destkeystore converted.p12 -deststoretype PKCS12`, and give the result as `key_store_file` or \
                 `trust_store_file`",
                file.shell_path()
            ))),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err(file.error("is UTF-16 text: save it as UTF-8")),
            _ => Ok(file),
        }
    }

    pub fn error(&self, problem: impl fmt::Display) -> TlsError {
        TlsError::File { setting: self.setting, path: self.path.clone(), problem: problem.to_string() }
    }

    pub fn password(&self) -> Option<&str> {
        self.password.as_ref().map(ExposeSecret::expose_secret)
    }

    /// The path as one word of a command.
    pub fn shell_path(&self) -> String {
        // Only a NUL cannot be quoted, and a file with one in its name cannot have been read.
        shlex::try_quote(&self.path.to_string_lossy()).unwrap_or_default().into_owned()
    }

    pub fn hash_into(&self, hash: &mut digest::Context) {
        for part in [&self.bytes, self.password().unwrap_or_default().as_bytes()] {
            hash.update(&part.len().to_le_bytes());
            hash.update(part);
        }
    }

    pub fn contains(&self, text: &str) -> bool {
        self.bytes.windows(text.len()).any(|window| window == text.as_bytes())
    }

    /// Every `T` in a PEM file, or the one that is a DER file. There is at least one.
    pub fn items<T: PemObject + TryFrom<Vec<u8>>>(&self, what: &str) -> Result<Vec<T>, TlsError> {
        let items = if self.contains(PEM_BEGIN) {
            // The reader's own message may quote a line of a private key.
            T::pem_slice_iter(self.pem().as_bytes())
                .collect::<Result<_, _>>()
                .map_err(|_| self.error("has a PEM block that is cut off or damaged"))?
        } else if self.bytes.starts_with(&[DER_SEQUENCE]) {
            Vec::from_iter(T::try_from(self.bytes.to_vec()).ok())
        } else {
            Vec::new()
        };
        if items.is_empty() {
            Err(self.error(format!("holds no {what} in PEM or DER form")))
        } else {
            Ok(items)
        }
    }

    /// The reader sees only markers at the start of a line. It would silently skip a block that follows a
    /// byte order mark, an indent, or another block with no final newline, and it skips encrypted keys.
    fn pem(&self) -> Zeroizing<String> {
        let mut text = Zeroizing::new(String::from_utf8_lossy(&self.bytes).replace('\t', " "));
        for marker in [PEM_BEGIN, PEM_END] {
            text = Zeroizing::new(text.replace(marker, &format!("\n{marker}")));
        }
        Zeroizing::new(text.replace("ENCRYPTED PRIVATE KEY-----", "PRIVATE KEY-----"))
    }

    pub fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        let certificates: Vec<CertificateDer> = self.items("certificate")?;
        if certificates.iter().all(|der| matches!(x509_parser::parse_x509_certificate(der), Ok(([], _)))) {
            return Ok(certificates);
        }
        Err(self.error(
            "holds a damaged certificate, or something else: a PKCS#12 store belongs in `key_store_file` or \
             `trust_store_file`",
        ))
    }

    /// Opens the file as a PKCS#12 store.
    pub fn store<T>(&self, open: impl FnOnce(&[u8], &str) -> Result<T, StoreError>) -> Result<T, TlsError> {
        let setting = self.setting.trim_end_matches("_file");
        open(&self.bytes, self.password().unwrap_or_default()).map_err(|cause| match cause {
            StoreError::MacError(_) if self.password.is_none() => {
                self.error(format!("needs a password: set `{setting}_password` or `{setting}_password_file`"))
            }
            StoreError::MacError(_) => {
                self.error(format!("does not open with the password given: correct `{setting}_password`"))
            }
            _ if self.contains(PEM_BEGIN) => {
                self.error("is PEM, not PKCS#12: give it as `ca_file`, or as `cert_file` and `key_file`")
            }
            cause => self.error(format!("is cut off, damaged or not a supported PKCS#12 store ({cause})")),
        })
    }
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for a writer, and it could not be read again for the next connection.
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > MAX_MIB << 20 {
        return Err(io::Error::other(format!("it is larger than {MAX_MIB} MiB")));
    }
    fs::read(path)
}
