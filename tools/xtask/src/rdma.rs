//! `cargo xtask rdma`: jobs over real verbs, on soft-RoCE in a virtual machine without a network.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::checklist::{Checklist, quote};
use crate::install;
use crate::workspace::{Profile, Workspace, execute};

/// In the order of loading. A kernel may have some of them built in.
const MODULES: &str = "virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci \
    netfs fscache 9pnet 9pnet_virtio 9p configfs crc32_generic udp_tunnel ip6_udp_tunnel dummy \
    ib_core ib_uverbs ib_cm iw_cm rdma_cm rdma_ucm rdma_rxe";

/// What the guest needs of this machine, beside the tree and the programs.
const SYSTEM: [&str; 3] = ["/usr", "/etc/alternatives", "/etc/libibverbs.d"];

/// Nothing can go another way: btl/tcp is left out, and the guest keeps UCX to verbs.
const OFI: &str = "--mca pml ob1 --mca btl ofi,self";
const UCX: &str = "--mca pml ucx";

/// The ranks of each job, and its program of `tests/c`. The short form runs the first few.
const JOBS: [(usize, &str); 14] = [
    (2, "registration cached"),
    (2, "api_point_to_point"),
    (2, "window_model 5 2 created allocated"),
    (2, "links traffic"),
    (3, "api_collectives"),
    (3, "api_topologies"),
    (2, "api_datatypes"),
    (3, "conformance"),
    (2, "partitioned"),
    (2, "threads"),
    (2, "window_rules"),
    (2, "file_views 1 2"),
    (2, "sessions"),
    (2, "dynamic spawn"),
];
const SHORT: usize = 3;

#[derive(clap::Args)]
pub struct Options {
    /// Test this tree, instead of installing one under target/
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
    /// The folder with the guest's kernel in boot/ and its modules in lib/modules/
    #[arg(long, value_name = "DIR", default_value = "/")]
    kernel: PathBuf,
    /// Use the libfabric that is installed here, instead of the system's
    #[arg(long, value_name = "PREFIX")]
    libfabric: Option<PathBuf>,
    /// Run fewer jobs, and fewer cases of the kit
    #[arg(long)]
    short: bool,
    /// Run only checks whose name contains one of these
    filters: Vec<String>,
}

pub fn run(workspace: &Workspace, options: Options) -> Result<()> {
    let (image, modules) = find_kernel(&options.kernel)?;
    let prefix =
        fs::canonicalize(install::unless_given(workspace, options.prefix, Profile::Quick)?)?;
    let folder = workspace.target.join("rdma");
    let programs = folder.join("programs");
    let checklist = checklist(Checklist::new(&prefix, &programs, options.filters), options.short);
    checklist.compile(&workspace.root, || Command::new(prefix.join("bin/mpicc")))?;

    let mut shared = Vec::from(SYSTEM.map(PathBuf::from));
    shared.extend([prefix, programs]);
    let mut script = checklist.script();
    if let Some(libfabric) = options.libfabric.map(fs::canonicalize).transpose()? {
        let library = quote(libfabric.join("lib/libfabric.so.1"));
        script.insert_str(0, &format!("export MORTISE_MCA_btl_ofi_library={library}\n"));
        shared.push(libfabric);
    }
    let initrd = folder.join("initrd");
    make_initrd(&initrd, &modules, &shared, &script)?;

    let mut qemu = Command::new("qemu-system-x86_64");
    qemu.args("-accel tcg -cpu max -smp 2 -m 3G -nic none -display none -no-reboot".split(' '));
    qemu.args(["-serial", "stdio", "-append", "console=ttyS0 loglevel=1 panic=-1 mitigations=off"]);
    qemu.arg("-kernel").arg(image).arg("-initrd").arg(initrd);
    for (number, path) in shared.iter().enumerate() {
        let path = path.to_string_lossy().replace(',', ",,");
        let access = "security_model=none,readonly=on,multidevs=remap";
        qemu.arg("-virtfs").arg(format!("local,path={path},mount_tag=share{number},{access}"));
    }
    checklist.judge(&mut qemu)
}

fn checklist(mut list: Checklist, is_short: bool) -> Checklist {
    let cases = if is_short { "--cases 1" } else { "--cases 6" };
    let nodes = |ranks| format!("-n {ranks} --virtual-nodes {ranks} --oversubscribe");
    let mut shows = |name, options, text| {
        list.job(name, &format!("{} {options}", nodes(2)), "links rate 1 1", text);
    };
    shows("ofi is on verbs", "--mca btl_base_verbose 100", "provider verbs;ofi_rxm on rxe0");
    // pml/ucx takes only Mellanox's devices for real ones, unless it is told of others.
    shows("ucx is the default", "--explain --mca pml_ucx_devices rxe0", "pml/ucx");
    if !is_short {
        shows("ucx is not for soft-RoCE", "--explain", "pml/ob1");
    }
    for (name, plugin, options) in [("ofi", "btl_ofi", OFI), ("ucx", "pml_ucx", UCX)] {
        list.kit(name, plugin, cases);
        for (ranks, words) in &JOBS[..if is_short { SHORT } else { JOBS.len() }] {
            list.job(
                name,
                &format!("{} -x SEVERAL_NODES=1 {options}", nodes(*ranks)),
                words,
                "^ok",
            );
        }
    }
    list
}

/// The image and the folder of modules of a kernel under `root` that has soft-RoCE.
fn find_kernel(root: &Path) -> Result<(PathBuf, PathBuf)> {
    let versions = fs::read_dir(root.join("lib/modules")).into_iter().flatten().flatten();
    let mut kernels = versions.map(|version| {
        (root.join(format!("boot/vmlinuz-{}", version.file_name().display())), version.path())
    });
    let has_rxe = |modules: &Path| modules.join("kernel/drivers/infiniband/sw/rxe").exists();
    kernels.find(|(image, modules)| image.exists() && has_rxe(modules)).with_context(|| {
        format!(
            "{} has no kernel with the module rdma_rxe: install Debian's linux-image-amd64, or \
             unpack the kernel's package with `dpkg-deb -x` and name that folder in --kernel",
            root.display()
        )
    })
}

fn make_initrd(file: &Path, modules: &Path, shared: &[PathBuf], script: &str) -> Result<()> {
    let root = tempfile::tempdir()?;
    let inside = |name: &str| root.path().join(name);
    fs::copy("/bin/busybox", inside("busybox")).context("install busybox-static")?;
    copy_modules(modules, root.path())?;
    let mounts = shared.iter().enumerate();
    let mounts = mounts.map(|(number, path)| format!("share share{number} {}\n", quote(path)));
    fs::write(inside("mounts"), mounts.collect::<String>())?;
    fs::write(inside("modules"), MODULES)?;
    fs::write(inside("checks"), script)?;
    fs::write(inside("init"), include_str!("rdma_init.sh"))?;
    fs::set_permissions(inside("init"), fs::Permissions::from_mode(0o755))?;
    let mut pack = Command::new("sh");
    pack.args(["-c", r#"ls | ./busybox cpio -o -H newc >"$0""#]).arg(file);
    execute(pack.current_dir(root.path()))
}

/// Copies those of [`MODULES`] that lie below `folder`, each under its plain name.
fn copy_modules(folder: &Path, to: &Path) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let file = entry.file_name().to_string_lossy().replace('-', "_");
        if entry.file_type()?.is_dir() {
            copy_modules(&entry.path(), to)?;
        } else if let Some((name, _)) = file.split_once(".ko")
            && MODULES.split_whitespace().any(|wanted| wanted == name)
        {
            fs::copy(entry.path(), to.join(file))?;
        }
    }
    Ok(())
}
