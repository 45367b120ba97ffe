//! Sends the same bytes to the in-memory server and to a real one, and compares all that they answer.
//!
//! Zxids are compared too, as distances from the start of a case. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` search further.

mod calls;
mod script;
mod scripts;
mod servers;

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use actix_zookeeper_testkit::{
    Server,
    model::{Model, Settings},
    opcode::*,
};
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestRunner, contextualize_config};

use self::{
    calls::Call,
    script::{Player, Step},
    scripts::create,
};

struct Pair {
    real: Server,
    settings: Settings,
}

impl Pair {
    /// A real server of its own, so that every transaction is the script's.
    fn start(reap_interval: Duration) -> Self {
        let real = Server::builder().config("maxSessionTimeout=600000");
        let real =
            real.property("znode.container.checkIntervalMs", reap_interval.as_millis()).start().unwrap();
        let settings = Settings::default()
            .release(real.version())
            .tick(Duration::from_millis(200))
            .session_timeouts(Duration::from_millis(400), Duration::from_secs(600))
            .reap_interval(reap_interval);
        Self { real, settings }
    }

    /// The transcript if both agree, or else the first step at which they differ.
    fn compare(&self, root: &str, script: &[(usize, Step)]) -> Result<String, String> {
        let real = Player::play(&self.real, root, script);
        let memory = Player::play(Model::new(self.settings.clone()), root, script);
        match script.iter().zip(real.iter().zip(&memory)).find(|(_, (real, memory))| real != memory) {
            None => Ok(real.concat().join("\n") + "\n"),
            Some((step, (real, memory))) => Err(format!(
                "{step:?}\nreal:\n  {}\nin memory:\n  {}\n",
                real.join("\n  "),
                memory.join("\n  ")
            )),
        }
    }

    fn assert_same(&self, steps: impl IntoIterator<Item = Step>) -> String {
        let script = Vec::from_iter(steps.into_iter().map(|step| (0, step)));
        self.compare("/scripted", &script).unwrap_or_else(|difference| panic!("{difference}"))
    }
}

fn alone(call: Call) -> Step {
    Step::Calls(vec![call])
}

#[test]
fn random_scripts_get_the_same_answers() {
    let (pair, cases, seen) =
        (Pair::start(Duration::from_secs(86_400)), Cell::new(0), RefCell::new(String::new()));
    let config = Config {
        cases: 60,
        rng_seed: RngSeed::Fixed(2181),
        max_shrink_time: 20_000,
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(contextualize_config(config)).run(&scripts::script(), |script| {
        let root = format!("/case-{}", cases.replace(cases.get() + 1));
        let transcript = pair.compare(&root, &script).map_err(TestCaseError::fail)?;
        if seen.borrow().len() < 10_000_000 {
            seen.borrow_mut().push_str(&transcript);
        }
        Ok(())
    });
    if let Err(proptest::test_runner::TestError::Fail(difference, script)) = &outcome {
        let steps = Vec::from_iter(script.iter().map(|step| format!("{step:?}")));
        panic!("{difference}in the script:\n{}", steps.join("\n"));
    }
    outcome.unwrap();

    // Agreement means little unless the scripts reach every error and event.
    let errors = [-5, -6, -8, -101, -102, -103, -108, -110, -111, -114, -115, -121]
        .map(|code| format!("error {code}\n"));
    let events = [1, 2, 3, 4].map(|kind| format!("event {kind} "));
    for expected in errors.iter().chain(&events) {
        assert!(seen.borrow().contains(expected), "no script led to {expected}");
    }
}

#[test]
fn system_nodes_limits_and_the_reaper_are_the_same() {
    let pair = Pair::start(Duration::from_millis(100));
    let system =
        ["/", "", "/zookeeper", "/zookeeper/quota", "/zookeeper/config"].into_iter().flat_map(|path| {
            [
                Call::Read(GET_DATA, path, false),
                Call::Read(GET_CHILDREN2, path, false),
                Call::Path(GET_ACL, path),
                Call::Path(GET_ALL_CHILDREN_NUMBER, path),
                Call::Path(GET_EPHEMERALS, path),
                Call::Numbered(DELETE, path, -1),
                create(CREATE2, path, 0, 0),
            ]
        });
    let at_the_root = [
        Call::Numbered(ADD_WATCH, "/", 1),
        Call::Read(GET_CHILDREN, "/", true),
        create(CREATE2, "/", 3, 0),
        Call::SetData("/", Some("root"), 0),
        Call::SetData("/zookeeper/config", None, -1),
        Call::Read(GET_CHILDREN2, "/", false),
        Call::Path(GET_EPHEMERALS, "/"),
    ];
    // The frame of this request has 21 bytes beside the data.
    let sized = |frame: usize| Call::SetData("/", Some("x".repeat(frame - 21).leak()), -1);
    let sizes = [sized(0xf_ffff), sized(0x10_0000)];
    let calls = system.chain(at_the_root).chain(sizes).map(alone);
    let transcript =
        pair.assert_same(calls.chain([Step::Expire, alone(Call::Read(GET_CHILDREN2, "/", false))]));
    assert!(transcript.contains("1048554B") && transcript.contains("\nclosed\n"), "{transcript}");

    let multi = |calls| Call::Multi(MULTI, calls);
    pair.assert_same([
        alone(multi(vec![
            create(CREATE, "~", 0, 0),
            create(CREATE_CONTAINER, "~/never-used", 4, 0),
            create(CREATE_CONTAINER, "~/outer", 4, 0),
            create(CREATE_CONTAINER, "~/outer/inner", 4, 0),
            create(CREATE, "~/outer/inner/leaf", 0, 0),
            create(CREATE_TTL, "~/ttl-with-child", 5, 1),
            create(CREATE, "~/ttl-with-child/child", 0, 0),
            create(CREATE_TTL, "~/long-ttl", 5, 600_000),
        ])),
        alone(Call::Numbered(ADD_WATCH, "~", 1)),
        Step::Reap(Call::Numbered(DELETE, "~/outer/inner/leaf", -1), "~/outer"),
        Step::Reap(create(CREATE_TTL, "~/ttl", 5, 150), "~/ttl"),
        alone(Call::Read(GET_CHILDREN2, "~", false)),
    ]);
}
