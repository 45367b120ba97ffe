//! Every classic operation, by both routes, from every kind of caller.

use std::{
    pin::pin,
    sync::{Arc, mpsc},
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::Instant,
};

use actix::System;
use actix_zookeeper::{
    Acl, Client, Config, ErrorKind, Outcome, Perms, Request, Result,
    config::ArbiterChoice,
    messages::{
        Check, Close, Create, Delete, Exists, GetAcl, GetChildren, GetData, Multi, MultiResult, SetAcl,
        SetData, SyncPath,
    },
};
use actix_zookeeper_testkit::Server;
use futures_util::StreamExt;
use tokio::runtime::Runtime;

use crate::{
    common::{PATIENCE, config, new_root, soon},
    support::{describe, fails, sorted},
};

#[derive(Clone, Copy)]
enum Route {
    Handle,
    Address,
}

struct Caller(Client, Route);

impl Caller {
    async fn ask<R: Request>(&self, request: R) -> Result<R::Output> {
        match self.1 {
            Route::Handle => self.0.send(request).await,
            Route::Address => self.0.addr().send(request).await?,
        }
    }

    async fn everything(self) {
        self.nodes().await;
        self.kinds_of_node().await;
        self.acls().await;
        self.multi().await;
        self.watches().await;
        self.ask(Close).await.unwrap();
        fails(self.ask(Exists::new("/")).await, ErrorKind::Closed);
    }

    async fn nodes(&self) {
        assert_eq!(self.ask(Exists::new("/a")).await.unwrap(), None);
        let error = fails(self.ask(GetData::new("/a")).await, ErrorKind::NoNode);
        assert_eq!((error.operation(), error.path(), error.outcome()), ("get", Some("/a"), Outcome::Refused));
        fails(self.ask(Create::new("/a/b", "")).await, ErrorKind::NoNode);

        assert_eq!(self.ask(Create::new("/a", "one")).await.unwrap(), "/a");
        fails(self.ask(Create::new("/a", "")).await, ErrorKind::NodeExists);
        let (data, created) = self.ask(GetData::new("/a")).await.unwrap();
        assert_eq!((&data[..], created.version, created.data_length), (&b"one"[..], 0, 3));
        assert_eq!(self.ask(Exists::new("/a")).await.unwrap(), Some(created));

        fails(self.ask(SetData::new("/a", "no").version(7)).await, ErrorKind::BadVersion);
        let changed = self.ask(SetData::new("/a", [0, 255]).version(0)).await.unwrap();
        assert!(changed.version == 1 && changed.mzxid > created.mzxid && changed.czxid == created.czxid);
        self.ask(SyncPath::new("/a")).await.unwrap();
        assert_eq!(self.ask(GetData::new("/a")).await.unwrap(), (vec![0, 255].into(), changed));

        self.ask(Create::null("/a/null")).await.unwrap();
        self.ask(Create::new("/a/日本", "")).await.unwrap();
        assert_eq!(self.ask(GetData::new("/a/null")).await.unwrap().0, "");
        assert_eq!(self.ask(GetData::new("/a/null").nullable()).await.unwrap().0, None);
        assert_eq!(self.ask(GetData::new("/a/日本").nullable()).await.unwrap().0, Some("".into()));
        assert_eq!(sorted(self.ask(GetChildren::new("/a")).await.unwrap()), ["null", "日本"]);

        fails(self.ask(Delete::new("/a")).await, ErrorKind::NotEmpty);
        fails(self.ask(Delete::new("/a/null").version(1)).await, ErrorKind::BadVersion);
        self.ask(Delete::new("/a/null").version(0)).await.unwrap();
        let (names, stat) = self.ask(GetChildren::new("/a").with_stat()).await.unwrap();
        assert_eq!((names, stat.num_children), (vec!["日本".to_owned()], 1));
    }

    async fn kinds_of_node(&self) {
        self.ask(Create::new("/q", "")).await.unwrap();
        let owner = async |create: Create| {
            let path = self.ask(create).await.unwrap();
            (self.ask(Exists::new(&path)).await.unwrap().unwrap().ephemeral_owner, path)
        };
        let session = self.0.status().session_id.unwrap();
        assert_eq!(owner(Create::new("/q/n-", "").sequential()).await, (0, "/q/n-0000000000".into()));
        let both = Create::new("/q/", "").sequential().ephemeral();
        assert_eq!(owner(both).await, (session, "/q/0000000001".into()));
        assert_eq!(owner(Create::new("/q/e", "").ephemeral()).await, (session, "/q/e".into()));
        fails(self.ask(Create::new("/q/e/child", "")).await, ErrorKind::NoChildrenForEphemerals);
    }

    async fn acls(&self) {
        self.ask(Create::new("/acl", "")).await.unwrap();
        assert_eq!(self.ask(GetAcl::new("/acl")).await.unwrap().0, [Acl::open()]);
        let narrow = [Acl::world(Perms::READ | Perms::ADMIN), Acl::digest("bob", "secret", Perms::WRITE)];
        fails(self.ask(SetAcl::new("/acl", narrow.clone()).version(3)).await, ErrorKind::BadVersion);
        let stat = self.ask(SetAcl::new("/acl", narrow.clone()).version(0)).await.unwrap();
        assert_eq!(stat.aversion, 1);
        assert_eq!(self.ask(GetAcl::new("/acl")).await.unwrap(), (narrow.into(), stat));
        fails(self.ask(SetData::new("/acl", "")).await, ErrorKind::NoAuth);
        fails(self.ask(SetAcl::new("/acl", [])).await, ErrorKind::InvalidAcl);
    }

    async fn multi(&self) {
        let multi = Multi::new()
            .and(Create::new("/m", ""))
            .and(SetData::new("/m", "x"))
            .and(Check::new("/m").version(1))
            .and(Delete::new("/m"));
        let results = self.ask(multi).await.unwrap();
        use MultiResult::*;
        assert!(
            matches!(&results[..], [Created { path, .. }, Set(stat), Checked, Deleted] if path == "/m" && stat.version == 1),
            "{results:?}"
        );
    }

    async fn watches(&self) {
        let (_, creation) = self.ask(Exists::new("/w").watch()).await.unwrap();
        self.ask(Create::new("/w", "")).await.unwrap();
        let (_, data) = self.ask(GetData::new("/w").watch()).await.unwrap();
        let (_, children) = self.ask(GetChildren::new("/w").watch()).await.unwrap();
        self.ask(Create::new("/w/c", "")).await.unwrap();
        self.ask(SetData::new("/w", "")).await.unwrap();
        let events: Vec<_> = creation.chain(data).chain(children).map(describe).collect().await;
        assert_eq!(events, ["Created /w", "DataChanged /w", "ChildrenChanged /w"]);
    }
}

/// Gives `run` the settings of a new, empty root, once for each route.
fn by_both_routes(arbiter: ArbiterChoice, run: impl Fn(Config, Route)) {
    for route in [Route::Handle, Route::Address] {
        let root = Runtime::new().unwrap().block_on(new_root());
        let mut config = config(&(Server::shared().connect_string() + &root));
        config.arbiter = arbiter;
        run(config, route);
    }
}

async fn connect_and_do_everything(config: Config, route: Route) {
    Caller(Client::connect(config).await.unwrap(), route).everything().await;
}

/// Lends `work` a client whose actors run on the arbiter of an application's thread.
fn on_an_applications_arbiter(config: Config, work: impl FnOnce(Client)) {
    let (started, client) = mpsc::channel();
    let host = thread::spawn(move || {
        let system = System::new();
        started.send((system.block_on(Client::connect(config)).unwrap(), System::current())).unwrap();
        system.run().unwrap();
    });
    let (zk, system) = client.recv().unwrap();
    work(zk);
    system.stop();
    host.join().unwrap();
}

fn without_a_runtime(future: impl Future<Output = ()>) {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (waker, mut future) = (Waker::from(Arc::new(Unpark(thread::current()))), pin!(future));
    let deadline = Instant::now() + PATIENCE;
    while future.as_mut().poll(&mut Context::from_waker(&waker)) == Poll::Pending {
        thread::park_timeout(PATIENCE);
        assert!(Instant::now() < deadline, "it hangs");
    }
}

#[test]
fn from_actix() {
    for arbiter in [ArbiterChoice::Own, ArbiterChoice::Caller] {
        by_both_routes(arbiter, |config, route| {
            System::new().block_on(soon(connect_and_do_everything(config, route)))
        });
    }
}

#[test]
fn from_tokio() {
    let runtime = Runtime::new().unwrap();
    by_both_routes(ArbiterChoice::Own, |config, route| {
        runtime.block_on(soon(connect_and_do_everything(config, route)))
    });
    by_both_routes(ArbiterChoice::Caller, |config, route| {
        on_an_applications_arbiter(config, |zk| runtime.block_on(soon(Caller(zk, route).everything())))
    });
}

#[test]
fn from_no_runtime() {
    by_both_routes(ArbiterChoice::Own, |config, route| {
        without_a_runtime(connect_and_do_everything(config, route))
    });
    by_both_routes(ArbiterChoice::Caller, |config, route| {
        on_an_applications_arbiter(config, |zk| without_a_runtime(Caller(zk, route).everything()))
    });
}

#[tokio::test]
async fn the_callers_arbiter_is_refused_where_there_is_none() {
    let mut config = config(&Server::shared().connect_string());
    config.arbiter = ArbiterChoice::Caller;
    assert!(fails(Client::connect(config).await, ErrorKind::InvalidConfig).to_string().contains("arbiter"));
}
