//! The sticky assignor. It gives every member a fair number of tasks, and within that keeps each task where its state
//! is. No process gets a task twice, because its threads share one state folder.
//!
//! It is a function of its input alone, in which tasks, members and processes are indexes.

use std::collections::{BTreeSet, HashSet};

/// One task, as the assignor sees it.
#[derive(Default)]
pub(super) struct TaskSpec {
    pub partition: i32,
    /// Only a task with state has standby copies.
    pub is_stateful: bool,
    /// The member that runs the task now.
    pub runner: Option<usize>,
    /// The members that have a copy of the task's state, with the best copy first.
    pub copies: Vec<usize>,
}

/// The tasks of one member.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Assigned {
    pub active: Vec<usize>,
    pub standby: Vec<usize>,
}

/// Returns the tasks of each member. `tasks` are sorted by subtopology, and `processes` has each member's process.
pub(super) fn assign(tasks: &[TaskSpec], processes: &[usize], standby_replicas: usize) -> Vec<Assigned> {
    if processes.is_empty() {
        return Vec::new();
    }
    let standbys = tasks.iter().filter(|task| task.is_stateful).count().saturating_mul(standby_replicas);
    let mut loads = Loads::new(processes, tasks.len(), standbys);
    // Going across the subtopologies makes a member that has too many tasks give up some of each.
    let mut by_partition = Vec::from_iter(0..tasks.len());
    by_partition.sort_by_key(|task| tasks[*task].partition);

    let mut unassigned = by_partition.clone();
    unassigned.retain(|task| !loads.offer(*task, Role::Active, tasks[*task].runner));
    unassigned.retain(|task| !loads.offer(*task, Role::Active, loads.best_copy(*task, &tasks[*task].copies)));
    unassigned.sort_unstable();
    for task in unassigned {
        loads.give_to_least_loaded(task, Role::Active);
    }

    let mut lacking = Vec::new();
    for task in by_partition.into_iter().rev().filter(|task| tasks[*task].is_stateful) {
        let TaskSpec { runner, copies, .. } = &tasks[task];
        let mut wanted = standby_replicas;
        while wanted > 0
            && (loads.offer(task, Role::Standby, *runner)
                || loads.offer(task, Role::Standby, loads.best_copy(task, copies)))
        {
            wanted -= 1;
        }
        lacking.push((task, wanted));
    }
    lacking.sort_unstable();
    for (task, mut wanted) in lacking.into_iter().rev() {
        while wanted > 0 && loads.give_to_least_loaded(task, Role::Standby) {
            wanted -= 1;
        }
    }
    loads.assigned
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Active,
    Standby,
}

/// A fair share of some tasks. A member that has its share leaves the division, so that only as many members get the
/// rounded-up share as the remainder allows.
struct Quota {
    tasks: usize,
    members: usize,
}

impl Quota {
    fn share(&self) -> usize {
        if self.members == 0 { 0 } else { self.tasks.div_ceil(self.members) }
    }

    /// Notes that a member has just come to have this many tasks.
    fn note(&mut self, count: usize) {
        if count == self.share() {
            self.tasks -= count;
            self.members -= 1;
        }
    }
}

#[derive(Clone, Default)]
struct Process {
    /// The task count and index of each member, so that the first is the least loaded.
    members: BTreeSet<(usize, usize)>,
    tasks: HashSet<usize>,
}

impl Process {
    /// The tasks per member, scaled to a whole number.
    fn load(&self) -> u64 {
        ((self.tasks.len() as u64) << 32) / self.members.len().max(1) as u64
    }
}

/// The assignment so far.
struct Loads<'a> {
    process_of: &'a [usize],
    processes: Vec<Process>,
    /// The load and index of each process.
    by_load: BTreeSet<(u64, usize)>,
    assigned: Vec<Assigned>,
    active_quota: Quota,
    total_quota: Quota,
}

impl<'a> Loads<'a> {
    fn new(process_of: &'a [usize], actives: usize, standbys: usize) -> Self {
        let members = process_of.len();
        let mut processes = vec![Process::default(); process_of.iter().max().map_or(0, |last| last + 1)];
        for (member, process) in process_of.iter().enumerate() {
            processes[*process].members.insert((0, member));
        }
        Self {
            process_of,
            processes,
            by_load: process_of.iter().map(|process| (0, *process)).collect(),
            assigned: vec![Assigned::default(); members],
            active_quota: Quota { tasks: actives, members },
            total_quota: Quota { tasks: actives.saturating_add(standbys), members },
        }
    }

    fn process(&self, member: usize) -> &Process {
        &self.processes[self.process_of[member]]
    }

    fn count(&self, member: usize) -> usize {
        self.assigned[member].active.len() + self.assigned[member].standby.len()
    }

    /// Chooses among the members that have a task's state. A worse copy wins only if both its member and its process
    /// have less to do.
    fn best_copy(&self, task: usize, copies: &[usize]) -> Option<usize> {
        let free = copies.iter().copied().filter(|member| !self.process(*member).tasks.contains(&task));
        free.reduce(|best, other| {
            let is_lighter = self.count(other) < self.count(best)
                && self.process(other).load() < self.process(best).load();
            if is_lighter { other } else { best }
        })
    }

    /// Gives the task to this member, unless that has its share or its process has the task. Returns whether it did.
    fn offer(&mut self, task: usize, role: Role, member: Option<usize>) -> bool {
        let Some(member) = member else { return false };
        let quota = if role == Role::Active { &self.active_quota } else { &self.total_quota };
        let can_take = self.count(member) < quota.share() && !self.process(member).tasks.contains(&task);
        if can_take {
            self.give(task, role, member);
        }
        can_take
    }

    /// Returns false if every process has the task already.
    fn give_to_least_loaded(&mut self, task: usize, role: Role) -> bool {
        let mut processes = self.by_load.iter().map(|(_, process)| &self.processes[*process]);
        let process = processes.find(|process| !process.tasks.contains(&task));
        let Some(&(_, member)) = process.and_then(|process| process.members.first()) else { return false };
        self.give(task, role, member);
        true
    }

    fn give(&mut self, task: usize, role: Role, member: usize) {
        let (index, count) = (self.process_of[member], self.count(member));
        let process = &mut self.processes[index];
        self.by_load.remove(&(process.load(), index));
        process.tasks.insert(task);
        process.members.remove(&(count, member));
        process.members.insert((count + 1, member));
        self.by_load.insert((process.load(), index));
        self.total_quota.note(count + 1);
        match role {
            Role::Active => {
                self.active_quota.note(count + 1);
                self.assigned[member].active.push(task);
            }
            Role::Standby => self.assigned[member].standby.push(task),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stateful(count: i32) -> Vec<TaskSpec> {
        (0..count).map(|partition| TaskSpec { partition, is_stateful: true, ..TaskSpec::default() }).collect()
    }

    /// The same tasks, once the members hold what they were assigned.
    fn held_as(assigned: &[Assigned], count: i32) -> Vec<TaskSpec> {
        let mut tasks = stateful(count);
        for (member, Assigned { active, standby }) in assigned.iter().enumerate() {
            active.iter().for_each(|task| tasks[*task].runner = Some(member));
            standby.iter().for_each(|task| tasks[*task].copies.push(member));
        }
        tasks
    }

    #[test]
    fn each_task_runs_once_and_has_its_standbys_in_other_processes() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (count, replicas) = (rng.i32(1..20), rng.usize(..3));
            let processes = Vec::from_iter((0..rng.usize(1..8)).map(|_| rng.usize(..4)));
            let before = assign(&stateful(count), &processes[..rng.usize(..=processes.len())], replicas);

            let after = assign(&held_as(&before, count), &processes, replicas);

            let places = (replicas + 1).min(BTreeSet::from_iter(&processes).len());
            assert_eq!(after.iter().map(|member| member.active.len()).sum::<usize>(), count as usize);
            for task in held_as(&after, count) {
                let holders = Vec::from_iter(task.copies.iter().copied().chain([task.runner.unwrap()]));
                assert_eq!(holders.len(), places);
                assert_eq!(
                    BTreeSet::from_iter(holders.iter().map(|member| processes[*member])).len(),
                    places
                );
            }
        }
    }

    #[test]
    fn a_new_member_takes_its_share_and_nothing_else_moves() {
        for count in 1..30 {
            let mut before = assign(&stateful(count), &[0], 0);
            for members in 2..8 {
                let after = assign(&held_as(&before, count), &Vec::from_iter(0..members), 0);

                let share = count as usize / members;
                assert!(after.iter().all(|member| [share, share + 1].contains(&member.active.len())));
                for (had, has) in before.iter().zip(&after) {
                    assert!(has.active.iter().all(|task| had.active.contains(task)));
                }
                before = after;
            }
        }
    }

    #[test]
    fn the_tasks_of_a_lost_member_go_to_their_standbys() {
        let mut tasks = stateful(4);
        (tasks[0].runner, tasks[1].runner) = (Some(0), Some(1));
        (tasks[2].copies, tasks[3].copies) = (vec![1], vec![0]);

        let assigned = assign(&tasks, &[0, 1], 0);

        assert_eq!([&assigned[0].active, &assigned[1].active], [&[0, 3], &[1, 2]]);
    }

    #[test]
    fn a_task_without_state_has_no_standby() {
        let assigned = assign(&[TaskSpec::default()], &[0, 1], 1);

        assert_eq!(assigned, [Assigned { active: vec![0], standby: Vec::new() }, Assigned::default()]);
    }
}
