//! The settings and the cluster of one simulation, and variants of them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use clap::{Args, Parser};
use mortise_compare::compare::sweep;
use mortise_launcher::{Error, Options, Result};
use mortise_mca::Mca;
use mortise_simulator::{Machine, Model, Replayed, Simulation, Span, Trace};

use super::cluster::Cluster;
use crate::arguments::SettingOptions;
use crate::settings::{Settings, failure};

#[derive(Args)]
pub struct SetupOptions {
    #[command(flatten)]
    settings: SettingOptions,
    #[command(flatten)]
    pub cluster: Cluster,
}

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Variant {
    #[command(flatten)]
    own: SetupOptions,
}

#[derive(Clone)]
pub struct Setup {
    options: Options,
    cluster: Cluster,
    pub model: Model,
    /// The warnings that it and its variants have shown.
    warned: Rc<RefCell<BTreeSet<String>>>,
    /// One of its variants has other nodes.
    nodes_vary: Cell<bool>,
}

impl Setup {
    pub fn new(given: &SetupOptions) -> Result<Self> {
        Self::checked(given.settings.options(), given.cluster.clone(), Rc::default())
    }

    /// The same with `words`, which are `NAME=VALUE` and options, in place of what they contradict.
    pub fn variant(&self, words: &str) -> Result<Self> {
        let spelt_out = |word: String| match word.split_once('=') {
            Some((name, value)) if !name.starts_with('-') && !name.contains([':', '/']) => {
                ["--mca", name, value].map(String::from).into()
            }
            _ => vec![word],
        };
        let make = || {
            let words = shlex::split(words).ok_or_else(|| Error::usage("a quote is not closed"))?;
            let Variant { own } = Variant::try_parse_from(words.into_iter().flat_map(spelt_out))
                .map_err(|error| {
                    let text = error.to_string();
                    Error::usage(
                        text.lines().next().unwrap_or_default().trim_start_matches("error: "),
                    )
                    .help("write NAME=VALUE, --plugin, --tune, or options of the cluster")
                })?;
            let (mut options, added) = (self.options.clone(), own.settings.options());
            // A variant's tune file overrides the common settings too, though `--mca` is the stronger.
            let mut alone =
                Options { tune: added.tune.clone(), mca: added.mca.clone(), ..Options::default() };
            let replaced = Settings::read(&mut alone)?.mca.assignments();
            let replaced = replaced.iter().filter(|given| is_given(given.origin.source));
            replaced.for_each(|given| options.mca.retain(|(name, _)| *name != given.spelling));
            options.mca.extend(added.mca);
            options.tune.extend(added.tune);
            options.plugins.extend(added.plugins);
            self.nodes_vary.update(|so_far| so_far || own.cluster.changes_nodes_of(&self.cluster));
            Self::checked(options, own.cluster.or(&self.cluster), self.warned.clone())
        };
        make().map_err(|error| error.at(format!("variant `{words}`")))
    }

    /// The same with one more setting, which is not checked.
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut this = self.clone();
        this.options.mca.push((name.into(), value.into()));
        this
    }

    fn checked(
        options: Options,
        cluster: Cluster,
        warned: Rc<RefCell<BTreeSet<String>>>,
    ) -> Result<Self> {
        let this = Self {
            model: cluster.model()?,
            options,
            cluster,
            warned,
            nodes_vary: Cell::new(false),
        };
        let mca = this.mca()?;
        let verdict = mca.validate();
        mca.take_warnings().iter().for_each(|warning| this.warn(warning));
        verdict.map_err(failure)?;
        this.warn_of_btls(&mca)?;
        this.warn_of_network(&mca);
        Ok(this)
    }

    pub fn mca(&self) -> Result<Mca> {
        let mca = Settings::read(&mut self.options.clone())?.mca;
        mca.declare_framework::<mortise_network::Framework>();
        Ok(mca)
    }

    /// The variants that `--sweep` makes, and whether the first changes nothing.
    pub fn sweeps(&self, typed: &[String]) -> Result<(Vec<String>, bool)> {
        let mut job = Options { apps: vec![Default::default()], ..Options::default() };
        job.apps[0].ranks_per_node = self.cluster.ranks_per_node.map(|it| it as usize);
        sweep::crossed(&self.mca()?, &job, &["-N", "--map-by"], typed)
    }

    fn warn(&self, warning: &impl ToString) {
        if self.warned.borrow_mut().insert(warning.to_string()) {
            eprintln!("mortise: warning: {}", warning.to_string());
        }
    }

    fn warn_of_btls(&self, mca: &Mca) -> Result<()> {
        let settings = mca.assignments().into_iter().filter(|given| {
            is_given(given.origin.source) && (given.name == "btl" || given.name.starts_with("btl_"))
        });
        let mut unused: Vec<_> = settings.map(|given| given.spelling).collect();
        if !self.options.plugins.is_empty() {
            let plugins = Vec::from_iter(self.options.plugins.iter().flat_map(std::path::absolute));
            let btls = mca.load_all().map_err(failure)?.into_iter().filter(|it| it.name == "btl");
            let named = btls
                .flat_map(|it| it.components)
                .filter(|btl| btl.file.as_ref().is_some_and(|file| plugins.contains(file)));
            unused.extend(named.map(|btl| format!("btl/{}", btl.name)));
        }
        for name in unused {
            let warning = Error::new(format!("`{name}` is not used"))
                .because("a model stands in for all btls");
            self.warn(
                &warning.help("give its figures with `--network FILE`, `--between` or `--inside`"),
            );
        }
        Ok(())
    }

    fn warn_of_network(&self, mca: &Mca) {
        let settings = mca.assignments();
        if settings.iter().any(|given| is_given(given.origin.source) && given.name == "network") {
            let warning = Error::new("the parameter `network` does not choose the network's shape")
                .because("it only limits the components that a shape may name");
            self.warn(
                &warning.help("give the shape with `--network`, as in `--network torus:4x4`"),
            );
        }
    }

    pub fn machine(&self, ranks: usize) -> Result<Machine> {
        Ok(self.cluster.machine(ranks)?.over(self.model.clone()))
    }

    /// Starts the ranks of `machine`, and shows their warnings after `work`.
    pub fn simulate<T>(
        &self,
        machine: &Machine,
        work: impl FnOnce(&mut Simulation) -> Result<T>,
    ) -> Result<T> {
        let mut simulation = Simulation::with_mca(machine, self.mca()?).map_err(failure)?;
        let outcome = work(&mut simulation);
        simulation.take_warnings().iter().for_each(|warning| self.warn(warning));
        outcome
    }

    pub fn replay(&self, trace: &Trace, observe: &mut dyn FnMut(&Span<'_>)) -> Result<Replayed> {
        super::require_memory(trace.ranks(), 0.0)?;
        let machine = self.machine(trace.ranks())?.without_payloads();
        self.simulate(&machine, |simulation| simulation.replay(trace, observe).map_err(failure))
    }

    /// The modelled seconds of `trace`.
    pub fn time(&self, trace: &Trace) -> Result<f64> {
        Ok(self.replay(trace, &mut |_| {})?.outcome.time.as_secs_f64())
    }

    /// `64 ranks in 4 nodes`, and any shape.
    pub fn describe(&self, ranks: usize) -> Result<String> {
        use crate::table::counted;
        let shape = &self.model.shape;
        let shape = if shape == Model::FLAT { String::new() } else { format!(" of {shape}") };
        let nodes = match self.nodes_vary.get() {
            true => "each variant's nodes".into(),
            false => counted(self.nodes(ranks)? as u64, "node"),
        };
        Ok(format!("{} in {nodes}{shape}", counted(ranks as u64, "rank")))
    }

    pub fn nodes(&self, ranks: usize) -> Result<usize> {
        Ok(BTreeSet::from_iter(self.cluster.machine(ranks)?.nodes).len())
    }
}

/// Whether a setting is this command's own, and not of the environment or of the site.
fn is_given(source: mortise_mca::Source) -> bool {
    matches!(source, mortise_mca::Source::TuneFile | mortise_mca::Source::CommandLine)
}
