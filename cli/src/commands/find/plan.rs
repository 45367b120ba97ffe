//! Picks the matches that can be deleted: those below which everything is deleted too.

use actix_zookeeper::{Stat, tree::Entry};

/// A node to delete, as the search saw it.
pub struct Match {
    pub path: String,
    pub stat: Stat,
}

#[derive(Default)]
pub struct Plan {
    /// The latest node and its ancestors: each one if it matched, and how many of its children are picked.
    branch: Vec<(Option<Match>, i32)>,
    picked: Vec<Match>,
    parents_kept: u64,
}

impl Plan {
    /// Takes the nodes in the order of a walk with stats.
    pub fn add(&mut self, Entry { path, depth, stat, .. }: Entry, is_match: bool) {
        self.close(depth);
        self.branch.push((stat.filter(|_| is_match).map(|stat| Match { path, stat }), 0));
    }

    /// The nodes to delete, children first, and the number of matches that stay for their children's sake.
    pub fn finish(mut self) -> (Vec<Match>, u64) {
        self.close(0);
        (self.picked, self.parents_kept)
    }

    /// Decides on the nodes from `depth` down, whose children have all come.
    fn close(&mut self, depth: usize) {
        while self.branch.len() > depth {
            match self.branch.pop() {
                // The stat also counts the children that the walk could not read, or did not go down to.
                Some((Some(node), picked)) if picked == node.stat.num_children => {
                    self.picked.push(node);
                    if let Some((_, siblings)) = self.branch.last_mut() {
                        *siblings += 1;
                    }
                }
                Some((Some(_), _)) => self.parents_kept += 1,
                _ => {}
            }
        }
    }
}
