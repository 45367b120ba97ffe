//! The snippets about trees, caches and recipes.

use actix_zookeeper::recipes;
use snippet::snippet;
use tokio::{join, select};

use crate::{
    common::{PATIENCE, sandbox, soon},
    printed::{printed, prints},
};

#[tokio::test]
async fn archiving_a_tree() {
    snippet!("docs/trees.md", 1);
    let zk = sandbox().await;
    zk.create("/jobs", "").await.unwrap();
    zk.create("/jobs/a", "work").await.unwrap();
    archive(&zk).await.unwrap();
    assert_eq!(printed()[1..], [r#"/jobs/a Some(b"work")"#, "1 deleted"]);
    assert_eq!(zk.get("/archive/jobs/a").await.unwrap().0, "work");
    assert!(zk.children("/jobs").await.unwrap().is_empty());
}

#[tokio::test]
async fn asking_before_a_delete() {
    snippet!("docs/trees.md", 2);
    let zk = sandbox().await;
    zk.create("/jobs", "").await.unwrap();
    clear(&zk, |_| false).await.unwrap();
    assert!(zk.exists("/jobs").await.unwrap().is_some());
    clear(&zk, |nodes| nodes == 1).await.unwrap();
    assert_eq!(zk.exists("/jobs").await.unwrap(), None);
}

#[tokio::test]
async fn updating_json() {
    snippet!("docs/trees.md", 3);
    let zk = sandbox().await;
    join(&zk, "a").await.unwrap();
    join(&zk, "b").await.unwrap();
    assert_eq!(zk.get("/members").await.unwrap().0, r#"["a","b"]"#);
}

#[tokio::test]
async fn migrating_a_tree() {
    snippet!("docs/trees.md", 4);
    let (old, new) = (sandbox().await, sandbox().await);
    for path in ["/app", "/app/locks", "/app/url"] {
        old.create(path, "value").await.unwrap();
    }
    soon(migrate(&old, &new)).await.unwrap();
    assert_eq!(printed(), ["2 to create, 0 to delete"]);
    assert_eq!(new.children("/app").await.unwrap(), ["url"]);
}

#[tokio::test]
async fn following_a_cache() {
    snippet!("docs/cache.md", 1);
    let zk = sandbox().await;
    zk.create("/settings", "").await.unwrap();
    zk.create("/settings/limit", "5").await.unwrap();
    let change = async {
        prints("the limit is Some(5)").await;
        zk.set("/settings/limit", "6").await.unwrap();
        prints(r#"/settings/limit is now b"6""#).await;
        zk.close().await.unwrap();
    };
    join!(soon(follow(&zk)), change).0.unwrap();
}

#[tokio::test]
async fn working_under_a_lock() {
    snippet!("docs/recipes.md", 1);
    async fn rebuild_index(token: i64) {
        println!("{token}");
    }
    let zk = sandbox().await;
    nightly(&zk).await.unwrap();
    nightly(&zk).await.unwrap();
    let tokens: Vec<i64> = printed().iter().map(|line| line.parse().unwrap()).collect();
    assert!(tokens[0] < tokens[1]);
}

#[tokio::test]
async fn a_fenced_write() -> Result<(), Box<dyn std::error::Error>> {
    use actix_zookeeper::messages::{Multi, SetData};
    let zk = sandbox().await;
    zk.create("/index", "").await?;
    zk.create("/index/version", "41").await?;
    let guard = recipes::Mutex::new(&zk, "/lock").lock(PATIENCE).await?;
    snippet!("docs/recipes.md", 2);
    assert_eq!(zk.get("/index/version").await?.0, "42");
    Ok(())
}

#[tokio::test]
async fn standing_for_election() {
    snippet!("docs/recipes.md", 3);
    let zk = sandbox().await;
    select! {
        () = serve(&zk) => panic!("the candidate gave up"),
        () = prints("leading with token") => {}
    }
}

#[tokio::test]
async fn running_work_as_the_leader() {
    snippet!("docs/recipes.md", 4);
    async fn schedule_jobs(token: i64) {
        println!("token {token}");
    }
    async fn shutdown_signal() {
        prints("token").await;
    }
    soon(cron(&sandbox().await)).await.unwrap();
}

#[test]
fn running_an_actor_as_the_leader() {
    use actix::{Actor, Context};
    use recipes::{Election, Hold};
    struct Scheduler {
        hold: Hold,
    }
    impl Actor for Scheduler {
        type Context = Context<Self>;

        fn started(&mut self, _: &mut Context<Self>) {
            println!("{:?}", self.hold.state());
        }
    }
    actix::System::new().block_on(async {
        let zk = sandbox().await;
        snippet!("docs/recipes.md", 5);
        prints("Held").await;
        runner.close().await.unwrap();
    });
}
