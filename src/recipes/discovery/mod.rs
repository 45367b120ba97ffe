//! Registers and finds the instances of services, in the nodes and the JSON of Curator and Spring Cloud.

mod instance;
mod json;
mod pool;
mod service;
mod uri_spec;

use std::time::Duration;

pub use self::{
    instance::{ServiceInstance, ServiceType},
    service::{Service, ServiceChanges, ServiceView},
    uri_spec::{UriPart, UriSpec},
};
use super::{
    Cache, Changes, NodeState, PersistentNode,
    error::{check_name, check_path, invalid},
    retry::{across_sessions, children, retry},
    shared_node,
    task::with_handle_timeout,
};
use crate::{Client, Result, path, tree::catch_up};

/// A directory of services, which holds each instance as JSON at `<path>/<name>/<id>`.
///
/// Calls that take no timeout wait for at most `request_timeout`.
#[derive(Clone, Debug)]
pub struct Discovery {
    zk: Client,
    path: String,
}

impl Discovery {
    /// The directory at `path`, which need not exist. Spring Cloud's is `/services`.
    pub fn new(zk: &Client, path: impl Into<String>) -> Self {
        Self { zk: zk.clone(), path: path.into() }
    }

    /// Registers a [dynamic](ServiceType::Dynamic) instance for as long as the result is kept, also in new sessions.
    ///
    /// As in Curator, it replaces an instance of the same name and id, such as that of this program's last run.
    pub async fn register(&self, instance: ServiceInstance, timeout: Duration) -> Result<Registration> {
        let path = self.instance_path("register", &instance.name, &instance.id)?;
        if instance.service_type != ServiceType::Dynamic {
            return Err(invalid(
                "register",
                &path,
                "only a dynamic instance can be registered; see `publish`",
            ));
        }
        let node = PersistentNode::builder(&self.zk, &path, encode(&path, &instance)?);
        Ok(Registration { node: node.replace().start(timeout).await?, instance })
    }

    /// Adds or updates a [static](ServiceType::Static) or [permanent](ServiceType::Permanent) instance, which stays
    /// until it is [removed](Self::remove). It fails as [`Occupied`](crate::ErrorKind::Occupied) if a dynamic one has its id.
    ///
    /// If a reply is lost, and someone else may have written after it, their change stays and the error's
    /// [outcome](crate::Error::outcome) is `Unknown`.
    pub async fn publish(&self, instance: &ServiceInstance) -> Result<()> {
        let (zk, path) = (self.zk.clone(), self.instance_path("publish", &instance.name, &instance.id)?);
        if !matches!(instance.service_type, ServiceType::Static | ServiceType::Permanent) {
            return Err(invalid("publish", &path, "only a static or permanent instance can be published"));
        }
        let data = encode(&path, instance)?;
        with_handle_timeout(&self.zk, "publish", &self.path, async move {
            shared_node::put(&zk, &path, &data).await
        })
        .await
    }

    /// Removes an instance, if it is there. One whose [`Registration`] lives comes back.
    pub async fn remove(&self, name: &str, id: &str) -> Result<()> {
        let (zk, path) = (self.zk.clone(), self.instance_path("remove instance", name, id)?);
        with_handle_timeout(&self.zk, "remove instance", &self.path, async move {
            shared_node::remove(&zk, &path).await
        })
        .await
    }

    /// The names of the services, sorted. A name can outlast its last instance.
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
    pub async fn service(&self, name: &str) -> Result<Service> {
        check_name("find service", &self.path, "service name", name)?;
        Ok(Service::new(Cache::children(&self.zk, path::join(&self.path, name)).await?))
    }

    fn instance_path(&self, operation: &'static str, name: &str, id: &str) -> Result<String> {
        check_name(operation, &self.path, "service name", name)?;
        let directory = path::join(&self.path, name);
        check_name(operation, &directory, "instance id", id)?;
        Ok(path::join(&directory, id))
    }
}

fn encode(path: &str, instance: &ServiceInstance) -> Result<Vec<u8>> {
    instance.check_uri().map_err(|fault| invalid("encode instance", path, fault))?;
    serde_json::to_vec(instance).map_err(|error| invalid("encode instance", path, error))
}

/// Keeps an instance registered. Dropping it removes the instance in the background.
#[derive(Debug)]
#[must_use = "dropping it removes the instance"]
pub struct Registration {
    node: PersistentNode,
    instance: ServiceInstance,
}

impl Registration {
    /// The instance as it was registered, or last updated with success.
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
        self.node.set_data(encode(path, &new)?).await?;
        self.instance = new;
        Ok(())
    }

    /// Where the instance's node stands now.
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
