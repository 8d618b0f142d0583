//! All that a built plugin has in its code: tables, layouts and the values of constants.

use std::collections::BTreeSet;

use abi_stable::StableAbi;
use abi_stable::type_layout::{TLData, TLField, TypeLayout};
use mortise_abi::btl::{Abilities, AtomicOp, Client, Limits};
use mortise_abi::coll::{Knobs, Level, Needs, Operation};
use mortise_abi::op::{Operator, Scalar};
use mortise_abi::pml::Envelope;
use mortise_abi::{
    Class, Context, Distance, MemoryKind, RequestId, addon, btl, coll, io, op, osc, pmi, pml, topo,
};
use mortise_plugin::raw::{FrameworkInfo, Header, InterfaceInfo};
use mortise_plugin::{Error, Framework, Kind};

use super::assert_recorded;

const FRAMEWORKS: [&FrameworkInfo; 14] = [
    addon::Framework::INFO,
    btl::Framework::INFO,
    coll::Framework::INFO,
    io::Framework::INFO,
    io::fbtl::Framework::INFO,
    io::fcoll::Framework::INFO,
    io::fs::Framework::INFO,
    io::sharedfp::Framework::INFO,
    mortise_network::Framework::INFO,
    op::Framework::INFO,
    osc::Framework::INFO,
    pmi::Framework::INFO,
    pml::Framework::INFO,
    topo::Framework::INFO,
];

/// They start with their size, and may get more fields. The loader does not look inside.
const DESCRIPTORS: [&TypeLayout; 3] =
    [coll::Call::LAYOUT, osc::Access::LAYOUT, io::Transfer::LAYOUT];

#[test]
fn the_plugin_interface_stays() {
    let mut facts = Facts::default();
    for framework in FRAMEWORKS {
        let (name, major, oldest) =
            (framework.name, framework.version.major, framework.oldest_host);
        facts.0.insert(format!("framework {name} has version {major}, for hosts from {oldest}"));
        framework.interfaces.iter().for_each(|interface| facts.add_interface(interface));
    }
    DESCRIPTORS.into_iter().for_each(|descriptor| facts.add_descriptor(descriptor));
    assert_recorded("interface.txt", facts.0.into_iter().chain(constants()), subject);
}

/// The framework, interface, type or constant that a fact is about.
fn subject(fact: &str) -> Vec<String> {
    if let ["framework", name, "has", "version", major, ..] =
        fact.split([' ', ',']).collect::<Vec<_>>()[..]
    {
        return vec![format!("{name} {major}")];
    }
    fact.split([' ', '(', '.']).skip(1).take(1).map(String::from).collect()
}

#[derive(Default)]
struct Facts(BTreeSet<String>);

impl Facts {
    fn add_interface(&mut self, interface: &InterfaceInfo) {
        // Several interfaces are called `Site`; their first methods tell them apart.
        let name = format!("{}({}, ..)", interface.name, interface.methods[0].name);
        let required = interface.methods.iter().filter(|method| method.required).count();
        self.0.insert(format!("interface {name} requires {required} methods"));
        for (index, method) in interface.methods.iter().enumerate() {
            let mut types: Vec<_> = method.signature.iter().map(|it| self.describe(it)).collect();
            let (result, arguments) = (types.pop().unwrap(), types.join(", "));
            let method = method.name;
            self.0.insert(format!("interface {name} {index:02} {method}({arguments}) -> {result}"));
        }
    }

    fn add_descriptor(&mut self, layout: &'static TypeLayout) {
        for (index, field) in fields(layout).iter().enumerate() {
            let field = self.describe_field(field);
            self.0.insert(format!("descriptor {} {index:02} {field}", layout.name()));
        }
    }

    /// A name for the type. One of ours gets a line of its own, and a generic one is spelt out.
    fn describe(&mut self, layout: &'static TypeLayout) -> String {
        let is_ours = layout.package().starts_with("mortise");
        let name = layout.name();
        if !is_ours || matches!(name, "RawSlice" | "RawResult" | "List") {
            let parts = fields(layout).into_iter().chain(layout.phantom_fields());
            // The insides of `abi_stable`'s containers are held by the pin on its version.
            let is_container = layout.package() == "abi_stable";
            let parts: Vec<_> = match (is_container, name) {
                (true, "RVec" | "ROption") => parts.take(1).collect(),
                (true, _) => Vec::new(),
                (false, _) => parts.collect(),
            };
            let parts: Vec<_> = parts.iter().map(|part| self.describe(part.layout())).collect();
            return match (name, parts.is_empty()) {
                ("array", _) => format!("[{}; {} bytes]", parts.concat(), layout.size()),
                (_, true) => name.to_owned(),
                (_, false) => format!("{name}<{}>", parts.join(", ")),
            };
        }
        let described: Vec<_> = fields(layout).iter().map(|it| self.describe_field(it)).collect();
        let variants = match layout.data() {
            TLData::Enum(data) => {
                format!(" variants {} {:?}", data.variant_names, data.discriminants)
            }
            _ => String::new(),
        };
        let (package, version) = layout.package_and_version();
        let (size, alignment, repr) = (layout.size(), layout.alignment(), layout.repr_attr());
        self.0.insert(format!(
            "type {name} of {package} {version}, {repr:?} {size}/{alignment}{variants} {{{}}}",
            described.join(", ")
        ));
        name.to_owned()
    }

    fn describe_field(&mut self, field: &TLField) -> String {
        let mut text = format!("{}: {}", field.name(), self.describe(field.layout()));
        for function in field.function_range().iter() {
            let result = function.return_type_layout();
            let types =
                function.param_type_layouts.iter().chain(result).map(|it| self.describe(it()));
            text += &format!("({})", types.collect::<Vec<_>>().join(", "));
        }
        text
    }
}

fn fields(layout: &'static TypeLayout) -> Vec<TLField> {
    // A marker of a lifetime takes no room.
    layout
        .get_fields()
        .into_iter()
        .flatten()
        .filter(|it| it.layout().name() != "PhantomData")
        .collect()
}

fn constants() -> Vec<String> {
    macro_rules! values {
        ($($value:expr),* $(,)?) => {
            vec![$(format!("value {} = {:?}", stringify!($value), $value)),*]
        };
    }
    let mut facts = values![
        Header::SYMBOL,
        Header::MAGIC,
        Header::FORMAT,
        Error::OTHER,
        Error::PANIC,
        Error::DECLINED,
        Kind::INTEGER,
        Kind::SIZE,
        Kind::DURATION,
        Kind::BOOLEAN,
        Kind::CHOICE,
        Kind::LIST,
        Kind::PATH,
        Kind::TEXT,
        Abilities::SELF,
        Abilities::NODE,
        Abilities::NETWORK,
        Abilities::SHARED_MEMORY,
        Abilities::COSTLY_POLL,
        Abilities::BULK,
        Abilities::PUT,
        Abilities::GET,
        Abilities::ATOMICS,
        Abilities::PREFERS_GET,
        Abilities::PULL,
        Abilities::MAY_STALL,
        AtomicOp::ADD,
        AtomicOp::AND,
        AtomicOp::OR,
        AtomicOp::XOR,
        AtomicOp::SWAP,
        AtomicOp::COMPARE_SWAP,
        Client::PML,
        Client::OSC,
        Client::HOST,
        Limits::MIN_FRAME,
        Distance::SELF,
        Distance::CORE,
        Distance::L2_CACHE,
        Distance::L3_CACHE,
        Distance::NUMA,
        Distance::PACKAGE,
        Distance::NODE,
        Distance::NETWORK,
        Level::GLOBAL,
        Level::INTRA_NODE,
        Level::INTER_NODE,
        Needs::COMMUTATIVE,
        Needs::POWER_OF_TWO,
        Needs::EVEN_RANKS,
        Needs::TWO_RANKS,
        Needs::ORDERED,
        Knobs::SEGMENT,
        Knobs::FANOUT,
        Knobs::RADIX,
        Knobs::MAX_REQUESTS,
        Operator::SUM,
        Operator::PROD,
        Operator::MIN,
        Operator::MAX,
        Operator::LAND,
        Operator::LOR,
        Operator::LXOR,
        Operator::BAND,
        Operator::BOR,
        Operator::BXOR,
        Operator::MINLOC,
        Operator::MAXLOC,
        Operator::REPLACE,
        Operator::NO_OP,
        Scalar::I8,
        Scalar::U8,
        Scalar::F16,
        Scalar::LONG_DOUBLE,
        Scalar::BF16,
        Envelope::ANY_SOURCE,
        Envelope::ANY_TAG,
        MemoryKind::HOST,
        RequestId::DONE,
        osc::Ticket::REACHED,
        osc::ALL_TARGETS,
        Context(7).derive(9),
        Context(7).derive_named("name"),
    ];
    facts.extend(Operation::ALL.iter().map(|it| format!("operation {it} = {}", it.index())));
    let classes = (0..).map_while(Class::from_number);
    facts.extend(classes.map(|class| format!("class {class} = {}", class.number())));
    facts
}
