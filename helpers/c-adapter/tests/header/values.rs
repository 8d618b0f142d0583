//! The SDK's types whose insides are private. Their sizes and constants come from the compiler.

use mortise_sdk::btl::{Abilities, AtomicOp, Client, Limits};
use mortise_sdk::coll::{Form, Knobs, Level, Needs, Operation};
use mortise_sdk::op::{Operator, Scalar};
use mortise_sdk::plugin::Kind;
use mortise_sdk::pml::Envelope;
use mortise_sdk::{Buffer, Class, Context, Counter, Distance, Error, Peer, RequestId, SegmentId};

use crate::translate::{comment, type_name};

/// The bits of a type that is an unsigned integer in C.
fn bits<T>(value: T) -> u64 {
    let from = &raw const value;
    // SAFETY: each reads the value's own bytes, and none of these types has padding.
    unsafe {
        match size_of::<T>() {
            1 => from.cast::<u8>().read().into(),
            2 => from.cast::<u16>().read_unaligned().into(),
            4 => from.cast::<u32>().read_unaligned().into(),
            size => (size == 8).then(|| from.cast::<u64>().read_unaligned()).unwrap(),
        }
    }
}

fn constants(prefix: &str, all: impl IntoIterator<Item = (impl AsRef<str>, i64)>) -> String {
    let line = |(name, value): (_, i64)| {
        format!("    MORTISE_{prefix}{} = {value},\n", str::to_uppercase(AsRef::as_ref(&name)))
    };
    let lines: String = all.into_iter().map(line).collect();
    if lines.is_empty() { lines } else { format!("enum {{\n{lines}}};\n") }
}

fn integer<T>(name: &str, help: &str, prefix: &str, all: Vec<(&str, T)>) -> String {
    let constants = constants(prefix, all.into_iter().map(|(name, it)| (name, bits(it) as i64)));
    let (width, name) = (8 * size_of::<T>(), type_name(name));
    format!("{}typedef uint{width}_t {name};\n{constants}\n", comment(help, ""))
}

fn opaque<T>(name: &str, help: &str) -> String {
    let (word, name) = (align_of::<T>(), type_name(name));
    let (width, count) = (8 * word, size_of::<T>() / word);
    format!(
        "{}typedef struct {{\n    uint{width}_t opaque[{count}];\n}} {name};\n\n",
        comment(help, "")
    )
}

macro_rules! integer {
    ($ty:ident, $help:literal $(, $prefix:literal: $($constant:ident)*)?) => {
        integer::<$ty>(
            stringify!($ty),
            $help,
            concat!($($prefix)?),
            vec![$($((stringify!($constant), $ty::$constant)),*)?],
        )
    };
}

pub fn all() -> String {
    let operations = Operation::ALL.iter().map(|operation| (operation.name(), *operation));
    let classes = (1..).map_while(Class::from_number);
    let classes =
        classes.map(|class| (class.to_string().replace("MPI_", ""), class.number().into()));
    [
        "/* The codes of errors: MPI's classes, and that of `mortise_decline`. */\n".to_owned(),
        constants("", classes.chain([("DECLINED".into(), Error::DECLINED.into())])) + "\n",
        opaque::<Buffer>("Buffer", "A view of data: see `mortise_len`."),
        opaque::<Counter>("Counter", "A running total that tools can read."),
        opaque::<SegmentId>("SegmentId", "The name of a segment. Copy it as bytes."),
        integer!(Peer, "A process."),
        integer!(Context, "A space of messages that match only each other."),
        integer!(RequestId, "A send or a receive. Its number is used again once it has ended."),
        integer!(Distance, "How far apart two processes are, from near to far.", "DISTANCE_":
            SELF CORE L2_CACHE L3_CACHE NUMA PACKAGE NODE NETWORK),
        integer!(Kind, "The syntax of a parameter's value.", "KIND_":
            INTEGER SIZE DURATION BOOLEAN CHOICE LIST PATH TEXT),
        integer("Operation", "A collective operation.", "", operations.collect()),
        integer!(Form, "How the user asked for a collective.", "": Blocking Nonblocking Persistent),
        integer!(Level, "Which part of a two-level collective a team is.", "LEVEL_":
            GLOBAL INTRA_NODE INTER_NODE),
        integer!(Needs, "What an algorithm requires of a call, joined by `|`.", "NEEDS_":
            COMMUTATIVE POWER_OF_TWO EVEN_RANKS TWO_RANKS ORDERED),
        integer!(Knobs, "Fields of a `mortise_tuning`, joined by `|`.", "KNOB_":
            SEGMENT FANOUT RADIX MAX_REQUESTS),
        integer!(Operator, "A predefined reduction operation.", "":
            SUM PROD MIN MAX LAND LOR LXOR BAND BOR BXOR MINLOC MAXLOC REPLACE NO_OP),
        integer!(Scalar, "How one number is held. Logical values and bytes are unsigned.", "":
            I8 I16 I32 I64 I128 U8 U16 U32 U64 U128 F16 F32 F64 F128 LONG_DOUBLE BF16),
        integer!(Client, "Who a frame or a completion is for. A btl only carries it."),
        integer!(Abilities, "What a btl reaches and can do, joined by `|`. SHARED_MEMORY lets other \
            components go around it, and COSTLY_POLL says that `poll` makes a system call.", "BTL_":
            SELF NODE NETWORK SHARED_MEMORY COSTLY_POLL BULK PUT GET ATOMICS PREFERS_GET PULL),
        integer!(AtomicOp, "What an atomic does to an unsigned integer.", "ATOMIC_":
            ADD AND OR XOR SWAP COMPARE_SWAP),
        "/* The wildcards of a receive's envelope. */\n".to_owned(),
        constants("ANY_", [("SOURCE", Envelope::ANY_SOURCE.into()), ("TAG", Envelope::ANY_TAG.into())]),
        "\n/* The frame that every btl must carry. */\n".to_owned(),
        constants("", [("MIN_FRAME", Limits::MIN_FRAME as i64)]) + "\n",
    ]
    .concat()
}
