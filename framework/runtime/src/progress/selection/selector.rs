//! The open coll components, with what the user asked of them.

#![forbid(unsafe_code)]

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use mortise_abi::coll::{AlgorithmInfo, CollRef, Framework, Knobs, Operation, TeamShape, Tuning};
use mortise_mca::{Candidate, Overrides, Record, Setting, Verdict, nearest};
use mortise_plugin::{Error, Params, Result};
use mortise_rules::{Pick, Rule, Rules};

use super::Stack;
use crate::process::job_wide::JobWide;
use crate::progress::engine::Engine;

#[derive(Params)]
pub(crate) struct BaseParams {
    /// A file of rules that choose among the algorithms of all components, whatever their
    /// priorities.
    #[param(level = 3, agreed)]
    rules: Option<PathBuf>,
}

/// A setting that forces an algorithm, with the knobs beside it.
type Forced = (Setting, Tuning);

/// One open component.
pub(crate) struct Member {
    name: String,
    /// `None` for an add-on's.
    candidate: Option<Candidate<Framework>>,
    pub coll: CollRef,
    pub algorithms: Vec<AlgorithmInfo>,
    default_rules: OnceCell<Result<Rc<Rules>>>,
    job_wide: Rc<JobWide>,
    forced: [OnceCell<Option<Box<Forced>>>; Operation::ALL.len()],
}

impl Member {
    fn new(
        engine: &Engine,
        name: &str,
        candidate: Option<Candidate<Framework>>,
        coll: CollRef,
    ) -> Result<Self> {
        let (name, algorithms) = (name.to_owned(), coll.algorithms()?);
        let (default_rules, forced) = Default::default();
        let job_wide = engine.process.job_wide.clone();
        Ok(Self { name, candidate, coll, algorithms, default_rules, job_wide, forced })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its algorithms for one operation.
    pub fn of(&self, operation: Operation) -> impl Iterator<Item = &AlgorithmInfo> {
        self.algorithms.iter().filter(move |info| info.operation == operation)
    }

    /// Whether it has such an algorithm for any operation.
    pub fn has_algorithm(&self, pick: &Pick) -> bool {
        self.algorithms.iter().any(|info| pick.admits(info))
    }

    /// The knobs that any of its algorithms for `operation` takes, of those that `pick` admits.
    pub fn knobs(&self, operation: Operation, pick: &Pick) -> Knobs {
        let admitted = (0..).zip(&self.algorithms);
        let admitted =
            admitted.filter(|(_, info)| info.operation == operation && pick.admits(info));
        admitted.fold(Knobs::NONE, |all, (index, _)| all.and(self.coll.knobs(index)))
    }

    /// An error if `rule`, which names this component, sets a knob that would have no effect.
    fn check_knobs(&self, rule: &Rule) -> Result<()> {
        if rule.demands == Knobs::NONE {
            return Ok(());
        }
        let taken = self.knobs(rule.operation, &rule.algorithm);
        let Some(knob) = rule.demands.without(taken).names().next() else { return Ok(()) };
        let Rule { operation, algorithm, origin, .. } = rule;
        let others = match Vec::from_iter(taken.names()).join(", ") {
            others if others.is_empty() => "no knob".to_owned(),
            others => format!("only {others}"),
        };
        Err(Error::other(format!(
            "the {operation} of `{}:{algorithm}` takes no `{knob}`",
            self.name
        ))
        .because(format!("it takes {others}"))
        .help(format!("remove `{knob}`; an algorithm that reads it says so with `takes`"))
        .context(format!("cannot use the rule at {origin}")))
    }

    /// They are parsed only if a call gets as far as this component.
    pub fn default_rules(&self) -> Result<&Rules> {
        let parse = || {
            let rules = self.job_wide.default_rules(self.name(), self.coll.default_rules())?;
            let is_own = |rule: &&Rule| rule.component.as_deref() == Some(self.name());
            rules.iter().filter(is_own).try_for_each(|rule| self.check_knobs(rule))?;
            Ok(rules)
        };
        self.default_rules.get_or_init(parse).as_deref().map_err(Error::clone)
    }

    /// What forces one of its algorithms for `operation`.
    pub fn forced(&self, operation: Operation) -> Option<&Forced> {
        let read = || self.read_forced(operation).map(Box::new);
        self.forced[operation.index()].get_or_init(read).as_deref()
    }

    fn read_forced(&self, operation: Operation) -> Option<Forced> {
        let (name, candidate) = (format!("{operation}_algorithm"), self.candidate.as_ref()?);
        let setting = candidate.setting(&name).filter(|setting| setting.value.number != 0)?;
        // A knob that is not set is left to the algorithm, as in a rule.
        let knob = |suffix| candidate.setting(&format!("{name}_{suffix}")).filter(|it| it.given);
        let number = |knob: Option<Setting>| knob.map_or(0, |setting| setting.value.number);
        let fanout = knob("tree_fanout").or(knob("chain_fanout"));
        let tuning = Tuning {
            segment: number(knob("segmentsize")) as usize,
            fanout: number(fanout) as u32,
            radix: number(knob("knomial_radix")) as u32,
            max_requests: number(knob("max_requests")) as u32,
        };
        Some((setting, tuning))
    }
}

/// The coll components under one set of settings. Communicators share it unless they have their
/// own by info keys.
pub(crate) struct Selector {
    /// The add-ons' layers, their choosers and then the components, each by falling priority.
    pub members: Vec<Member>,
    pub layer_count: usize,
    /// How many of them are layers or choosers.
    pub addon_count: usize,
    /// The rule files that the user named.
    pub user_rules: Vec<Rules>,
    pub(crate) record: Record,
    overrides: Overrides,
    /// The [`revision`](mortise_mca::Mca::revision) of the settings that it was opened with.
    revision: u64,
    successor: OnceCell<Rc<Self>>,
    stacks: RefCell<HashMap<TeamShape, Rc<Stack>>>,
}

impl Selector {
    pub fn open(engine: &Rc<Engine>, overrides: &Overrides) -> Result<Rc<Self>> {
        let mca = &engine.process.mca;
        let mut ranking = mca.rank::<Framework>(overrides)?;
        let BaseParams { rules } = mca.params_for("coll_base", overrides)?;
        let mut user_rules =
            Vec::from_iter(rules.map(|path| Rules::load(&path, None)).transpose()?);
        let member = |(name, coll)| Member::new(engine, name, None, coll);
        let mut members = engine.addons.layers().map(member).collect::<Result<Vec<_>>>()?;
        let layer_count = members.len();
        for chooser in engine.addons.choosers() {
            members.push(member(chooser)?);
        }
        let addon_count = members.len();
        for candidate in ranking.candidates {
            let name = candidate.name();
            let coll = match engine.open(&candidate) {
                Ok(coll) => coll,
                Err(why) if why.is_declined() => {
                    ranking.record.note(name, Verdict::Declined(why.summary()));
                    continue;
                }
                Err(error) => return Err(error),
            };
            let file = candidate.setting("dynamic_rules_filename");
            if let Some(file) = file.filter(|file| !file.value.text.is_empty()) {
                user_rules.push(Rules::load(Path::new(&*file.value.text), Some(name))?);
            }
            members.push(Member::new(engine, name, Some(candidate.clone()), coll)?);
        }
        let this = Self {
            members,
            layer_count,
            addon_count,
            user_rules,
            record: ranking.record,
            overrides: overrides.clone(),
            revision: mca.revision(),
            successor: OnceCell::new(),
            stacks: RefCell::default(),
        };
        for rule in this.user_rules.iter().flat_map(Rules::iter) {
            this.check_rule(engine, rule)?;
        }
        Ok(Rc::new(this))
    }

    /// A selector under these settings and, on top of them, words such as `coll_sm_slots=4`.
    pub fn with_settings(&self, engine: &Rc<Engine>, settings: &str) -> Result<Rc<Self>> {
        let mca = &engine.process.mca;
        let added = settings.split_whitespace().map(|it| it.split_once('=').unwrap_or((it, "")));
        for (name, _) in added.clone() {
            mca.load_all()?;
            let Some(parameter) = mca.parameter(name) else {
                let known = mca.parameters();
                let guess = nearest(name, known.iter().map(|known| known.name()));
                let error = Error::other(format!("there is no parameter `{name}`"));
                return Err(error.help(match guess {
                    Some(guess) => format!("did you mean `{guess}`?"),
                    None => "`mortise info --all` lists the parameters".into(),
                }));
            };
            if parameter.framework != "coll" {
                return Err(Error::other(format!("`{name}` is fixed when a job starts"))
                    .help("only the parameters of `coll` are not; `mortise compare` varies any"));
            }
        }
        let own = self.overrides.assignments().iter().map(|given| (&*given.name, &*given.text));
        let own = own.filter(|(name, _)| added.clone().all(|(other, _)| other != *name));
        Self::open(engine, &mca.overrides(own.chain(added.clone()), "an add-on"))
    }

    /// The indices of the add-ons' choosers.
    pub fn choosers(&self) -> Range<usize> {
        self.layer_count..self.addon_count
    }

    pub fn is_stale(&self, engine: &Engine) -> bool {
        self.revision != engine.process.mca.revision()
    }

    /// The selector for a new communicator: this one, unless a tool has changed settings since.
    pub fn current(self: &Rc<Self>, engine: &Rc<Engine>) -> Result<Rc<Self>> {
        if !self.is_stale(engine) {
            return Ok(self.clone());
        }
        if let Some(successor) = self.successor.get() {
            return successor.current(engine);
        }
        let successor = Self::open(engine, &self.overrides)?;
        Ok(self.successor.get_or_init(|| successor).clone())
    }

    /// The components that serve teams of this shape.
    pub fn stack(&self, shape: TeamShape) -> Result<Rc<Stack>> {
        if let Some(stack) = self.stacks.borrow().get(&shape) {
            return Ok(stack.clone());
        }
        let (mut serving, mut record) = (Vec::new(), self.record.clone());
        for (index, member) in self.members.iter().enumerate() {
            let verdict = match member.coll.serves(&shape) {
                Ok(()) => {
                    serving.push(index);
                    Verdict::Chosen
                }
                Err(why) if why.is_declined() => Verdict::Declined(why.summary()),
                Err(error) => return Err(error),
            };
            record.note(member.name(), verdict);
        }
        let stack = Rc::new(Stack::new(shape, serving, record.into()));
        self.stacks.borrow_mut().insert(shape, stack.clone());
        Ok(stack)
    }

    /// An error for a rule that names what does not exist; a warning if that is only left out.
    pub(crate) fn check_rule(&self, engine: &Engine, rule: &Rule) -> Result<()> {
        let unusable =
            |cause: Error| cause.context(format!("cannot use the rule at {}", rule.origin));
        let Some(component) = &rule.component else {
            let error = Error::other(format!("`{}` belongs to no component", rule.algorithm)).help(
                "write `component:algorithm`, or name this file in \
                 `coll_<component>_dynamic_rules_filename`",
            );
            return if rule.is_pass() { Ok(()) } else { Err(unusable(error)) };
        };
        let Some(member) = self.named(component).map_err(unusable)? else {
            let warning = Error::other(format!("the rules for `{component}` have no effect"));
            engine.process.warn(&warning.because(self.verdict(component)));
            return Ok(());
        };
        if member.of(rule.operation).any(|info| rule.algorithm.admits(info)) {
            return member.check_knobs(rule);
        }
        let error = no_such_algorithm(member, rule.operation, &rule.algorithm);
        Err(unusable(match self.member(&rule.algorithm.to_string()) {
            Some(other) => error.help(format!("for that component, write `{}:*`", other.name())),
            None => error,
        }))
    }

    /// The component called `name`, or `None` if it exists and is not open.
    pub(crate) fn named(&self, name: &str) -> Result<Option<&Member>> {
        let known = || self.record.bids.iter().map(|bid| &*bid.name);
        if known().any(|known| known == name) {
            return Ok(self.member(name));
        }
        let owners = self.members.iter().filter(|member| member.has_algorithm(&Pick::parse(name)));
        let spelt: Vec<_> = owners.map(|owner| format!("`{}:{name}`", owner.name())).collect();
        let advice = match nearest(name, known()) {
            _ if !spelt.is_empty() => format!("did you mean {}?", spelt.join(" or ")),
            Some(guess) => format!("did you mean `{guess}`?"),
            None => format!("there are: {}", known().collect::<Vec<_>>().join(", ")),
        };
        Err(Error::other(format!("there is no coll component `{name}`")).help(advice))
    }

    fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.name() == name)
    }

    fn verdict(&self, name: &str) -> String {
        let bid = self.record.bids.iter().find(|bid| bid.name == name);
        bid.map(ToString::to_string).unwrap_or_default()
    }
}

pub(crate) fn no_such_algorithm(member: &Member, operation: Operation, pick: &Pick) -> Error {
    let name = member.name();
    let valid: Vec<_> =
        member.of(operation).map(|info| format!("{} {}", info.number, &*info.name)).collect();
    if valid.is_empty() {
        return Error::other(format!("`{name}` has no {operation}"));
    }
    Error::other(format!("`{name}` has no {operation} algorithm `{pick}`"))
        .help(format!("it has: {}", valid.join(", ")))
}
