//! A task graph's edges, by each task's place in its list. Nothing here recurses, so any depth is safe.

use std::collections::HashSet;

/// Descendants are counted exactly up to this many tasks, and on an even sample of this size above it.
const COUNTED_TASKS: usize = 4096;

/// An acyclic graph.
#[derive(Debug)]
pub(crate) struct Shape {
    /// What each task waits for, each once.
    pub needs: Vec<Vec<usize>>,
    /// What waits for each task.
    pub feeds: Vec<Vec<usize>>,
    /// The longest way from a task with no dependency.
    pub round: Vec<u32>,
    /// Every task after all that it needs.
    order: Vec<usize>,
}

impl Shape {
    /// Fails with the tasks of one cycle, each of which needs the next.
    pub fn new(mut needs: Vec<Vec<usize>>) -> Result<Self, Vec<usize>> {
        let mut feeds = vec![Vec::new(); needs.len()];
        for (task, needed) in needs.iter_mut().enumerate() {
            needed.retain(|need| {
                let is_new = feeds[*need].last() != Some(&task);
                feeds[*need].extend(is_new.then_some(task));
                is_new
            });
        }
        let mut waiting: Vec<usize> = needs.iter().map(Vec::len).collect();
        let mut order: Vec<usize> = (0..needs.len())
            .filter(|task| waiting[*task] == 0)
            .collect();
        let (mut round, mut next) = (vec![0; needs.len()], 0);
        while let Some(&task) = order.get(next) {
            next += 1;
            for &fed in &feeds[task] {
                round[fed] = round[fed].max(round[task] + 1);
                waiting[fed] -= 1;
                order.extend((waiting[fed] == 0).then_some(fed));
            }
        }
        match waiting.iter().position(|count| *count > 0) {
            Some(stuck) => Err(cycle_from(stuck, &needs, &waiting)),
            None => Ok(Self {
                needs,
                feeds,
                round,
                order,
            }),
        }
    }

    /// For each task, how many tasks wait for it directly or not, and then the longest chain of them.
    pub fn work_behind(&self) -> Vec<(u32, u32)> {
        let count = self.order.len();
        let mut work = vec![(0, 0); count];
        let descendants = self
            .order
            .iter()
            .copied()
            .filter(|task| !self.needs[*task].is_empty());
        let sample: Vec<usize> = descendants
            .step_by(count.div_ceil(COUNTED_TASKS).max(1))
            .collect();
        for group in sample.chunks(128) {
            let mut reaches = vec![0_u128; count];
            group
                .iter()
                .enumerate()
                .for_each(|(bit, task)| reaches[*task] = 1 << bit);
            for &task in self.order.iter().rev() {
                let below = self.feeds[task]
                    .iter()
                    .fold(0, |all, fed| all | reaches[*fed]);
                work[task].0 += below.count_ones();
                reaches[task] |= below;
            }
        }
        for &task in self.order.iter().rev() {
            work[task].1 = self.feeds[task]
                .iter()
                .map(|fed| work[*fed].1 + 1)
                .max()
                .unwrap_or_default();
        }
        work
    }
}

/// A task that never became ready needs another such task, so following them must come round.
fn cycle_from(start: usize, needs: &[Vec<usize>], waiting: &[usize]) -> Vec<usize> {
    let (mut seen, mut path, mut task) = (HashSet::new(), Vec::new(), start);
    while seen.insert(task) {
        path.push(task);
        task = needs[task]
            .iter()
            .copied()
            .find(|need| waiting[*need] > 0)
            .unwrap_or(task);
    }
    path.into_iter()
        .skip_while(|earlier| *earlier != task)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_reached_two_ways_counts_once() {
        let diamond = Shape::new(vec![vec![], vec![0, 0], vec![0], vec![1, 2]]).unwrap();
        assert_eq!(diamond.work_behind(), [(3, 2), (1, 1), (1, 1), (0, 0)]);
        assert_eq!(diamond.round, [0, 1, 1, 2]);
    }

    #[test]
    fn a_cycle_is_named_without_the_tasks_that_hang_from_it() {
        assert_eq!(
            Shape::new(vec![vec![1], vec![3, 2], vec![1], vec![]]).unwrap_err(),
            [1, 2]
        );
    }
}
