//! What is the same on all ranks of a job. Ranks that share a process hold it once.

#![forbid(unsafe_code)]

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use mortise_abi::{Kept, Peer};
use mortise_plugin::Result;
use mortise_rules::Rules;

pub(crate) struct JobWide {
    /// The node of each rank.
    pub nodes: Box<[u32]>,
    pub node_count: usize,
    /// All ranks, sorted by node.
    by_node: Box<[Peer]>,
    pub common: CommonValues,
    /// Components' default rules, by the component's name and their text.
    rules: RefCell<HashMap<(String, String), Rc<Rules>>>,
}

impl JobWide {
    pub fn new(nodes: &[u32]) -> Self {
        let node = |peer: &Peer| nodes[peer.index()];
        let mut by_node: Box<[_]> = (0..nodes.len() as u32).map(Peer).collect();
        by_node.sort_by_key(node);
        let node_count = by_node.chunk_by(|one, next| node(one) == node(next)).count();
        let (common, rules) = Default::default();
        Self { nodes: nodes.into(), node_count, by_node, common, rules }
    }

    /// The ranks on `node`, in ascending order.
    pub fn ranks_on(&self, node: u32) -> &[Peer] {
        let start = self.by_node.partition_point(|peer| self.nodes[peer.index()] < node);
        let end = self.by_node.partition_point(|peer| self.nodes[peer.index()] <= node);
        &self.by_node[start..end]
    }

    pub fn default_rules(&self, component: &str, text: String) -> Result<Rc<Rules>> {
        let (key, mut known) = ((component.to_owned(), text), self.rules.borrow_mut());
        if let Some(rules) = known.get(&key) {
            return Ok(rules.clone());
        }
        let rules = match &*key.1 {
            "" => Rules::default(),
            text => Rules::parse(text, &format!("coll-{component}.toml"), Some(component))?,
        };
        Ok(known.entry(key).or_insert(rules.into()).clone())
    }
}

/// The values that components keep with their host, by framework, component and type.
#[derive(Default)]
pub(crate) struct CommonValues(RefCell<HashMap<(&'static str, String, u64), Kept>>);

impl CommonValues {
    /// The value of the first of its kind.
    pub fn keep(&self, framework: &'static str, component: &str, fresh: Kept) -> *const u8 {
        let key = (framework, component.to_owned(), fresh.kind());
        self.0.borrow_mut().entry(key).or_insert(fresh).value()
    }
}
