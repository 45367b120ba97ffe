//! Registers and finds the instances of services, in the nodes and the JSON of Curator and Spring Cloud.

mod instance;
mod json;
mod pool;
mod service;
mod uri_spec;

use std::time::Duration;

use bytes::Bytes;

pub use self::{
    instance::{ServiceInstance, ServiceType},
    service::{Service, ServiceChanges, ServiceView},
    uri_spec::{UriPart, UriSpec},
};
use super::{
    Cache, Changes, NodeState, PersistentNode, Probe,
    error::{check_name, check_path, invalid},
    retry::{across_sessions, children, retry},
    shared_node,
    task::with_handle_timeout,
};
use crate::{Client, ErrorKind, Result, path, tree::catch_up};

/// A directory of services, which holds each instance as JSON at `<path>/<name>/<id>`.
///
/// A name may have several segments, like `shop/eu/orders`. Calls that take no timeout have the handle's.
#[derive(Clone, Debug)]
pub struct Discovery {
    zk: Client,
    path: String,
}

impl Discovery {
    /// The directory at `path`, which need not exist. Spring Cloud's is `/services`.
    pub fn new(zk: &Client, path: impl Into<String>) -> Self {
        Self { zk: zk.ordered(), path: path.into() }
    }

    /// Registers a [dynamic](ServiceType::Dynamic) instance for as long as the result is kept, also in new sessions.
    ///
    /// As in Curator, it replaces an instance of the same name and id, such as that of this program's last run.
    /// If that one's [`Registration`] still lives, it turns [`Occupied`](NodeState::Occupied) until ours is gone.
    pub async fn register(&self, instance: ServiceInstance, timeout: Duration) -> Result<Registration> {
        let path = self.instance_path("register", &instance.name, &instance.id)?;
        if instance.service_type != ServiceType::Dynamic {
            return Err(invalid(
                "register",
                &path,
                "only a dynamic instance can be registered; see `publish`",
            ));
        }
        let node = PersistentNode::builder(&self.zk, &path, encode("register", &path, &instance)?);
        Ok(Registration { node: node.replace().start_as("register", timeout).await?, instance })
    }

    /// Adds or updates a [static](ServiceType::Static) or [permanent](ServiceType::Permanent) instance, which stays
    /// until it is [removed](Self::remove). It fails as [`Occupied`](crate::ErrorKind::Occupied) if a dynamic one has
    /// its id.
    ///
    /// If a reply is lost, and someone else may have written after it, their change stays and the error's
    /// [outcome](crate::Error::outcome) is `Unknown`.
    pub async fn publish(&self, instance: &ServiceInstance) -> Result<()> {
        let (zk, path) = (self.zk.clone(), self.instance_path("publish", &instance.name, &instance.id)?);
        if !matches!(instance.service_type, ServiceType::Static | ServiceType::Permanent) {
            return Err(invalid("publish", &path, "only a static or permanent instance can be published"));
        }
        let data = encode("publish", &path, instance)?;
        with_handle_timeout(&self.zk, "publish", &path.clone(), async move {
            shared_node::put(&zk, &path, data).await
        })
        .await
    }

    /// Removes an instance, if it is there. One whose [`Registration`] lives comes back.
    pub async fn remove(&self, name: impl AsRef<str>, id: impl AsRef<str>) -> Result<()> {
        let (zk, path) =
            (self.zk.clone(), self.instance_path("remove instance", name.as_ref(), id.as_ref())?);
        with_handle_timeout(&self.zk, "remove instance", &path.clone(), async move {
            shared_node::remove(&zk, &path).await
        })
        .await
    }

    /// The names of the services, sorted. A name can outlast its last instance.
    ///
    /// As in Curator, a name with several segments is listed by its first.
    pub async fn names(&self) -> Result<Vec<String>> {
        check_path("list services", &self.path)?;
        let Self { zk, path } = self.clone();
        let list = async move {
            let path = &path;
            across_sessions(&zk, |zk| async move {
                retry(&zk, || catch_up(&zk)).await?;
                children(&zk, path).await
            })
            .await
        };
        let mut names = with_handle_timeout(&self.zk, "list services", &self.path, list).await?;
        names.sort_unstable();
        Ok(names)
    }

    /// Loads the instances of a service, which need not have any yet, and keeps following them. Needs ZooKeeper 3.6.
    pub async fn service(&self, name: impl AsRef<str>) -> Result<Service> {
        let directory = self.service_path("find service", name.as_ref())?;
        Ok(Service::new(Cache::children(&self.zk, directory).await?))
    }

    /// Like Curator, it ignores a slash at either end of the name.
    fn service_path(&self, operation: &'static str, name: &str) -> Result<String> {
        let segments = name.trim_matches('/');
        if segments.is_empty() {
            return Err(invalid(operation, &self.path, format_args!("the service name {name:?} is empty")));
        }
        let directory = path::join(&self.path, segments);
        check_path(operation, &self.path)?;
        check_path(operation, &directory)?;
        Ok(directory)
    }

    fn instance_path(&self, operation: &'static str, name: &str, id: &str) -> Result<String> {
        let directory = self.service_path(operation, name)?;
        check_name(operation, &directory, "instance id", id)?;
        Ok(path::join(&directory, id))
    }
}

fn encode(operation: &'static str, path: &str, instance: &ServiceInstance) -> Result<Bytes> {
    instance.check_uri().map_err(|fault| invalid(operation, path, fault))?;
    serde_json::to_vec(instance).map(Bytes::from).map_err(|error| invalid(operation, path, error))
}

/// Keeps an instance registered. Dropping it removes the instance in the background.
#[derive(Debug)]
#[must_use = "dropping it removes the instance"]
pub struct Registration {
    node: PersistentNode,
    instance: ServiceInstance,
}

impl Registration {
    /// The instance as it is registered, or will be as soon as that is possible.
    pub fn instance(&self) -> &ServiceInstance {
        &self.instance
    }

    /// Changes the instance, all but its name, id and type; see [`PersistentNode::set_data`].
    pub async fn update(&mut self, change: impl FnOnce(&mut ServiceInstance)) -> Result<()> {
        let (path, old) = (self.node.path(), &self.instance);
        let mut new = old.clone();
        change(&mut new);
        if (&new.name, &new.id, new.service_type) != (&old.name, &old.id, old.service_type) {
            return Err(invalid("update instance", path, "an instance's name, id and type cannot change"));
        }
        let data = encode("update instance", path, &new)?;
        // The node keeps the data unless it is refused, even if this future is dropped.
        let old = std::mem::replace(&mut self.instance, new);
        self.node.set_data(data).await.inspect_err(|error| {
            if !matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::Occupied { .. }) {
                self.instance = old;
            }
        })
    }

    /// The state of the instance's node. It is registered only while that is [`Present`](NodeState::Present).
    pub fn state(&self) -> NodeState {
        self.node.state()
    }

    /// That state, now and whenever it changes.
    pub fn changes(&self) -> Changes<NodeState> {
        self.node.changes()
    }

    /// Removes the instance, and waits until it is gone; see [`PersistentNode::close`].
    pub async fn close(self) -> Result<()> {
        self.node.close().await
    }
}

impl From<&Registration> for Probe {
    fn from(registration: &Registration) -> Self {
        Self::from(&registration.node)
    }
}
