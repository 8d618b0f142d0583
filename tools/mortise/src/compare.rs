//! `mortise profile`, `mortise compare` and `mortise tune`, which are in `mortise-compare`.

use std::ffi::OsString;
use std::path::PathBuf;

use mortise_compare::{Answer, Installation};
use mortise_launcher::{Options, Outcome, Result};
use mortise_mca::Mca;
use mortise_runtime::account::Account;

use crate::settings::Settings;
use crate::{bench, explain, simulate};

pub fn compare(_: &str, arguments: Vec<OsString>) -> Result<u8> {
    if simulate::asks_for_replay(&arguments) {
        return simulate::compare::main(arguments);
    }
    give(mortise_compare::compare::main(&ThisInstallation, arguments)?)
}

pub fn profile(_: &str, arguments: Vec<OsString>) -> Result<u8> {
    give(mortise_compare::profile::main(&ThisInstallation, arguments)?)
}

pub fn tune(_: &str, arguments: Vec<OsString>) -> Result<u8> {
    if simulate::asks_for_replay(&arguments) {
        return simulate::tune::main(arguments);
    }
    give(mortise_compare::tune::main(&ThisInstallation, arguments)?)
}

fn give(Answer { text, status }: Answer) -> Result<u8> {
    crate::print(&text).map(|_| status)
}

struct ThisInstallation;

impl Installation for ThisInstallation {
    fn prefix(&self) -> Result<PathBuf> {
        crate::prefix()
    }

    fn own_program(&self, options: &Options) -> Result<PathBuf> {
        bench::own_program(options)
    }

    fn benchmark(&self, options: &Options, arguments: Vec<OsString>) -> Result<Vec<OsString>> {
        bench::rank_command(options, arguments)
    }

    fn read(&self, options: &mut Options) -> Result<Mca> {
        Ok(Settings::read(options)?.mca)
    }

    fn prepare(&self, options: &mut Options) -> Result<Mca> {
        Ok(Settings::prepare(options)?.mca)
    }

    fn launch(&self, options: Options) -> Result<Outcome> {
        crate::run::job(options)
    }

    fn account(&self, outcome: &Outcome) -> Account {
        explain::account(outcome)
    }

    fn idle_settings(&self, mca: &Mca, account: &Account) -> Vec<[String; 2]> {
        explain::ineffective::settings(mca, account)
    }
}
