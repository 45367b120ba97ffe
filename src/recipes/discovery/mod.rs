//! Registers and finds the instances of services, in the nodes and the JSON of Curator and Spring Cloud.

mod instance;
mod json;
mod service;
mod uri_spec;

use std::time::Duration;

pub use self::{
    instance::{ServiceInstance, ServiceType},
    service::{Service, ServiceChanges, ServiceView},
    uri_spec::{UriPart, UriSpec},
};
use super::{
    Cache, Changes, NodeState, PersistentNode, RecipeError, RecipeResult,
    error::{check_name, check_path},
    retry::{across_sessions, children, retry},
    shared_node,
    task::promptly,
};
use crate::{Client, path, tree::catch_up};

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
    pub async fn register(&self, instance: ServiceInstance, timeout: Duration) -> RecipeResult<Registration> {
        let path = self.instance_path(&instance.name, &instance.id)?;
        if instance.service_type != ServiceType::Dynamic {
            return Err(RecipeError::invalid(
                &path,
                "only a dynamic instance can be registered; see `publish`",
            ));
        }
        let node = PersistentNode::builder(&self.zk, &path, encode(&path, &instance)?);
        Ok(Registration { node: node.replace().start(timeout).await?, instance })
    }

    /// Adds or updates a [static](ServiceType::Static) or [permanent](ServiceType::Permanent) instance, which stays
    /// until it is [removed](Self::remove). It fails as [`Occupied`](RecipeError::Occupied) if a dynamic one has its id.
    ///
    /// If a reply is lost, and someone else may have written after it, their change stays and the error's
    /// [outcome](crate::Error::outcome) is `Unknown`.
    pub async fn publish(&self, instance: &ServiceInstance) -> RecipeResult<()> {
        let (zk, path) = (self.zk.clone(), self.instance_path(&instance.name, &instance.id)?);
        if !matches!(instance.service_type, ServiceType::Static | ServiceType::Permanent) {
            return Err(RecipeError::invalid(&path, "only a static or permanent instance can be published"));
        }
        let data = encode(&path, instance)?;
        promptly(&self.zk, &self.path, async move { shared_node::put(&zk, &path, &data).await }).await
    }

    /// Removes an instance, if it is there. One whose [`Registration`] lives comes back.
    pub async fn remove(&self, name: &str, id: &str) -> RecipeResult<()> {
        let (zk, path) = (self.zk.clone(), self.instance_path(name, id)?);
        promptly(&self.zk, &self.path, async move { shared_node::remove(&zk, &path).await }).await
    }

    /// The names of the services, sorted. A name can outlast its last instance.
    pub async fn names(&self) -> RecipeResult<Vec<String>> {
        check_path(&self.path)?;
        let Self { zk, path } = self.clone();
        let list = async move {
            let path = &path;
            across_sessions(&zk, |zk| async move {
                retry(&zk, || catch_up(&zk)).await?;
                Ok(children(&zk, path).await?)
            })
            .await
        };
        let mut names = promptly(&self.zk, &self.path, list).await?;
        names.sort_unstable();
        Ok(names)
    }

    /// Loads the instances of a service, which need not have any yet, and keeps following them. Needs ZooKeeper 3.6.
    pub async fn service(&self, name: &str) -> RecipeResult<Service> {
        check_name(&self.path, "service name", name)?;
        Ok(Service::new(Cache::children(&self.zk, path::join(&self.path, name)).await?))
    }

    fn instance_path(&self, name: &str, id: &str) -> RecipeResult<String> {
        check_name(&self.path, "service name", name)?;
        let directory = path::join(&self.path, name);
        check_name(&directory, "instance id", id)?;
        Ok(path::join(&directory, id))
    }
}

fn encode(path: &str, instance: &ServiceInstance) -> RecipeResult<Vec<u8>> {
    instance.check_uri().map_err(|fault| RecipeError::invalid(path, fault))?;
    serde_json::to_vec(instance).map_err(|error| RecipeError::invalid(path, error))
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
    pub async fn update(&mut self, change: impl FnOnce(&mut ServiceInstance)) -> RecipeResult<()> {
        let (path, old) = (self.node.path(), &self.instance);
        let mut new = old.clone();
        change(&mut new);
        if (&new.name, &new.id, new.service_type) != (&old.name, &old.id, old.service_type) {
            return Err(RecipeError::invalid(path, "an instance's name, id and type cannot change"));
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
    pub async fn close(self) -> RecipeResult<()> {
        self.node.close().await
    }
}
