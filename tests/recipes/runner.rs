//! Work and actors that run while their process leads.

use std::{
    cell::{Cell, RefCell},
    future::pending,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc,
    },
    time::Duration,
};

use actix::{Actor, ActorContext, Addr, AsyncContext, Context, Handler, Message, Running};
use actix_zookeeper::{
    Acl, Client, ErrorKind, Outcome, Perms,
    messages::{Check, Create, Multi, SetAcl, SetData},
    recipes::{Election, Hold, Runner, Shutdown},
};
use actix_zookeeper_testkit::{MemoryServer, Server};
use tokio::time::sleep;

use crate::{
    common::{PATIENCE, expire, neighbour, rig::Rig, sandbox, soon, until},
    crew::Crew,
    support::{line, until_children},
};

fn election(zk: &Client) -> Election {
    Election::latch(zk, "/cron")
}

fn stand(crew: &Crew, zk: &Client, id: &str) -> Runner {
    let (crew, name) = (crew.clone(), id.to_owned());
    election(zk).run(id, async move |hold: Hold| crew.work(name, 0, hold).await)
}

#[tokio::test]
async fn work_stops_in_doubt_and_starts_anew_in_the_same_term_or_the_next() {
    let (rig, crew) = (Rig::new().await, Crew::default());
    let runner = stand(&crew, &rig.zk, "a");
    let first = crew.settled(1, &["a"]).await;

    rig.unplug();
    until(async || crew.working().is_empty()).await;
    rig.proxy.accept().unwrap();
    assert_eq!((crew.settled(1, &["a"]).await, crew.starts()), (first.clone(), 2));

    expire(&rig.zk, Server::shared()).await;
    until(async || crew.working().get(&0).is_some_and(|(_, token)| *token > first[&0].1)).await;
    assert_eq!(runner.error(), None);

    runner.close().await.unwrap();
    assert!(crew.working().is_empty());
    assert_eq!(line(&rig.other, "/cron").await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_term_outlasts_work_that_is_slow_to_stop() {
    let (zk, crew) = (sandbox().await, Crew::default());
    let (finish, finished) = mpsc::channel::<()>();
    let (blocked, finished) = (crew.clone(), Arc::new(parking_lot::Mutex::new(finished)));
    let first = election(&zk).run("first", async move |hold: Hold| {
        let _shift = blocked.begin("first", 0, &hold);
        tokio::task::block_in_place(|| _ = finished.lock().recv());
        pending().await
    });
    crew.settled(1, &["first"]).await;
    let _second = stand(&crew, &neighbour(&zk).await, "second");
    until_children(&zk, "/cron", 2).await;

    let closed = first.close();
    for _ in 0..20 {
        assert_eq!(election(&zk).leader().await.unwrap().unwrap().id, "first");
    }
    drop(finish);
    closed.await.unwrap();
    crew.settled(1, &["second"]).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn work_that_stops_for_a_doubt_keeps_its_term_even_if_it_ends_after_the_doubt() {
    let (rig, (started, mut tokens)) = (Arc::new(Rig::new().await), tokio::sync::mpsc::unbounded_channel());
    let starts = Arc::new(AtomicUsize::new(0));
    let _runner = election(&rig.zk).run("a", async move |hold: Hold| {
        started.send(hold.token()).unwrap();
        if starts.fetch_add(1, SeqCst) > 0 {
            return pending().await;
        }
        let outage = async {
            rig.unplug();
            until(async || !hold.is_held()).await;
            rig.proxy.accept().unwrap();
            until(async || hold.is_held()).await;
        };
        // The whole outage falls into one poll of the work.
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(outage));
    });
    let first = soon(tokens.recv()).await.unwrap();
    assert_eq!(soon(tokens.recv()).await, Some(first));
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_has_stopped_before_the_next_starts() {
    let (server, crew) = (MemoryServer::start(), Crew::default());
    let (a, b) = (server.client().await.unwrap(), server.client().await.unwrap());
    let _a = stand(&crew, &a, "a");
    crew.settled(1, &["a"]).await;
    let b = stand(&crew, &b, "b");
    server.isolate(&a);
    crew.settled(1, &["b"]).await;
    server.heal();
    drop(b);
    crew.settled(1, &["a"]).await;
}

#[tokio::test(start_paused = true)]
async fn work_that_ends_or_panics_makes_way_and_is_started_again_after_pauses() {
    for panics in [false, true] {
        let (server, crew, starts) = (MemoryServer::start(), Crew::default(), Arc::new(AtomicUsize::new(0)));
        let (zk, counted) = (server.client().await.unwrap(), starts.clone());
        let _brief = election(&zk).run("brief", async move |_| {
            counted.fetch_add(1, SeqCst);
            if panics {
                std::panic::resume_unwind(Box::new("planted"));
            }
        });
        sleep(Duration::from_secs(10)).await;
        assert!((3..20).contains(&starts.load(SeqCst)), "{starts:?}");
        let _steady = stand(&crew, &zk, "steady");
        crew.settled(1, &["steady"]).await;
    }
}

#[tokio::test]
async fn a_refused_runner_says_why_and_recovers() {
    let (zk, crew) = (sandbox().await, Crew::default());
    zk.send(Create::new("/cron", "").acl([Acl::world(Perms::READ | Perms::ADMIN)])).await.unwrap();
    let runner = stand(&crew, &zk, "a");
    until(async || runner.error().is_some_and(|error| error.kind() == ErrorKind::NoAuth)).await;
    zk.send(SetAcl::new("/cron", [Acl::world(Perms::all())])).await.unwrap();
    crew.settled(1, &["a"]).await;
    assert_eq!(runner.error(), None);

    let hopeless = Election::latch(&zk, "no slash").run("a", async |_| {});
    until(async || hopeless.error().is_some()).await;
    assert!(matches!(hopeless.close().await.unwrap_err().kind(), ErrorKind::InvalidPath(_)));
}

#[tokio::test(start_paused = true)]
async fn closing_in_an_outage_stops_the_work_and_ends_by_the_timeout() {
    let (server, crew) = (MemoryServer::start(), Crew::default());
    let zk = server.client().await.unwrap();
    let runner = stand(&crew, &zk.with_timeout(Duration::from_secs(1)), "a");
    crew.settled(1, &["a"]).await;
    server.isolate(&zk);
    assert_eq!(runner.close().await.unwrap_err().kind(), ErrorKind::TimedOut);
    assert!(crew.working().is_empty());
    server.heal();
    until_children(&zk, "/cron", 0).await;
}

#[tokio::test]
async fn only_the_check_of_a_hold_fails_as_fenced() {
    let zk = sandbox().await;
    let guard = election(&zk).campaign("a", PATIENCE).await.unwrap();
    let check = guard.check();
    let write = || zk.send(Multi::new().and(check.clone()).and(SetData::new("/missing", "")));
    assert_eq!(write().await.unwrap_err().kind(), ErrorKind::NoNode);
    assert_eq!(
        zk.send(Multi::new().and(Check::new("/missing"))).await.unwrap_err().kind(),
        ErrorKind::NoNode
    );

    guard.release().await.unwrap();
    let error = write().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.outcome(), error.multi_index()),
        (ErrorKind::Fenced, Outcome::Refused, Some(0))
    );
    assert!(error.to_string().contains("was fenced"), "{error}");
}

/// What the actors of one runner have done. It is not `Send`.
#[derive(Default)]
struct Stage {
    address: RefCell<Option<Addr<Leader>>>,
    starts: Cell<usize>,
    stops: Cell<usize>,
    calls: Cell<usize>,
}

struct Leader {
    stage: Rc<Stage>,
    refuses_to_stop: bool,
}

impl Actor for Leader {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.stage.address.replace(Some(context.address()));
        self.stage.starts.update(|starts| starts + 1);
    }

    fn stopping(&mut self, _: &mut Context<Self>) -> Running {
        if self.refuses_to_stop { Running::Continue } else { Running::Stop }
    }

    fn stopped(&mut self, _: &mut Context<Self>) {
        self.stage.stops.update(|stops| stops + 1);
    }
}

type Action = Box<dyn FnOnce(&mut Context<Leader>) + Send>;

struct Call(Action);

impl Message for Call {
    type Result = ();
}

impl Handler<Call> for Leader {
    type Result = ();

    fn handle(&mut self, call: Call, context: &mut Context<Self>) {
        self.stage.calls.update(|calls| calls + 1);
        call.0(context);
    }
}

fn call(action: impl FnOnce(&mut Context<Leader>) + Send + 'static) -> Call {
    Call(Box::new(action))
}

async fn nth_actor(stage: &Stage, number: usize) -> Addr<Leader> {
    until(async || stage.starts.get() == number).await;
    stage.address.take().unwrap()
}

#[test]
fn an_actor_exists_only_while_its_process_leads() {
    for refuses_to_stop in [false, true] {
        actix::System::new().block_on(async {
            let (rig, stage) = (Rig::new().await, Rc::new(Stage::default()));
            let (shared, (holds, held)) = (stage.clone(), mpsc::channel());
            let runner = election(&rig.zk).run_actor("a", move |hold, _| {
                holds.send(hold).unwrap();
                Leader { stage: shared, refuses_to_stop }
            });
            let (actor, hold) = (nth_actor(&stage, 1).await, held.recv().unwrap());

            // The doubt begins within one poll of the actor, with a message still waiting.
            let Rig { proxy, other, zk: _ } = rig;
            let proxy = Arc::new(proxy);
            let unplugged = proxy.clone();
            actor.do_send(call(move |_| {
                unplugged.refuse();
                unplugged.cut();
                while hold.is_held() {
                    std::thread::sleep(Duration::from_millis(1));
                }
            }));
            assert!(soon(actor.send(call(|_| {}))).await.is_err());
            assert_eq!((stage.calls.get(), stage.stops.get()), (1, 1));

            proxy.accept().unwrap();
            let actor = nth_actor(&stage, 2).await;
            actor.send(call(|_| {})).await.unwrap();
            actor.do_send(call(|_| {}));
            runner.close().await.unwrap();
            assert_eq!((stage.calls.get(), stage.starts.get(), stage.stops.get()), (2, 2, 2));
            assert_eq!(line(&other, "/cron").await, [""; 0]);
        });
    }
}

#[test]
fn an_actor_that_stops_itself_ends_its_term() {
    actix::System::new().block_on(async {
        let (zk, stage) = (sandbox().await, Rc::new(Stage::default()));
        let shared = stage.clone();
        let _runner = election(&zk).run_actor("a", |_, _| Leader { stage: shared, refuses_to_stop: false });
        let actor = nth_actor(&stage, 1).await;
        let first = line(&zk, "/cron").await;
        actor.do_send(call(|context| context.stop()));

        // Nobody keeps the address of the next.
        drop(nth_actor(&stage, 2).await);
        assert_ne!(line(&zk, "/cron").await, first);
        assert_eq!(stage.stops.get(), 1);
    });
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_waits_for_a_runner_for_longer_than_the_handles_timeout() {
    let server = MemoryServer::start();
    let (zk, observer) = (server.client().await.unwrap(), server.client().await.unwrap());
    let (crew, thread) = (Crew::default(), tokio::task::LocalSet::new());
    let work = crew.clone();
    let runner = thread.run_until(async {
        let runner =
            Election::latch(&zk, "/cron").run_local("a", async |hold| work.work("a".into(), 0, hold).await);
        crew.settled(1, &["a"]).await;
        runner
    });
    // Nothing polls `thread` after this, as if it were blocked.
    let error = Shutdown::new(&zk).with(runner.await).run(zk.timeout() * 2).await.unwrap_err();
    assert_eq!((crew.working().len(), line(&observer, "/cron").await.len()), (1, 1));
    assert_eq!(error.detail(), Some("stopping work took too long"));
}
