//! Each option, and what it sets.

use std::path::PathBuf;

use mortise_link::InitialErrhandler;
use mortise_link::env::INITIAL_ERRHANDLER;

use super::parse::{seconds, signal_list};
use super::policy::cpu_list;
use super::{BindTo, Edit, Files, MapBy, Mapper, Options, Stdin, Tag, Words, hydra, unsupported};
use crate::Level;
use crate::error::{Error, Result};
use crate::parameters::DAEMON_WRAPPER;
use crate::ranges::{List, MAX_ITEMS};

type Handler = fn(&mut Options, &mut Words) -> Result<()>;

pub(super) type Table = &'static [(&'static [&'static str], Handler)];

pub(super) fn set<T>(field: &mut T, value: impl Into<T>) -> Result<()> {
    *field = value.into();
    Ok(())
}

/// Open MPI's, and our own.
const OPTIONS: Table = &[
    (&["n", "np", "c"], |o, w| set(&mut o.app().ranks, w.count()?)),
    (&["N", "npernode"], |o, w| set(&mut o.app().ranks_per_node, w.count()?)),
    (&["H", "host"], |o, w| w.list().map(|hosts| o.app().hosts.extend(hosts))),
    (&["hostfile", "machinefile"], |o, w| set(&mut o.app().hostfile, w.path()?)),
    (&["default-hostfile"], |o, w| set(&mut o.default_hostfile, w.path()?)),
    (&["max-vm-size"], |o, w| set(&mut o.max_nodes, w.count()?)),
    (&["path"], |o, w| set(&mut o.app().search_path, w.value()?)),
    (&["preload-binary"], |o, _| set(&mut o.app().preload_binary, true)),
    // Open MPI's has no value. Intel MPI's says who reads standard input.
    (&["s"], |o, w| match w.rest.front().and_then(|next| readers(next.to_str()?).ok()) {
        Some(readers) => w.value().and_then(|_| set(&mut o.stdin, readers)),
        None => set(&mut o.app().preload_binary, true),
    }),
    (&["preload-files"], |o, w| {
        w.items().map(|it| o.preload_files.extend(it.into_iter().map(PathBuf::from)))
    }),
    (&["wdir", "wd"], |o, w| set(&mut o.app().wdir, w.path()?)),
    (&["x"], |o, w| o.export(&w.value()?)),
    (&["prepend-env"], |o, w| extension(w, true).map(|edit| o.edits().push(edit))),
    (&["append-env"], |o, w| extension(w, false).map(|edit| o.edits().push(edit))),
    (&["unset-env"], |o, w| w.value().map(|name| o.edits().push(Edit::Unset(name)))),
    (&["fwd-environment"], |o, w| {
        let flag = w.attached.take().map_or(Some(true), |it| mortise_mca::parse_bool(it.to_str()?));
        let invalid = || Error::usage("`--fwd-environment` must be true or false");
        set(&mut o.forward_environment, flag.ok_or_else(invalid)?)
    }),
    (&["initial-errhandler"], |o, w| {
        let handler = InitialErrhandler::parse("--initial-errhandler", &w.text()?);
        let name = handler.map_err(Error::usage)?.name();
        o.export(format!("{INITIAL_ERRHANDLER}={name}").as_ref())
    }),
    (&["mca", "gmca", "omca", "gomca", "prtemca", "pmixmca"], |o, w| {
        o.add_mca(&w.text()?, w.text()?)
    }),
    (&["tune", "am", "amca"], |o, w| {
        w.items().map(|files| o.tune.extend(files.into_iter().map(PathBuf::from)))
    }),
    (&["autotune"], |o, w| {
        // Ranks may have other working directories.
        let invalid = |cause| Error::usage("`--autotune` needs a file").because(cause);
        let file = std::path::absolute(w.path()?).map_err(invalid)?;
        o.add_mca("addon_autotune_file", file.to_string_lossy().into_owned())
    }),
    (&["plugin"], |o, w| w.path().map(|file| o.plugins.push(file))),
    (&["abi"], |o, w| o.export(&crate::daemon::takeover::AbiChoice::assignment(&w.text()?)?)),
    (&["explain", "display-comm", "display-comm-finalize"], |o, _| set(&mut o.explain, true)),
    (&["virtual-nodes"], |o, w| set(&mut o.virtual_nodes, w.count()?)),
    (&["synthetic-topology"], |o, w| {
        let invalid = |cause| {
            Error::usage("cannot understand `--synthetic-topology`")
                .because(cause)
                .help("write it as in 'package:2 numa:2 core:8 pu:2'")
        };
        set(&mut o.synthetic_topology, Some(w.text()?.parse().map_err(invalid)?))
    }),
    (&["map-by", "mapby"], |o, w| o.map_by(MapBy::from_os_str(&w.value()?)?)),
    (&["rank-by", "rankby"], |o, w| set(&mut o.placement().rank_by, Some(w.text()?.parse()?))),
    (&["bind-to", "bindto"], |o, w| set(&mut o.placement().bind_to, Some(w.text()?.parse()?))),
    (&["rankfile", "rf"], |o, w| {
        o.map_by(MapBy { file: Some(w.path()?), ..MapBy::by(Mapper::Rankfile) })
    }),
    (&["cpu-list", "cpu-set"], |o, w| {
        set(&mut o.placement().map_by.cpu_list, cpu_list(&w.text()?)?)
    }),
    (&["cpus-per-proc", "cpus-per-rank"], |o, w| {
        set(&mut o.placement().map_by.cpus_per_rank, w.count()?)
    }),
    (&["bynode"], |o, _| o.map_by(MapBy::by(Mapper::Node))),
    (&["byslot"], |o, _| o.map_by(MapBy::by(Mapper::Slot))),
    (&["bycore"], |o, _| o.map_by(MapBy::by(Mapper::Object(Level::Core)))),
    (&["bysocket"], |o, _| o.map_by(MapBy::by(Mapper::Object(Level::Package)))),
    (&["pernode"], |o, _| set(&mut o.app().ranks_per_node, 1)),
    (&["npersocket"], |o, w| o.map_by(MapBy::by(Mapper::PerObject(w.count()?, Level::Package)))),
    (&["ppr"], |o, w| o.map_by(format!("ppr:{}", w.text()?).parse()?)),
    (&["bind-to-core"], |o, _| set(&mut o.placement().bind_to, BindTo::to(Level::Core))),
    (&["bind-to-socket"], |o, _| set(&mut o.placement().bind_to, BindTo::to(Level::Package))),
    (&["nolocal"], |o, _| set(&mut o.placement().map_by.no_local, true)),
    (&["nooversubscribe"], |o, _| set(&mut o.placement().map_by.oversubscribe, false)),
    (&["oversubscribe"], |o, _| set(&mut o.oversubscribe, true)),
    (&["use-hwthread-cpus"], |o, _| set(&mut o.use_hwthreads, true)),
    (&["report-bindings"], |o, _| set(&mut o.report_bindings, true)),
    (&["display"], |o, w| o.read_display(&w.text()?)),
    (&["display-map", "display-devel-map"], |o, _| set(&mut o.display.map, true)),
    (&["display-allocation", "display-devel-allocation"], |o, _| {
        set(&mut o.display.allocation, true)
    }),
    (&["display-topo"], |o, w| {
        // Open MPI 5 takes a list of hosts, and Open MPI 4 no value. All hosts are shown.
        w.attached = None;
        set(&mut o.display.topology, true)
    }),
    (&["do-not-launch"], |o, _| set(&mut o.do_not_launch, true)),
    (&["report-pid"], |o, w| set(&mut o.report_pid, w.path()?)),
    (&["output-proctable"], |o, w| {
        set(&mut o.report_processes, PathBuf::from(w.attached.take().unwrap_or("-".into())))
    }),
    (&["launch-agent"], |o, w| o.add_mca(DAEMON_WRAPPER.name, w.text()?)),
    (&["prefix"], |o, w| set(&mut o.prefix, w.path()?)),
    (&["noprefix"], |o, _| set(&mut o.no_prefix, true)),
    (&["output"], |o, w| o.output.apply(&w.value()?)),
    (&["tag-output"], |o, _| set(&mut o.output.tag, Tag::Rank)),
    (&["timestamp-output"], |o, _| set(&mut o.output.timestamp, true)),
    (&["merge-stderr-to-stdout"], |o, _| set(&mut o.output.merge_stderr, true)),
    (&["xml"], |o, _| set(&mut o.output.xml, true)),
    (&["output-filename", "output-directory"], |o, w| {
        set(&mut o.output.files, Files::Folder(w.path()?))
    }),
    (&["stdin"], |o, w| set(&mut o.stdin, readers(&w.text()?)?)),
    (&["runtime-options", "rtos"], |o, w| o.read_runtime_options(&w.text()?)),
    (&["spawn-timeout"], |o, w| o.set_launch_timeout("--spawn-timeout", &w.text()?)),
    (&["timeout"], |o, w| set(&mut o.timeout, seconds("--timeout", &w.text()?)?)),
    (&["report-state-on-timeout"], |o, _| set(&mut o.report_state, true)),
    (&["get-stack-traces"], |o, _| set(&mut o.stack_traces, true)),
    (&["forward-signals"], |o, w| set(&mut o.forward_signals, signal_list(&w.list()?.join(","))?)),
    // Mortise does what these ask, or what one of their values does, anyway.
    (
        &["allow-run-as-root", "hetero-nodes", "disable-recovery", "do-not-resolve", "q", "quiet"],
        |_, _| Ok(()),
    ),
    (&["personality"], |o, w| {
        w.unless(&["ompi", "ompi5"], |typed| {
            o.without_effect(typed, "mpirun takes Open MPI's and Hydra's options alike");
            Ok(())
        })
    }),
    (&["stream-buffering"], |o, w| {
        w.unless(&["1"], |typed| {
            o.without_effect(
                typed,
                "output is buffered by line; start the program through `stdbuf`",
            );
            Ok(())
        })
    }),
    (&["with-ft"], |o, w| {
        w.unless(&["no", "false"], |typed| o.unsupported("enable-recovery", typed))
    }),
    (&["max-restarts"], |o, w| w.unless(&["0"], |typed| o.unsupported("enable-recovery", typed))),
    (&["h", "help"], |o, _| set(&mut o.help, true)),
    (&["V", "version"], |o, _| set(&mut o.version, true)),
];

pub(super) const APP_FILE: [&str; 2] = ["app", "configfile"];

/// The name of every option that does something, without dashes.
pub fn names() -> impl Iterator<Item = &'static str> {
    OPTIONS
        .iter()
        .chain(hydra::OPTIONS)
        .flat_map(|(names, _)| names.iter().copied())
        .chain(APP_FILE)
}

/// Whether `mpirun` knows the option `name`, if only to say that it has no meaning here.
pub fn is_option(name: &str) -> bool {
    names().any(|known| known == name) || unsupported::is_listed(name)
}

/// Open MPI takes any start of a long option that fits no other.
pub(super) fn handler(name: &str) -> Option<Handler> {
    let exact = OPTIONS.iter().chain(hydra::OPTIONS).find(|(names, _)| names.contains(&name));
    let mut begun = OPTIONS.iter().filter(|(names, _)| names.iter().any(|it| it.starts_with(name)));
    let only = begun.next().filter(|_| name.len() > 3 && begun.next().is_none());
    exact.or(only).map(|(_, handler)| *handler)
}

fn extension(words: &mut Words, at_front: bool) -> Result<Edit> {
    let target = words.text()?;
    let parts = target.strip_suffix(']').and_then(|rest| rest.split_once('['));
    let (name, separator) = parts.unwrap_or((&target, ":"));
    if name.is_empty() || name.contains('=') {
        return Err(Error::usage(format!("`{target}` names no variable"))
            .help(format!("write `{} 'PATH[:]' /some/folder`", words.option)));
    }
    Ok(Edit::Extend {
        name: name.into(),
        separator: separator.into(),
        value: words.value()?,
        at_front,
    })
}

fn readers(text: &str) -> Result<Stdin> {
    match text {
        "none" => Ok(Stdin::Nobody),
        "all" => Ok(Stdin::All),
        ranks => List::parse(ranks, MAX_ITEMS).map(Stdin::Ranks).ok_or_else(|| {
            Error::usage(format!(
                "`--stdin` must be ranks such as 0,2-3, all or none, not `{ranks}`"
            ))
        }),
    }
}
