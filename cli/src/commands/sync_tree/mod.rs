//! Makes one tree equal to another.

mod report;

use std::path::{Path, PathBuf};

use actix_zookeeper::{
    Client, Error, ErrorKind,
    tree::{self, Approval, Change, FollowEvent, Incomplete, Source, Summary, Target},
};
use futures_util::TryStreamExt;

use self::report::Report;
use super::{
    bulk::{CHOOSE_SEQUENCES, Selection, Sequences, become_idle},
    copy::OtherCluster,
    ends::{End, Fit, Part, check_directory, open_directory, open_export},
    slips,
};
use crate::{
    cluster,
    context::Context,
    dump::{self, Exclusions, Saved, directory::Directory},
    failure::{Doing, Exit, Failure, Result},
    input::as_error,
    output::{Meter, Output, counted},
    paths,
    terminal::{Confirmation, confirm},
};

/// Make one tree equal to another: a subtree, an export or a directory of files
#[derive(clap::Args)]
#[command(after_help = "Examples:
  zkctl sync-tree dir:config /app --prune --dry-run
  zkctl sync-tree /app dir:config --prune --exclude /locks
  zkctl sync-tree file:all.jsonl.gz /app/db --part /app/db
  zkctl sync-tree /app /app --to-config new.toml --prune --follow")]
pub struct SyncTree {
    /// Write nothing; show each change, with the differences in values
    #[arg(long)]
    dry_run: bool,
    /// Delete what FROM lacks, but no ephemeral or excluded node
    #[arg(long)]
    prune: bool,
    /// Prune even if FROM has no node below its root
    #[arg(long, requires = "prune")]
    allow_empty: bool,
    /// Keep TO up to date, show the lag, and say when the two are verified equal
    #[arg(long, conflicts_with = "dry_run")]
    follow: bool,
    /// Stop following once the two are verified equal
    #[arg(long, requires = "follow")]
    until_equal: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    part: Part,
    /// Leave the ACLs of existing nodes, and give new nodes their parent's; many times faster
    #[arg(long)]
    no_acls: bool,
    /// Create the missing parents of TO
    #[arg(short, long)]
    parents: bool,
    #[command(flatten)]
    sequences: Sequences,
    /// Let a directory blank a node or break its JSON, and restore ACLs that match nobody
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    cluster: OtherCluster,
    /// /PATH, file:EXPORT (gzipped or not; file:- is standard input) or dir:DIRECTORY
    from: String,
    /// /PATH or dir:DIRECTORY
    to: String,
}

/// A source that has been checked, and can be read any number of times.
enum Origin {
    Subtree(Client, String),
    Export(Saved),
    Directory(PathBuf, u64),
}

enum Destination {
    Subtree(Client, String),
    Directory(PathBuf),
}

struct Ends {
    from: Origin,
    to: Destination,
    exclusions: Exclusions,
    /// The nodes that may be deleted or overwritten, if the user is to be asked.
    approval: Option<Approval>,
}

impl SyncTree {
    pub async fn run(self, cx: &mut Context) -> Result {
        // `sync-tree /app/$UNSET /live` would write the wrong nodes, so FROM is checked like TO.
        let (from, to) =
            (End::parse(cx, &self.from, Context::target)?, End::parse(cx, &self.to, Context::target)?);
        self.refuse_misuse(&from, &to)?;
        let roots = [from.root_names(&self.part), to.root_names(&self.part)].concat();
        let exclusions = self.selection.exclusions(&roots)?;
        let signals = cx.signals.clone();
        let other = signals.interrupt(self.cluster.connect(cx)).await?;
        let result = async {
            let ends = signals.interrupt(self.open(cx, from, to, other.as_ref(), exclusions)).await?;
            self.sync(cx, &ends).await
        };
        let result = result.await;
        OtherCluster::finish(other.as_ref(), result).await
    }

    fn refuse_misuse(&self, from: &End, to: &End) -> Result {
        self.part.refuse_without_export(&[from])?;
        self.cluster.refuse_without_subtree(to)?;
        match (from, to) {
            (End::Export(_) | End::Directory(_), _) if self.follow => {
                Err(Exit::Usage.because("--follow needs a subtree of a cluster as FROM"))
            }
            (_, End::Directory(directory)) => self.check_target_directory(from, directory),
            _ => Ok(()),
        }
    }

    fn check_target_directory(&self, from: &End, directory: &Path) -> Result {
        let refuse = |why: &str| Err(Exit::Usage.because(why).at(directory.display()));
        let target = resolve(directory)?;
        match target.parent() {
            // It is what `dir:$UNSET/` comes to.
            None => return refuse("the root of the file system cannot be a target"),
            Some(parent) if !parent.exists() && !self.parents => {
                return refuse("its parent is missing; -p creates it");
            }
            Some(_) if target.iter().any(|name| name == ".git") => {
                return refuse("git's own files cannot be a target");
            }
            Some(_) => {}
        }
        if let End::Export(source) | End::Directory(source) = from
            && let Ok(source) = source.canonicalize()
            && (source.starts_with(&target) || target.starts_with(&source))
        {
            return refuse("the source and the target are the same, or one lies inside the other");
        }
        Ok(())
    }

    async fn open(
        &self,
        cx: &mut Context,
        from: End,
        to: End,
        other: Option<&Client>,
        exclusions: Exclusions,
    ) -> Result<Ends> {
        let (to, fit) = match to {
            End::Subtree(path) => {
                let zk = if let Some(other) = other { other.clone() } else { cx.client().await? };
                let fit = Fit::subtree(&zk, &path, self.force || self.no_acls);
                (Destination::Subtree(zk, path), fit)
            }
            End::Directory(directory) => (Destination::Directory(directory), Fit::default()),
            End::Export(_) => return Err(Exit::Usage.because("an export cannot be TO; `export` writes one")),
        };
        let fit = fit.without(&exclusions);
        let from = async {
            Ok(match from {
                End::Subtree(path) => {
                    let zk = cx.client().await?;
                    cx.catch_up(&zk).await?;
                    Origin::Subtree(zk, path)
                }
                End::Export(file) => {
                    let saved = self.part.read(open_export(cx, &file).await?, &file, fit).await?;
                    // Only the export knows where its nodes came from.
                    self.selection.exclusions(&saved.roots().each_ref().map(String::as_str))?;
                    Origin::Export(saved)
                }
                End::Directory(directory) => {
                    let nodes = check_directory(&directory, fit).await?;
                    Origin::Directory(directory, nodes)
                }
            })
        };
        let from = from.await.map_err(|failure: Failure| failure.and("nothing was written"))?;
        let approval = self.confirmation.approval().filter(|_| !self.dry_run);
        Ok(Ends { from, to, exclusions, approval })
    }

    async fn sync(&self, cx: &mut Context, ends: &Ends) -> Result {
        let report = match &ends.to {
            Destination::Subtree(zk, path) => Report::subtree(cluster::name(zk), path),
            Destination::Directory(directory) => Report::directory(directory),
        };
        let asks = ends.approval.is_some();
        if self.dry_run || asks || self.guarded_root(ends).is_some() {
            let planned = self.rehearse(cx, ends).await?;
            if self.dry_run {
                return report.summary(&mut cx.out, planned, true);
            }
            if asks && (planned.changed + planned.deleted > 0 || self.follow && self.prune) {
                let Summary { created, changed, deleted, .. } = planned;
                let (deleted, place) = (counted(deleted, "node"), report.place());
                let more = if self.follow { ", and then follow the source" } else { "" };
                confirm(
                    cx,
                    format!("Delete {deleted}, overwrite {changed} and create {created} {place}{more}?"),
                )
                .await?;
            }
        }
        let signals = cx.signals.clone();
        let result = signals.interrupt(async {
            if self.follow {
                return self.follow(&mut cx.out, ends, &report).await;
            }
            let meter = ends.meter("syncing").await;
            // A file may have been edited since the rehearsal.
            let job = self.job(ends)?.on_change(|change| self.check_slip(ends, change).map_err(as_error));
            let done = job.on_progress(|found| meter.set(found.nodes())).await;
            drop(meter);
            report.summary(&mut cx.out, done.map_err(stopped)?, false)
        });
        match result.await {
            Err(failure) if matches!(failure.exit, Exit::Signal(_)) => {
                if let Destination::Subtree(zk, _) = &ends.to {
                    signals.clean_up(become_idle(zk)).await;
                }
                Err(if self.follow { failure } else { failure.and("interrupted; run it again to finish") })
            }
            result => result,
        }
    }

    /// The target's root, if the new values are files that people edit, and so must pass the checks of `set`.
    fn guarded_root<'e>(&self, ends: &'e Ends) -> Option<&'e str> {
        match (&ends.from, &ends.to) {
            (Origin::Directory(..), Destination::Subtree(_, root)) if !self.force => Some(root),
            _ => None,
        }
    }

    fn check_slip(&self, ends: &Ends, change: &Change) -> Result {
        let (Change::Update { old, new }, Some(root)) = (change, self.guarded_root(ends)) else {
            return Ok(());
        };
        let [old_data, new_data] = [&old.data, &new.data].map(|it| it.as_deref().unwrap_or_default());
        slips::check_replacement(&paths::below(root, &new.path), Some(old_data), new_data)
    }

    /// Compares without writing.
    async fn rehearse(&self, cx: &mut Context, ends: &Ends) -> Result<Summary> {
        let (Context { out, signals, .. }, mut slip) = (cx, Ok(()));
        let planned = signals.interrupt(async {
            let mut meter = ends.meter("comparing").await;
            if self.dry_run && out.is_terminal() {
                meter.hide();
            }
            let observe = |change: &Change| {
                if slip.is_ok() {
                    slip = self.check_slip(ends, change);
                }
                if self.dry_run { report::change(out, change).map_err(as_error) } else { Ok(()) }
            };
            let job = self.job(ends)?.dry_run(true).on_progress(|found| meter.set(found.nodes()));
            job.on_change(observe).await.map_err(stopped)
        });
        let planned = planned.await?;
        slip.map(|()| planned).map_err(|failure| failure.and("nothing was written"))
    }

    async fn follow(&self, out: &mut Output, ends: &Ends, report: &Report) -> Result {
        let (mut events, mut is_verified) = (self.job(ends)?.follow(), false);
        while let Some(event) = events.try_next().await.map_err(advised)? {
            match &event {
                FollowEvent::Lag { lag, .. } if is_verified && lag.is_zero() => continue,
                event => is_verified = matches!(event, FollowEvent::Verified(_) | FollowEvent::Unequal(_)),
            }
            report.event(out, &event)?;
            match event {
                FollowEvent::Verified(_) if self.until_equal => break,
                FollowEvent::Unequal(_) if self.until_equal => return Err(Exit::Different.quietly()),
                _ => {}
            }
        }
        Ok(())
    }

    fn job<'a>(&self, ends: &Ends) -> Result<tree::SyncTree<'a>> {
        let source = match &ends.from {
            Origin::Subtree(zk, path) => Source::subtree(zk, path),
            Origin::Export(saved) => {
                Source::nodes(dump::stream(saved.sorted_nodes()?), saved.contents.sequences.clone())
            }
            Origin::Directory(directory, _) => {
                Source::nodes(dump::stream(open_directory(directory, &ends.exclusions)?), None)
            }
        };
        let target = match &ends.to {
            Destination::Subtree(zk, path) => Target::subtree(zk, path),
            Destination::Directory(directory) => Target::store(Directory::new(directory, &ends.exclusions)),
        };
        let exclusions = ends.exclusions.clone();
        let job = tree::sync(source, target)
            .exclude(move |path| exclusions.matches(path))
            .rate(self.selection.rate);
        let job = job.prune(self.prune).allow_empty_source(self.allow_empty).create_parents(self.parents);
        let job = job.numbering(self.sequences.numbering()).approval(ends.approval.clone());
        Ok(if self.no_acls || matches!(ends.from, Origin::Directory(..)) { job.without_acls() } else { job })
    }
}

fn stopped(stop: Incomplete) -> Failure {
    match stop.done.nodes + stop.done.uncertain {
        0 => advised(stop.cause),
        _ => stop.into(),
    }
}

/// Adds the option that overcomes a refusal which came before any write.
fn advised(error: Error) -> Failure {
    match error.kind() {
        ErrorKind::TooManySkips => Failure::from(error).and(CHOOSE_SEQUENCES),
        ErrorKind::InvalidData => {
            Exit::Usage.because(error.detail().unwrap_or_default()).and("add --allow-empty if that is meant")
        }
        _ => error.into(),
    }
}

impl Ends {
    async fn meter(&self, verb: &'static str) -> Meter {
        match &self.from {
            Origin::Subtree(zk, path) => Meter::over(verb, zk, path).await,
            Origin::Export(saved) => Meter::new(verb, Some(saved.contents.nodes)),
            Origin::Directory(_, nodes) => Meter::new(verb, Some(*nodes)),
        }
    }
}

/// Where `directory` is or would be, without links.
fn resolve(directory: &Path) -> Result<PathBuf> {
    let whole = std::path::absolute(directory).doing(directory.display())?;
    let resolved = whole
        .ancestors()
        .find_map(|above| Some(above.canonicalize().ok()?.join(whole.strip_prefix(above).ok()?)));
    Ok(resolved.unwrap_or(whole))
}
