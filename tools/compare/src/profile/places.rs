//! Names the places in a program that its calls came from.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use mortise_launcher::symbols::{Frame, Lookup};
use mortise_link::profile::Caller;
use serde::Serialize;

/// `addr2line` is slow on large programs.
const PATIENCE: Duration = Duration::from_secs(60);

/// Addresses for one run of it, which must fit a command line.
const BATCH: usize = 4096;

/// How the functions begin that stand between a program and MPI, and may be inlined into it.
const BINDINGS: [&str; 4] = ["mortise_mpi::", "mortise_runtime::", "MPI::", "boost::mpi::"];

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    /// The program's function.
    pub function: Option<String>,
    /// The source file if the line is known, and else the executable or library.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// In that executable or library, if the line is not known.
    pub address: Option<u64>,
}

impl Place {
    /// As `solver.c:12` or `libsolver.so+0x4f0`.
    pub fn location(&self) -> String {
        let file = self.file.as_deref().unwrap_or("an unknown place");
        let name = file.rsplit('/').next().unwrap_or(file);
        match (self.line, self.address) {
            (Some(line), _) => format!("{name}:{line}"),
            (_, Some(address)) => format!("{name}+{address:#x}"),
            _ => name.into(),
        }
    }

    /// The function without the types of C++'s parameters.
    pub fn short_function(&self) -> Option<&str> {
        let function = self.function.as_deref()?;
        let mut depth = 0;
        let start = function.trim_end_matches(" const").rfind(|c| {
            depth += i32::from(c == ')') - i32::from(c == '(');
            depth == 0
        });
        let start = start.filter(|start| function[*start..].starts_with('('));
        Some(&function[..start.unwrap_or(function.len())])
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.short_function() {
            Some(function) => write!(f, "{function} ({})", self.location()),
            None => f.write_str(&self.location()),
        }
    }
}

/// The place of each of `callers`.
pub fn of(callers: BTreeSet<&Caller>) -> BTreeMap<&Caller, Place> {
    let (mut places, mut by_file) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for caller in callers {
        let place = match caller {
            Caller::Native { file, address, symbol } => {
                by_file.entry(Path::new(file)).or_default().push((caller, *address));
                let (function, file) = (symbol.clone(), Some(file.display().to_string()));
                Place { function, file, line: None, address: Some(*address) }
            }
            Caller::Python { file, line, function } => {
                let (function, file) = (Some(function.clone()), Some(file.clone()));
                Place { function, file, line: Some(*line), address: None }
            }
            Caller::Unknown => Place::default(),
        };
        places.insert(caller, place);
    }
    let deadline = Instant::now() + PATIENCE;
    for (file, callers) in &by_file {
        for batch in callers.chunks(BATCH) {
            let lookup = Lookup::start(file, batch.iter().map(|(_, address)| *address));
            let is_stripped = lookup.is_stripped;
            for ((caller, _), frames) in batch.iter().zip(lookup.frames_by(deadline)) {
                places.entry(caller).and_modify(|place| improve(place, &frames, is_stripped));
            }
        }
    }
    places
}

fn improve(place: &mut Place, frames: &[Frame], is_stripped: bool) {
    let is_binding = |frame: &&Frame| BINDINGS.iter().any(|it| frame.function.contains(it));
    match frames.iter().find(|frame| !is_binding(frame)).or(frames.last()).cloned() {
        Some(Frame { function, source: Some((file, line)) }) => {
            let (function, file) = (Some(function), Some(file));
            *place = Place { function, file, line: Some(line), address: None };
        }
        // If the rank found an exported symbol, then the nearest is the right one.
        Some(Frame { function, .. }) if !is_stripped || place.function.is_some() => {
            place.function = Some(function);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_parameters_are_cut_from_a_name() {
        for (function, short) in [
            ("main", "main"),
            ("größe", "größe"),
            ("(anonymous namespace)::f(void (*)(int)) const", "(anonymous namespace)::f"),
            ("Sum<int>::operator()(int)", "Sum<int>::operator()"),
        ] {
            let place = Place { function: Some(function.into()), ..Place::default() };
            assert_eq!(place.short_function(), Some(short));
        }
    }
}
