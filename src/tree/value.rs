//! The data of one node: read-modify-write, and JSON.

use serde::{Serialize, de::DeserializeOwned};

use super::catch_up;
use crate::{Client, Error, ErrorKind, Outcome, Stat, messages::SetData, retry::Retry};

/// Replaces a node's data with what `change` makes of it, and starts over if someone else wrote first.
///
/// `change` gets `None` for a missing node, which is then created, and returns `None` to leave all as it is. The
/// result is what was written. A write whose outcome is unknown is not repeated, so no change applies twice.
/// All attempts together have the handle's timeout, with growing pauses between them.
pub async fn update<D: AsRef<[u8]>>(
    zk: &Client,
    path: impl AsRef<str>,
    mut change: impl FnMut(Option<&[u8]>) -> Option<D>,
) -> Result<Option<D>, Error> {
    try_update(zk, path.as_ref(), |data| Ok(change(data).map(|new| (new.as_ref().to_vec(), new)))).await
}

/// [`update`] for a node that holds JSON. Data that does not parse is an error, and stays as it is.
pub async fn update_json<T: Serialize + DeserializeOwned>(
    zk: &Client,
    path: impl AsRef<str>,
    mut change: impl FnMut(Option<T>) -> Option<T>,
) -> Result<Option<T>, Error> {
    let path = path.as_ref();
    try_update(zk, path, |data| {
        let old = data.map(|data| from_json(path, data)).transpose()?;
        change(old).map(|new| Ok((to_json(path, &new)?, new))).transpose()
    })
    .await
}

async fn try_update<T>(
    zk: &Client,
    path: &str,
    mut change: impl FnMut(Option<&[u8]>) -> Result<Option<(Vec<u8>, T)>, Error>,
) -> Result<Option<T>, Error> {
    let mut retry = Retry::new(zk);
    // The version guards a write against old data, but nothing would guard the decision not to write.
    catch_up(&retry.handle()).await?;
    loop {
        let old = match Retry::new(&retry.handle()).run(|zk| zk.get(path)).await {
            Err(error) if error.kind() == ErrorKind::NoNode => None,
            result => Some(result?),
        };
        let Some((data, value)) = change(old.as_ref().map(|(data, _)| &data[..]))? else { return Ok(None) };
        let zk = retry.handle();
        let (written, lost_race): (_, &[_]) = match old.map(|(_, stat)| stat.version) {
            None => (zk.create(path, data).await.map(drop), &[ErrorKind::NodeExists]),
            Some(-1) => {
                let cause =
                    "it has wrapped round to -1, which cannot be a condition; set the node once without one";
                return Err(Error::not_sent(ErrorKind::BadVersion)
                    .because(cause)
                    .during("update", Some(path)));
            }
            Some(version) => (
                zk.send(SetData::new(path, data).version(version)).await.map(drop),
                &[ErrorKind::BadVersion, ErrorKind::NoNode],
            ),
        };
        match written {
            Ok(()) => return Ok(Some(value)),
            Err(error) if lost_race.contains(&error.kind()) => {
                if !retry.pause().await {
                    return Err(error.because("others kept writing first until the deadline"));
                }
            }
            Err(error) if error.outcome() == Outcome::Unknown => return Err(error),
            Err(error) => retry.after(error).await?,
        }
    }
}

/// Reads a node's data as JSON, with its stat.
pub async fn get_json<T: DeserializeOwned>(zk: &Client, path: impl AsRef<str>) -> Result<(T, Stat), Error> {
    let path = path.as_ref();
    let (data, stat) = zk.get(path).await?;
    Ok((from_json(path, &data)?, stat))
}

/// Replaces a node's data with `value` as JSON, whatever its version. Like any call, it is queued at once.
pub fn set_json<T: Serialize + ?Sized, P: AsRef<str>>(
    zk: &Client,
    path: P,
    value: &T,
) -> impl Future<Output = Result<Stat, Error>> + use<T, P> {
    let path = path.as_ref();
    let reply = to_json(path, value).map(|data| zk.set(path, data));
    async move { reply?.await }
}

/// Creates a persistent node that holds `value` as JSON. Like any call, it is queued at once.
pub fn create_json<T: Serialize + ?Sized, P: AsRef<str>>(
    zk: &Client,
    path: P,
    value: &T,
) -> impl Future<Output = Result<String, Error>> + use<T, P> {
    let path = path.as_ref();
    let reply = to_json(path, value).map(|data| zk.create(path, data));
    async move { reply?.await }
}

/// Parses the `data` of the node at `path`. It may start with a byte order mark, as an uploaded file can.
pub fn from_json<T: DeserializeOwned>(path: impl AsRef<str>, data: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(data.strip_prefix("\u{feff}".as_bytes()).unwrap_or(data)).map_err(|error| {
        Error::new(ErrorKind::InvalidData, Outcome::Refused)
            .with_source(error)
            .during("read JSON", Some(path.as_ref()))
    })
}

pub(crate) fn to_json<T: Serialize + ?Sized>(path: &str, value: &T) -> Result<Vec<u8>, Error> {
    serde_json::to_vec(value).map_err(|error| {
        Error::not_sent(ErrorKind::InvalidData).with_source(error).during("write JSON", Some(path))
    })
}
