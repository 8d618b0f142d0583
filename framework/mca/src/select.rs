//! Ranks the components of a framework.

#![forbid(unsafe_code)]

use std::cmp::Reverse;
use std::rc::Rc;

use mortise_plugin::raw::FrameworkInfo;
use mortise_plugin::{Error, Framework, Result};

use crate::candidate::{Candidate, Configured, Untyped};
use crate::catalog::{Catalog, Discovered};
use crate::dialect::is_listed;
use crate::list::NameList;
use crate::logging::Route;
use crate::{
    Assignment, Bid, Mca, Origin, Overrides, Record, Setting, Source, Verdict, load, logging,
    nearest,
};

/// The components that may serve, and the record of how they were found.
pub struct Ranking<F> {
    /// Highest priority first; ties go by name.
    pub candidates: Vec<Candidate<F>>,
    /// For the host to complete, as it opens candidates.
    pub record: Record,
}

/// A [`Ranking`] of any framework.
#[derive(Clone)]
pub(crate) struct Ranked {
    candidates: Vec<Rc<Configured>>,
    record: Record,
}

impl Mca {
    /// Ranks the components of `F`. Only those that its list admits are loaded.
    pub fn rank<F: Framework>(&self, overrides: &Overrides) -> Result<Ranking<F>> {
        self.rank_catalog(F::INFO, overrides)
    }

    /// As [`Mca::rank`], for a framework that only a plugin has the type of.
    pub fn rank_untyped(&self, framework: &'static FrameworkInfo) -> Result<Ranking<Untyped>> {
        let ranking = self.rank_catalog(framework, &Overrides::default())?;
        // Another plugin may have declared the framework first, in another version.
        for candidate in &ranking.candidates {
            load::check_component(
                candidate.name(),
                candidate.built_for(),
                framework,
                self.program,
            )?;
        }
        Ok(ranking)
    }

    fn rank_catalog<F>(
        &self,
        framework: &'static FrameworkInfo,
        overrides: &Overrides,
    ) -> Result<Ranking<F>> {
        let catalog = self.catalog(framework);
        // A synonym need not start with its framework's name.
        let own = |given: &Assignment| {
            given.name.starts_with(catalog.name())
                || self.parameter(&given.name).is_some_and(|it| it.framework == catalog.name())
        };
        let shared = !overrides.0.iter().any(own);
        let cached = catalog.ranked.borrow().as_ref().filter(|_| shared).cloned();
        let Ranked { candidates, record } = match cached {
            Some(ranked) => ranked,
            None => {
                let ranked = catalog.rank(self, overrides)?;
                if shared {
                    catalog.ranked.replace(Some(ranked.clone()));
                }
                ranked
            }
        };
        let candidates = candidates.into_iter().map(Candidate::new).collect();
        Ok(Ranking { candidates, record })
    }

    /// The ranking of every declared framework, before any component is opened.
    pub fn records(&self) -> Result<Vec<Record>> {
        let catalogs = self.catalogs.borrow().clone();
        catalogs
            .iter()
            .map(|catalog| Ok(catalog.rank(self, &Overrides::default())?.record))
            .collect()
    }
}

/// A framework's two lists, with their settings.
struct Lists {
    filter: (NameList, Setting),
    preference: (NameList, Setting),
}

impl Catalog {
    fn rank(&self, mca: &Mca, overrides: &Overrides) -> Result<Ranked> {
        let read = |parameter| -> Result<_> {
            let setting = mca.read(parameter, overrides)?;
            let names = self.names(mca, &setting.name, &setting.value.text, &setting.origin)?;
            Ok((names, setting))
        };
        let lists = Lists { filter: read(&self.list)?, preference: read(&self.preference)? };
        let mut entries = Vec::new();
        for (name, known) in self.discovered(mca)? {
            entries.push(self.bid(mca, overrides, &lists, name, known)?);
        }
        promote(&mut entries, &lists.preference);
        entries.sort_by_key(|(bid, _)| {
            Reverse(bid.priority.filter(|_| bid.verdict == Verdict::Eligible))
        });
        let (bids, mut candidates): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        if let Some(last) = candidates.iter_mut().flatten().next_back() {
            last.is_asked_for = true;
        }
        let record = Record {
            framework: self.name(),
            list: Some(lists.filter.1).filter(|list| list.given).map(Rc::new),
            bids,
            traced: self.verbosity(mca)? >= logging::SELECTION,
        };
        if record.traced {
            // The host's own events about a framework have its name as their target.
            let (module, tag) = (self.name().to_owned(), self.name().to_owned());
            logging::show_component(Route { module, tag, verbosity: self.verbosity(mca)? }, None);
            record.trace_ranking();
        }
        Ok(Ranked { candidates: candidates.into_iter().flatten().map(Rc::new).collect(), record })
    }

    fn bid(
        &self,
        mca: &Mca,
        overrides: &Overrides,
        lists: &Lists,
        name: &str,
        known: &Discovered,
    ) -> Result<(Bid, Option<Configured>)> {
        let Lists { filter: (filter, list), preference: (preference, preferred) } = lists;
        let bid = |verdict, priority, setting: Option<&Setting>| Bid {
            name: name.to_owned(),
            priority,
            file: known.file.clone(),
            setting: setting.filter(|setting| setting.given).cloned(),
            verdict,
        };
        let left_out = [
            (filter.excludes(name), Verdict::Excluded, list),
            (!self.is_included(mca, filter, name), Verdict::NotIncluded, list),
            (preference.excludes(name), Verdict::Excluded, preferred),
        ];
        if let Some((_, verdict, setting)) = left_out.into_iter().find(|(applies, ..)| *applies)
            && !is_listed(mca.dialect.essential_components, self.name(), name)
        {
            return Ok((bid(verdict, None, Some(setting)), None));
        }
        let loaded = match self.load(mca, name, known) {
            Ok(loaded) => loaded,
            Err(error) => {
                if mca.base.component_show_load_errors {
                    let skipped = format!("skipping {} component `{name}`", self.name());
                    mca.warn(Error::other(skipped).because(error.summary()));
                }
                return Ok((bid(Verdict::Failed(error.summary()), None, None), None));
            }
        };
        let priority_setting = mca.read(&loaded.priority, overrides)?;
        let priority = priority_setting.value.number as i32;
        // Naming a component as a preference turns it on, if only its default keeps it off.
        if priority < 0 && (priority_setting.given || !preference.wants(name)) {
            return Ok((bid(Verdict::Withdrawn, Some(priority), Some(&priority_setting)), None));
        }
        let settings = loaded.parameters.iter().map(|parameter| mca.read(parameter, overrides));
        let mut settings = settings.collect::<Result<Vec<_>>>()?;
        let values = settings.iter().map(|setting| setting.value.clone()).collect();
        let bid = bid(Verdict::Eligible, Some(priority), Some(&priority_setting));
        settings.push(priority_setting);
        let is_asked_for = preference.wants(name);
        Ok((bid, Some(Configured { loaded, priority, is_asked_for, settings, values })))
    }

    /// Checks an assignment to the framework's list or preference.
    pub fn check_list(&self, mca: &Mca, given: &Assignment) -> Result<()> {
        self.names(mca, &given.name, &given.text, &given.origin).map(drop)
    }

    /// Reads a list, and checks that what it asks for can be had.
    fn names(&self, mca: &Mca, parameter: &str, text: &str, origin: &Origin) -> Result<NameList> {
        let (framework, dialect) = (self.name(), &mca.dialect);
        let mut names = NameList::parse(dialect, framework, text);
        let asker = || Assignment::new(parameter, text, origin.clone());
        let is_filter = parameter == framework;
        if is_filter
            && !names.excluded.is_empty()
            && text.trim_start().trim_start_matches('^').contains('^')
        {
            return Err(Error::other(format!("`^` can only start the `{framework}` list"))
                .asked_by(asker())
                .help("write `a,b` to use only these, or `^a,b` to use all but these"));
        }
        let discovered = self.discovered(mca)?;
        let known = || discovered.keys().map(String::as_str);
        // A program's own hint is not written for another library.
        if is_filter && origin.source != Source::Object {
            let ours = names.substitute(dialect, framework, &known().collect::<Vec<_>>());
            if !ours.is_empty() {
                let what = format!("using {framework} `{}` instead", ours.join(","));
                let cause = format!(
                    "the list asks for a component that does not come with {}",
                    mca.program
                );
                let warning = Error::other(what).asked_by(asker()).because(cause);
                mca.warn_of(origin, warning.help(format!("change or remove `{parameter}`")));
            }
        }
        let advice = |name: &str| match nearest(name, known()) {
            Some(guess) => format!("did you mean `{guess}`?"),
            None if discovered.is_empty() => format!("there are no {framework} components"),
            None => format!("there are: {}", known().collect::<Vec<_>>().join(", ")),
        };
        let is_merged = |name: &str| is_listed(dialect.merged_components, framework, name);
        let unknown = |name: &String| match is_merged(name)
            || is_listed(dialect.absent_components, framework, name)
        {
            true => Ok(()),
            false => {
                let complaint = Error::other(format!("unknown {framework} component `{name}`"));
                mca.unknown_name(origin, complaint.asked_by(asker()).help(advice(name)))
            }
        };
        for name in &names.wanted {
            let unusable = || Error::other(format!("cannot use {framework} component `{name}`"));
            match discovered.get(name) {
                Some(known) => drop(self.load(mca, name, known).map_err(|error| {
                    let remedy =
                        format!("rebuild or reinstall it, or remove it from `{parameter}`");
                    unusable().asked_by(asker()).because(error.summary()).help(remedy)
                })?),
                None if is_filter && !is_merged(name) => {
                    let mut cause = not_found(mca, &format!("mca_{framework}_{name}.so"));
                    if is_listed(dialect.absent_components, framework, name) {
                        cause += "; it belongs to another library, and does not come with ";
                        cause += mca.program;
                    }
                    return Err(unusable().asked_by(asker()).because(cause).help(advice(name)));
                }
                None => unknown(name)?,
            }
        }
        names
            .excluded
            .iter()
            .filter(|name| !discovered.contains_key(*name))
            .try_for_each(unknown)?;
        Ok(names)
    }
}

fn not_found(mca: &Mca, file: &str) -> String {
    let folders: Vec<_> = mca.search_path().iter().map(|f| f.display().to_string()).collect();
    match folders.is_empty() {
        true => format!("{file} was not found: `mca_base_component_path` is empty"),
        false => format!("{file} was not found in {}", folders.join(" or ")),
    }
}

/// Raises the preferred components above all others, the first of them highest.
fn promote(entries: &mut [(Bid, Option<Configured>)], (names, setting): &(NameList, Setting)) {
    let mut top = entries.iter().filter_map(|(bid, _)| bid.priority).fold(0, i32::max);
    for name in names.wanted.iter().rev() {
        if let Some((bid, Some(candidate))) = entries.iter_mut().find(|(bid, _)| bid.name == *name)
        {
            top = top.saturating_add(1);
            (bid.priority, bid.setting, candidate.priority) =
                (Some(top), Some(setting.clone()), top);
        }
    }
}
