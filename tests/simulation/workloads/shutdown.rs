//! Services that start, become ready, work under a lock and shut down, each with a client of its own.

use std::future::pending;

use actix_zookeeper::recipes::{Discovery, Guard, Health, Mutex, Registration, ServiceInstance, Shutdown};
use async_trait::async_trait;
use tokio::{sync::oneshot, time::Instant};

use super::Workload;
use crate::{
    holders::{Access, Holders},
    process::Process,
    world::{World, expect_equal, one_in},
};

pub struct Shutdowns(Holders);

#[async_trait(?Send)]
impl Workload for Shutdowns {
    fn new(_: &World) -> Self {
        Self(Holders::new(1))
    }

    async fn run(&self, process: &Process) {
        process.rounds(async || self.round(&process.with_new_client()).await.is_some()).await;
    }
}

impl Shutdowns {
    async fn round(&self, process: &Process) -> Option<()> {
        let (world, zk) = (&process.world, &process.zk);
        let mut instance = ServiceInstance::new("jobs", "host", 0);
        (instance.id, instance.registration_time) = (fastrand::u64(..).to_string(), 0);
        let registration = Discovery::new(zk, "/shutdown").register(instance, world.timeout * 5).await;
        let registration = process.tolerate(registration)?;
        let lock = process.tolerate(Mutex::new(zk, "/shutdown/lock").lock(process.patience()).await)?;

        let health = Health::new(zk).with("registration", &registration);
        if world.is_calm() {
            world.until(|| expect_equal("the health", health.report().to_string(), "ready".into())).await;
        }
        assert!(world.has_faults || health.clone().with("lock", &lock).report().is_ready());
        self.shut_down(process, registration, lock, &health).await;
        Some(())
    }

    async fn shut_down(&self, process: &Process, registration: Registration, lock: Guard, health: &Health) {
        let (world, hold) = (&process.world, lock.hold());
        let instance = format!("/shutdown/jobs/{}", registration.instance().id);
        let exists = |path: &str| world.model(|model| model.tree().node(path).is_some());
        let limit = if world.has_faults { world.time_up_to(3.0) } else { world.timeout * 3 };
        let session = world.model(|model| model.tree().node(hold.path()).and_then(|node| node.owner()));
        let is_stuck = !world.is_calm() && one_in(5);

        let ((stop, told_to_stop), (stopped, has_stopped)) = (oneshot::channel(), oneshot::channel::<()>());
        let shutdown = Shutdown::new(&process.zk).with(lock).with(registration).with_work(async move || {
            let _ = (stop.send(()), has_stopped.await);
            if is_stuck {
                pending().await
            }
        });
        let work = async {
            told_to_stop.await.expect("work is told to stop, whatever becomes of the withdrawal");
            assert!(!health.report().is_ready(), "a service is ready during its shutdown");
            assert!(world.has_faults || !exists(&instance), "work is stopped before the withdrawal");
            if world.has_faults {
                self.0.work(process, &hold, Access::Exclusive).await;
            } else {
                world.pause_up_to(0.5).await;
                self.0.act(process, &hold, Access::Exclusive);
            }
            drop(stopped);
        };
        let run = async {
            let (started, stops) = (Instant::now(), process.application.stops_ended());
            let result = shutdown.run(limit).await;
            process.note(format_args!("has shut down within {limit:?}: {result:?}"));
            // Timers are rounded up to whole milliseconds.
            let is_late = started.elapsed().as_millis() > limit.as_millis() + 1;
            assert!(!is_late || stops != process.application.stops_ended(), "a shutdown missed its deadline");
            // A client has to believe a server that calls its session expired, even a leader that has just been deposed.
            if result.is_ok() && !session.is_some_and(|id| world.model(|model| model.was_called_expired(id)))
            {
                assert!(!exists(&instance) && !exists(hold.path()), "a shutdown succeeded and left nodes");
            }
            assert!(world.has_faults || result.is_err() == is_stuck, "without any fault: {result:?}");
            assert!(world.has_faults || exists(hold.path()) == is_stuck, "stuck work must keep its lock");
            assert!(!hold.is_held(), "a hold outlasts the shutdown");
        };
        tokio::join!(biased; run, work);
    }
}
