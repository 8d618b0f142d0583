//! The libraries that are compared: how each is installed, and how it starts a job.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace::{execute, output};

/// What a program must be compiled for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Abi {
    Standard,
    OpenMpi,
}

/// Lists of variables are written as in a shell.
pub struct Library {
    pub name: &'static str,
    pub prefix: PathBuf,
    pub abi: Abi,
    /// The launcher and its options.
    pub launcher: &'static str,
    /// Its options for a core to each rank, and for no binding.
    pub bound: &'static str,
    pub unbound: &'static str,
    pub variables: &'static str,
    /// What makes ranks of one machine talk over TCP.
    pub over_tcp: &'static str,
}

const ON_LOOPBACK: &str = "FI_TCP_IFACE=lo UCX_NET_DEVICES=lo HYDRA_IFACE=lo I_MPI_HYDRA_IFACE=lo \
                           OMPI_MCA_btl_tcp_if_include=lo";

/// Mortise, whose tree is `own`, comes last.
pub fn install(home: &Path, own: PathBuf) -> Result<Vec<Library>> {
    let open_mpi = || -> Result<_> {
        Ok(Library {
            name: "Open MPI",
            prefix: environment(home, "openmpi", "openmpi=5.0.11", "")?,
            abi: Abi::OpenMpi,
            launcher: "mpirun --allow-run-as-root --oversubscribe",
            bound: "--bind-to core",
            unbound: "--bind-to none",
            variables: "OMPI_MCA_pml=ob1 OMPI_MCA_btl=sm,self OMPI_MCA_osc=^ucx OMPI_MCA_coll=^ucc,hcoll",
            over_tcp: "OMPI_MCA_btl=tcp,self",
        })
    };
    Ok(vec![
        open_mpi()?,
        Library {
            name: "Open MPI, UCX",
            variables: "OMPI_MCA_pml=ucx OMPI_MCA_btl=sm,self OMPI_MCA_pml_ucx_tls=any \
                        OMPI_MCA_pml_ucx_devices=any",
            over_tcp: "UCX_TLS=tcp,self",
            ..open_mpi()?
        },
        Library {
            name: "MPICH",
            prefix: environment(home, "mpich", "mpich=5.0.2", "")?,
            abi: Abi::Standard,
            launcher: "mpiexec",
            bound: "-bind-to core",
            unbound: "",
            variables: "",
            over_tcp: "MPIR_CVAR_NOLOCAL=1 UCX_TLS=tcp,self FI_PROVIDER=tcp",
        },
        Library {
            name: "Intel MPI",
            prefix: environment(home, "intel", "", "impi-rt==2021.18.1")?,
            abi: Abi::Standard,
            launcher: "mpiexec",
            bound: "",
            unbound: "-genv I_MPI_PIN 0",
            variables: "I_MPI_ROOT=$PREFIX FI_PROVIDER_PATH=$PREFIX/lib I_MPI_FABRICS=shm",
            over_tcp: "I_MPI_FABRICS=ofi FI_PROVIDER=tcp I_MPI_COLL_INTRANODE=pt2pt",
        },
        Library {
            name: "Mortise",
            prefix: own,
            abi: Abi::Standard,
            launcher: "mpirun",
            bound: "--bind-to core",
            unbound: "--bind-to none",
            variables: "",
            over_tcp: "OMPI_MCA_btl=tcp,self",
        },
    ])
}

impl Library {
    /// Its launcher, which is ended after `seconds`.
    pub fn command(&self, seconds: u32, more_variables: &str) -> Result<Command> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = [self.prefix.join("bin")].into_iter().chain(std::env::split_paths(&path));
        let mut command = Command::new("timeout");
        command.args(["-k", "5", &seconds.to_string()]).args(self.launcher.split(' '));
        command.env("PATH", std::env::join_paths(folders)?);
        command.env("LD_LIBRARY_PATH", self.prefix.join("lib"));
        let lists = [ON_LOOPBACK, self.variables, more_variables];
        for assignment in lists.into_iter().flat_map(str::split_whitespace) {
            let (name, value) = assignment.split_once('=').context("a variable has no value")?;
            command.env(name, value.replace("$PREFIX", &self.prefix.to_string_lossy()));
        }
        Ok(command)
    }
}

/// The folder `name` of `home`, with these packages of conda-forge and of PyPI. It is made once.
pub fn environment(home: &Path, name: &str, conda: &str, pip: &str) -> Result<PathBuf> {
    let (folder, recipe) = (home.join(name), format!("{conda}\n{pip}\n"));
    let record = folder.join("installed");
    if fs::read_to_string(&record).is_ok_and(|installed| installed == recipe) {
        return Ok(folder);
    }
    eprintln!("Installing {name} in {}", folder.display());
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    if conda.is_empty() {
        execute(Command::new("python3").args(["-m", "venv"]).arg(&folder))?;
    } else {
        let mut create = Command::new("micromamba");
        create.args(["create", "-q", "-y", "-c", "conda-forge", "-p"]).arg(&folder);
        output(create.args(conda.split(' ')))?;
    }
    if !pip.is_empty() {
        let mut python = Command::new(folder.join("bin/python"));
        execute(python.args(["-m", "pip", "install", "-q", "--no-deps"]).args(pip.split(' ')))?;
    }
    fs::write(record, recipe)?;
    Ok(folder)
}
