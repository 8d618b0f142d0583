//! Opens the network that a model names.

use mortise_mca::{Mca, Overrides};
use mortise_network::{Arguments, Framework, Link, Network, NetworkRef, Site, SiteServices};
use mortise_plugin::{Error, Result};

use crate::Model;

/// The network of `shape`, which has at least so many `nodes`.
pub(super) fn open(mca: &Mca, shape: &str, nodes: u32) -> Result<NetworkRef> {
    let (name, arguments) = shape.split_once(':').unwrap_or((shape, ""));
    let name = name.trim().to_lowercase().replace('-', "_");
    let opened = match &*name {
        Model::FLAT => flat(arguments, nodes),
        _ => component(mca, &name, ShapeRequest { arguments: arguments.into(), nodes }),
    };
    let large_enough = opened.and_then(|network| match network.nodes() {
        own if own >= nodes => Ok(network),
        own => Err(Error::other(format!("it has {own} nodes, and the job takes {nodes}"))
            .help("make it larger, or put more ranks on a node")),
    });
    large_enough.map_err(|error| error.context(format!("cannot use the network `{shape}`")))
}

fn component(mca: &Mca, name: &str, request: ShapeRequest) -> Result<NetworkRef> {
    let candidates = mca.rank::<Framework>(&Overrides::default())?.candidates;
    let names = || [Model::FLAT].into_iter().chain(candidates.iter().map(|it| it.name()));
    let found = candidates.iter().find(|candidate| candidate.name().replace('-', "_") == name);
    let unknown = || {
        Error::other("there is no such shape, and no such file")
            .help(mortise_mca::advice(name, &Vec::from_iter(names())))
    };
    found.ok_or_else(unknown)?.open(&Site::new(request))
}

/// What a network component is opened with.
#[derive(Clone)]
pub struct ShapeRequest {
    pub arguments: String,
    pub nodes: u32,
}

impl SiteServices for ShapeRequest {
    fn arguments(&self) -> String {
        self.arguments.clone()
    }

    fn nodes(&self) -> u32 {
        self.nodes
    }
}

fn flat(arguments: &str, nodes: u32) -> Result<NetworkRef> {
    match Arguments::parse(arguments, [])?.sizes[..] {
        [] => Ok(NetworkRef::new(Flat(nodes))),
        _ => Err(Error::other("it takes no sizes")),
    }
}

/// So many nodes on one switch.
struct Flat(u32);

impl Network for Flat {
    fn nodes(&self) -> u32 {
        self.0
    }

    fn route(&self, from: u32, to: u32) -> Vec<u64> {
        vec![2 * u64::from(from) + 1, 2 * u64::from(to)]
    }

    fn link(&self, link: u64) -> Link {
        Link::of_node(link / 2, link % 2 == 1)
    }
}
