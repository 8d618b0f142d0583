//! The jobs of one `mortise tune`, and its budget.

use std::time::{Duration, Instant};

use mortise_launcher::{Interrupts, Options};
use serde::de::DeserializeOwned;

use super::arguments::Arguments;
use super::protocol::{ANSWER, AS_RANK, Request, Workload};
use crate::Installation;
use crate::job::{self, Job, Run, Stop};
use crate::progress::Progress;

/// Beyond the whole budget, what a job gets before it counts as stuck.
const GRACE: Duration = Duration::from_secs(60);

pub struct Session<'a> {
    pub installation: &'a dyn Installation,
    pub arguments: &'a Arguments,
    /// The command line's options, with the changes that have been kept so far.
    pub options: Options,
    interrupts: &'a mut Interrupts,
    progress: Progress,
    started: Instant,
}

/// The end of a step's time.
#[derive(Clone, Copy)]
pub struct Deadline {
    started: Instant,
    after: Duration,
}

impl Deadline {
    /// The end of the first of `steps` that share what is left equally.
    pub fn first_of(self, steps: usize) -> Self {
        let spent = self.started.elapsed();
        Self { after: spent + self.after.saturating_sub(spent) / steps as u32, ..self }
    }

    /// An error if there is none.
    pub fn time_left(self) -> Result<Duration, Stop> {
        let time = self.after.checked_sub(self.started.elapsed());
        time.ok_or_else(|| Stop::Failed("time ran out; raise `--time`".into()))
    }
}

impl<'a> Session<'a> {
    pub fn new(
        installation: &'a dyn Installation,
        arguments: &'a Arguments,
        options: Options,
        interrupts: &'a mut Interrupts,
    ) -> Self {
        let (progress, started) = (Progress::new(), Instant::now());
        Self { installation, arguments, options, interrupts, progress, started }
    }

    /// When this share of what is left of the budget will be spent.
    pub fn deadline(&self, share: f64) -> Deadline {
        let spent = self.started.elapsed();
        let after = spent + self.arguments.time.saturating_sub(spent).mul_f64(share);
        Deadline { started: self.started, after }
    }

    pub fn show(&self, doing: String) {
        self.progress.show(self.started.elapsed().div_duration_f64(self.arguments.time), doing);
    }

    pub fn warn(&self, warning: &str) {
        self.progress.say(&format!("warning: {warning}"));
    }

    /// The present options, with one parameter changed.
    pub fn with(&self, name: &str, value: &str) -> Options {
        let mut options = self.options.clone();
        job::set(&mut options, name, value);
        options
    }

    /// A job whose ranks are this program, and which awaits a request.
    pub fn probe(&self, mut options: Options) -> Result<Job, Stop> {
        let program = self.installation.own_program(&options)?;
        for app in &mut options.apps {
            app.command = vec![program.clone().into(), "tune".into(), AS_RANK.into()];
        }
        options.output = Default::default();
        options.timeout.get_or_insert(self.arguments.time.saturating_add(GRACE));
        Ok(Job::prepare(self.installation, options)?)
    }

    /// Runs the user's program. That does not count against the budget.
    pub fn run_program(&mut self) -> Result<Run, Stop> {
        self.show("running the program".into());
        let job = Job::prepare(self.installation, self.options.clone())?;
        let run = job.run(self.interrupts)?;
        self.started = Instant::now();
        Ok(run)
    }

    pub fn ask<T: DeserializeOwned>(&mut self, probe: &Job, request: &Request) -> Result<T, Stop> {
        let request = serde_json::to_string(request).expect("it is plain data");
        let run = probe.run_with(&[request.into()], self.interrupts)?;
        let answer = run.stdout.lines().rev().find_map(|line| line.strip_prefix(ANSWER));
        let answer = answer.and_then(|answer| serde_json::from_str(answer).ok());
        answer.ok_or_else(|| Stop::Failed("the job gave no answer".into()))
    }

    /// Times the workloads in a fresh job of each of two kinds, in random order, and gives pairs.
    pub fn time_pair(
        &mut self,
        jobs: [&Job; 2],
        work: &[Workload],
    ) -> Result<Vec<(f64, f64)>, Stop> {
        let (request, first) = (Request::Time(work.into()), fastrand::usize(..2));
        let mut times: [Vec<f64>; 2] = Default::default();
        for turn in [first, 1 - first] {
            times[turn] = self.ask(jobs[turn], &request)?;
        }
        let [before, after] = times;
        Ok(before.into_iter().zip(after).collect())
    }
}
