//! Trials as real jobs, whose ranks are this program.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::time::Duration;

use mortise_launcher::{Interrupts, Options};
use mortise_mca::Mca;
use serde::de::DeserializeOwned;

use super::arguments::Arguments;
use super::program::Program;
use super::protocol::{ANSWER, AS_RANK, Layout, Request, Search, SearchResult, Workload};
use super::rig::{Rig, Settings, Timing};
use crate::Installation;
use crate::job::{self, Job, Run, Stop};

/// Beyond the whole budget, what a job gets before it counts as stuck.
const GRACE: Duration = Duration::from_secs(60);

pub struct Jobs<'a> {
    installation: &'a dyn Installation,
    arguments: &'a Arguments,
    options: Options,
    interrupts: Interrupts,
    prepared: HashMap<Settings, Rc<Job>>,
}

impl<'a> Jobs<'a> {
    pub fn new(
        installation: &'a dyn Installation,
        arguments: &'a Arguments,
        options: Options,
        interrupts: Interrupts,
    ) -> Self {
        Self { installation, arguments, options, interrupts, prepared: HashMap::new() }
    }

    /// A job that awaits a request.
    fn probe(&mut self, settings: &Settings) -> Result<Rc<Job>, Stop> {
        let place = match self.prepared.entry(settings.clone()) {
            Entry::Occupied(known) => return Ok(known.get().clone()),
            Entry::Vacant(place) => place,
        };
        let mut options = self.options.clone();
        settings.iter().for_each(|(name, value)| job::set(&mut options, name, value));
        let program = self.installation.own_program(&options)?;
        for app in &mut options.apps {
            app.command = vec![program.clone().into(), "tune".into(), AS_RANK.into()];
        }
        options.output = Default::default();
        options.timeout.get_or_insert(self.arguments.time.saturating_add(GRACE));
        Ok(place.insert(Rc::new(Job::prepare(self.installation, options)?)).clone())
    }

    fn ask<T: DeserializeOwned>(
        &mut self,
        settings: &Settings,
        request: &Request,
    ) -> Result<(T, Run), Stop> {
        let request = serde_json::to_string(request).expect("it is plain data");
        let run = self.probe(settings)?.run_with(&[request.into()], &mut self.interrupts)?;
        let answer = run.stdout.lines().rev().find_map(|line| line.strip_prefix(ANSWER));
        let answer = answer.and_then(|answer| serde_json::from_str(answer).ok());
        Ok((answer.ok_or_else(|| Stop::Failed("the job gave no answer".into()))?, run))
    }
}

impl Rig for Jobs<'_> {
    fn layout(&mut self) -> Result<Layout, Stop> {
        Ok(self.ask(&Settings::new(), &Request::Layout)?.0)
    }

    fn program(&mut self) -> Result<Option<Program>, Stop> {
        if !self.arguments.has_program() {
            return Ok(None);
        }
        let options = Options { profile: true, ..self.options.clone() };
        let outcome = Job::prepare(self.installation, options)?.run(&mut self.interrupts)?.outcome;
        Ok(Some(Program::of(&self.installation.account(&outcome), &outcome)?))
    }

    fn mca(&mut self, settings: &Settings) -> Result<Rc<Mca>, Stop> {
        Ok(self.probe(settings)?.mca.clone())
    }

    fn time(&mut self, settings: &Settings, work: &[Workload]) -> Result<Timing, Stop> {
        let (seconds, run) = self.ask(settings, &Request::Time(work.into()))?;
        let ran = self.installation.account(&run.outcome).collectives.into_iter();
        let components = ran.map(|(it, _)| (it.component, (!it.nested).then_some(it.operation)));
        Ok(Timing { seconds, components: components.collect() })
    }

    fn search(&mut self, settings: &Settings, search: Search) -> Result<SearchResult, Stop> {
        Ok(self.ask(settings, &Request::Search(search))?.0)
    }
}
