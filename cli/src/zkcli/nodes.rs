//! zkCli's commands on one node.

use std::time::Duration;

use actix_zookeeper::{
    ErrorKind,
    messages::{Create, Delete, Exists, GetChildren, SetData},
};
use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};

use super::{
    acl,
    exception::{Exception, Result, check_path, keeper_message, kind_in_java, number},
    grammar::Call,
    printing::{hex_table, print, print_list, print_stat, tell},
    session::Session,
    subtree,
};
use crate::{commands::read::read_data, context::Context};

const LONGEST_TTL: i64 = (1 << 40) - 1;
const LS_HELP: &str = "usage: ls [options] path\n -?   help\n -R   recurse\n -s   stat\n -w   watch";
/// Java's decoder needs no padding.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// Whether the call asks for a watch: with `-w`, or with any word after the path.
fn wants_watch(cx: &mut Context, call: &Call, options: &str) -> bool {
    let (name, is_trailing) = (call.syntax.name, call.arguments.len() > 1);
    if is_trailing {
        tell(
            cx,
            &format!(
                "'{name} path [watch]' has been deprecated. Please use '{name} {options} path' instead."
            ),
        );
    }
    is_trailing || call.has("w")
}

/// The version of `-v`, or else the number at `index` of the arguments, where ZooKeeper 3.4 took it. Later releases
/// pass over that number, and so overwrite what the script meant to protect.
fn version(call: &Call, index: usize) -> Result<i32> {
    let trailing = call.argument(index).and_then(|word| word.parse().ok());
    call.value("v").map_or(Ok(trailing.unwrap_or(-1)), number)
}

pub async fn ls(cx: &mut Context, session: &Session, call: &Call<'_>) -> Result {
    if call.has("?") {
        print(cx, LS_HELP)?;
    }
    let is_ls2 = call.syntax.name == "ls2";
    if is_ls2 {
        tell(cx, "'ls2' has been deprecated. Please use 'ls [-s] path' instead.");
    }
    let watch = if is_ls2 { call.arguments.len() > 1 } else { wants_watch(cx, call, "[-w]") };
    let path = call.required(0)?;
    let zk = session.client_for(path)?;
    if call.has("R") {
        return subtree::visit(cx, &zk, path, watch, async |cx, path| print(cx, path)).await;
    }
    let request = GetChildren::new(path).with_stat();
    let (names, stat) =
        if watch { cx.watches.kept(zk.send(request.watch()).await?) } else { zk.send(request).await? };
    print_list(cx, names)?;
    if is_ls2 || call.has("s") { print_stat(cx, &stat) } else { Ok(()) }
}

pub async fn get(cx: &mut Context, session: &Session, call: &Call<'_>) -> Result {
    let (watch, path) = (wants_watch(cx, call, "[-s] [-w]"), call.required(0)?);
    let (data, stat) = read_data(cx, &session.client_for(path)?, path, watch).await?;
    let data = data.as_deref().unwrap_or(b"null");
    match () {
        () if call.has("x") => print(cx, hex_table(data))?,
        () if call.has("b") => print(cx, BASE64.encode(data))?,
        () => print(cx, String::from_utf8_lossy(data))?,
    }
    if call.has("s") { print_stat(cx, &stat) } else { Ok(()) }
}

pub async fn stat(cx: &mut Context, session: &Session, call: &Call<'_>) -> Result {
    let (watch, path) = (wants_watch(cx, call, "[-w]"), call.required(0)?);
    let (zk, request) = (session.client_for(path)?, Exists::new(path));
    let stat =
        if watch { cx.watches.kept(zk.send(request.watch()).await?) } else { zk.send(request).await? };
    print_stat(cx, &stat.ok_or_else(|| Exception::refusal(ErrorKind::NoNode, path))?)
}

pub async fn sync(cx: &mut Context, session: &Session, call: &Call<'_>) -> Result {
    let path = call.required(0)?;
    check_path(path)?;
    let Err(failure) = async { Ok(session.client()?.sync(path).await?) }.await else {
        return print(cx, "Sync is OK");
    };
    match kind_in_java(&failure).and_then(ErrorKind::code) {
        Some(code) => print(cx, format!("Sync has failed. rc={code}")),
        None => Err(failure.into()),
    }
}

pub async fn create(cx: &mut Context, session: &mut Session, call: &Call<'_>) -> Result {
    let (path, ttl) = (call.required(0)?, checked_ttl(call)?);
    let mut create = call.argument(1).map_or_else(|| Create::null(path), |data| Create::new(path, data));
    let acl = call.argument(2).map(|text| acl::parse(cx, text));
    check_path(&format!("{path}{}", if call.has("s") { "1" } else { "" }))?;
    if let Some(acl) = acl {
        create = create.acl(acl::checked(cx, acl, path).map_err(|path| invalid_acl(cx, path))?);
    }
    if let Some(ttl) = ttl {
        create = create.ttl(ttl);
    }
    for (option, _) in &call.options {
        create = match *option {
            "s" => create.sequential(),
            "e" => create.ephemeral(),
            "c" => create.container(),
            _ => create,
        };
    }
    let zk = session.client().map_err(|failure| Exception::at(path, failure))?;
    let created = zk.send(create).await.map_err(|error| {
        if error.kind() == ErrorKind::EphemeralOnLocalSession {
            tell(cx, "Unable to create ephemeral node on a local session");
        }
        if error.kind() == ErrorKind::InvalidAcl { invalid_acl(cx, Some(path)) } else { error.into() }
    })?;
    session.has_ephemerals |= call.has("e");
    tell(cx, &format!("Created {created}"));
    Ok(())
}

/// `create` reports an ACL that is not valid twice.
fn invalid_acl(cx: &mut Context, path: Option<&str>) -> Exception {
    tell(cx, &keeper_message(ErrorKind::InvalidAcl, path.unwrap_or_default()));
    acl::invalid(path)
}

/// The TTL of `create`, once its options are known to go together.
fn checked_ttl(call: &Call) -> Result<Option<Duration>> {
    Err(Exception::new(match call.value("t").map(str::parse::<i64>) {
        _ if call.has("c") && (call.has("e") || call.has("s")) => {
            "-c cannot be combined with -s or -e. Containers cannot be ephemeral or sequential.".into()
        }
        None => return Ok(None),
        Some(Err(_)) => "-t argument must be a long value".into(),
        _ if call.has("e") => "TTLs cannot be used with Ephemeral znodes".into(),
        _ if call.has("c") => "TTLs cannot be used with Container znodes".into(),
        Some(Ok(ttl @ 1..=LONGEST_TTL)) => return Ok(Some(Duration::from_millis(ttl.unsigned_abs()))),
        Some(Ok(_)) => format!("ttl must be positive and cannot be larger than: {LONGEST_TTL}"),
    }))
}

pub async fn set(cx: &mut Context, session: &Session, call: &Call<'_>) -> Result {
    let (path, text) = (call.required(0)?, call.required(1)?);
    let data = if call.has("b") { decoded(text)? } else { text.into() };
    let request = SetData::new(path, data).version(version(call, 2)?);
    let stat = session.client_for(path)?.send(request).await?;
    if call.has("s") { print_stat(cx, &stat) } else { Ok(()) }
}

fn decoded(text: &str) -> Result<Vec<u8>> {
    BASE64.decode(text).map_err(|error| match error {
        base64::DecodeError::InvalidByte(_, byte) => {
            Exception::illegal_argument(format!("Illegal base64 character {byte:x}"))
        }
        error => Exception::illegal_argument(error),
    })
}

pub async fn delete(cx: &mut Context, session: &Session, call: &Call<'_>) -> Result {
    if call.arguments.len() > 1 {
        tell(
            cx,
            "'delete path [version]' has been deprecated. Please use 'delete [-v version] path' instead.",
        );
    }
    let (path, version) = (call.required(0)?, version(call, 1)?);
    Ok(session.client_for(path)?.send(Delete::new(path).version(version)).await?)
}
