//! The options of MPICH's and Intel MPI's `mpiexec`, where they are not Open MPI's.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use super::Words;
use super::parse::{exported, split_assignment};
use super::table::{Table, set};
use super::{Edit, MapBy, Options, Universe};
use crate::error::{Error, Result};
use crate::hosts::slurm::expand_nodes;
use crate::parameters::{METHOD, RADIX, SCHEDULER, SSH_AGENT, SSH_ARGS, STOP_ON_FAILURE};
use crate::text;

pub(super) const OPTIONS: Table = &[
    (&["f", "machine"], |o, w| set(&mut o.wrapping().app().hostfile, w.path()?)),
    (&["hosts", "hostlist"], |o, w| w.list().map(|hosts| o.wrapping().app().hosts.extend(hosts))),
    (&["hosts-group"], |o, w| {
        let list = w.text()?;
        let invalid =
            || Error::usage(format!("`{list}` is not a list of hosts such as `n[1-4],m`"));
        set(&mut o.wrapping().app().hosts, expand_nodes(&list).ok_or_else(invalid)?)
    }),
    (&["ppn", "perhost", "grr"], |o, w| set(&mut o.wrapping().ranks_in_turn, w.count()?)),
    (&["rr"], |o, _| set(&mut o.wrapping().ranks_in_turn, 1)),
    (&["skip-launch-node"], |o, _| o.map_by(MapBy { no_local: true, ..MapBy::default() })),
    (&["genv"], |o, w| assignment(w).map(|variable| o.exports.push(variable))),
    (&["env"], |o, w| assignment(w).map(|variable| o.app().exports.push(variable))),
    (&["genvall", "envall"], |o, _| set(&mut o.forward_environment, true)),
    (&["genvnone", "envnone"], |o, _| set(&mut o.forward_environment, false)),
    (&["genvlist"], |o, w| listed(o, w).map(|variables| o.exports.extend(variables))),
    (&["envlist"], |o, w| listed(o, w).map(|variables| o.app().exports.extend(variables))),
    (&["genvexcl"], |o, w| excluded(o, w).map(|edits| o.edits.extend(edits))),
    (&["envexcl"], |o, w| excluded(o, w).map(|edits| o.app().edits.extend(edits))),
    (&["gwdir"], |o, w| set(&mut o.wdir, w.path()?)),
    (&["l", "prepend-rank"], |o, _| set(&mut o.output.prefix, "[%r] ".to_owned())),
    (&["prepend-pattern"], |o, w| set(&mut o.output.prefix, w.text()?)),
    (&["prepend-timestamp"], |o, _| set(&mut o.output.timestamp, true)),
    (&["outfile-pattern", "outfile"], |o, w| set(&mut o.output.redirections[0], w.value()?)),
    (&["errfile-pattern", "errfile"], |o, w| set(&mut o.output.redirections[1], w.value()?)),
    (&["print-all-exitcodes"], |o, _| set(&mut o.display.exit_statuses, true)),
    (&["print-rank-map"], |o, _| set(&mut o.display.map, true)),
    (&["prot"], |o, _| set(&mut o.explain, true)),
    (&["info"], |o, _| set(&mut o.version, true)),
    (&["launcher", "bootstrap"], |o, w| o.add_mca(METHOD.name, w.text()?)),
    (&["launcher-exec", "bootstrap-exec"], |o, w| o.add_mca(SSH_AGENT.name, w.text()?)),
    (&["bootstrap-exec-args"], |o, w| o.add_mca(SSH_ARGS.name, w.text()?)),
    (&["branch-count"], |o, w| o.add_mca(RADIX.name, w.text()?)),
    (&["rmk"], |o, w| o.add_mca(SCHEDULER.name, w.text()?)),
    (&["iface"], |o, w| o.add_mca("btl_tcp_if_include", w.text()?)),
    (&["disable-auto-cleanup"], |o, _| o.add_mca(STOP_ON_FAILURE.name, "false".into())),
    (&["usize"], |o, w| match &*w.text()?.to_ascii_lowercase() {
        "system" => set(&mut o.universe, Universe::Slots),
        "infinite" => set(&mut o.universe, Universe::Unlimited),
        size => {
            let size = text::count("`-usize`, unless SYSTEM or INFINITE,", size, 1)?;
            set(&mut o.universe, Universe::Size(size))
        }
    }),
    // Mortise does these anyway.
    (&["ordered-output", "disable-x", "disable-hostname-propagation"], |_, _| Ok(())),
];

impl Options {
    fn wrapping(&mut self) -> &mut Self {
        self.wrap_hosts = true;
        self
    }
}

/// `NAME VALUE`, or `NAME=VALUE`.
fn assignment(words: &mut Words) -> Result<(OsString, OsString)> {
    let first = words.value()?;
    match split_assignment(&first) {
        (name, _) if name.is_empty() || name.as_bytes().starts_with(b"-") => {
            Err(Error::usage(format!("`{}` names no variable", first.display())))
        }
        (name, Some(value)) => Ok((name.into(), value.into())),
        (name, None) => Ok((name.into(), words.value()?)),
    }
}

fn listed(options: &mut Options, words: &mut Words) -> Result<Vec<(OsString, OsString)>> {
    options.forward_environment.get_or_insert(false);
    let lists = words.items()?.into_iter().map(|name| exported(&name));
    Ok(lists.collect::<Result<Vec<_>>>()?.concat())
}

fn excluded(options: &mut Options, words: &mut Words) -> Result<Vec<Edit>> {
    options.forward_environment = Some(true);
    Ok(words.items()?.into_iter().map(Edit::Unset).collect())
}
