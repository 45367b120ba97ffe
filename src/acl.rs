//! Access control lists and their `scheme:id:cdrwa` text form.

use std::{
    fmt,
    hash::{Hash, Hasher},
    str::FromStr,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha1::{Digest, Sha1};

use crate::{Error, ErrorKind};

bitflags::bitflags! {
    /// What an [`Acl`] entry allows. As text it is some of the letters `cdrwa`.
    ///
    /// Bits that have no name here are kept, and are written after the letters, as in `rw+0x40`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Perms: i32 {
        /// Read the node's data and list its children (`r`).
        const READ = 1;
        /// Set the node's data (`w`).
        const WRITE = 2;
        /// Create children (`c`).
        const CREATE = 4;
        /// Delete children (`d`).
        const DELETE = 8;
        /// Set the node's ACL (`a`).
        const ADMIN = 16;
        /// All five.
        const ALL = 31;
    }
}

const LETTERS: [(char, Perms); 5] = [
    ('c', Perms::CREATE),
    ('d', Perms::DELETE),
    ('r', Perms::READ),
    ('w', Perms::WRITE),
    ('a', Perms::ADMIN),
];

impl fmt::Display for Perms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (letter, _) in LETTERS.iter().filter(|(_, perm)| self.contains(*perm)) {
            letter.fmt(f)?;
        }
        match self.bits() & !Self::ALL.bits() {
            0 => Ok(()),
            unknown => write!(f, "+{unknown:#x}"),
        }
    }
}

impl FromStr for Perms {
    type Err = ParseAclError;

    fn from_str(text: &str) -> Result<Self, ParseAclError> {
        let (letters, unknown) = text.split_once("+0x").unwrap_or((text, "0"));
        let unknown = u32::from_str_radix(unknown, 16).map_err(|_| ParseAclError::Perms)?;
        letters.chars().try_fold(Self::from_bits_retain(unknown.cast_signed()), |perms, given| {
            let known = LETTERS.iter().find(|(letter, _)| *letter == given);
            known.map(|(_, perm)| perms | *perm).ok_or(ParseAclError::Perms)
        })
    }
}

/// Why text or an entry is not a usable ACL. The text is not repeated, as people put passwords in it by mistake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseAclError {
    /// An entry lacks one of its three parts.
    #[error("an ACL entry is written scheme:id:permissions, as in world:anyone:cdrwa or auth::cdrwa")]
    Shape,
    /// An entry ends in something other than permission letters.
    #[error("an ACL entry must end in some of the letters cdrwa (create, delete, read, write, admin)")]
    Perms,
    /// No client can ever have the entry's id. The text says how such an id is written.
    #[error("an ACL entry matches nobody: {0}")]
    MatchesNobody(&'static str),
}

impl From<ParseAclError> for Error {
    fn from(error: ParseAclError) -> Self {
        Self::not_sent(ErrorKind::InvalidAcl).with_source(error)
    }
}

/// One entry of a node's access control list: who may do what. Children do not inherit it.
///
/// Parsing, loading a config and sending a request all refuse an entry that fails [`Acl::validate`], because
/// it can lock everyone out of a node. An entry that was read from a server can be written back as it is.
///
/// ```
/// use actix_zookeeper::{Acl, Perms};
///
/// let acl = [Acl::sasl("app", Perms::ALL), Acl::world(Perms::READ)];
/// assert_eq!(Acl::parse_list("sasl:app:cdrwa,world:anyone:r")?, acl);
/// # Ok::<(), actix_zookeeper::ParseAclError>(())
/// ```
#[derive(Clone)]
pub struct Acl {
    /// What is allowed.
    pub perms: Perms,
    /// How `id` is to be read: `world`, `auth`, `digest`, `ip`, `sasl`, `x509` or a server plug-in's.
    pub scheme: String,
    /// Who is allowed.
    pub id: String,
    /// The scheme and id that match nobody, if a server already holds them. A copy of its node must be able to hold
    /// them too, but an entry that was changed since is checked like any other.
    stored: Option<Box<(String, String)>>,
}

impl Acl {
    /// An entry of any scheme.
    pub fn new(scheme: impl Into<String>, id: impl Into<String>, perms: Perms) -> Self {
        Self { perms, scheme: scheme.into(), id: id.into(), stored: None }
    }

    /// Anyone may do anything: `world:anyone:cdrwa`.
    pub fn open() -> Self {
        Self::world(Perms::ALL)
    }

    /// Every client.
    pub fn world(perms: Perms) -> Self {
        Self::new("world", "anyone", perms)
    }

    /// Whoever sets the ACL. The server stores one entry for each identity that the connection has proved.
    pub fn auth(perms: Perms) -> Self {
        Self::new("auth", "", perms)
    }

    /// Clients that add the `digest` credential `user:password`. Only a hash of the password is kept.
    pub fn digest(user: &str, password: impl AsRef<[u8]>, perms: Perms) -> Self {
        let hash = Sha1::new().chain_update(user).chain_update(":").chain_update(password).finalize();
        Self::new("digest", format!("{user}:{}", BASE64_STANDARD.encode(hash)), perms)
    }

    /// Clients at an address (`10.1.2.3`) or in a network (`10.0.0.0/8`).
    pub fn ip(network: impl fmt::Display, perms: Perms) -> Self {
        Self::new("ip", network.to_string(), perms)
    }

    /// Clients that SASL authenticated as this user or Kerberos principal.
    pub fn sasl(user: impl Into<String>, perms: Perms) -> Self {
        Self::new("sasl", user, perms)
    }

    /// Clients whose TLS certificate has this subject, spelt exactly as Java does: `CN=app,O=example`.
    ///
    /// [`WhoAmI`](crate::messages::WhoAmI) gives that spelling, and [`Acl::auth`] needs none.
    pub fn x509(subject: impl Into<String>, perms: Perms) -> Self {
        Self::new("x509", subject, perms)
    }

    /// Reads comma-separated entries, as `zkCli.sh` takes them.
    ///
    /// A comma starts a new entry only before `scheme:`, so an `x509` subject may hold commas.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, ParseAclError> {
        let text = text.trim_matches(|character: char| character == ',' || character.is_whitespace());
        let mut entries = Vec::new();
        let mut start = 0;
        for (comma, _) in text.match_indices(',') {
            let after_scheme = text[comma + 1..].trim_start().trim_start_matches(is_scheme_character);
            if after_scheme.starts_with(':') && !text[..comma].ends_with('\\') {
                entries.push(text[start..comma].parse()?);
                start = comma + 1;
            }
        }
        entries.push(text[start..].parse()?);
        Ok(entries)
    }

    /// Reads one entry of a backup. Unlike `parse`, it takes an id that matches nobody, as a server does.
    pub fn parse_stored(text: &str) -> Result<Self, ParseAclError> {
        let (scheme, rest) = text.trim().split_once(':').ok_or(ParseAclError::Shape)?;
        let (id, perms) = rest.rsplit_once(':').ok_or(ParseAclError::Shape)?;
        if scheme.is_empty() || !scheme.chars().all(is_scheme_character) {
            return Err(ParseAclError::Shape);
        }
        Ok(Self::stored(scheme, id, perms.parse()?))
    }

    /// An entry as a server gave it.
    pub(crate) fn stored(scheme: &str, id: &str, perms: Perms) -> Self {
        // A reader without the ADMIN permission gets `x` for each hash. That is not what the server holds.
        let is_masked = scheme == "digest" && id.ends_with(":x");
        let entry = Self::new(scheme, id, perms);
        let is_excused = !is_masked && entry.validate().is_err();
        Self { stored: is_excused.then(|| Box::new((scheme.into(), id.into()))), ..entry }
    }

    /// Refuses an id that no client can have, such as a `digest` id with a password in place of its hash.
    ///
    /// Servers accept most of these. The ids of a plug-in's scheme are left for the server to judge.
    pub fn validate(&self) -> Result<(), ParseAclError> {
        let id = self.id.as_str();
        let advice = match self.scheme.as_str() {
            "world" if id != "anyone" => "the only world id is anyone",
            "digest" if id.ends_with(":x") => {
                "servers show x in place of a digest hash to readers who lack the ADMIN permission"
            }
            "digest" if !is_digest_id(id) => {
                "a digest id is user:hash, never the password; auth::cdrwa stands for the client's own \
                 credentials"
            }
            "ip" if matches!(id, "" | "0.0.0.0" | "0.0.0.0/32") => {
                "an ip id is an address or a network, and every address is 0.0.0.0/0"
            }
            "sasl" if !is_sasl_id(id) => {
                "a sasl id is one user or principal, with no password, wildcard or spaces around it"
            }
            "x509" if !is_x509_id(id) => {
                "an x509 id is a subject spelt exactly as Java does, as in CN=app,O=example; whoami shows \
                 it, and auth::cdrwa stands for the client's own"
            }
            _ => return Ok(()),
        };
        Err(ParseAclError::MatchesNobody(advice))
    }

    /// As [`Acl::validate`], except that an entry which a server already holds may be written again.
    pub(crate) fn validate_for_writing(&self) -> Result<(), ParseAclError> {
        let is_as_stored =
            self.stored.as_deref().is_some_and(|(scheme, id)| (scheme, id) == (&self.scheme, &self.id));
        if is_as_stored { Ok(()) } else { self.validate() }
    }

    /// The id without the hash of a `digest` entry. The hash has no salt, so it gives the password away.
    pub(crate) fn masked_id(&self, mask: &str) -> String {
        match self.id.split_once(':') {
            Some((user, _)) if self.scheme == "digest" => format!("{user}:{mask}"),
            _ => self.id.clone(),
        }
    }
}

fn is_digest_id(id: &str) -> bool {
    /// SHA-1, and the SHA-2 and SHA-3 hashes that a server can be set to.
    const HASH_SIZES: [usize; 5] = [20, 28, 32, 48, 64];
    id.split_once(':').is_some_and(|(_, hash)| {
        // Hexadecimal text also decodes as Base64.
        !hash.bytes().all(|byte| byte.is_ascii_hexdigit())
            && BASE64_STANDARD.decode_slice(hash, &mut [0; 64]).is_ok_and(|size| HASH_SIZES.contains(&size))
    })
}

fn is_sasl_id(id: &str) -> bool {
    // A JAAS user has no colon in its name. A Kerberos principal may have one in its host or realm.
    let user = id.split(['/', '@']).next().unwrap_or_default();
    !matches!(user, "" | "*") && !user.contains(':') && id.trim() == id
}

/// Servers compare the id as text with what Java's `X500Principal::getName` gives for the certificate.
fn is_x509_id(id: &str) -> bool {
    /// Java writes every other attribute as its OID, with the value in hexadecimal.
    const KEYWORDS: [&str; 9] = ["CN", "L", "ST", "O", "OU", "C", "STREET", "DC", "UID"];
    if !id.contains('=') {
        // Not a subject: a stock server refuses it, and one with its own provider may know it.
        return !id.is_empty();
    }
    let mut unescaped = String::new();
    let mut characters = id.chars();
    while let Some(character) = characters.next() {
        match character {
            // Java escapes only punctuation, where OpenSSL also writes `ü` as `\C3\BC`.
            '\\' if characters.next().is_none_or(|next| next.is_alphanumeric()) => return false,
            '\\' => unescaped.push('_'),
            '"' | ';' | '<' | '>' => return false,
            other => unescaped.push(other),
        }
    }
    unescaped.split([',', '+']).all(|attribute| {
        attribute.split_once('=').is_some_and(|(name, value)| {
            let is_oid = name.contains('.') && name.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit());
            let is_known = KEYWORDS.contains(&name) || is_oid && value.starts_with('#');
            is_known && value.trim_matches(' ') == value
        })
    })
}

fn is_scheme_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '-' | '_' | '.')
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.scheme, self.id, self.perms)
    }
}

/// Leaves out the hash of a `digest` entry, from which a password can be guessed.
impl fmt::Debug for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}:{}:{}", self.scheme, self.masked_id("[REDACTED]"), self.perms);
        f.debug_tuple("Acl").field(&text).finish()
    }
}

impl PartialEq for Acl {
    fn eq(&self, other: &Self) -> bool {
        (self.perms, &self.scheme, &self.id) == (other.perms, &other.scheme, &other.id)
    }
}

impl Eq for Acl {}

impl Hash for Acl {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.perms, &self.scheme, &self.id).hash(state);
    }
}

/// Reads one entry. The id is all that lies between the first colon and the last.
impl FromStr for Acl {
    type Err = ParseAclError;

    fn from_str(text: &str) -> Result<Self, ParseAclError> {
        let entry = Self { stored: None, ..Self::parse_stored(text)? };
        entry.validate().map(|()| entry)
    }
}

impl Serialize for Acl {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Acl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
