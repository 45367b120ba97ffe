//! A client that lasts for the whole run, with a cache, live settings and a part in service discovery.

use std::{sync::Arc, time::Duration};

use actix_zookeeper::{
    Client, Config, ErrorKind, SessionEvent, SessionState,
    messages::SaveSession,
    recipes::{Cache, CacheState, Discovery, Health, LiveMap, Registration, Service, ServiceInstance},
};
use fastrand::Rng;
use futures_util::StreamExt;
use parking_lot::Mutex;

use super::{
    load::{next_step, tally},
    record,
};
use crate::{
    history::Record,
    protocol::{SERVICE, SERVICES, SETTINGS, TREE, View},
};

pub struct Member {
    pub name: String,
    pub zk: Client,
    cache: Cache,
    service: Service,
    settings: LiveMap<u32>,
    registered: Mutex<Option<u16>>,
}

impl Member {
    pub async fn join(name: String, config: Config) -> Arc<Self> {
        let zk = Client::connect(config).await.unwrap();
        let discovery = Discovery::new(&zk, SERVICES);
        let cache = patiently(|| Cache::tree(&zk, TREE)).await;
        let service = patiently(|| discovery.service(SERVICE)).await;
        let settings = LiveMap::new(&zk, SETTINGS);
        Arc::new(Self { name, zk, cache, service, settings, registered: Mutex::new(None) })
    }

    /// Never calls `sync`: a cache must catch up by itself.
    pub async fn view(&self) -> View {
        let counters = self.zk.counters().await.unwrap();
        let health = Health::new(&self.zk).with("cache", &self.cache).with("service", &self.service);
        let nodes = self.cache.nodes().into_iter();
        View {
            name: self.name.clone(),
            session: self.zk.status().session_id,
            status: format!("{:?}", self.zk.status()),
            is_current: health.report().is_ready() && self.settings.state() == CacheState::Current,
            tree: nodes.map(|node| (node.path, (node.data.to_vec(), node.mzxid))).collect(),
            instances: self.service.instances().iter().map(|found| (found.id.clone(), found.port)).collect(),
            settings: self.settings.get().iter().map(|(name, value)| (name.clone(), **value)).collect(),
            registered: *self.registered.lock(),
            watches: counters.watches,
            open_calls: counters.calls_waiting + counters.calls_in_flight,
        }
    }

    /// Registers, changes and withdraws its instance.
    pub async fn advertise(self: Arc<Self>, mut rng: Rng) {
        let discovery = Discovery::new(&self.zk, SERVICES);
        let mut registration: Option<Registration> = None;
        loop {
            let _step = next_step(&mut rng, 10_000).await;
            let port = rng.u16(1..);
            match (registration.take(), rng.u8(..6)) {
                (None, _) => {
                    let mut instance = ServiceInstance::new(SERVICE, "localhost", port);
                    instance.id = self.name.clone();
                    let timeout = Duration::from_millis(rng.u64(..3000));
                    registration = tally("registrations", discovery.register(instance, timeout).await);
                }
                (Some(old), 0) => drop(old),
                (Some(old), 1) => drop(tally("withdrawals", old.close().await)),
                // An update that times out is still written later.
                (Some(mut kept), _) => {
                    tally("instance updates", kept.update(|instance| instance.port = Some(port)).await);
                    registration = Some(kept);
                }
            }
            *self.registered.lock() = registration.is_some().then_some(port);
        }
    }

    pub async fn change_settings(self: Arc<Self>, mut rng: Rng) {
        loop {
            let _step = next_step(&mut rng, 6000).await;
            let name = rng.choice(["a", "b", "c"]).unwrap();
            let changed = match rng.u8(..4) {
                0 => self.settings.remove(name).await,
                _ => self.settings.set(name, &rng.u32(..)).await,
            };
            tally("changes of settings", changed);
        }
    }

    pub async fn follow_session(self: Arc<Self>) {
        let mut events = self.zk.events().await.unwrap();
        while let Some(event) = events.next().await {
            match event {
                SessionEvent::State(status) if status.is_final => {
                    record(Record::Alarm(format!("{} has stopped: {status:?}", self.name)))
                }
                SessionEvent::State(status) if status.state == SessionState::Connected => {
                    if let Ok(session) = self.zk.send(SaveSession).await {
                        record(Record::Connected { client: self.name.clone(), session });
                    }
                }
                SessionEvent::DataReset => {
                    record(Record::Alarm(format!("{} reports a data reset", self.name)))
                }
                _ => {}
            }
        }
    }
}

/// The short request timeout may pass on a loaded machine before any fault.
async fn patiently<T, F: Future<Output = actix_zookeeper::Result<T>>>(attempt: impl Fn() -> F) -> T {
    loop {
        match attempt().await {
            Err(error) if error.kind() == ErrorKind::TimedOut => {}
            result => return result.unwrap(),
        }
    }
}
