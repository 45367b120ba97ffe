//! The faults. Each begins at a random time, lasts for a while, and undoes itself. They overlap.

use std::rc::Rc;

use actix_zookeeper_testkit::{
    model::{Machine, Model},
    opcode,
};
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use crate::{
    process::Process,
    schedule::Fleet,
    world::{World, one_in, pick},
};

/// Faults begin within so many session timeouts of the start.
const SPAN: f64 = 3.0;

#[derive(Clone, Copy, Debug)]
enum Fault {
    /// What the leader sends to a member takes longer.
    Lag,
    /// One direction between a member and the leader stalls, and perhaps later the other.
    Split,
    IsolateMember,
    DeposeLeader,
    PauseMember,
    StopMember,
    LoseQuorum,
    CutLink,
    /// One direction between a client and its member stalls.
    StallLink,
    SlowLink,
    IsolateClient,
    LoseReply,
    ExpireSession,
    /// All threads of a process stand still.
    StopProcess,
    /// One or two of them do.
    BlockThread,
    KillProcess,
    /// A client is closed under its running workloads, and then its process is replaced.
    CloseClient,
}

use Fault::*;

/// A fault that is listed twice is twice as likely.
const FAULTS: &[Fault] = &[
    Lag,
    Split,
    Split,
    Split,
    IsolateMember,
    DeposeLeader,
    PauseMember,
    StopMember,
    LoseQuorum,
    CutLink,
    StallLink,
    SlowLink,
    IsolateClient,
    LoseReply,
    LoseReply,
    ExpireSession,
    StopProcess,
    StopProcess,
    BlockThread,
    KillProcess,
    CloseClient,
];

/// Returns when the last fault is over.
pub async fn strike(fleet: &Fleet) {
    let world = &fleet.world;
    // A few kinds at a time make the repeats likely that an even mixture would hardly ever give.
    let kinds = Vec::from_iter((0..pick([1, 2, 3, 8])).map(|_| *pick(FAULTS)));
    let faults = (0..if world.has_faults { fastrand::usize(1..=8) } else { 0 }).map(|_| async {
        world.pause_up_to(SPAN).await;
        Target::choose(fleet).suffer(*pick(&kinds)).await;
    });
    tokio::join!(biased; join_all(faults), sleep(world.timeout.mul_f64(SPAN)));
}

/// A process, and a member: most often the one that serves it.
struct Target<'a> {
    fleet: &'a Fleet,
    world: &'a World,
    process: Rc<Process>,
    member: usize,
    leader: usize,
}

impl<'a> Target<'a> {
    fn choose(fleet: &'a Fleet) -> Self {
        let world = &*fleet.world;
        let process = fleet.process(fastrand::usize(..world.processes));
        let (member, leader) = world.model(|model| {
            let link = model.connections().into_iter().find(|link| link.client == process.machine);
            let any = fastrand::usize(..model.members());
            (link.filter(|_| !one_in(4)).map_or(any, |link| link.member), model.leader().unwrap_or(any))
        });
        Self { fleet, world, process, member, leader }
    }

    async fn suffer(&self, fault: Fault) {
        let Self { fleet, world, process, member: number, .. } = self;
        let (client, member, leader) =
            (process.machine, Machine::Member(*number), Machine::Member(self.leader));
        process.note(format_args!("FAULT {fault:?}, with {member:?} under {leader:?}"));
        match fault {
            Lag => self.delay(leader, member).await,
            Split => {
                let (from, to) = pick([(member, leader), (member, leader), (leader, member)]);
                world.model(|model| model.stall(from, to));
                self.wait().await;
                if one_in(2) {
                    self.stall(to, from).await;
                }
                world.model(|model| model.unstall(from, to));
            }
            IsolateMember => self.during(|model| model.isolate(member), Model::heal).await,
            DeposeLeader => self.during(|model| _ = model.depose_leader(), Model::heal).await,
            PauseMember => self.during(|model| model.pause(*number), |model| model.resume(*number)).await,
            StopMember => self.during(|model| model.stop(*number), |model| model.restart(*number)).await,
            LoseQuorum => {
                let count = world.model(|model| model.members());
                let majority = || (0..=count / 2).map(|offset| (number + offset) % count);
                let stop = |model: &mut Model| majority().for_each(|member| model.stop(member));
                self.during(stop, |model| majority().for_each(|member| model.restart(member))).await;
            }
            CutLink => world.model(|model| model.cut(client)),
            StallLink if one_in(2) => self.stall(client, member).await,
            StallLink => self.stall(member, client).await,
            SlowLink if one_in(2) => self.delay(client, member).await,
            SlowLink => self.delay(member, client).await,
            IsolateClient => self.during(|model| model.isolate(client), Model::heal).await,
            LoseReply => {
                use opcode::{CREATE, CREATE2, DELETE, GET_CHILDREN, GET_DATA, MULTI, SET_DATA};
                let opcodes =
                    pick([&[CREATE, CREATE2][..], &[DELETE], &[MULTI, SET_DATA], &[GET_DATA, GET_CHILDREN]]);
                let lose =
                    |model: &mut Model| model.lose_next_reply(client, |opcode| opcodes.contains(&opcode));
                self.during(lose, |model| model.lose_next_reply(client, |_| false)).await;
            }
            ExpireSession => {
                let session = process.zk.status().session_id;
                let ended = session.filter(|session| world.server.expire_session(*session).is_ok());
                world.evicted.borrow_mut().extend(ended);
            }
            StopProcess | BlockThread => {
                let mut threads = process.threads();
                fastrand::shuffle(&mut threads);
                let threads = &threads[..if matches!(fault, StopProcess) { 3 } else { pick([1, 2, 2]) }];
                threads.iter().for_each(|thread| thread.stop());
                self.wait().await;
                threads.iter().for_each(|thread| thread.resume());
            }
            KillProcess => fleet.replace(process.index),
            CloseClient => {
                let _ = timeout(world.timeout, process.zk.close()).await;
                world.pause_up_to(0.2).await;
                fleet.replace(process.index);
            }
        }
        process.note(format_args!("end of {fault:?}"));
    }

    async fn wait(&self) {
        self.world.pause_up_to(pick([0.3, 1.0, 2.5])).await;
    }

    async fn during(&self, begin: impl FnOnce(&mut Model), end: impl FnOnce(&mut Model)) {
        self.world.model(begin);
        self.wait().await;
        self.world.model(end);
    }

    async fn stall(&self, from: Machine, to: Machine) {
        self.during(|model| model.stall(from, to), |model| model.unstall(from, to)).await;
    }

    async fn delay(&self, from: Machine, to: Machine) {
        let (longer, usual) = (self.world.time_up_to(0.6), self.world.latency);
        self.during(|model| model.set_delay(from, to, longer), |model| model.set_delay(from, to, usual))
            .await;
    }
}
