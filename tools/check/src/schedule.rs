//! Shares a suite's budget among its contracts, and those among child processes.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use mortise_plugin::Result;

use crate::Kit;
use crate::explore::Goal;
use crate::protocol::{Subject, Task, Work};
use crate::report::Report;
use crate::suite::{Cost, Launch, Suite};
use crate::supervise::Run;

/// Each child may hold some hundred megabytes.
const MAX_CHILDREN: usize = 4;

impl Kit {
    /// Gives each value of each contract a case before it spends the rest on pairs, so that most
    /// faults are found early. It stops at the component's first failure.
    pub(crate) fn check(&self, suite: &Suite, subject: &Subject) -> Result<Report> {
        let mut report = Report::new(subject, subject.contracts.iter());
        let mut spent = HashMap::<(Launch, String), (Cost, bool)>::new();
        for is_first in [true, false].into_iter().take(if self.cases.is_some() { 1 } else { 2 }) {
            let mut tasks = self.tasks(suite, subject);
            for task in tasks.iter_mut().filter(|_| !is_first) {
                task.goal = Goal::Pairs;
                task.contracts.retain_mut(|(name, budget)| {
                    let used = spent.get(&(task.launch, name.clone()));
                    let (cost, was_served) = used.copied().unwrap_or_default();
                    *budget = budget.saturating_sub(cost);
                    was_served && *budget > 0
                });
            }
            tasks.retain(|task| !task.contracts.is_empty());
            let mut failed = None;
            for (launch, mut run) in self.run_tasks(subject, &tasks)? {
                for (index, verdict) in run.verdicts {
                    let case = &run.cases[&index];
                    let (cost, was_served) =
                        spent.entry((launch, case.contract.clone())).or_default();
                    *cost += (suite.cost)(case).unwrap_or(0);
                    *was_served |= verdict.is_served();
                    report.count(case, verdict);
                }
                failed = failed.or(run.fault.map(|fault| (run.cases.pop_last(), fault)));
            }
            match failed {
                Some((Some((_, case)), fault)) => {
                    report.fail(self.shrink(suite, subject, case, fault)?)
                }
                Some((None, fault)) => return Err(self.cannot_check().because(fault.text)),
                None => continue,
            }
            break;
        }
        Ok(report)
    }

    /// One for each contract that needs no job, and one for each job.
    fn tasks(&self, suite: &Suite, subject: &Subject) -> Vec<Task> {
        // Another launcher makes no virtual nodes, and may have few slots.
        let is_possible = |launch: &&Launch| {
            self.launcher.is_empty()
                || !matches!(
                    launch,
                    Launch::Job { ranks: 5.., .. } | Launch::Job { nodes: 2.., .. }
                )
        };
        let mut tasks = BTreeMap::new();
        for (index, contract) in subject.contracts.iter().enumerate() {
            let launches =
                Vec::from_iter((suite.launches)(&contract.name).iter().filter(is_possible));
            let budget = suite.budget / subject.contracts.len() / launches.len();
            let count = self.cases.map(|count| count.div_ceil(launches.len()));
            let goal = count.map_or(Goal::EachValue, Goal::Count);
            for &launch in launches {
                let key = (launch, if launch == Launch::Alone { index } else { 0 });
                let task = tasks.entry(key).or_insert(Task { launch, goal, contracts: Vec::new() });
                task.contracts.push((contract.name.clone(), budget));
            }
        }
        tasks.into_values().collect()
    }

    /// Lone children run side by side. A job has the machine to itself, so that its ranks can race.
    fn run_tasks(&self, subject: &Subject, tasks: &[Task]) -> Result<Vec<(Launch, Run)>> {
        let (alone, jobs) = tasks.split_at(tasks.partition_point(|it| it.launch == Launch::Alone));
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let (has_failed, mut runs) = (AtomicBool::new(false), Vec::new());
        for (tasks, children) in [(alone, cores.min(MAX_CHILDREN)), (jobs, 1)] {
            let next = AtomicUsize::new(0);
            let work_through = || {
                let mut runs = Vec::new();
                while !has_failed.load(Relaxed)
                    && let Some(task) = tasks.get(next.fetch_add(1, Relaxed))
                {
                    let (subject, seed) = (subject.clone(), self.seed);
                    let work = Work::Explore { subject, task: task.clone(), seed };
                    let run = self.supervise(task.launch, work, &|| has_failed.load(Relaxed));
                    has_failed
                        .fetch_or(!run.as_ref().is_ok_and(|run| run.fault.is_none()), Relaxed);
                    runs.push(run.map(|run| (task.launch, run)));
                }
                runs
            };
            std::thread::scope(|scope| {
                let threads = Vec::from_iter((0..children).map(|_| scope.spawn(work_through)));
                runs.extend(
                    threads.into_iter().flat_map(|it| it.join().expect("it does not panic")),
                );
            });
        }
        runs.into_iter().collect()
    }
}
