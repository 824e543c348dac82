//! Which worktrees are taken. A task keeps its own from its first attempt until it ends.

use std::collections::BTreeSet;

use crate::graph::TaskGraph;

pub(crate) struct Slots {
    taken: BTreeSet<u32>,
    most: usize,
}

impl Slots {
    pub fn new(graph: &TaskGraph, most: usize) -> Self {
        let taken = (0..graph.tasks.len()).filter_map(|task| graph.progress(task).slot);
        Self {
            taken: taken.collect(),
            most,
        }
    }

    /// A task that waits at a gate or to retry still has its worktree, so others wait for disk.
    pub fn has_room(&self) -> bool {
        self.taken.len() < self.most
    }

    /// The lowest that is free, which is the likeliest to have a worktree already.
    pub fn take(&mut self) -> u32 {
        let slot = (1..)
            .find(|slot| !self.taken.contains(slot))
            .unwrap_or(u32::MAX);
        self.taken.insert(slot);
        slot
    }

    pub fn release(&mut self, slot: u32) {
        self.taken.remove(&slot);
    }
}
