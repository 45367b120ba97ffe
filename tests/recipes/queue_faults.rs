//! The work queue on the in-memory server: what it costs, and what it does with time and lost replies.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use actix_zookeeper::{
    Client, ErrorKind, Outcome,
    recipes::{Job, NewJob, Queue},
};
use actix_zookeeper_testkit::{MemoryServer, model::Settings, opcode};
use futures_util::future::{join_all, try_join_all};
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep},
};

use crate::{
    common::PATIENCE,
    queue::{finish, take},
};

const SECOND: Duration = Duration::from_secs(1);

async fn start() -> (MemoryServer, Client, Queue) {
    let server = MemoryServer::start_with(Settings::default().record(true));
    let zk = server.client().await.unwrap();
    let queue = Queue::new(&zk, "/q");
    (server, zk, queue)
}

/// How many requests other than pings each session makes while `action` runs and for a second after it.
async fn requests_during(server: &MemoryServer, action: impl Future) -> BTreeMap<i64, usize> {
    let before = server.with(|model| model.requests().len());
    action.await;
    sleep(SECOND).await;
    let mut counts = BTreeMap::new();
    for request in server.with(|model| model.requests()[before..].to_vec()) {
        if request.opcode != opcode::PING {
            *counts.entry(request.session).or_default() += 1;
        }
    }
    counts
}

#[tokio::test(start_paused = true)]
async fn waiting_workers_neither_poll_nor_wake_as_a_herd() {
    let (server, _, queue) = start().await;
    queue.put(NewJob::new("tomorrow").delay(SECOND * 86_400)).await.unwrap();
    let mut workers = Vec::new();
    for _ in 0..20 {
        let queue = Queue::new(&server.client().await.unwrap(), "/q");
        workers.push(tokio::spawn(async move { queue.take(Duration::MAX).await.unwrap().ack().await }));
        sleep(SECOND).await;
    }
    assert_eq!(requests_during(&server, sleep(SECOND * 100)).await, BTreeMap::new());
    // The producer, the first in line, and the two behind it.
    assert_eq!(requests_during(&server, queue.put("job")).await.len(), 4);
    assert!(workers[0].is_finished() && !workers[1].is_finished());
    try_join_all((0..19).map(|_| queue.put("job"))).await.unwrap();
    assert!(try_join_all(workers).await.unwrap().iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn a_backlog_is_kept_in_small_directories_and_leaves_nothing_behind() {
    let (server, _, queue) = start().await;
    for number in 0..600 {
        queue.put(number.to_string()).await.unwrap();
    }
    try_join_all((0..600).map(|_| queue.put(NewJob::new("due").delay(SECOND * 100)))).await.unwrap();
    let widest = server.with(|model| {
        let tree = model.tree();
        tree.nodes().keys().map(|path| tree.children(path).count()).max()
    });
    assert!(widest <= Some(512), "{widest:?}");

    assert_eq!(finish(&queue).await, "0");
    let cost = requests_during(&server, finish(&queue)).await;
    assert!(cost.values().sum::<usize>() <= 16, "{cost:?}");
    for first in (2..600).step_by(46) {
        let expected = Vec::from_iter((first..first + 46).map(|number| number.to_string()));
        assert_eq!(join_all(expected.iter().map(|_| finish(&queue))).await, expected);
    }
    sleep(SECOND * 100).await;
    join_all((0..600).map(|_| finish(&queue))).await;
    sleep(SECOND * 600).await;
    let left = server.with(|model| model.tree().nodes().keys().cloned().collect::<Vec<_>>());
    assert!(
        left.iter().all(|path| path.matches('/').count() <= 2 || path.starts_with("/q/gate")),
        "{left:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn busy_workers_take_side_by_side() {
    let (server, _, queue) = start().await;
    try_join_all((0..200).map(|_| queue.put("job"))).await.unwrap();
    let (start, mut workers) = (Instant::now(), Vec::new());
    for number in 0..8 {
        let zk = server.client().await.unwrap();
        let (machine, queue) = (server.machine(&zk), Queue::new(&zk, "/q"));
        server.with(|model| model.set_distance(machine, Duration::from_millis(46 + number)));
        workers.push(async move {
            for _ in 0..25 {
                finish(&queue).await;
            }
        });
    }
    join_all(workers).await;
    // A worker alone needs three round trips for a job.
    let round_trips = start.elapsed().as_secs_f64() / 0.106 / 25.0;
    assert!(round_trips < 4.5, "{round_trips} round trips for each job");
}

#[tokio::test(start_paused = true)]
async fn delays_go_by_the_clock_of_the_ensemble() {
    for year in [1, 200] {
        let server = MemoryServer::start_with(Settings::default().unix_time(SECOND * 31_536_000 * year / 2));
        let queue = Queue::new(&server.client().await.unwrap(), "/q");
        let start = Instant::now();
        for seconds in [500, 1, 7, 120] {
            queue.put(NewJob::new(seconds.to_string()).delay(SECOND * seconds)).await.unwrap();
        }
        for seconds in [1, 7, 120, 500] {
            let job = queue.take(Duration::MAX).await.unwrap();
            let late = start.elapsed().checked_sub(SECOND * seconds).expect("it is early");
            assert!(late < SECOND / 5 && *job.data() == seconds.to_string(), "{late:?}");
            job.ack().await.unwrap();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_due_job_keeps_its_priority() {
    let (_, _, queue) = start().await;
    queue.put(NewJob::new("urgent").priority(1).delay(SECOND)).await.unwrap();
    queue.put(NewJob::new("idle").priority(200).delay(SECOND)).await.unwrap();
    queue.put("a").await.unwrap();
    queue.put("b").await.unwrap();
    assert_eq!(finish(&queue).await, "a");
    sleep(SECOND * 2).await;
    assert_eq!([finish(&queue).await, finish(&queue).await, finish(&queue).await], ["urgent", "b", "idle"]);
}

#[tokio::test(start_paused = true)]
async fn every_step_is_applied_once_whichever_reply_is_lost() {
    for lost in 0.. {
        let (server, zk, queue) = start().await;
        let (queue, seen) = (queue.max_attempts(3).limit(1), std::sync::Arc::new(AtomicUsize::new(0)));
        let count = seen.clone();
        server.lose_next_reply(&zk, move |_| count.fetch_add(1, Ordering::SeqCst) == lost);

        queue.put("job").await.unwrap();
        for (attempt, delay) in [(1, Duration::ZERO), (2, SECOND), (3, SECOND)] {
            let job = take(&queue).await;
            assert_eq!(job.attempt(), attempt, "reply {lost}");
            job.retry(delay).await.unwrap();
        }
        queue.dead_letters(9).await.unwrap().remove(0).requeue().await.unwrap();
        assert_eq!(finish(&queue).await, "job");
        queue.put("next").await.unwrap();
        assert_eq!(queue.size().await, Ok(1), "reply {lost}");
        sleep(SECOND * 5).await;
        let session = zk.status().session_id.unwrap();
        assert_eq!(server.with(|model| model.tree().ephemerals(session).count()), 0, "reply {lost}");
        if seen.load(Ordering::SeqCst) <= lost {
            return assert!(lost > 50);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_take_that_gives_up_at_any_moment_costs_no_attempt() {
    let (server, zk, queue) = start().await;
    queue.put("job").await.unwrap();
    let machine = server.machine(&zk);
    server.with(|model| model.set_distance(machine, Duration::from_millis(5)));
    for millis in 0.. {
        match queue.take(Duration::from_millis(millis)).await {
            Ok(job) => return assert_eq!((job.attempt(), millis >= 20), (1, true)),
            Err(error) => assert_eq!(error.kind(), ErrorKind::TimedOut),
        }
        sleep(SECOND).await;
        assert_eq!(zk.counters().await.unwrap().watches, 0);
        assert_eq!(server.with(|model| model.tree().children("/q/line").count()), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn takes_that_are_too_short_for_a_first_descent_still_get_a_job() {
    let (server, zk, queue) = start().await;
    queue.put("job").await.unwrap();
    let machine = server.machine(&zk);
    server.with(|model| model.set_distance(machine, SECOND / 20));
    for _ in 0..10 {
        if let Ok(job) = queue.take(SECOND * 35 / 100).await {
            return assert_eq!(job.attempt(), 1);
        }
        sleep(SECOND).await;
    }
    panic!("no take got further than the one before");
}

#[tokio::test(start_paused = true)]
async fn a_waiting_worker_gets_the_job_of_one_that_died_and_outlasts_its_own_session() {
    let (server, zk, queue) = start().await;
    let doomed = server.client().await.unwrap();
    queue.put("job").await.unwrap();
    let _job = take(&Queue::new(&doomed, "/q")).await;
    let faults = async {
        sleep(SECOND).await;
        server.expire(&zk).unwrap();
        server.isolate(&doomed);
    };
    assert_eq!(tokio::join!(take(&queue), faults).0.attempt(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_put_that_fails_says_whether_it_may_have_been_applied() {
    let (server, zk, _) = start().await;
    let queue = Queue::new(&zk.with_timeout(SECOND), "/q");
    queue.put("first").await.unwrap();
    server.isolate(&zk);
    assert_eq!(queue.put("in doubt").await.unwrap_err().outcome(), Outcome::Unknown);
    sleep(PATIENCE).await;
    let error = queue.put("never sent").await.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::TimedOut, Outcome::NotSent));
}

#[tokio::test(start_paused = true)]
async fn bad_settings_are_refused_and_a_lower_limit_applies_at_once() {
    let (_, zk, queue) = start().await;
    for path in ["q", "/q/", ""] {
        let queue = Queue::new(&zk, path);
        assert!(matches!(queue.put("").await.unwrap_err().kind(), ErrorKind::InvalidPath(_)));
        assert!(matches!(queue.take(SECOND).await.unwrap_err().kind(), ErrorKind::InvalidPath(_)));
    }
    for attempts in [0, 1001] {
        let error = queue.clone().max_attempts(attempts).take(SECOND).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadArguments);
    }
    let rootless = Queue::new(&zk.chroot("/missing").unwrap(), "/q");
    assert_eq!(rootless.put("").await.unwrap_err().kind(), ErrorKind::NoNode);
    assert_eq!(rootless.take(SECOND).await.unwrap_err().kind(), ErrorKind::NoNode);

    queue.put("").await.unwrap();
    let queue = queue.limit(2);
    queue.put("").await.unwrap();
    assert_eq!(queue.put("").await.unwrap_err().kind(), ErrorKind::Full);
}

/// Starts a worker in a session of its own, and lets it get into the line.
async fn waiting_worker(server: &MemoryServer) -> (Client, JoinHandle<Job>) {
    let zk = server.client().await.unwrap();
    let queue = Queue::new(&zk, "/q");
    let job = tokio::spawn(async move { queue.take(Duration::MAX).await.unwrap() });
    sleep(SECOND / 10).await;
    (zk, job)
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_dies_in_line_holds_the_others_up_for_a_second() {
    for place in 0..3 {
        let ((server, _, queue), mut workers) = (start().await, Vec::new());
        for _ in 0..5 {
            workers.push(waiting_worker(&server).await);
        }
        server.isolate(&workers.remove(place).0);
        let (start, mut jobs) = (Instant::now(), Vec::new());
        for (_, job) in workers {
            queue.put("job").await.unwrap();
            jobs.push(job.await.unwrap());
        }
        assert!(start.elapsed() < SECOND * 2, "place {place}: {:?}", start.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_that_was_left_for_a_dead_worker_does_not_wait_for_the_backlog() {
    let (server, _, queue) = start().await;
    server.isolate(&waiting_worker(&server).await.0);
    for data in ["a", "b", "c", "d"] {
        queue.put(data).await.unwrap();
    }
    assert_eq!(finish(&queue).await, "b");
    sleep(SECOND).await;
    assert_eq!([finish(&queue).await, finish(&queue).await, finish(&queue).await], ["a", "c", "d"]);
}

#[tokio::test(start_paused = true)]
async fn a_lone_worker_keeps_the_order_right_after_a_take_that_gave_up() {
    for millis in 0..40 {
        let (server, zk, queue) = start().await;
        for data in ["a", "b", "c"] {
            queue.put(data).await.unwrap();
        }
        assert_eq!(finish(&queue).await, "a");
        let machine = server.machine(&zk);
        server.with(|model| model.set_distance(machine, Duration::from_millis(5)));
        let job = match queue.take(Duration::from_millis(millis)).await {
            Ok(job) => job,
            Err(_) => {
                sleep(Duration::from_millis(1)).await;
                take(&queue).await
            }
        };
        assert_eq!(job.data(), "b", "after {millis} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn a_take_outlasts_an_expiry_while_it_makes_a_dead_letter() {
    for millis in (0..200).step_by(5) {
        let (server, zk, queue) = start().await;
        queue.put("poison").await.unwrap();
        take(&queue).await.retry(Duration::ZERO).await.unwrap();
        queue.put("sound").await.unwrap();
        let (machine, queue) = (server.machine(&zk), queue.max_attempts(1));
        server.with(|model| model.set_distance(machine, Duration::from_millis(5)));
        let expiry = async {
            sleep(Duration::from_millis(millis)).await;
            server.expire(&zk).unwrap();
        };
        let (taken, ()) = tokio::join!(queue.take(SECOND * 5), expiry);
        // An expiry right after its claim makes a dead letter of the second job too.
        let error = taken.err().filter(|error| error.kind() != ErrorKind::TimedOut);
        assert_eq!(error, None, "after {millis} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn workers_go_on_after_the_dead_letters_were_deleted_by_hand() {
    let (_, zk, queue) = start().await;
    let queue = queue.max_attempts(1);
    queue.put("poison").await.unwrap();
    queue.put("sound").await.unwrap();
    zk.delete("/q/dead").await.unwrap();
    drop(take(&queue).await);
    sleep(SECOND).await;
    assert_eq!(finish(&queue).await, "sound");
    assert_eq!(queue.dead_letters(9).await.unwrap().len(), 1);
}
