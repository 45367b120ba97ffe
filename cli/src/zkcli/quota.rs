//! zkCli's commands on quotas.

use super::{
    exception::{Exception, Result},
    grammar::{Call, parser_exception},
    printing::{print, tell},
    session::Session,
};
use crate::{
    commands::quota::{KEYS, LIMITS, NONE, Quota, ROOT, USAGE},
    context::Context,
};

/// In the order of [`KEYS`].
const OPTIONS: [&str; 4] = ["n", "b", "N", "B"];

/// The one limit that the call names, with its value.
fn chosen<'a>(call: &Call<'a>) -> Result<Option<(&'static str, &'a str)>> {
    let Some(&(first, value)) = call.options.first() else { return Ok(None) };
    let Some((second, _)) = call.options.iter().find(|(name, _)| *name != first) else {
        return Ok(Some((first, value)));
    };
    let message = format!(
        "The option '{second}' was specified but an option from this group has already been selected: '{first}'"
    );
    Err(parser_exception("AlreadySelected", message))
}

fn limit_node(path: &str) -> String {
    format!("{ROOT}{path}/{LIMITS}")
}

/// The limit for `option`, or why `value` is none.
fn limit(option: &str, value: &str) -> std::result::Result<i64, &'static str> {
    let is_count = option.eq_ignore_ascii_case("n");
    match if is_count { value.parse::<i32>().map(i64::from) } else { value.parse() } {
        Err(_) => Err("NumberFormatException happens when parsing the option value"),
        Ok(..=0) if is_count => Err("the num quota must be greater than zero"),
        Ok(..0) => Err("the bytes quota must be greater than or equal to zero"),
        Ok(limit) => Ok(limit),
    }
}

pub async fn set(cx: &mut Context, session: &Session, call: &Call<'_>) -> Result {
    const MISSING: &str = "Missing required option: \
                           [-n num soft quota, -b bytes soft quota, -N num hard quota, -B bytes hard quota]";
    let (option, value) = chosen(call)?.ok_or_else(|| parser_exception("MissingOption", MISSING.into()))?;
    let path = call.required(0)?;
    // zkCli does not count these two as failures.
    if path.starts_with(ROOT) {
        tell(cx, &format!("cannot set a quota under the path: {ROOT}"));
        return Ok(());
    }
    let Ok(limit) = limit(option, value).inspect_err(|why| tell(cx, why)) else { return Ok(()) };
    let zk = session.client_for(path)?;
    let at_path = |failure| Exception::at(path, failure);
    let quota = Quota::for_setting(&zk, path.to_owned()).await.map_err(at_path)?;
    if zk.exists(path).await?.is_none() {
        return Err(Exception::new(format!("{path} does not exist.")));
    }
    let mut changes = OPTIONS.map(|name| (name == option).then_some(limit));
    if quota.read(LIMITS).await.map_err(at_path)?.is_none() {
        if let Some(other) = quota.nested_with().await.map_err(at_path)? {
            let relative = if other.len() < path.len() { "parent" } else { "child" };
            return Err(Exception::new(format!("{path} has a {relative} {other} which has a quota")));
        }
        // A new quota of zkCli's names all four limits, and `listquota` shows that.
        changes = changes.map(|limit| limit.or(Some(NONE)));
    }
    quota.set(changes).await.map_err(at_path)?;
    let (limits, used) = quota.figures().await.map_err(at_path)?;
    for (key, hard_key) in [(KEYS[0], KEYS[2]), (KEYS[1], KEYS[3])] {
        let used = used.get(key);
        if [key, hard_key].iter().any(|key| (0..used).contains(&limits.get(key))) {
            print(
                cx,
                format!("[Warning]: the {key} quota you create is less than the existing {key}:{used}"),
            )?;
        }
    }
    Ok(())
}

pub async fn list(cx: &mut Context, session: &Session, call: &Call<'_>) -> Result {
    let path = call.required(0)?;
    let node = limit_node(path);
    tell(cx, &format!("absolute path is {node}"));
    let quota = Quota::new(&session.client_for(&node)?, path.to_owned());
    let read = async |name| quota.read(name).await.map_err(|failure| Exception::at(&node, failure));
    match (read(LIMITS).await?, read(USAGE).await?) {
        (Some((limits, _)), Some((used, _))) => {
            print(cx, format!("Output quota for {path} {limits}\nOutput stat for {path} {used}"))?;
        }
        _ => tell(cx, &format!("quota for {path} does not exist.")),
    }
    Ok(())
}

pub async fn delete(cx: &mut Context, session: &Session, call: &Call<'_>) -> Result {
    let (option, path) = (chosen(call)?.map(|(option, _)| option), call.required(0)?);
    let node = limit_node(path);
    let quota = Quota::new(&session.client_for(&node)?, path.to_owned());
    let at_node = |failure| Exception::at(&node, failure);
    match quota.read(LIMITS).await.map_err(at_node)? {
        Some(limits) => quota.remove(limits, OPTIONS.map(|name| Some(name) == option)).await.map_err(at_node),
        None => print(cx, format!("Quota does not exist for {path}")),
    }
}
