//! A job of one rank, for a program that was started without a launcher.

#![forbid(unsafe_code)]

mod launchers;

use std::collections::HashMap;
use std::time::SystemTime;

use mortise_sdk::pmi::{Environment, Job, Pmi};
use mortise_sdk::{Error, Params, Result, component, tracing};

component!(
    /// Runs a program that has no launcher as a job of one rank.
    pmi, "singleton", priority = 0, open = open
);

#[derive(Params)]
struct SingletonParams {
    /// Run as a job of one rank even if a launcher started several copies of the program.
    #[param(default = false)]
    force: bool,
}

fn open(environment: &Environment, params: SingletonParams) -> Result<Singleton> {
    if !params.force {
        launchers::refuse_parallel_launch(environment)?;
    }
    tracing::info!("running without a launcher, as a job of one rank");
    Ok(Singleton::default())
}

#[derive(Default)]
struct Singleton {
    values: HashMap<String, Vec<u8>>,
}

impl Pmi for Singleton {
    fn job(&mut self) -> Result<Job> {
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        Ok(Job {
            name: format!("singleton-{}-{started:x}", std::process::id()).into(),
            rank: 0,
            nodes: [0].into_iter().collect(),
            application: -1,
            universe: 0,
        })
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        self.values.insert(key.to_owned(), value.to_vec());
        Ok(())
    }

    fn begin_fence(&mut self) -> Result<()> {
        Ok(())
    }

    fn fence_is_over(&mut self) -> Result<bool> {
        Ok(true)
    }

    fn descriptor(&mut self) -> Option<i32> {
        None
    }

    fn get(&mut self, rank: u32, key: &str) -> Result<Vec<u8>> {
        let value = self.values.get(key).filter(|_| rank == 0);
        value.cloned().ok_or_else(|| Error::other(format!("rank {rank} published no `{key}`")))
    }

    fn abort(&mut self, _code: i32, _message: &str) -> Result<()> {
        Ok(())
    }

    fn finalize(&mut self) -> Result<()> {
        Ok(())
    }
}
