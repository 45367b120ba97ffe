//! DIGEST-MD5 (RFC 2831), with no security layer.

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use md5::{Digest, Md5};
use secrecy::{ExposeSecret, SecretSlice, zeroize::Zeroizing};

use super::{Exchange, Mechanism, SaslError, Step, blocking};
use crate::{ConfigError, config::Secret, transports::Endpoint};

const PASSWORD_KEY: &str = "sasl.password";
/// Servers accept no other, whatever their host name.
const DIGEST_URI: &str = "zookeeper/zk-sasl-md5";
const NONCE_COUNT: &str = "00000001";
const MAX_CHALLENGE_SIZE: usize = 2048;

pub(crate) struct DigestMd5 {
    username: String,
    password: Secret,
}

impl DigestMd5 {
    pub(crate) fn new(username: &str, password: &Secret) -> Result<Self, ConfigError> {
        if username.is_empty() {
            return Err(ConfigError::new("sasl.username", "must not be empty"));
        }
        password.read_non_empty(PASSWORD_KEY)?;
        Ok(Self { username: username.into(), password: password.clone() })
    }
}

#[async_trait]
impl Mechanism for DigestMd5 {
    async fn start(&self, _: &Endpoint) -> Result<(Box<dyn Exchange>, Vec<u8>), SaslError> {
        let source = self.password.clone();
        let read = move || {
            source.read_non_empty(PASSWORD_KEY).map_err(|error| SaslError::Unavailable(error.to_string()))
        };
        let password = match self.password {
            Secret::Text(_) => read()?,
            Secret::File(_) => blocking(read).await?,
        };
        let mut random = [0; 24];
        getrandom::fill(&mut random)
            .map_err(|cause| SaslError::Unavailable(format!("no random numbers: {cause}")))?;
        let login = Login {
            username: self.username.clone(),
            password,
            uri: DIGEST_URI,
            client_nonce: BASE64_STANDARD.encode(random),
            expected_proof: None,
        };
        Ok((Box::new(login), Vec::new()))
    }
}

struct Login {
    username: String,
    password: SecretSlice<u8>,
    uri: &'static str,
    client_nonce: String,
    /// Set once the challenge is answered.
    expected_proof: Option<String>,
}

#[async_trait]
impl Exchange for Login {
    async fn step(&mut self, challenge: Option<&[u8]>) -> Result<Step, SaslError> {
        let challenge = challenge.ok_or_else(|| SaslError::unfinished("DIGEST-MD5"))?;
        if challenge.len() > MAX_CHALLENGE_SIZE {
            let cause = format!("the server's token is longer than DIGEST-MD5's {MAX_CHALLENGE_SIZE} bytes");
            return Err(SaslError::Refused(cause));
        }
        let directives = Directives::parse(challenge).ok_or_else(not_digest_md5)?;
        match &self.expected_proof {
            None => self.answer(&directives).map(Step::Send),
            // The proof is good for this nonce alone, so the time that comparing takes gives nothing away.
            Some(proof) if directives.get("rspauth") == Some(proof) => Ok(Step::Done),
            Some(_) => {
                Err(SaslError::Refused("the server failed to prove that it knows the password".into()))
            }
        }
    }
}

fn not_digest_md5() -> SaslError {
    SaslError::Refused(
        "the server's token is not DIGEST-MD5 as ZooKeeper speaks it; check `sasl.mechanism`".into(),
    )
}

impl Login {
    fn answer(&mut self, challenge: &Directives) -> Result<Vec<u8>, SaslError> {
        let Self { username, password, uri, client_nonce, .. } = &*self;
        let nonce = challenge.get("nonce").ok_or_else(not_digest_md5)?;
        let realm = challenge.get("realm").unwrap_or_default();
        let offers_auth =
            challenge.get("qop").is_none_or(|offers| offers.split(',').any(|qop| qop.trim() == "auth"));
        if !offers_auth
            || challenge.get("algorithm") != Some("md5-sess")
            || challenge.get("charset") != Some("utf-8")
        {
            return Err(not_digest_md5());
        }

        let secret = Md5::new()
            .chain_update(narrow(username.as_bytes()))
            .chain_update(":")
            .chain_update(narrow(realm.as_bytes()))
            .chain_update(":")
            .chain_update(narrow(password.expose_secret()))
            .finalize();
        let session_key =
            hex(Md5::new().chain_update(secret).chain_update(format!(":{nonce}:{client_nonce}")).finalize());
        let sign = |method: &str| {
            let target = hex(Md5::digest(format!("{method}:{uri}")));
            hex(Md5::digest(format!("{session_key}:{nonce}:{NONCE_COUNT}:{client_nonce}:auth:{target}")))
        };
        let token = format!(
            "charset=utf-8,username={},realm={},nonce={},nc={NONCE_COUNT},cnonce={},digest-uri={},response={},qop=auth",
            quote(username),
            quote(realm),
            quote(nonce),
            quote(client_nonce),
            quote(uri),
            sign("AUTHENTICATE"),
        );
        self.expected_proof = Some(sign(""));
        Ok(token.into_bytes())
    }
}

/// The RFC hashes text as ISO 8859-1 if all of it fits, and as UTF-8 otherwise.
fn narrow(text: &[u8]) -> Zeroizing<Vec<u8>> {
    let latin1 =
        str::from_utf8(text).ok().and_then(|text| text.chars().map(|c| u8::try_from(c).ok()).collect());
    Zeroizing::new(latin1.unwrap_or_else(|| text.to_vec()))
}

fn hex(hash: impl Into<[u8; 16]>) -> String {
    format!("{:032x}", u128::from_be_bytes(hash.into()))
}

fn quote(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}

/// The `name=value` and `name="value"` pairs of a token.
struct Directives(Vec<(String, String)>);

impl Directives {
    fn parse(token: &[u8]) -> Option<Self> {
        let mut rest = str::from_utf8(token).ok()?;
        let mut pairs = Vec::new();
        while let Some((name, after)) = rest.split_once('=') {
            let value;
            (value, rest) = match after.trim_start().strip_prefix('"') {
                Some(quoted) => unquote(quoted)?,
                None => {
                    let (bare, rest) = after.split_once(',').unwrap_or((after, ""));
                    (bare.trim().to_owned(), rest)
                }
            };
            pairs.push((name.trim_matches(|c: char| c == ',' || c.is_whitespace()).to_lowercase(), value));
        }
        Some(Self(pairs))
    }

    fn get(&self, wanted: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
    }
}

/// The value up to the closing quote, and what follows that.
fn unquote(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut characters = text.chars();
    loop {
        match characters.next()? {
            '"' => return Some((value, characters.as_str())),
            '\\' => value.push(characters.next()?),
            other => value.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // The example in section 4 of the RFC.
    const CHALLENGE: &[u8] =
        br#"realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="auth",algorithm=md5-sess,charset=utf-8"#;

    fn login() -> Login {
        Login {
            username: "chris".into(),
            password: b"secret".to_vec().into(),
            uri: "imap/elwood.innosoft.com",
            client_nonce: "OA6MHXh6VqTrRk".into(),
            expected_proof: None,
        }
    }

    #[tokio::test]
    async fn answers_as_the_rfc_does() {
        let mut login = login();
        let Ok(Step::Send(token)) = login.step(Some(CHALLENGE)).await else { panic!("no answer") };
        assert_eq!(
            Directives::parse(&token).unwrap().get("response"),
            Some("d388dad90d4bbd760a152321f2143af7")
        );
        assert_eq!(login.step(Some(b"rspauth=ea40f60335c427b5527b84dbabcdfffd")).await, Ok(Step::Done));
    }

    #[tokio::test]
    async fn refuses_a_server_without_the_right_proof() {
        for proof in
            [None, Some(&b""[..]), Some(b"rspauth="), Some(b"rspauth=ea40f60335c427b5527b84dbabcdfffe")]
        {
            let mut login = login();
            login.step(Some(CHALLENGE)).await.unwrap();
            assert!(matches!(login.step(proof).await, Err(SaslError::Refused(_))), "{proof:?}");
        }
    }

    #[tokio::test]
    async fn refuses_what_is_no_challenge() {
        let only_encrypted = br#"nonce="n",qop="auth-conf",algorithm=md5-sess,charset=utf-8"#;
        for token in
            [&b""[..], b"\x60\x82\xff", b"nonce=\"open", b"rspauth=00", only_encrypted, &[b'='; 2048]]
        {
            assert_eq!(login().step(Some(token)).await, Err(not_digest_md5()), "{token:?}");
        }
    }
}
