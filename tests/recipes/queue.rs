//! The work queue on a real server.

use std::{collections::BTreeSet, time::Duration};

use actix_zookeeper::{
    Client, ErrorKind, Outcome,
    recipes::{Job, NewJob, Queue},
    tree,
};
use actix_zookeeper_testkit::{Frame, Server, Verdict, opcode};
use futures_util::{TryStreamExt, future::join_all};
use tokio::time::Instant;

use crate::{
    common::{PATIENCE, expire, neighbour, rig::Rig, sandbox, soon},
    support::{is_quorum_sync, until_children},
};

pub async fn take(queue: &Queue) -> Job {
    queue.take(PATIENCE).await.unwrap()
}

/// Takes a job and acknowledges it.
pub async fn finish(queue: &Queue) -> String {
    let job = take(queue).await;
    let text = String::from_utf8(job.data().to_vec()).unwrap();
    job.ack().await.unwrap();
    text
}

async fn paths(zk: &Client, root: &str) -> Vec<String> {
    tree::walk(zk, root).map_ok(|entry| entry.path).try_collect().await.unwrap()
}

#[tokio::test]
async fn jobs_come_by_priority_and_then_in_order() {
    let zk = sandbox().await;
    let (queue, other) = (Queue::new(&zk, "/a/jobs"), Queue::new(&neighbour(&zk).await, "/a/jobs"));
    queue.put(NewJob::new("last").priority(255)).await.unwrap();
    for number in 0..20 {
        [&queue, &other][number % 2].put(number.to_string()).await.unwrap();
    }
    assert_eq!(finish(&other).await, "0");
    let id = queue.put(NewJob::new("urgent").priority(0)).await.unwrap();
    let job = take(&other).await;
    assert_eq!((job.id(), job.priority(), job.attempt()), (id.as_str(), 0, 1));
    drop(job);
    assert_eq!(finish(&other).await, "urgent");
    for number in 1..20 {
        assert_eq!(finish(&other).await, number.to_string());
    }
    assert_eq!(finish(&queue).await, "last");
    assert_eq!(queue.size().await, Ok(0));
}

#[tokio::test]
async fn the_nodes_are_as_documented() {
    let zk = sandbox().await;
    let queue = Queue::new(&zk, "/q").limit(10);
    let id = queue.put("payload").await.unwrap();
    let _job = take(&queue).await;
    until_children(&zk, "/q/receipts", 0).await;
    until_children(&zk, "/q/line", 0).await;
    let job = format!("/q/jobs/100-ready/0000000000000/0000000000000000/job-{id}-0000000000");
    let attempt = format!("{job}/{}", zk.children(&job).await.unwrap()[0]);
    let expected = format!(
        "/q /q/claims /q/claims/{id} /q/clock /q/dead /q/gate /q/gate/0 /q/gate/0/0000000001 /q/gate/0/0000000011 \
         /q/jobs /q/jobs/100-ready /q/jobs/100-ready/0000000000000 /q/jobs/100-ready/0000000000000/0000000000000000 \
         {job} {attempt} /q/line /q/receipts /q/removed"
    );
    assert_eq!(paths(&zk, "/q").await.join(" "), expected);
    assert_eq!(zk.get(job).await.unwrap().0, "payload");
    assert_eq!(zk.get("/q/gate/0").await.unwrap().0, r#"{"limit":10,"room":10,"size":0,"removed":0}"#);
}

#[tokio::test]
async fn the_limit_holds_against_concurrent_producers_and_each_job_is_done_once() {
    let zk = sandbox().await;
    let queues = join_all((0..4).map(async |_| Queue::new(&neighbour(&zk).await, "/q").limit(300))).await;
    let puts = join_all((0..400).map(|number| queues[number % 4].put(number.to_string()))).await;
    let refusals: Vec<_> = puts.iter().filter_map(|put| put.as_ref().err()).collect();
    assert_eq!(refusals.len(), 100);
    assert!(refusals.iter().all(|it| (it.kind(), it.outcome()) == (ErrorKind::Full, Outcome::Refused)));

    let done = join_all((0..300).map(|number| finish(&queues[number % 4]))).await;
    let accepted = (0..400).filter(|number| puts[*number].is_ok()).map(|number| number.to_string());
    assert_eq!(BTreeSet::from_iter(done), accepted.collect());
    assert_eq!(queues[0].size().await, Ok(0));
    queues[0].put("again").await.unwrap();
}

#[tokio::test]
async fn a_delayed_job_wakes_a_waiting_worker() {
    let zk = sandbox().await;
    let (queue, delay) = (Queue::new(&zk, "/q"), Duration::from_millis(200));
    let put = async {
        until_children(&zk, "/q/line", 1).await;
        queue.put(NewJob::new("never").delay(Duration::MAX)).await.unwrap();
        let start = Instant::now();
        queue.put(NewJob::new("later").delay(delay)).await.unwrap();
        start
    };
    let (job, start) = tokio::join!(take(&queue), put);
    assert!(start.elapsed() >= delay && job.data() == "later");
    job.retry(delay).await.unwrap();
    assert_eq!(take(&queue).await.attempt(), 2);
    assert!(start.elapsed() >= delay * 2);
}

#[tokio::test]
async fn workers_that_die_use_up_the_attempts_and_an_operator_requeues() {
    let zk = sandbox().await;
    let queue = Queue::new(&zk, "/q").max_attempts(2).limit(2);
    let id = queue.put("poison").await.unwrap();
    for attempt in 1..=2 {
        let worker = neighbour(&zk).await;
        let job = take(&Queue::new(&worker, "/q")).await;
        assert_eq!(job.attempt(), attempt);
        expire(&worker, Server::shared()).await;
        assert_eq!(job.ack().await.unwrap_err().kind(), ErrorKind::HoldLost);
    }
    queue.put("sound").await.unwrap();
    let _sound = take(&queue).await;
    let dead = queue.dead_letters(10).await.unwrap();
    assert_eq!(Vec::from_iter(dead.iter().map(|it| (it.id(), &it.data()[..]))), [(&*id, &b"poison"[..])]);
    assert_eq!(queue.put("more").await.unwrap_err().kind(), ErrorKind::Full);

    dead[0].clone().requeue().await.unwrap();
    assert_eq!(dead[0].clone().discard().await.unwrap_err().kind(), ErrorKind::NoNode);
    for attempt in 1..=2 {
        let job = take(&queue).await;
        assert_eq!((job.id(), job.attempt()), (&*id, attempt));
        job.retry(Duration::ZERO).await.unwrap();
    }
    queue.dead_letters(1).await.unwrap().remove(0).discard().await.unwrap();
    assert_eq!(queue.size().await, Ok(1));
}

#[tokio::test]
async fn a_put_whose_reply_is_lost_counts_once_though_the_job_is_done_meanwhile() {
    let rig = Rig::new().await;
    let (producer, worker) = (Queue::new(&rig.zk, "/q").limit(2), Queue::new(&rig.other, "/q"));
    producer.put("first").await.unwrap();
    let trap = rig.proxy.once(|it| it.reply_to == Some(opcode::MULTI) && !is_quorum_sync(it), Verdict::Hold);
    let work = async {
        assert_eq!([finish(&worker).await, finish(&worker).await], ["first", "second"]);
        crate::common::until(async || trap.has_sprung()).await;
        rig.proxy.cut();
    };
    soon(async { tokio::join!(producer.put("second"), work) }).await.0.unwrap();
    assert_eq!(worker.size().await, Ok(0));
    until_children(&rig.other, "/q/receipts", 0).await;
}

#[tokio::test]
async fn a_line_whose_numbers_are_used_up_starts_again() {
    let rig = Rig::new().await;
    let queue = Queue::new(&rig.zk, "/q");
    queue.put("job").await.unwrap();
    rig.other.create("/q/line", "").await.unwrap();
    let old = rig.other.exists("/q/line").await.unwrap().unwrap().czxid;
    let mut is_first = true;
    rig.proxy.intercept(move |frame| {
        let mut bytes = frame.bytes.clone();
        let at = bytes.windows(10).position(|window| window == b"0000000000");
        match at.filter(|_| frame.reply_to == Some(opcode::CREATE2) && std::mem::take(&mut is_first)) {
            Some(at) => bytes[at..at + 10].copy_from_slice(b"2147483647"),
            None => return Verdict::Pass,
        }
        Verdict::Replace(bytes)
    });
    assert_eq!(finish(&queue).await, "job");
    assert!(rig.other.exists("/q/line").await.unwrap().unwrap().czxid > old);
}

#[tokio::test]
async fn large_jobs_take_more_places() {
    let zk = sandbox().await;
    let queue = Queue::new(&zk, "/q").limit(130);
    let error = queue.put(vec![0; 256 * 1024 + 1]).await.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::BadArguments, Outcome::NotSent));
    queue.put(vec![0; 256 * 1024]).await.unwrap();
    assert_eq!(queue.put(vec![0; 2048]).await.unwrap_err().kind(), ErrorKind::Full);
    queue.put(vec![0; 2047]).await.unwrap();
    assert_eq!(finish(&queue).await.len(), 256 * 1024);
    assert_eq!(queue.size().await, Ok(1));
}

#[tokio::test]
async fn a_copy_of_a_queue_works_and_a_deleted_gate_has_the_jobs_counted() {
    let zk = sandbox().await;
    let queue = Queue::new(&zk, "/q").limit(3);
    for data in ["a", "b", "c"] {
        queue.put(data).await.unwrap();
    }
    tree::copy(&zk, "/q", &zk, "/copy").await.unwrap();
    let copy = Queue::new(&zk, "/copy").limit(3);
    assert_eq!(finish(&copy).await, "a");
    copy.put("d").await.unwrap();
    assert_eq!(copy.put("e").await.unwrap_err().kind(), ErrorKind::Full);
    assert_eq!([finish(&copy).await, finish(&copy).await, finish(&copy).await], ["b", "c", "d"]);

    let job = paths(&zk, "/q/jobs").await.into_iter().find(|path| path.contains("job-")).unwrap();
    zk.delete(job).await.unwrap();
    tree::delete(&zk, "/q/gate").await.unwrap();
    queue.put("d").await.unwrap();
    assert_eq!(queue.size().await, Ok(3));

    tree::delete(&zk, "/q").await.unwrap();
    queue.put("anew").await.unwrap();
    assert_eq!(finish(&queue).await, "anew");
}

#[tokio::test]
async fn a_take_whose_listings_are_cut_in_two_passes_over_no_job() {
    let rig = Rig::with(|config| config.merge_reads = false).await;
    let (producer, worker) = (Queue::new(&rig.other, "/q"), Queue::new(&rig.zk, "/q"));
    producer.put("first").await.unwrap();
    let _first = take(&worker).await;
    let names_the_bucket = |it: &Frame| it.reply_to.is_some() && it.contains("0000000000000000");
    let trap = rig.proxy.once(names_the_bucket, Verdict::Hold);
    let puts = async {
        crate::common::until(async || trap.has_sprung()).await;
        // The third of these starts a new bucket.
        for number in 0..3 {
            producer.put(vec![number; 256 * 1024]).await.unwrap();
        }
        rig.proxy.cut();
    };
    assert_eq!(tokio::join!(take(&worker), puts).0.data()[0], 0);
}
