use std::sync::Arc;

use proptest::{
    prelude::{any, prop, prop_assert, proptest},
    test_runner::{Config as Cases, RngSeed},
};
use tokio::sync::oneshot;

use super::*;
use crate::{
    Config,
    messages::{GetData, Operation, SetData},
    session::Scope,
};

const SMALL: usize = 180;
const LARGE: usize = 1_000_000;
const MILLISECOND: Duration = Duration::from_millis(1);

/// A batcher, and a server that answers when it is told to.
struct Bench {
    batcher: Batcher,
    scope: Arc<Scope>,
    queue: VecDeque<Call>,
    in_flight: VecDeque<Vec<Member>>,
    answered: u64,
    distance: Duration,
    now: Instant,
    callers: Vec<Box<dyn Send>>,
}

impl Bench {
    fn new(batched: bool) -> Self {
        let (queue, in_flight, callers) = Default::default();
        let scope = Arc::new(Scope { batched, ..Scope::new(&Config::default()) });
        let (distance, now) = (Duration::ZERO, Instant::now());
        Self { batcher: Batcher::new(1 << 20), scope, queue, in_flight, answered: 0, distance, now, callers }
    }

    fn call(&mut self, operation: impl Operation) {
        let (caller, answer) = oneshot::channel();
        self.callers.push(Box::new(answer));
        let call = Call::new(operation, self.scope.clone(), Some(caller)).ok().unwrap();
        if self.scope.batched { self.batcher.push(call, self.now) } else { self.queue.push_back(call) }
    }

    fn read(&mut self, nodes: impl IntoIterator<Item = usize>) {
        nodes.into_iter().for_each(|node| self.call(GetData::new(format!("/{node}"))));
    }

    /// Sends all that may go, and returns how many calls each request carries.
    fn send(&mut self) -> Vec<usize> {
        let (mut batch, mut sizes) = (Batch::default(), Vec::new());
        loop {
            let Self { distance, now, .. } = *self;
            let link = Conditions {
                distance,
                requests_in_flight: self.in_flight.len(),
                can_merge_reads: true,
                expects_calls: false,
                now,
            };
            self.batcher.take_unordered(&mut batch, link);
            if batch.is_empty() {
                self.batcher.take_ordered(&mut self.queue, &mut batch, link);
            }
            if batch.is_empty() {
                return sizes;
            }
            sizes.push(batch.calls());
            self.in_flight.push_back(batch.drain().collect());
        }
    }

    fn answer_oldest(&mut self, fate: impl Fn(&Member) -> Fate) -> bool {
        let Some(request) = self.in_flight.pop_front() else { return false };
        request
            .iter()
            .for_each(|member| self.batcher.handle_fate(member, fate(member), self.answered, self.now));
        self.answered += 1;
        true
    }

    fn answer(&mut self, size: usize) {
        while self.answer_oldest(|_| Fate::Answered { size, succeeded: true }) {}
    }

    /// One round trip.
    fn round(&mut self, size: usize) -> Vec<usize> {
        let sizes = self.send();
        self.answer(size);
        sizes
    }

    /// An ordinary handle that has just read these nodes.
    fn knowing(nodes: usize) -> Self {
        let mut bench = Self::new(false);
        bench.read(0..nodes);
        assert_eq!(bench.round(SMALL), vec![1; nodes], "first reads go alone, and at once");
        bench
    }
}

#[test]
fn identical_reads_side_by_side_share_one_read_whatever_its_size() {
    let mut bench = Bench::new(false);
    bench.read([1, 1, 1, 2, 1, 1]);
    assert_eq!(bench.send(), [3, 1, 2]);
    assert!(bench.in_flight.iter().flatten().all(|member| !member.is_merged));
}

#[test]
fn reads_of_small_nodes_are_merged_in_order_and_stop_at_an_unknown_one() {
    let mut bench = Bench::knowing(300);
    bench.read((0..200).chain([999]).chain(200..300).chain([1000]));
    assert_eq!(bench.round(SMALL), [128, 72, 1, 100, 1]);
}

#[test]
fn a_size_is_withdrawn_by_time_an_event_a_large_write_and_a_large_result() {
    let withdrawals: [fn(&mut Bench); 4] = [
        |bench| bench.now += 1000 * MILLISECOND,
        |bench| {
            ["/0", "/1"].into_iter().for_each(|path| bench.batcher.handle_event(EventKind::DataChanged, path))
        },
        |bench| {
            let write = Call::new(SetData::new("/0", [0; 2000]), bench.scope.clone(), None).ok().unwrap();
            bench.batcher.handle_write(&write, bench.answered);
        },
        |bench| {
            bench.read([2]);
            bench.round(LARGE);
        },
    ];
    for (index, withdraw) in withdrawals.into_iter().enumerate() {
        let mut bench = Bench::knowing(3);
        withdraw(&mut bench);
        bench.read([0, 1]);
        assert_eq!(bench.send(), [1, 1], "withdrawal {index}");
    }
}

#[test]
fn nothing_is_merged_for_a_second_after_a_node_has_leapt() {
    let mut bench = Bench::knowing(3);
    bench.read([2]);
    bench.round(LARGE);
    for (wait, sent) in [(0, vec![1, 1]), (999, vec![1, 1]), (1, vec![1, 1]), (0, vec![2])] {
        bench.now += wait * MILLISECOND;
        bench.read([0, 1]);
        assert_eq!(bench.round(SMALL), sent);
    }
}

#[test]
fn a_node_has_at_most_three_merged_copies_in_flight() {
    let mut bench = Bench::knowing(2);
    bench.distance = 10 * MILLISECOND;
    let sent = [(); 4].map(|()| {
        bench.read([0, 1, 0, 1]);
        bench.send()
    });
    assert_eq!(sent, [vec![4], vec![4], vec![4], vec![1; 4]]);
}

#[test]
fn reads_wait_for_company_only_near_the_server() {
    for (distance, sent) in [(Duration::ZERO, vec![]), (10 * MILLISECOND, vec![5])] {
        let mut bench = Bench::knowing(105);
        bench.distance = distance;
        bench.read(0..100);
        bench.send();
        bench.read(100..105);
        assert_eq!(bench.send(), sent);
    }
}

#[test]
fn stages_grow_fourfold_and_each_group_starts_afresh() {
    let mut bench = Bench::new(true);
    for start in [0, 1000] {
        bench.read(start..start + 1000);
        assert_eq!(bench.round(SMALL), [1; 8]);
        let stages = [(); 3].map(|()| bench.round(SMALL).iter().sum::<usize>());
        assert_eq!(stages, [32, 160, 800]);
    }
}

#[test]
fn the_first_stage_fills_the_round_trip_to_a_distant_server() {
    let mut bench = Bench::new(true);
    bench.distance = 10 * MILLISECOND;
    bench.read(0..256);
    assert_eq!(bench.send(), [1; 256]);
}

#[test]
fn large_values_go_alone_and_do_not_pile_up_and_dropped_reads_are_not_sent() {
    let mut bench = Bench::new(true);
    bench.read(0..1000);
    (0..10).for_each(|_| _ = bench.round(LARGE));
    assert_eq!(bench.round(LARGE), [1; 9]);
    bench.callers.clear();
    assert_eq!((bench.send(), bench.batcher.len()), (vec![], 0));
}

#[test]
fn transactions_shrink_while_writes_are_refused_and_grow_again() {
    let mut bench = Bench::new(true);
    let mut round = |refusals: bool| {
        (bench.batcher.len()..4000).for_each(|node| bench.call(SetData::new(format!("/{node}"), "")));
        let largest = bench.send().into_iter().max().unwrap();
        while bench.answer_oldest(|_| Fate::Answered { size: 0, succeeded: !refusals }) {}
        largest
    };
    assert_eq!([round(false), round(true), round(false), round(false)], [1000, 1000, 1, 1000]);
}

/// Reads every node once, and returns how many large values were in merged requests in flight: when the first of them
/// was found, and on average while any was.
fn cost(layout: &[bool], distance: Duration, seed: u64) -> (usize, f64) {
    let mut stages = Stages::new(Rng::with_seed(seed));
    layout.iter().for_each(|is_large| stages.push(*is_large));
    let window = Conditions {
        distance,
        requests_in_flight: 0,
        can_merge_reads: true,
        expects_calls: false,
        now: Instant::now(),
    }
    .lone_window();
    let (mut in_flight, mut large, mut first, mut samples) = (VecDeque::new(), 0, None, Vec::new());
    loop {
        while in_flight.len() < 4000
            && let Some(permit) = stages.permit(window)
        {
            let (count, is_merged) =
                if let Permit::Merged(count) = permit { (count, true) } else { (1, false) };
            for (is_large, group) in std::iter::from_fn(|| stages.pop(is_merged)).take(count) {
                large += usize::from(is_large && is_merged);
                in_flight.push_back((is_large, group, is_merged));
            }
        }
        let Some((is_large, group, is_merged)) = in_flight.pop_front() else { break };
        if is_large {
            first.get_or_insert(large);
            samples.extend(is_merged.then_some(large as f64));
        }
        large -= usize::from(is_large && is_merged);
        stages.handle_result(group, is_merged, Some(if is_large { LARGE } else { SMALL }));
    }
    assert_eq!(stages.len(), 0, "reads were left behind");
    (first.unwrap_or(0), samples.iter().sum::<f64>() / samples.len().max(1) as f64)
}

proptest! {
    #![proptest_config(Cases { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Cases::default() })]

    #[test]
    fn merging_costs_at_most_three_large_values_on_average_whatever_the_layout(
        nodes in prop::sample::select(&[40_usize, 264, 1500][..]),
        large in prop::sample::select(&[1_usize, 4, 16, 32, 64, 200][..]),
        start in any::<prop::sample::Index>(),
        stride in 1_usize..8,
        distance in prop::sample::select(&[0_u32, 300, 2000][..]),
    ) {
        const CLIENTS: u64 = 400;
        let mut layout = vec![false; nodes];
        (0..large).for_each(|index| layout[(start.index(nodes) + index * stride) % nodes] = true);
        let costs: Vec<_> = (0..CLIENTS).map(|seed| cost(&layout, Duration::from_micros(distance.into()), seed)).collect();
        let when_found = costs.iter().map(|cost| cost.0 as f64).sum::<f64>() / CLIENTS as f64;
        let throughout = costs.iter().map(|cost| cost.1).sum::<f64>() / CLIENTS as f64;
        prop_assert!(when_found <= 3.0 && throughout <= 3.0, "{when_found} when found, {throughout} throughout");
    }
}
