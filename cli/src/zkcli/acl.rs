//! zkCli's commands on ACLs and identities.

use actix_zookeeper::{
    Acl, ErrorKind, Outcome, ParseAclError, Perms,
    messages::{GetAcl, SetAcl, WhoAmI},
};

use super::{
    exception::{Exception, Result, check_path, keeper_message, number},
    grammar::Call,
    printing::{print, print_stat, tell},
    session::Session,
    subtree,
};
use crate::context::Context;

type Parsed = std::result::Result<Vec<Acl>, ParseAclError>;

/// zkCli warns of an entry or a permission that it cannot read, and goes on without it.
pub fn parse(cx: &mut Context, text: &str) -> Parsed {
    let mut entries = Vec::new();
    for entry in text.trim_end_matches(',').split(',') {
        let Some((who, letters)) = entry.rsplit_once(':').filter(|(who, _)| who.contains(':')) else {
            tell(cx, &format!("{entry} does not have the form scheme:id:perm"));
            continue;
        };
        // `digest:USER:PASSWORD` is always refused, and the warnings would spell the password.
        let is_password = who.strip_prefix("digest:").is_some_and(|id| !id.contains(':'));
        let mut perms = Perms::empty();
        for letter in letters.chars() {
            match letter.to_string().parse() {
                Ok(perm) => perms |= perm,
                Err(_) if is_password => {}
                Err(_) => tell(cx, &format!("Unknown perm type: {letter}")),
            }
        }
        entries.push(Acl::parse_stored(&format!("{who}:{perms}")));
    }
    entries.into_iter().collect()
}

/// The ACL for `path`, or else the path that zkCli's refusal names.
///
/// An id that matches nobody is sent, as zkCli sends it, only if another entry lets someone repair the ACL.
pub fn checked<'a>(
    cx: &mut Context,
    parsed: Parsed,
    path: &'a str,
) -> std::result::Result<Vec<Acl>, Option<&'a str>> {
    let acl = parsed.map_err(|_| Some(path))?;
    let has_admin = acl.iter().any(|entry| entry.perms.contains(Perms::ADMIN) && entry.validate().is_ok());
    // The server itself refuses a wrong `world` id.
    match acl.iter().filter(|entry| entry.scheme != "world").find_map(|entry| entry.validate().err()) {
        _ if acl.is_empty() => Err(None),
        Some(fault) if !has_admin => {
            tell(cx, &format!("zkctl: {fault}"));
            Err(Some(path))
        }
        _ => Ok(acl),
    }
}

pub fn invalid(path: Option<&str>) -> Exception {
    Exception::refusal(ErrorKind::InvalidAcl, path.unwrap_or("null"))
}

pub async fn get(cx: &mut Context, session: &Session, call: &Call<'_>) -> Result {
    let path = call.required(0)?;
    let (acl, stat) = session.client_for(path)?.send(GetAcl::new(path)).await?;
    for Acl { scheme, id, perms, .. } in acl {
        cx.out.lines([format!("'{},'{}", csv(&scheme), csv(&id)), format!(": {}", perms & Perms::ALL)])?;
    }
    if call.has("s") { print_stat(cx, &stat) } else { Ok(()) }
}

/// A string as jute prints it in a record.
fn csv(text: &str) -> String {
    let escape = |character| match character {
        '\0' | '\n' | '\r' | ',' | '}' | '%' => format!("%{:02X}", u32::from(character)),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}

pub async fn set(cx: &mut Context, session: &Session, call: &Call<'_>) -> Result {
    let (path, parsed) = (call.required(0)?, parse(cx, call.required(1)?));
    let version = call.value("v").map_or(Ok(-1), number)?;
    check_path(path)?;
    let acl = checked(cx, parsed, path).map_err(invalid)?;
    let zk = session.client_for(path)?;
    let change = |path: &str| zk.send(SetAcl::new(path, acl.clone()).version(version));
    if !call.has("R") {
        let stat = change(path).await?;
        return if call.has("s") { print_stat(cx, &stat) } else { Ok(()) };
    }
    let change_or_say_why = async |cx: &mut Context, path: &str| match change(path).await {
        Ok(_) => Ok(()),
        Err(error) if error.outcome() == Outcome::Refused => print(cx, keeper_message(error.kind(), path)),
        // Without a server, each further node would wait for the timeout.
        Err(error) => Err(error.into()),
    };
    subtree::visit(cx, &zk, path, false, change_or_say_why).await
}

pub async fn who_am_i(cx: &mut Context, session: &Session) -> Result {
    let identities = session.client()?.send(WhoAmI).await?;
    print(cx, "Auth scheme: User")?;
    Ok(cx.out.lines(identities.iter().map(|identity| format!("{}: {}", identity.scheme, identity.user)))?)
}
