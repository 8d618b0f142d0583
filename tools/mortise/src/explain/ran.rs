//! What ran, from the accounts that the ranks sent.

use std::io::stderr;

use mortise_launcher::Outcome;
use mortise_mca::Mca;
use mortise_plugin::ByteSize;
use mortise_runtime::account::{self, Account, Algorithm, Calls};

use super::{ineffective, peers};
use crate::table::{bold, columns, counted};

/// The accounts of all ranks together. Ranks send them under `Options::explain`.
pub fn account(outcome: &Outcome) -> Account {
    let sent = outcome.data.iter().filter(|data| data.topic == account::TOPIC);
    let mut all = Account::default();
    sent.filter_map(|data| Account::decode(&data.body)).for_each(|one| all.merge(one));
    all
}

/// The report of `mpirun --explain`.
pub fn what_ran(mca: &Mca, account: &Account) -> String {
    if account.ranks == 0 {
        return "mortise: nothing to explain: no rank reached MPI_Finalize\n".to_owned();
    }
    let routes = account.routes.iter().flat_map(|(distance, btls)| {
        btls.iter().map(|(btl, count)| {
            [peers(*distance), format!("btl/{btl}"), counted(*count as u64, "route")]
        })
    });
    let collectives = |nested| {
        columns(
            account.collectives.iter().filter(|(each, _)| each.nested == nested).map(collective),
        )
    };
    // A btl, coll or op component is open whether or not it is used; their own sections say which were.
    let others = account
        .opened
        .iter()
        .filter(|name| !["btl/", "coll/", "op/"].iter().any(|own| name.starts_with(own)));
    let counters = account.counters.iter().map(|(name, total)| [name.clone(), total.to_string()]);
    let abis = account.libraries.iter().filter_map(|name| {
        let (abi, soname) = mortise_audit::counterpart(name.as_bytes())?;
        Some([abi.name.to_owned(), soname.to_owned()])
    });
    let kernels = account
        .kernels
        .iter()
        .map(|[op, element, by]| [format!("{op} on {element}"), format!("op/{by}")]);
    let sections = [
        ("ABI", columns(abis)),
        ("Components", columns([[others.cloned().collect::<Vec<_>>().join(", ")]])),
        ("Plugins", columns(account.files.iter().cloned())),
        ("Messages", columns(routes)),
        ("Collectives", collectives(false)),
        ("Their steps", collectives(true)),
        ("Reduction kernels", columns(kernels)),
        ("Counters", columns(counters)),
        ("Settings that had no effect", columns(ineffective::settings(mca, account))),
    ];
    let mut report = format!("mortise: what ran on {}\n", counted(account.ranks as u64, "rank"));
    for (title, rows) in sections.iter().filter(|(_, rows)| !rows.is_empty()) {
        report += &format!("{}\n{rows}", bold(title, &stderr()));
    }
    report
}

fn collective((algorithm, calls): &(Algorithm, Calls)) -> [String; 5] {
    let sizes = match calls.bytes {
        (_, 0) => String::new(),
        (least, most) if least == most => ByteSize(most).to_string(),
        (least, most) => format!("{} to {}", ByteSize(least), ByteSize(most)),
    };
    let Algorithm { operation, component, name, reason, .. } = algorithm;
    [
        operation.clone(),
        format!("{component}:{name}"),
        counted(calls.count, "call"),
        sizes,
        reason.to_string(),
    ]
}
