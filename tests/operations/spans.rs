use std::{fmt::Debug, sync::Once};

use actix_zookeeper::{
    messages::AddAuth,
    recipes::{Cache, Mutex},
    tree,
};
use futures_util::StreamExt;
use tracing::{
    Instrument, Subscriber,
    field::Field,
    span::{Attributes, Id, Record},
};
use tracing_subscriber::{
    Layer,
    layer::{Context, SubscriberExt},
    registry::LookupSpan,
    util::SubscriberInitExt,
};

use crate::common::{PATIENCE, sandbox, until};

/// Each closed span, as its own and its ancestors' fields from the root down.
static CLOSED: parking_lot::Mutex<Vec<String>> = parking_lot::Mutex::new(Vec::new());

struct Collector;

struct Fields(String);

impl tracing::field::Visit for Fields {
    fn record_debug(&mut self, _: &Field, value: &dyn Debug) {
        self.0 += &format!(" {value:?}").replace('"', "");
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Collector {
    fn on_new_span(&self, span: &Attributes, id: &Id, context: Context<S>) {
        let mut fields = Fields(span.metadata().name().to_owned());
        span.record(&mut fields);
        context.span(id).unwrap().extensions_mut().insert(fields);
    }

    fn on_record(&self, id: &Id, values: &Record, context: Context<S>) {
        values.record(context.span(id).unwrap().extensions_mut().get_mut::<Fields>().unwrap());
    }

    fn on_close(&self, id: Id, context: Context<S>) {
        let scope = context.span_scope(&id).unwrap().from_root();
        let line = Vec::from_iter(scope.map(|span| span.extensions().get::<Fields>().unwrap().0.clone()));
        CLOSED.lock().push(line.join(" > "));
    }
}

/// The spans below that of `work`. It waits for that one to close, which nothing that `work` returns may hold up.
async fn spans<T>(name: &str, work: impl Future<Output = T>) -> Vec<String> {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        tracing_subscriber::registry().with(Collector).init();
        // Other tests may have reached a call site while the subscriber was being set.
        tracing::callsite::rebuild_interest_cache();
    });
    let (_kept, root) = (work.instrument(tracing::info_span!("test", name)).await, format!("test {name}"));
    until(async || CLOSED.lock().contains(&root)).await;
    CLOSED.lock().iter().filter_map(|line| Some(line.strip_prefix(&format!("{root} > "))?.into())).collect()
}

#[tokio::test]
async fn a_call_is_a_span_with_no_data_and_no_secret() {
    let zk = sandbox().await;
    let calls = async {
        zk.send(AddAuth::digest("bob", "hunter2")).await.unwrap();
        zk.create("/a", "payload").await.unwrap();
        zk.batched().get("/b").await.unwrap_err();
        zk.get("c").await.unwrap_err();
    };
    let expected = ["add auth", "create /a", "get /b NoNode", "get c InvalidPath"];
    assert_eq!(spans("calls", calls).await, expected.map(|call| format!("zookeeper.call {call}")));
}

#[tokio::test]
async fn a_recipes_calls_lie_below_its_step_and_its_background_work_does_not() {
    let zk = sandbox().await;
    let work = async {
        let mutex = Mutex::new(&zk, "/lock");
        let guard = mutex.lock(PATIENCE).await.unwrap();
        Mutex::new(&zk, "/lock").lock(Default::default()).await.unwrap_err();
        (guard, Cache::tree(&zk, "/").await.unwrap())
    };
    let spans = spans("recipes", work).await;
    for step in ["lock /lock", "lock /lock TimedOut", "load cache /"] {
        assert!(spans.contains(&format!("zookeeper.recipe {step}")), "{spans:#?}");
    }
    let create = "zookeeper.recipe lock /lock > zookeeper.call create /lock/_c_";
    assert!(spans.iter().any(|span| span.starts_with(create)), "{spans:#?}");
}

#[tokio::test]
async fn a_tree_jobs_calls_lie_below_its_caller() {
    let zk = sandbox().await;
    zk.create("/a", "").await.unwrap();
    let spans = spans("walk", async { tree::walk(&zk, "/").count().await }).await;
    assert!(spans.contains(&"zookeeper.call children /a".into()), "{spans:#?}");
}
