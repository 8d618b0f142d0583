/* Mortise's interface for components in C and C++. Link with -lmortise_component.
 *
 * This file is generated from the Rust source of the crate mortise-c-adapter. Do not edit it. */
#ifndef MORTISE_COMPONENT_H
#define MORTISE_COMPONENT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* It rises only when sources must change. A project pins it as MORTISE_COMPONENT_API_WANTED. */
#define MORTISE_COMPONENT_API 1
#if defined(MORTISE_COMPONENT_API_WANTED) && MORTISE_COMPONENT_API_WANTED != MORTISE_COMPONENT_API
#error "this component was written for another version of Mortise's C interface: see its changelog"
#endif

#if defined(__cplusplus) && __cplusplus >= 201703L
#define MORTISE_NOEXCEPT noexcept
#else
#define MORTISE_NOEXCEPT
#endif

#ifdef __cplusplus
#include <exception>
extern "C" {
#endif

typedef struct mortise_error mortise_error;
typedef struct mortise_host mortise_host;
typedef struct mortise_team_ref mortise_team_ref;
typedef struct mortise_delivery mortise_delivery;
typedef struct mortise_component_ref mortise_component_ref;
typedef struct mortise_team_shape mortise_team_shape;
typedef struct mortise_call_shape mortise_call_shape;
typedef struct mortise_neighbor mortise_neighbor;
typedef struct mortise_tuning mortise_tuning;
typedef struct mortise_limits mortise_limits;
typedef struct mortise_completion mortise_completion;
typedef struct mortise_remote mortise_remote;
typedef struct mortise_atomic mortise_atomic;
typedef struct mortise_envelope mortise_envelope;
typedef struct mortise_receipt mortise_receipt;
typedef struct mortise_bytes mortise_bytes;
typedef struct mortise_param mortise_param;
typedef struct mortise_params mortise_params;
typedef struct mortise_segment mortise_segment;
typedef struct mortise_base mortise_base;
typedef struct mortise_call mortise_call;
typedef struct mortise_algorithm mortise_algorithm;
typedef struct mortise_algorithms mortise_algorithms;
typedef struct mortise_coll_component mortise_coll_component;
typedef struct mortise_element mortise_element;
typedef struct mortise_op_component mortise_op_component;
typedef struct mortise_btl_component mortise_btl_component;
typedef struct mortise_addon_component mortise_addon_component;

/* The codes of errors: MPI's classes, and that of `mortise_decline`. */
enum {
    MORTISE_ERR_BUFFER = 1,
    MORTISE_ERR_COUNT = 2,
    MORTISE_ERR_TYPE = 3,
    MORTISE_ERR_TAG = 4,
    MORTISE_ERR_COMM = 5,
    MORTISE_ERR_RANK = 6,
    MORTISE_ERR_REQUEST = 7,
    MORTISE_ERR_ROOT = 8,
    MORTISE_ERR_GROUP = 9,
    MORTISE_ERR_OP = 10,
    MORTISE_ERR_TOPOLOGY = 11,
    MORTISE_ERR_DIMS = 12,
    MORTISE_ERR_ARG = 13,
    MORTISE_ERR_UNKNOWN = 14,
    MORTISE_ERR_TRUNCATE = 15,
    MORTISE_ERR_OTHER = 16,
    MORTISE_ERR_INTERN = 17,
    MORTISE_ERR_PENDING = 18,
    MORTISE_ERR_IN_STATUS = 19,
    MORTISE_ERR_ACCESS = 20,
    MORTISE_ERR_AMODE = 21,
    MORTISE_ERR_ASSERT = 22,
    MORTISE_ERR_BAD_FILE = 23,
    MORTISE_ERR_BASE = 24,
    MORTISE_ERR_CONVERSION = 25,
    MORTISE_ERR_DISP = 26,
    MORTISE_ERR_DUP_DATAREP = 27,
    MORTISE_ERR_FILE_EXISTS = 28,
    MORTISE_ERR_FILE_IN_USE = 29,
    MORTISE_ERR_FILE = 30,
    MORTISE_ERR_INFO_KEY = 31,
    MORTISE_ERR_INFO_NOKEY = 32,
    MORTISE_ERR_INFO_VALUE = 33,
    MORTISE_ERR_INFO = 34,
    MORTISE_ERR_IO = 35,
    MORTISE_ERR_KEYVAL = 36,
    MORTISE_ERR_LOCKTYPE = 37,
    MORTISE_ERR_NAME = 38,
    MORTISE_ERR_NO_MEM = 39,
    MORTISE_ERR_NOT_SAME = 40,
    MORTISE_ERR_NO_SPACE = 41,
    MORTISE_ERR_NO_SUCH_FILE = 42,
    MORTISE_ERR_PORT = 43,
    MORTISE_ERR_QUOTA = 44,
    MORTISE_ERR_READ_ONLY = 45,
    MORTISE_ERR_RMA_ATTACH = 46,
    MORTISE_ERR_RMA_CONFLICT = 47,
    MORTISE_ERR_RMA_RANGE = 48,
    MORTISE_ERR_RMA_SHARED = 49,
    MORTISE_ERR_RMA_SYNC = 50,
    MORTISE_ERR_SERVICE = 51,
    MORTISE_ERR_SIZE = 52,
    MORTISE_ERR_SPAWN = 53,
    MORTISE_ERR_UNSUPPORTED_DATAREP = 54,
    MORTISE_ERR_UNSUPPORTED_OPERATION = 55,
    MORTISE_ERR_WIN = 56,
    MORTISE_ERR_RMA_FLAVOR = 57,
    MORTISE_ERR_PROC_ABORTED = 58,
    MORTISE_ERR_VALUE_TOO_LARGE = 59,
    MORTISE_ERR_SESSION = 60,
    MORTISE_ERR_ERRHANDLER = 61,
    MORTISE_ERR_ABI = 62,
    MORTISE_ERR_REVOKED = 63,
    MORTISE_DECLINED = -3,
};

/* A view of data: see `mortise_len`. */
typedef struct {
    uint64_t opaque[5];
} mortise_buffer;

/* A running total that tools can read. */
typedef struct {
    uint64_t opaque[1];
} mortise_counter;

/* The name of a segment. Copy it as bytes. */
typedef struct {
    uint8_t opaque[24];
} mortise_segment_id;

/* A process. */
typedef uint32_t mortise_peer;

/* A space of messages that match only each other. */
typedef uint64_t mortise_context;

/* A send or a receive. Its number is used again once it has ended. */
typedef uint32_t mortise_request_id;

/* How far apart two processes are, from near to far. */
typedef uint8_t mortise_distance;
enum {
    MORTISE_DISTANCE_SELF = 0,
    MORTISE_DISTANCE_CORE = 16,
    MORTISE_DISTANCE_L2_CACHE = 32,
    MORTISE_DISTANCE_L3_CACHE = 48,
    MORTISE_DISTANCE_NUMA = 64,
    MORTISE_DISTANCE_PACKAGE = 80,
    MORTISE_DISTANCE_NODE = 96,
    MORTISE_DISTANCE_NETWORK = 112,
};

/* The syntax of a parameter's value. */
typedef uint32_t mortise_kind;
enum {
    MORTISE_KIND_INTEGER = 0,
    MORTISE_KIND_SIZE = 1,
    MORTISE_KIND_DURATION = 2,
    MORTISE_KIND_BOOLEAN = 3,
    MORTISE_KIND_CHOICE = 4,
    MORTISE_KIND_LIST = 5,
    MORTISE_KIND_PATH = 6,
    MORTISE_KIND_TEXT = 7,
};

/* A collective operation. */
typedef uint8_t mortise_operation;
enum {
    MORTISE_ALLGATHER = 0,
    MORTISE_ALLGATHERV = 1,
    MORTISE_ALLREDUCE = 2,
    MORTISE_ALLTOALL = 3,
    MORTISE_ALLTOALLV = 4,
    MORTISE_ALLTOALLW = 5,
    MORTISE_BARRIER = 6,
    MORTISE_BCAST = 7,
    MORTISE_EXSCAN = 8,
    MORTISE_GATHER = 9,
    MORTISE_GATHERV = 10,
    MORTISE_REDUCE = 11,
    MORTISE_REDUCE_SCATTER = 12,
    MORTISE_REDUCE_SCATTER_BLOCK = 13,
    MORTISE_SCAN = 14,
    MORTISE_SCATTER = 15,
    MORTISE_SCATTERV = 16,
    MORTISE_NEIGHBOR_ALLGATHER = 17,
    MORTISE_NEIGHBOR_ALLGATHERV = 18,
    MORTISE_NEIGHBOR_ALLTOALL = 19,
    MORTISE_NEIGHBOR_ALLTOALLV = 20,
    MORTISE_NEIGHBOR_ALLTOALLW = 21,
};

/* How the user asked for a collective. */
typedef uint8_t mortise_form;
enum {
    MORTISE_BLOCKING = 0,
    MORTISE_NONBLOCKING = 1,
    MORTISE_PERSISTENT = 2,
};

/* Which part of a two-level collective a team is. */
typedef uint8_t mortise_level;
enum {
    MORTISE_LEVEL_GLOBAL = 0,
    MORTISE_LEVEL_INTRA_NODE = 1,
    MORTISE_LEVEL_INTER_NODE = 2,
};

/* What an algorithm requires of a call, joined by `|`. */
typedef uint32_t mortise_needs;
enum {
    MORTISE_NEEDS_COMMUTATIVE = 1,
    MORTISE_NEEDS_POWER_OF_TWO = 2,
    MORTISE_NEEDS_EVEN_RANKS = 4,
    MORTISE_NEEDS_TWO_RANKS = 8,
    MORTISE_NEEDS_ORDERED = 16,
};

/* Fields of a `mortise_tuning`, joined by `|`. */
typedef uint32_t mortise_knobs;
enum {
    MORTISE_KNOB_SEGMENT = 1,
    MORTISE_KNOB_FANOUT = 2,
    MORTISE_KNOB_RADIX = 4,
    MORTISE_KNOB_MAX_REQUESTS = 8,
};

/* A predefined reduction operation. */
typedef uint8_t mortise_operator;
enum {
    MORTISE_SUM = 0,
    MORTISE_PROD = 1,
    MORTISE_MIN = 2,
    MORTISE_MAX = 3,
    MORTISE_LAND = 4,
    MORTISE_LOR = 5,
    MORTISE_LXOR = 6,
    MORTISE_BAND = 7,
    MORTISE_BOR = 8,
    MORTISE_BXOR = 9,
    MORTISE_MINLOC = 10,
    MORTISE_MAXLOC = 11,
    MORTISE_REPLACE = 12,
    MORTISE_NO_OP = 13,
};

/* How one number is held. Logical values and bytes are unsigned. */
typedef uint16_t mortise_scalar;
enum {
    MORTISE_I8 = 256,
    MORTISE_I16 = 512,
    MORTISE_I32 = 1024,
    MORTISE_I64 = 2048,
    MORTISE_I128 = 4096,
    MORTISE_U8 = 257,
    MORTISE_U16 = 513,
    MORTISE_U32 = 1025,
    MORTISE_U64 = 2049,
    MORTISE_U128 = 4097,
    MORTISE_F16 = 514,
    MORTISE_F32 = 1026,
    MORTISE_F64 = 2050,
    MORTISE_F128 = 4098,
    MORTISE_LONG_DOUBLE = 4099,
    MORTISE_BF16 = 516,
};

/* Who a frame or a completion is for. A btl only carries it. */
typedef uint8_t mortise_client;

/* What a btl reaches and can do, joined by `|`. SHARED_MEMORY lets other components go around it,
 * and COSTLY_POLL says that `poll` makes a system call. */
typedef uint64_t mortise_abilities;
enum {
    MORTISE_BTL_SELF = 1,
    MORTISE_BTL_NODE = 2,
    MORTISE_BTL_NETWORK = 4,
    MORTISE_BTL_SHARED_MEMORY = 8,
    MORTISE_BTL_COSTLY_POLL = 16,
    MORTISE_BTL_BULK = 32,
    MORTISE_BTL_PUT = 64,
    MORTISE_BTL_GET = 128,
    MORTISE_BTL_ATOMICS = 256,
    MORTISE_BTL_PREFERS_GET = 512,
    MORTISE_BTL_PULL = 1024,
};

/* What an atomic does to an unsigned integer. */
typedef uint32_t mortise_atomic_op;
enum {
    MORTISE_ATOMIC_ADD = 0,
    MORTISE_ATOMIC_AND = 1,
    MORTISE_ATOMIC_OR = 2,
    MORTISE_ATOMIC_XOR = 3,
    MORTISE_ATOMIC_SWAP = 4,
    MORTISE_ATOMIC_COMPARE_SWAP = 5,
};

/* The wildcards of a receive's envelope. */
enum {
    MORTISE_ANY_SOURCE = -1,
    MORTISE_ANY_TAG = -2,
};

/* The frame that every btl must carry. */
enum {
    MORTISE_MIN_FRAME = 128,
};

/* What selection may know of a team. It is equal on all its ranks, but for an intercommunicator's
 * two sizes, which change places. */
struct mortise_team_shape {
    uint32_t size;
    /* Zero unless it is an intercommunicator. */
    uint32_t remote_size;
    /* How many nodes the local group spans. */
    uint32_t nodes;
    mortise_level level;
    /* All are on one node, and plain shared memory carries their messages. */
    bool shares_memory;
};

/* What selection may know of a call. It is equal on all ranks. */
struct mortise_call_shape {
    /* The data of the whole operation, as rules measure it: the vector of a bcast or a reduction,
     * else all of one rank's blocks together. If the operation has a local size, it is zero unless
     * a rule asks for it, and then it is what the ranks last agreed on, which may not be the size
     * of this call. */
    size_t bytes;
    /* Bytes of one item of a reduction; else 1. */
    size_t item;
    mortise_operation operation;
    mortise_form form;
    /* False only for a reduction whose operands must keep their order. */
    bool commutative;
    /* All ranks start this team's `ordered` calls in one order. Persistent calls are not ordered,
     * and nor are the steps of nonblocking ones. */
    bool ordered;
};

/* One edge of a topology. Messages along it carry its tag, which keeps two edges between the same
 * ranks apart. */
struct mortise_neighbor {
    /* Negative past the edge of a grid: its block is left alone. */
    int32_t rank;
    uint32_t tag;
};

/* The knobs that a rule or a parameter sets beside an algorithm. Zero leaves it the choice. */
struct mortise_tuning {
    /* Bytes of a pipeline's segment; zero for no segments. */
    size_t segment;
    /* Children of a node in a tree, or the number of chains. */
    uint32_t fanout;
    /* The radix of a k-nomial tree. */
    uint32_t radix;
    /* Transfers in flight at once; zero for no limit. */
    uint32_t max_requests;
};

/* What a btl offers. It does not change after `open`. */
struct mortise_limits {
    mortise_abilities abilities;
    /* The longest frame, a client's header included; at least `Limits::MIN_FRAME`. */
    size_t max_frame;
    /* The payload per frame that moves a large message fastest. */
    size_t fragment;
    /* The largest message worth sending before its receive is known to be posted. */
    size_t eager;
};

/* Names the event that reports the end of a transfer. */
struct mortise_completion {
    mortise_client client;
    uint64_t token;
};

/* A place in a peer's registered memory. */
struct mortise_remote {
    mortise_peer peer;
    /* The address as the peer sees it. */
    uint64_t address;
};

/* One atomic operation, which fetches the old value. */
struct mortise_atomic {
    mortise_atomic_op op;
    /* 4 or 8 bytes. */
    uint32_t width;
    uint64_t operand;
    uint64_t compare;
    /* Where the `width` bytes of the old value go. */
    uint8_t *result;
};

/* What a message is matched by. In a receive or a probe, `source` and `tag` may be wildcards. */
struct mortise_envelope {
    mortise_context context;
    /* The sender's rank in its own group. */
    int32_t source;
    int32_t tag;
};

/* How a request ended, or what a probe found. */
struct mortise_receipt {
    int32_t source;
    int32_t tag;
    /* The message's length as it was sent. If the receive buffer was shorter, it was filled and the
     * rest dropped. A network that matches messages itself may have dropped all. */
    size_t len;
    bool cancelled;
};

/* ---------------------------------------------------------------------------------------------- */
/* Errors. A function that can fail returns NULL, or an error that its caller then owns. */

/* What `mortise_fail` and `mortise_decline` call. */
mortise_error *mortise_error_new(int code, const char *message);

/* Adds what the user can do about it, and gives the error back. */
mortise_error *mortise_error_help(mortise_error *error, const char *remedy);

/* Its class, such as `MORTISE_ERR_NO_MEM`; or `MORTISE_DECLINED`. NULL gives 0. */
int mortise_error_code(mortise_error *error);

/* Frees an error that is not passed on. It may be NULL. */
void mortise_error_free(mortise_error *error);

/* ---------------------------------------------------------------------------------------------- */
/* Data. A `mortise_buffer` is a view of bytes of a type signature: the gaps of a datatype do not
 * show. Copy the view freely; it owns nothing. */

/* Bytes in a row, which are only lent. */
struct mortise_bytes {
    const void *data;
    size_t len;
};

/* A view of memory of your own, which must outlive every step that is given the view. */
mortise_buffer mortise_memory(void *address, size_t len);

/* Bytes of data. */
size_t mortise_len(mortise_buffer buffer);

/* The first byte; NULL if there is none, or if a datatype scatters them. */
void *mortise_data(mortise_buffer buffer);

/* Packs `len` bytes from `start` on to `out`. False, with nothing done, if it has too few. */
bool mortise_read(mortise_buffer buffer, size_t start, void *out, size_t len);

/* Unpacks `len` bytes into the buffer at `start`. False, with nothing done, if they do not fit. */
bool mortise_write(mortise_buffer buffer, size_t start, const void *from, size_t len);

/* ---------------------------------------------------------------------------------------------- */
/* Parameters. The host parses and checks each value, and stores it in the component's struct. */

/* The parameter `<framework>_<component>_<name>`. */
struct mortise_param {
    /* `MORTISE_FIELD` fills in these three from a field of the component's struct. That is a `const
     * char *` for text, a path or a list, and else an integer or a `bool`. */
    const char *name;
    size_t offset;
    size_t size;
    /* An integer, unless it says otherwise. A duration is stored as nanoseconds. */
    mortise_kind kind;
    const char *help;
    /* As a user would type it, such as "8KiB". */
    const char *default_value;
    /* Such as "1..=64", "64B..=1MiB" or "1..". */
    const char *range;
    /* For a choice: the names, with commas between. They are stored as 0, 1 and so on. */
    const char *choices;
    /* All ranks of a job must have the same value. */
    bool agreed;
};

/* `MORTISE_LIST` makes it from an array. */
struct mortise_params {
    const mortise_param *items;
    size_t count;
};

/* ---------------------------------------------------------------------------------------------- */
/* What the runtime offers every component. A `mortise_peer` is a process: the first ones are the
 * ranks of MPI_COMM_WORLD, in order. */

/* This process. */
mortise_peer mortise_me(const mortise_host *host);

/* How many peers are known, this process included. It can grow. */
uint32_t mortise_peer_count(const mortise_host *host);

/* A number that is equal for the peers of one node. */
uint32_t mortise_node_of(const mortise_host *host, mortise_peer peer);

/* Lists up to `capacity` of this node's peers, in ascending order. Returns how many there are. */
size_t mortise_local_peers(const mortise_host *host, mortise_peer *out, size_t capacity);

/* The smallest part of the machine that holds both peers. Not available during `open`. */
mortise_error *mortise_distance_between(const mortise_host *host, mortise_peer one,
        mortise_peer other, mortise_distance *distance);

/* Copies up to `capacity` bytes of what this same btl published on `peer`, and stores their whole
 * number in `len`. It declines if the btl is not open there. Not available during `open`. */
mortise_error *mortise_card(const mortise_host *host, mortise_peer peer, void *out, size_t capacity,
        size_t *len);

/* As `mortise_card`, for the random bytes that only `peer` and its job know. Whoever connects to
 * `peer` should prove that it has them. */
mortise_error *mortise_secret(const mortise_host *host, mortise_peer peer, void *out,
        size_t capacity, size_t *len);

/* Whether the job's processes outnumber the cores that they share here. */
bool mortise_is_oversubscribed(const mortise_host *host);

/* For an add-on: whether the messages of `context` are the program's own. */
bool mortise_is_communicator(const mortise_host *host, mortise_context context);

/* Nanoseconds since some moment in the past. In the simulator it is modelled time. */
uint64_t mortise_now(const mortise_host *host);

/* The counter `<framework>_<component>_<name>`, which MPI_T offers as a variable. */
mortise_counter mortise_counter_new(const mortise_host *host, const char *name, const char *help);

void mortise_counter_add(mortise_counter counter, uint64_t amount);

/* Shows a warning, once for each job however many ranks give it, and frees it. */
void mortise_warn(const mortise_host *host, mortise_error *warning);

/* Whether `mortise_log` would print. */
bool mortise_is_verbose(int verbosity);

/* What `mortise_log` calls. */
void mortise_log_line(const mortise_host *host, const char *line);

/* A mapping of memory that the processes of a node share. It starts as zeros, on a page boundary,
 * and takes memory only where it is touched. */
struct mortise_segment {
    void *address;
    size_t size;
    /* What another process needs to attach it. */
    mortise_segment_id id;
    /* For `mortise_release_segment`. */
    void *handle;
};

/* Makes shared memory. It is given back once `users` processes, this one among them, have each
 * mapped and released it, or else when the job ends. */
mortise_error *mortise_create_segment(const mortise_host *host, size_t len, uint32_t users,
        mortise_segment *segment);

/* Maps a segment that a process of this node made, without its help. */
mortise_error *mortise_attach_segment(const mortise_host *host, const mortise_segment_id *id,
        mortise_segment *segment);

/* Unmaps it. One that is all zeros, or was released before, is left alone. */
void mortise_release_segment(mortise_segment *segment);

/* Rings the doorbell of a peer on this node. Call it after every write to shared memory that the
 * peer may be waiting for. It makes a system call only if the peer sleeps. */
mortise_error *mortise_wake(const mortise_host *host, mortise_peer peer);

/* ---------------------------------------------------------------------------------------------- */
/* What the components of all frameworks have in common. */

/* The first field of every declaration. */
struct mortise_base {
    /* That of the file too: `libmca_<framework>_<name>.so`. */
    const char *name;
    /* What `mortise info` says of it. */
    const char *help;
    const char *version;
    /* The default of `<framework>_<name>_priority`. */
    int priority;
    /* Bytes of the component's struct, which every callback gets as `component`. It starts as zeros
     * but for the parameters. A process may open a component many times, so keep nothing in
     * statics. */
    size_t size;
    mortise_params params;
    /* Sets the struct up, or declines. `host` is good until `close` returns. Optional. */
    mortise_error *(*open)(void *component, const mortise_host *host);
    /* Undoes an `open` that succeeded. A process may end without it. Optional. */
    void (*close)(void *component);
};

/* Calls `body`, and turns a C++ exception into an error. `MORTISE_COMPONENT` supplies it. */
typedef mortise_error *(*mortise_guard)(void (*body)(void *data), void *data);

/* Makes the handle of a declaration. `MORTISE_COMPONENT` supplies it. */
typedef mortise_component_ref *(*mortise_create)(void);

/* ---------------------------------------------------------------------------------------------- */
/* The arguments of a collective. A function that is given a wrong block, range or step ends the
 * job, with a message that names the algorithm. */

/* The `root` of an operation that has none. */
#define MORTISE_NO_ROOT (-1)

/* On an intercommunicator: this process is the root. */
#define MORTISE_ROOT_HERE (-2)

/* On an intercommunicator: another process of the local group is the root. */
#define MORTISE_ROOT_BESIDE (-3)

/* Hand on the pointer that the algorithm was given, never a copy of the struct. */
struct mortise_call {
    /* The component's struct, its state for this communicator, and its host. */
    void *component;
    void *state;
    const mortise_host *host;
    int rank;
    int size;
    /* Zero unless it is an intercommunicator. Then messages go to the remote group. */
    int remote_size;
    int root;
    /* All blocks of a side together. It is empty where MPI ignores the side, and in a `v` or `w`
     * form whose blocks lie apart. A bcast's data is `receive`: never write it at the root. */
    mortise_buffer send;
    mortise_buffer receive;
    /* How many blocks each side has: one, one for each rank or neighbour, or none if it is
     * ignored. */
    int send_blocks;
    int receive_blocks;
    mortise_tuning tuning;
    /* Bytes of one item of a reduction. Cut its data only at multiples of this. */
    size_t item;
    mortise_operation operation;
    /* False only for a reduction whose operands must keep their order. */
    bool commutative;
    /* The call had MPI_IN_PLACE, and the side that it stood for views data of the other. Only an
     * alltoall and a reduce-scatter need to care. */
    bool in_place;
    /* The edges of a neighbourhood collective. */
    const mortise_neighbor *sources;
    const mortise_neighbor *destinations;
    int source_count;
    int destination_count;
};

/* The block of the sending side for a rank or a neighbour. A side with one block has number 0. */
mortise_buffer mortise_block_to(const mortise_call *call, int index);

/* The block of the receiving side for a rank or a neighbour. */
mortise_buffer mortise_block_from(const mortise_call *call, int index);

/* `len` bytes of `whole`, from `start` on. */
mortise_buffer mortise_slice(const mortise_call *call, mortise_buffer whole, size_t start,
        size_t len);

/* Contiguous memory with arbitrary content, aligned to 64 bytes, which lives until the collective
 * ends. Without memory the call fails, and the buffer is empty. */
mortise_buffer mortise_scratch(const mortise_call *call, size_t len);

/* The process that has `rank`, in the local group. */
mortise_peer mortise_peer_of(const mortise_call *call, int rank);

/* What selection knew of this call, which is equal on all ranks. */
mortise_call_shape mortise_shape_of(const mortise_call *call);

/* Whether the library itself made this call, as for a new communicator, and not the program. */
bool mortise_is_internal(const mortise_call *call);

/* ---------------------------------------------------------------------------------------------- */
/* What an algorithm does. Once a step has failed, no other starts, and the call ends with that
 * error whatever the algorithm returns. Each function that returns `bool` says whether all has gone
 * well so far: look at that only before you act on the data yourself. */

/* Work that has started. Zero stands for none, and a step may be waited for twice. */
typedef size_t mortise_step;

/* Copies `from` to the start of `to`, whatever their layouts. If they are the same data, as in an
 * in-place call, it does nothing. */
bool mortise_copy(const mortise_call *call, mortise_buffer from, mortise_buffer to);

/* Sends, and waits until `data` is free again. That may be only once `to` receives it. */
bool mortise_send(const mortise_call *call, mortise_buffer data, int to);

/* Receives, and waits for the data. */
bool mortise_receive(const mortise_call *call, mortise_buffer into, int from);

/* Sends and receives at once, and waits for both. */
bool mortise_exchange(const mortise_call *call, mortise_buffer data, int to, mortise_buffer into,
        int from);

/* `out = left op right`, with the call's operation. `left` is the operand of the lower ranks. `out`
 * may be `left` or `right`, but must not overlap either in any other way. */
bool mortise_reduce(const mortise_call *call, mortise_buffer left, mortise_buffer right,
        mortise_buffer out);

/* Starts a send. The collective does not end before it, even if nothing waits for it. */
mortise_step mortise_isend(const mortise_call *call, mortise_buffer data, int to);

/* Starts a receive. */
mortise_step mortise_ireceive(const mortise_call *call, mortise_buffer into, int from);

/* Waits for a step to end. */
bool mortise_wait(const mortise_call *call, mortise_step step);

/* Waits for every step that has started. */
bool mortise_wait_all(const mortise_call *call);

/* Whether a step has ended, well or not. That changes only while the algorithm waits or yields. */
bool mortise_has_ended(const mortise_call *call, mortise_step step);

/* Lets other work go on for a round, in a loop that looks at steps or at shared memory. The rank
 * may sleep meanwhile, so whoever writes that memory calls `mortise_wake`. */
bool mortise_yield(const mortise_call *call);

/* Later messages match only those of the same `tag`; it starts as 0. Within one tag, messages
 * between two ranks match in order. */
void mortise_set_tag(const mortise_call *call, uint32_t tag);

/* Has the next component down run this very call, and waits for it. Every rank must do the same. */
bool mortise_pass_down(const mortise_call *call);

/* ---------------------------------------------------------------------------------------------- */
/* Collectives as steps of another, on the whole communicator or on some of its ranks. */

/* Some ranks, this one among them, as a team in that order. It sends nothing: each member passes
 * the same list. The team lives as long as the communicator. NULL if the call has failed. */
const mortise_team_ref *mortise_subset(const mortise_call *call, const int *ranks, size_t count,
        mortise_level level);

/* Runs a collective that is no `v`, `w` or neighbourhood form, and waits for it. `team` is a
 * subset, or NULL for all ranks of an intracommunicator. `via` is NULL to let selection decide, or
 * names a "component" or a "component:algorithm". A reduction uses the call's own operation.
 * Arguments that MPI ignores are ignored, and a bcast's data is `receive`. */
bool mortise_nested(const mortise_call *call, const mortise_team_ref *team, const char *via,
        mortise_operation operation, mortise_buffer send, mortise_buffer receive, int root);

/* ---------------------------------------------------------------------------------------------- */
/* coll: collective algorithms. One function serves the blocking, nonblocking and persistent
 * forms. */

/* One rank's part in one collective. It runs on a stack of its own, and other work goes on whenever
 * it waits. It may come back from a wait on another thread. */
typedef mortise_error *(*mortise_run)(const mortise_call *call);

/* One way to do one operation. */
struct mortise_algorithm {
    mortise_operation operation;
    /* For rules, and for `coll_<component>_<operation>_algorithm`. */
    const char *name;
    mortise_run run;
    /* The host never starts it on a call that does not meet these. */
    mortise_needs needs;
    /* What it reads from `call->tuning`. A rule that sets another knob is an error. */
    mortise_knobs knobs;
};

/* `MORTISE_LIST` makes it from an array. */
struct mortise_algorithms {
    const mortise_algorithm *items;
    size_t count;
};

/* It needs only `base` and `algorithms`. All ranks must decide alike, so `serves` and `accepts` use
 * only their arguments and `agreed` parameters. */
struct mortise_coll_component {
    mortise_base base;
    /* Where no rule says otherwise, the first that fits a call runs it. */
    mortise_algorithms algorithms;
    /* Agrees to work on such a team, or declines. By default it declines intercommunicators. */
    mortise_error *(*serves)(void *component, const mortise_team_shape *team);
    /* Agrees to run such a call, whose declared needs are met, or declines. */
    mortise_error *(*accepts)(void *component, const mortise_algorithm *algorithm,
            const mortise_team_shape *team, const mortise_call_shape *call);
    /* The text of a rule file that chooses among the algorithms. */
    const char *default_rules;
    /* Whether each operation gets Open MPI's parameters for the knobs. */
    bool tunable;
    /* Bytes of the state that it keeps for each communicator, which starts as zeros. */
    size_t state_size;
    /* Frees what that state points to, as the communicator goes. */
    void (*detach)(void *component, void *state);
    /* Bytes of an algorithm's stack, if it needs more than 1 MiB. */
    size_t stack_size;
};

/* For `MORTISE_COMPONENT`. */
void mortise_coll_register(mortise_create create);

/* For `MORTISE_COMPONENT`. */
mortise_component_ref *mortise_coll_create(const mortise_coll_component *declaration,
        mortise_guard guard);

/* ---------------------------------------------------------------------------------------------- */
/* op: the kernels of the predefined reduction operations. */

/* A predefined datatype as a kernel sees it. Its parts are packed: an MPI_DOUBLE_INT is 12
 * bytes. */
struct mortise_element {
    /* The number, each part of a complex one, or the value of a pair. */
    mortise_scalar value;
    /* The index of a pair. */
    mortise_scalar index;
    bool is_complex;
    bool is_pair;
    /* Bytes of the whole. */
    size_t size;
};

/* `out[i] = left[i] op right[i]` for `count` elements at any alignment. `out` may be `left` or
 * `right`. The host calls it directly, so in C++ it must be `noexcept`. */
typedef void (*mortise_kernel)(const void *left, const void *right, void *out,
        size_t count) MORTISE_NOEXCEPT;

struct mortise_op_component {
    mortise_base base;
    /* Its kernel, or NULL to leave the pair to the next component. The host asks at most once for
     * each operation and datatype, and only about pairs that MPI defines. */
    mortise_kernel (*kernel)(void *component, mortise_operator operation, mortise_element element);
};

/* For `MORTISE_COMPONENT`. */
void mortise_op_register(mortise_create create);

/* For `MORTISE_COMPONENT`. */
mortise_component_ref *mortise_op_create(const mortise_op_component *declaration,
        mortise_guard guard);

/* ---------------------------------------------------------------------------------------------- */
/* btl: move bytes to one peer. A transport never waits; the host polls it.
 * - Frames to one peer arrive whole, once and in order, whatever their client.
 * - A callback with `accepted` may leave it false, which means "not now": nothing happened, and the
 *   client tries again. When there is room, wake it by the descriptor or `mortise_wake`.
 * - A frame that was accepted, and that the transport has room for, leaves without another call.
 * - An error ends the job, except from `reach` and `register_memory`. `put`, `get` and `pull` may
 *   decline a peer whose memory is closed to them. */

/* `send_bulk` or `receive_bulk`. The buffer lives until `done` is reported. */
typedef mortise_error *(*mortise_bulk)(void *component, mortise_peer peer, uint64_t name,
        mortise_buffer buffer, mortise_completion done, bool *accepted);

/* `put` or `get`. `local` is contiguous, and lives until `done` is reported. */
typedef mortise_error *(*mortise_rdma)(void *component, mortise_buffer local, mortise_remote remote,
        mortise_bytes key, mortise_completion done, bool *accepted);

/* It needs `limits`, `reach`, `send` and `poll`, and the callbacks of the abilities that it
 * claims. */
struct mortise_btl_component {
    mortise_base base;
    /* What it offers. It is asked once, after `open`. */
    mortise_limits (*limits)(void *component);
    /* What peers get from `mortise_card`. The bytes are copied when it returns. */
    mortise_bytes (*card)(void *component);
    /* Prepares to send to `peer`, or declines; both ends must answer alike. Frames from `peer` may
     * arrive first. */
    mortise_error *(*reach)(void *component, mortise_peer peer);
    /* Sends a frame made of `header` and then `payload`. Both are free again on return. */
    mortise_error *(*send)(void *component, mortise_peer peer, mortise_client client,
            mortise_bytes header, mortise_buffer payload, bool *accepted);
    /* Does pending work, and hands `to` the next frame or completion if there is one. It sets
     * `moved` if there was, or if a transfer came further. */
    mortise_error *(*poll)(void *component, mortise_delivery *to, bool *moved);
    /* Whether all that it accepted will arrive even if it is never polled again. By default,
     * yes. */
    bool (*is_flushed)(void *component);
    /* A descriptor that is readable whenever `poll` has work, or -1. It is asked once. */
    int (*descriptor)(void *component);
    /* Whether the host may sleep until the descriptor or the doorbell wakes it. By default, yes. */
    bool (*may_sleep)(void *component);
    /* This process needs nothing more from its peers, so from now on losing one is no error. */
    void (*leave)(void *component);
    /* As `leave`, for one peer of another job, whose segments the btl is to release. */
    void (*part_from)(void *component, mortise_peer peer);
    /* Names a buffer that `peer` will fill with one `send_bulk` of the same length and client. */
    mortise_bulk receive_bulk;
    /* Sends to the buffer that `peer` has named. It keeps no order with anything else. */
    mortise_bulk send_bulk;
    /* Opens memory to the peers. `id` is for `deregister`; `key` is for them, and is copied when
     * this returns. */
    mortise_error *(*register_memory)(void *component, void *address, size_t len, uint64_t *id,
            mortise_bytes *key);
    mortise_error *(*deregister)(void *component, uint64_t id);
    /* `done` means that the data is there. */
    mortise_rdma put;
    /* `done` means that the data is here. */
    mortise_rdma get;
    /* `done` means that the integer is updated, and that its old value is here. */
    mortise_error *(*atomic)(void *component, const mortise_atomic *atomic, mortise_remote remote,
            mortise_bytes key, mortise_completion done, bool *accepted);
    /* A `get` into any layout, after which the peer's btl reports `released`. */
    mortise_error *(*pull)(void *component, mortise_buffer local, mortise_remote remote,
            mortise_bytes key, mortise_completion done, mortise_completion released,
            bool *accepted);
};

/* Hands on a frame that has arrived. Its bytes are free again on return. */
mortise_error *mortise_deliver(mortise_delivery *to, mortise_peer from, mortise_client client,
        const void *frame, size_t len);

/* Reports, once, that a transfer no longer uses its buffer. */
mortise_error *mortise_complete(mortise_delivery *to, mortise_peer peer, mortise_completion done);

/* For `MORTISE_COMPONENT`. */
void mortise_btl_register(mortise_create create);

/* For `MORTISE_COMPONENT`. */
mortise_component_ref *mortise_btl_create(const mortise_btl_component *declaration,
        mortise_guard guard);

/* ---------------------------------------------------------------------------------------------- */
/* addon: watch a program's messages, and watch or replace its collectives. */

/* Every callback is optional. */
struct mortise_addon_component {
    mortise_base base;
    /* Is offered each collective before selection. It runs the call, or has `mortise_pass_down` do
     * so. */
    mortise_run collective;
    /* A send starts. `request` is 0 if it has already ended, and `completed` will not follow. */
    void (*sending)(void *component, mortise_request_id request, mortise_peer to,
            const mortise_envelope *envelope, mortise_buffer data);
    /* A receive is posted. */
    void (*receiving)(void *component, mortise_request_id request, const mortise_envelope *pattern,
            mortise_buffer into);
    /* A send or a receive has ended. */
    void (*completed)(void *component, mortise_request_id request, const mortise_receipt *receipt);
    /* What this rank has to tell at MPI_Finalize. The bytes are copied when it returns. */
    mortise_bytes (*report)(void *component);
    /* Takes every rank's report on rank 0. What it prints to `summary` is shown to the user. */
    mortise_error *(*conclude)(void *component, const mortise_bytes *reports, size_t count,
            FILE *summary);
};

/* For `MORTISE_COMPONENT`. */
void mortise_addon_register(mortise_create create);

/* For `MORTISE_COMPONENT`. */
mortise_component_ref *mortise_addon_create(const mortise_addon_component *declaration,
        mortise_guard guard);

/* ---- Declaring a component, and making errors. ---- */

/* For a `mortise_param`: the field of the component's struct that gets the value, and names it. */
#define MORTISE_FIELD(type, field) \
    .name = #field, .offset = offsetof(type, field), .size = sizeof(((type *)0)->field)

/* For `params` and `algorithms`. */
#define MORTISE_LIST(array) {(array), sizeof(array) / sizeof((array)[0])}

/* Returns from the calling function if `expression` gives an error. */
#define MORTISE_TRY(expression)                        \
    do {                                               \
        mortise_error *mortise_failure = (expression); \
        if (mortise_failure)                           \
            return mortise_failure;                    \
    } while (0)

/* An error of a class such as MORTISE_ERR_OTHER, with a message as for printf. */
__attribute__((format(printf, 2, 3)))
static inline mortise_error *mortise_fail(int code, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return mortise_error_new(code, message);
}

/* Not a failure: the component is of no use here, for this reason, and the next one is asked. */
#define mortise_decline(...) mortise_fail(MORTISE_DECLINED, __VA_ARGS__)

/* Prints a line if `<framework>_base_verbose` reaches `verbosity`, which is 10, 40 or 60. */
__attribute__((format(printf, 3, 4)))
static inline void mortise_log(const mortise_host *host, int verbosity, const char *format, ...)
{
    if (mortise_is_verbose(verbosity)) {
        char line[1024];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(line, sizeof line, format, arguments);
        va_end(arguments);
        mortise_log_line(host, line);
    }
}

#if defined(__cplusplus) && defined(__cpp_exceptions)
static inline mortise_error *mortise_catch(void (*body)(void *), void *data)
{
    try {
        body(data);
        return nullptr;
    } catch (const std::exception &exception) {
        return mortise_error_new(MORTISE_ERR_INTERN, exception.what());
    } catch (...) {
        return mortise_error_new(MORTISE_ERR_INTERN, "it is no std::exception");
    }
}
#define MORTISE_GUARD mortise_catch
#else
#define MORTISE_GUARD NULL
#endif

/* The one symbol that a plugin exports. */
extern const char mortise_plugin[];

/* Puts a static declaration into the plugin. `framework` is coll, op, btl or addon. A plugin may
 * have several. In C++, an exception that leaves one of its callbacks ends the job with a message. */
#define MORTISE_COMPONENT(framework, declaration)                                \
    static mortise_component_ref *mortise_create_##declaration(void)             \
    {                                                                            \
        return mortise_##framework##_create(&declaration, MORTISE_GUARD);        \
    }                                                                            \
    __attribute__((constructor)) static void mortise_load_##declaration(void)    \
    {                                                                            \
        mortise_##framework##_register(mortise_create_##declaration);            \
    }                                                                            \
    __attribute__((used)) static const char *const mortise_keep_##declaration = mortise_plugin

#ifdef __cplusplus
}
#endif

#endif
