//! Access control lists and their `scheme:id:cdrwa` text form.

use std::{fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha1::{Digest, Sha1};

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

/// Why text is not an ACL. The text is not repeated, as people put passwords in it by mistake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseAclError {
    /// An entry lacks one of its three parts.
    #[error("an ACL entry is written scheme:id:permissions, as in world:anyone:cdrwa or auth::cdrwa")]
    Shape,
    /// An entry ends in something other than permission letters.
    #[error("an ACL entry must end in some of the letters cdrwa (create, delete, read, write, admin)")]
    Perms,
}

/// One entry of a node's access control list: who may do what. Children do not inherit it.
///
/// ```
/// use actix_zookeeper::{Acl, Perms};
///
/// let acl = [Acl::sasl("app", Perms::ALL), Acl::world(Perms::READ)];
/// assert_eq!(Acl::parse_list("sasl:app:cdrwa,world:anyone:r")?, acl);
/// # Ok::<(), actix_zookeeper::ParseAclError>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Acl {
    /// What is allowed.
    pub perms: Perms,
    /// How `id` is to be read: `world`, `auth`, `digest`, `ip`, `sasl`, `x509` or a server plug-in's.
    pub scheme: String,
    /// Who is allowed.
    pub id: String,
}

impl Acl {
    /// An entry of any scheme.
    pub fn new(scheme: impl Into<String>, id: impl Into<String>, perms: Perms) -> Self {
        Self { perms, scheme: scheme.into(), id: id.into() }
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

    /// Clients whose TLS certificate has this subject, in RFC 2253 form: `CN=app,O=example`.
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

    /// Whether this is a `digest` entry that no credential can match, as its id is not `user:hash`.
    pub(crate) fn lacks_digest_hash(&self) -> bool {
        // Servers can be set to longer hashes than SHA-1.
        let is_hash = |text| BASE64_STANDARD.decode(text).is_ok_and(|hash| hash.len() >= Sha1::output_size());
        self.scheme == "digest" && !self.id.split_once(':').is_some_and(|(_, hash)| is_hash(hash))
    }
}

fn is_scheme_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '-' | '_' | '.')
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.scheme, self.id, self.perms)
    }
}

/// Leaves out the hash of a `digest` entry: it has no salt, so a password can be guessed from it.
impl fmt::Debug for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = match self.id.split_once(':') {
            Some((user, _)) if self.scheme == "digest" => &format!("{user}:[REDACTED]"),
            _ => &self.id,
        };
        f.debug_tuple("Acl").field(&format!("{}:{id}:{}", self.scheme, self.perms)).finish()
    }
}

/// Reads one entry. The id is all that lies between the first colon and the last.
impl FromStr for Acl {
    type Err = ParseAclError;

    fn from_str(text: &str) -> Result<Self, ParseAclError> {
        let (scheme, rest) = text.trim().split_once(':').ok_or(ParseAclError::Shape)?;
        let (id, perms) = rest.rsplit_once(':').ok_or(ParseAclError::Shape)?;
        if scheme.is_empty() || !scheme.chars().all(is_scheme_character) {
            return Err(ParseAclError::Shape);
        }
        Ok(Self::new(scheme, id, perms.parse()?))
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
