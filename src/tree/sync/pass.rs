//! One comparison of a sync's two ends, with the writes that follow from it.

use std::collections::BTreeMap;

use futures_util::{Stream, StreamExt, TryStreamExt};

use super::{
    Change, Rules, Source, Summary, Target,
    counters::{Basis, Counters},
    ends::{Destination, Origin, Part, read_nodes, read_subtree, walk_of},
    plan::{Planner, Remainder, Seen, Surplus, no_source},
    subtree_writer::{SubtreeWriter, nearest_ancestor},
};
use crate::{
    Error, ErrorKind, Outcome, Result, Stat, path,
    retry::Retry,
    tree::{
        Entry, Incomplete, Numbering, Pair, Progress, Sequence, SequenceScan, bulk, catch_up, compare,
        end::{End, refuse_overlap, refuse_same_node},
        error::before_any_write,
        sequence::refuse_long_gaps,
        system::refuse_system_path,
    },
};

/// The changes that are passed on together take about this many bytes at most.
const CHUNK_BYTES: usize = 4 << 20;

type OnChange<'a> = Box<dyn FnMut(&Change) -> Result<()> + Send + 'a>;

pub(super) struct Engine<'a> {
    pub target: Destination<'a>,
    pub rules: Rules,
    pub on_change: OnChange<'a>,
    pub on_progress: Box<dyn FnMut(Summary) + Send + 'a>,
}

/// What a pass covers.
enum Extent {
    /// The whole source, which is this subtree if it is one.
    Whole(Option<End>),
    SomeNodes,
}

impl<'a> Engine<'a> {
    pub fn new(target: Target<'a>) -> Self {
        let (on_change, on_progress) = (Box::new(|_: &Change| Ok(())), Box::new(drop));
        Self { target: target.0, rules: Rules::default(), on_change, on_progress }
    }

    /// Refuses what must be known before the first write: ends that cannot be used, and counters that take too long.
    pub fn check(&self, source: &Source<'_>) -> impl Future<Output = Result<()>> + Send + use<> {
        let (to, rules) = (self.target.subtree().cloned(), self.rules.clone());
        let (from, given) = match &source.0 {
            Origin::Subtree(from) => (Some(from.clone()), None),
            Origin::Nodes(_, given) => (None, given.clone()),
        };
        async move {
            for end in from.iter().chain(&to) {
                end.zk.chroot(&end.path)?;
            }
            if let Some(from) = &from {
                root_of(from).await?;
            }
            let Some(to) = to else { return Ok(()) };
            refuse_system_path(&to.zk, &to.path)?;
            if let Some(parent) = path::parent(&to.path) {
                catch_up(&to.zk).await?;
                nearest_ancestor(&to.zk, parent, &rules).await?;
            }
            if let Some(from) = &from {
                refuse_overlap("sync", from, &to).await?;
                refuse_same_node("sync", from, &to).await?;
            }
            if rules.numbering != Numbering::Auto {
                return Ok(());
            }
            let mut scan = SequenceScan::default();
            if let Some(from) = &from {
                let mut nodes = walk_of(from, &rules).with_stats();
                while let Some(node) = nodes.try_next().await? {
                    let node = node.relative_to(&from.path);
                    scan.note(&node.path, node.stat.as_ref());
                }
            }
            let sequences = given.unwrap_or_else(|| scan.finish()).into_iter();
            let wanted = sequences.filter(|(path, _)| !Rules::excludes(rules.excluded.as_ref(), path));
            refuse_long_gaps(&to.zk, &wanted.map(|(path, it)| (to.below(&path), it)).collect()).await
        }
    }

    /// Syncs the whole tree. It stops, and deletes nothing, once `may_go_on` fails.
    pub async fn sync_all(
        &mut self,
        source: Source<'_>,
        may_go_on: impl Fn() -> Result<()> + Send,
    ) -> Result<Summary, Incomplete> {
        let (nodes, basis, from) = match source.0 {
            Origin::Subtree(from) => (read_subtree(&from, Part::All, &self.rules), Basis::Stats, Some(from)),
            Origin::Nodes(nodes, given) => {
                (read_nodes(nodes, &self.rules), given.map_or(Basis::Names, Basis::Given), None)
            }
        };
        let to = self.target.subtree().cloned();
        if let Some(to) = &to {
            catch_up(&to.zk).await.map_err(before_any_write)?;
        }
        let counters = Counters::new(basis, self.rules.numbering, to.is_some());
        let pairs = compare(nodes, self.target.read(Part::All, &self.rules));
        let pairs = pairs.map(move |pair| may_go_on().and(pair));
        self.pass(pairs, counters, Extent::Whole(from), &self.rules.clone()).await
    }

    /// Syncs those of the nodes at `paths` that `is_wanted` picks. Counters stay: a child that the source's counter
    /// includes may be still to come, and creating it would take the target's too far.
    pub async fn sync_some(
        &mut self,
        from: &End,
        paths: &[String],
        rules: &Rules,
        mut is_wanted: impl FnMut(&Pair) -> bool + Send,
    ) -> Result<Summary, Incomplete> {
        if paths.is_empty() {
            return Ok(Summary::default());
        }
        let part = Part::Only(paths);
        let pairs = compare(read_subtree(from, part, rules), self.target.read(part, rules));
        let pairs = pairs.try_filter(move |pair| std::future::ready(is_wanted(pair)));
        self.pass(pairs, None, Extent::SomeNodes, rules).await
    }

    async fn pass(
        &mut self,
        pairs: impl Stream<Item = Result<Pair>> + Send + Unpin,
        counters: Option<Counters>,
        extent: Extent,
        rules: &Rules,
    ) -> Result<Summary, Incomplete> {
        let writer = self.target.subtree().map(|to| SubtreeWriter::new(to, rules));
        let mut pass = Pass { engine: self, rules, writer, done: Progress::default() };
        let result = pass.run(pairs, Planner::new(rules, counters), extent).await;
        // After a failure, the writer still has to take its key back.
        let finished = pass.finish_writes(None).await;
        finished.and(result).map_err(|cause| Incomplete { cause: explain(cause), done: pass.done })
    }
}

struct Pass<'p, 'a> {
    engine: &'p mut Engine<'a>,
    rules: &'p Rules,
    writer: Option<SubtreeWriter>,
    done: Progress,
}

impl Pass<'_, '_> {
    async fn run(
        &mut self,
        mut pairs: impl Stream<Item = Result<Pair>> + Send + Unpin,
        mut planner: Planner,
        extent: Extent,
    ) -> Result<Summary> {
        let most = self.writer.as_ref().map_or(bulk::UNBATCHED, SubtreeWriter::chunk_size);
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        while let Some(pair) = pairs.try_next().await? {
            let change = planner.take(pair, &mut self.engine.target)?;
            bytes += change.as_ref().map_or(0, Change::bytes);
            chunk.extend(change);
            (self.engine.on_progress)(planner.summary());
            // The root waits for a second node, as an empty source may be refused.
            if (chunk.len() >= most || bytes >= CHUNK_BYTES) && planner.summary().nodes() > 1 {
                self.write(std::mem::take(&mut chunk), |node| planner.has_counter(node)).await?;
                bytes = 0;
            }
            // Files are always ready, and the caller's other futures must get their turn.
            tokio::task::coop::consume_budget().await;
        }
        let summary = planner.close();
        if let Extent::Whole(from) = extent {
            self.check_source(from.as_ref(), summary).await?;
        }
        self.write(chunk, |node| planner.has_counter(node)).await?;
        let Remainder { surplus, counters, gate } = planner.finish();
        for (path, gap) in &counters {
            (self.engine.on_change)(&Change::Advance {
                path: path.clone(),
                old: gap.children,
                new: gap.next,
            })?;
        }
        self.finish_writes(Some(counters)).await?;
        for nodes in surplus.chunks(most) {
            self.delete(nodes).await?;
        }
        (self.engine.on_progress)(summary);
        gate.check("sync", self.engine.target.subtree()).map(|()| summary)
    }

    /// Fails if the source that was read is more likely an accident than what the target should become.
    async fn check_source(&mut self, from: Option<&End>, summary: Summary) -> Result<()> {
        match summary.nodes() {
            0 => Err(no_source()),
            _ if summary.deleted == 0 => Ok(()),
            1 if !self.rules.allows_empty_source => Err(Error::not_sent(ErrorKind::InvalidData)
                .because("the source is empty, so pruning would delete everything in the target")),
            // A walk passes over the nodes of a subtree that is being deleted.
            _ => match from {
                Some(from) => root_of(from).await.map(drop),
                None => Ok(()),
            },
        }
    }

    async fn write(&mut self, mut changes: Vec<Change>, has_counter: impl Fn(&Entry) -> bool) -> Result<()> {
        if let Some(writer) = &mut self.writer {
            writer.prepare(&mut changes).await?;
        }
        changes.iter().try_for_each(&mut self.engine.on_change)?;
        match (&mut self.writer, &mut self.engine.target) {
            _ if self.rules.dry_run => {}
            (Some(writer), _) => writer.write(changes, has_counter).await?,
            (None, Destination::Store(store)) => {
                for change in &changes {
                    match change {
                        Change::Create(new) => store.put(None, new)?,
                        Change::Update { old, new } => store.put(Some(old), new)?,
                        Change::Delete { .. } | Change::Advance { .. } => continue,
                    }
                    self.done.nodes += 1;
                    tokio::task::coop::consume_budget().await;
                }
            }
            (None, Destination::Subtree(_)) => {}
        }
        Ok(())
    }

    async fn finish_writes(&mut self, counters: Option<BTreeMap<String, Sequence>>) -> Result<()> {
        match &mut self.writer {
            Some(writer) if !self.rules.dry_run => writer.finish(counters, &mut self.done).await,
            _ => Ok(()),
        }
    }

    async fn delete(&mut self, nodes: &[Surplus]) -> Result<()> {
        nodes
            .iter()
            .try_for_each(|node| (self.engine.on_change)(&Change::Delete { path: node.path.clone() }))?;
        match (&mut self.writer, &mut self.engine.target) {
            _ if self.rules.dry_run => {}
            (Some(writer), _) => writer.delete(nodes, &mut self.done).await?,
            (None, Destination::Store(store)) => {
                for node in nodes {
                    let Seen::Data(data) = &node.seen else { continue };
                    store.delete(&node.path, data.as_ref())?;
                    self.done.nodes += 1;
                    tokio::task::coop::consume_budget().await;
                }
            }
            (None, Destination::Subtree(_)) => {}
        }
        Ok(())
    }
}

/// The stat of a source's root, after every earlier write.
pub(super) async fn root_of(from: &End) -> Result<Stat> {
    catch_up(&from.zk).await?;
    let stat = Retry::new(&from.zk).run(|zk| zk.exists(&from.path)).await?;
    stat.filter(|stat| !stat.is_ephemeral()).ok_or_else(|| no_source().during("sync", Some(&from.path)))
}

/// Whether a write failed because its node or the node's parent is no longer as it was compared.
pub(super) fn is_conflict(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::BadVersion | ErrorKind::NodeExists | ErrorKind::NotEmpty | ErrorKind::NoNode
    )
}

fn explain(error: Error) -> Error {
    if is_conflict(&error) && error.detail().is_none() && error.outcome() == Outcome::Refused {
        error.because("someone else has changed the tree since it was compared, and their change stays")
    } else {
        error
    }
}
