/* Spawning, ports and names. The first argument picks a scene, and children get one of their own. */
#include "api.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

static char *self;

static MPI_Comm spawn(MPI_Comm comm, char *scene, int count, MPI_Info info) {
    MPI_Comm children;
    int codes[8] = {-1, -1, -1, -1, -1, -1, -1, -1};
    OK(MPI_Comm_spawn(self, (char *[]){scene, NULL}, count, info, 0, comm, &children, codes));
    CHECK(codes[0] == MPI_SUCCESS && codes[count - 1] == MPI_SUCCESS && codes[count] == -1);
    return children;
}

static MPI_Comm parent(void) {
    MPI_Comm comm;
    OK(MPI_Comm_get_parent(&comm));
    return comm;
}

static void share_a_window(MPI_Comm node) {
    int own, all, unit, *word, *first;
    MPI_Aint bytes;
    MPI_Win window;
    OK(MPI_Comm_rank(node, &own));
    OK(MPI_Comm_size(node, &all));
    OK(MPI_Win_allocate_shared(sizeof *word, 1, MPI_INFO_NULL, node, &word, &window));
    OK(MPI_Win_shared_query(window, 0, &bytes, &unit, &first));
    *word = own + 1;
    OK(MPI_Win_fence(0, window));
    for (int other = 0; other < all; other++) CHECK(first[other] == other + 1);
    OK(MPI_Win_free(&window));
}

static volatile sig_atomic_t has_rung;

static void note_ring(int signal) { has_rung = signal == SIGIO; }

/* Each side in turn lets the other fall asleep, and then fills its queue. A sleep also ends by
   itself, so a signal tells that the doorbell, which is a datagram socket, has rung. */
static void wake_each_other(MPI_Comm inter, int side) {
    enum { ROUNDS = 20, FLOOD = 200 };
    static char block[30000];
    sigaction(SIGIO, &(struct sigaction){.sa_handler = note_ring, .sa_flags = SA_RESTART}, NULL);
    for (int fd = 0, type; fd < 64; fd++) {
        if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) || type != SOCK_DGRAM) continue;
        CHECK(fcntl(fd, F_SETOWN, getpid()) == 0 && fcntl(fd, F_SETFL, O_NONBLOCK | O_ASYNC) == 0);
    }
    for (int round = 0; round < ROUNDS; round++) {
        int sends = round % 2 == side;
        if (sends) usleep(30000);
        for (int count = 0; count < FLOOD; count++) {
            if (sends) block[sizeof block - 1] = (char)count;
            OK(sends ? MPI_Send(block, sizeof block, MPI_CHAR, 0, 0, inter)
                     : MPI_Recv(block, sizeof block, MPI_CHAR, 0, 0, inter, MPI_STATUS_IGNORE));
            CHECK(block[sizeof block - 1] == (char)count);
        }
    }
    CHECK(has_rung);
    OK(MPI_Comm_disconnect(&inter));
}

/* Uses the merged communicator in the ways that need all its jobs to agree. */
static MPI_Comm work_together(MPI_Comm inter) {
    enum { LONG = 100000 };
    static int words[LONG];
    MPI_Comm merged, half, node, made;
    MPI_Group group;
    MPI_Win window;
    int own, all, sum, slot = -1;
    /* Children come last. With equal flags, either job might come first. */
    OK(MPI_Intercomm_merge(inter, inter == parent(), &merged));
    OK(MPI_Comm_set_errhandler(merged, MPI_ERRORS_RETURN));
    OK(MPI_Comm_rank(merged, &own));
    OK(MPI_Comm_size(merged, &all));
    words[LONG - 1] = own;
    OK(MPI_Allreduce(MPI_IN_PLACE, words, LONG, MPI_INT, MPI_SUM, merged));
    CHECK(words[LONG - 1] == all * (all - 1) / 2);

    OK(MPI_Comm_split(merged, own % 2, 0, &half));
    OK(MPI_Comm_group(half, &group));
    OK(MPI_Comm_create_group(merged, group, 0, &made));
    OK(MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, made));
    CHECK(sum == (all + 1 - own % 2) / 2);
    OK(MPI_Comm_split_type(merged, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node));
    OK(MPI_Comm_size(node, &sum));
    CHECK(sum == all || getenv("SEVERAL_NODES"));
    share_a_window(node);

    OK(MPI_Win_create(&slot, sizeof slot, 1, MPI_INFO_NULL, merged, &window));
    OK(MPI_Win_fence(0, window));
    OK(MPI_Put(&own, 1, MPI_INT, (own + 1) % all, 0, 1, MPI_INT, window));
    OK(MPI_Win_fence(0, window));
    CHECK(slot == (own + all - 1) % all);
    OK(MPI_Win_free(&window));
    OK(MPI_Comm_free(&half));
    OK(MPI_Comm_free(&made));
    OK(MPI_Comm_free(&node));
    return merged;
}

static void work_and_part(MPI_Comm inter) {
    MPI_Comm merged = work_together(inter);
    OK(MPI_Comm_free(&merged));
    OK(MPI_Comm_disconnect(&inter));
    CHECK(inter == MPI_COMM_NULL);
}

/* The root of `local` meets a job that only the other leader's group knows. */
static void bridge(MPI_Comm local, MPI_Comm peers, int leader) {
    MPI_Comm inter;
    OK(MPI_Intercomm_create(local, 0, peers, leader, 7, &inter));
    work_and_part(inter);
}

static void spawning(void) {
    MPI_Comm children;
    MPI_Info info;
    int codes[3] = {-1, -1, -1};
    CHECK(parent() == MPI_COMM_NULL);
    work_and_part(spawn(WORLD, "work", 2, MPI_INFO_NULL));

    FAILS(MPI_Comm_spawn("/no/such", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, WORLD, &children, codes),
          MPI_ERR_SPAWN, "/no/such");
    CHECK(rank > 0 || (codes[1] == MPI_ERR_SPAWN && codes[2] == -1));
    FAILS(MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &children, codes),
          MPI_ERR_SPAWN, "did not call MPI_Init");
    FAILS(MPI_Comm_spawn(self, MPI_ARGV_NULL, -1, MPI_INFO_NULL, 0, WORLD, &children, codes),
          MPI_ERR_ARG, "maxprocs");

    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "wdir", "/"));
    OK(MPI_Info_set(info, "env", "FIRST=1\nSECOND=two words"));
    char *commands[] = {self, self}, *first[] = {"part", "0", ":", "", NULL}, *second[] = {"part", "1", NULL};
    if (rank == size - 1)
        OK(MPI_Comm_spawn_multiple(2, commands, (char **[]){first, second}, (int[]){1, 2},
                                   (MPI_Info[]){info, MPI_INFO_NULL}, rank, WORLD, &children, codes));
    else
        OK(MPI_Comm_spawn_multiple(-1, NULL, NULL, NULL, NULL, size - 1, WORLD, &children, codes));
    CHECK(codes[2] == MPI_SUCCESS);
    OK(MPI_Comm_disconnect(&children));

    if (size > 1 && rank == 0) {
        bridge(work_together(spawn(MPI_COMM_SELF, "bridge", 1, MPI_INFO_NULL)), WORLD, 1);
    } else if (rank == 1) {
        bridge(MPI_COMM_SELF, WORLD, 0);
    }
}

static void be_a_part(int argc, char **argv) {
    char folder[4096], name[MPI_MAX_OBJECT_NAME];
    int *application, flag;
    MPI_Comm parents = parent();
    OK(MPI_Comm_get_attr(WORLD, MPI_APPNUM, &application, &flag));
    CHECK(flag && *application == atoi(argv[2]) && *application == (rank > 0) && size == 3);
    CHECK(!strcmp(getcwd(folder, sizeof folder), "/") == (rank == 0));
    CHECK(rank > 0 || (argc == 5 && !strcmp(argv[3], ":") && !strcmp(getenv("SECOND"), "two words")));
    OK(MPI_Comm_get_name(parents, name, &flag));
    CHECK(!strcmp(name, "MPI_COMM_PARENT") && parent() == parents);
    OK(MPI_Comm_disconnect(&parents));
    CHECK(parent() == MPI_COMM_NULL);
}

static void names_and_ports(void) {
    char port[MPI_MAX_PORT_NAME], found[MPI_MAX_PORT_NAME], service[64];
    MPI_Comm inter, others;
    MPI_Info info;
    int id = getpid();
    OK(MPI_Bcast(&id, 1, MPI_INT, 0, WORLD));
    sprintf(service, "a name = %d", id);
    FAILS(MPI_Lookup_name(service, MPI_INFO_NULL, found), MPI_ERR_NAME, service);
    OK(MPI_Comm_split(WORLD, rank > 0, 0, &others));
    if (rank == 0) {
        OK(MPI_Open_port(MPI_INFO_NULL, port));
        OK(MPI_Publish_name(service, MPI_INFO_NULL, port));
    }
    OK(MPI_Barrier(WORLD));
    OK(MPI_Lookup_name(service, MPI_INFO_NULL, found));
    FAILS(MPI_Publish_name(service, MPI_INFO_NULL, found), MPI_ERR_SERVICE, "publish");
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "timeout", "0.05"));
    FAILS(MPI_Comm_connect(found, info, 0, WORLD, &inter), MPI_ERR_PORT, "timeout");
    FAILS(MPI_Comm_connect("somewhere", MPI_INFO_NULL, 0, WORLD, &inter), MPI_ERR_PORT, "not the name");
    if (size > 1 && rank == 0) {
        OK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, others, &inter));
    } else if (size > 1) {
        char forged[MPI_MAX_PORT_NAME];
        strcpy(forged, found);
        forged[10] = forged[10] == '0' ? '1' : '0';
        FAILS(MPI_Comm_connect(forged, MPI_INFO_NULL, 0, others, &inter), MPI_ERR_PORT, "hung up");
        OK(MPI_Comm_connect(rank == 1 ? found : NULL, MPI_INFO_NULL, 0, others, &inter));
    }
    if (size > 1) work_and_part(inter);
    if (rank == 0) {
        OK(MPI_Unpublish_name(service, MPI_INFO_NULL, port));
        OK(MPI_Close_port(port));
    }
    OK(MPI_Barrier(WORLD));
    FAILS(MPI_Unpublish_name(service, MPI_INFO_NULL, found), MPI_ERR_SERVICE, "not published");
    FAILS(MPI_Lookup_name(service, MPI_INFO_NULL, port), MPI_ERR_NAME, service);
    FAILS(MPI_Comm_connect(found, MPI_INFO_NULL, 0, WORLD, &inter), MPI_ERR_PORT, "refused");
}

/* Serves clients in turn. One that dies after it has disconnected does no harm. */
static void serve(const char *service, int clients) {
    char port[MPI_MAX_PORT_NAME];
    if (rank == 0) {
        OK(MPI_Open_port(MPI_INFO_NULL, port));
        OK(MPI_Publish_name(service, MPI_INFO_NULL, port));
        puts(port);
        fflush(stdout);
    }
    for (MPI_Comm inter; clients > 0; clients--) {
        int class, code = MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &inter);
        OK(MPI_Error_class(code, &class));
        if (class == MPI_ERR_NOT_SAME) continue;
        OK(code);
        work_and_part(inter);
    }
    /* Long enough for a lost connection to be reported. */
    for (double start = MPI_Wtime(); MPI_Wtime() < start + 1.5; usleep(10000))
        OK(MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &clients, MPI_STATUS_IGNORE));
}

static void call(const char *name, int dies) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    if (strncmp(name, "mortise:", 8) == 0) strcpy(port, name);
    else OK(MPI_Lookup_name(name, MPI_INFO_NULL, port));
    OK(MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &inter));
    work_and_part(inter);
    if (dies) raise(SIGKILL);
}

/* The child's messages are received when it has finalized and is gone. */
static void last_word(MPI_Comm inter, int is_child) {
    int word = getpid();
    if (is_child) OK(MPI_Send(&word, 1, MPI_INT, 0, 0, inter));
    else OK(MPI_Recv(&word, 1, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE));
    while (!is_child && kill(word, 0) == 0) usleep(1000);
    for (int count = 0; count < 100; count++) {
        word = is_child ? count : -1;
        OK(is_child ? MPI_Send(&word, 1, MPI_INT, 0, 1, inter)
                    : MPI_Recv(&word, 1, MPI_INT, 0, 1, inter, MPI_STATUS_IGNORE));
        CHECK(word == count);
    }
}

/* The child frees a send and finalizes, long before its parent receives. */
static void freed_send(MPI_Comm inter, int is_child) {
    static char data[1 << 20];
    MPI_Request request;
    if (is_child) {
        memset(data, 7, sizeof data);
        OK(MPI_Isend(data, sizeof data, MPI_CHAR, 0, 0, inter, &request));
        OK(MPI_Request_free(&request));
        return;
    }
    OK(MPI_Probe(0, 0, inter, MPI_STATUS_IGNORE));
    sleep(3);
    OK(MPI_Recv(data, sizeof data, MPI_CHAR, 0, 0, inter, MPI_STATUS_IGNORE));
    CHECK(data[0] == 7 && data[sizeof data - 1] == 7);
}

/* The last rank of the side that has no `name` waits for a message from the other, which dies. */
static void abandoned(const char *name) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    if (name) {
        OK(MPI_Comm_connect(name, MPI_INFO_NULL, 0, WORLD, &inter));
        raise(SIGKILL);
    }
    if (rank < size - 1) return;
    OK(MPI_Open_port(MPI_INFO_NULL, port));
    puts(port);
    fflush(stdout);
    OK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter));
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE);
}

/* Two lone processes, which fork before either starts MPI. */
static int join(void) {
    int sockets[2];
    char byte;
    MPI_Comm inter;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    int side = fork() == 0;
    begin(MPI_THREAD_SINGLE);
    OK(MPI_Comm_join(sockets[side], &inter));
    CHECK(write(sockets[side], "x", 1) == 1 && read(sockets[side], &byte, 1) == 1 && byte == 'x');
    work_and_part(inter);
    rank = side;
    return end();
}

int main(int argc, char **argv) {
    int is_known = 0;
#define IS(scene) (strcmp(argv[1], scene) == 0 && (is_known = 1))
    self = argv[0];
    if (IS("join")) return join();
    begin(MPI_THREAD_MULTIPLE);
    MPI_Comm parents = parent();
    int is_child = parents != MPI_COMM_NULL;
    if (IS("spawn")) spawning();
    if (IS("work")) work_and_part(parents);
    if (IS("part")) be_a_part(argc, argv);
    if (IS("bridge")) bridge(work_together(parents), MPI_COMM_NULL, -1);
    if (IS("wake")) wake_each_other(is_child ? parents : spawn(WORLD, "wake", 1, MPI_INFO_NULL), is_child);
    if (IS("last-word")) last_word(is_child ? parents : spawn(WORLD, "last-word", 1, MPI_INFO_NULL), is_child);
    if (IS("freed-send")) freed_send(is_child ? parents : spawn(WORLD, "freed-send", 1, MPI_INFO_NULL), is_child);
    if (IS("abandoned")) abandoned(argc > 2 ? argv[2] : NULL);
    if (IS("names")) names_and_ports();
    if (IS("serve")) serve(argv[2], atoi(argv[3]));
    if (IS("call")) call(argv[2], argc > 3);
    for (int count = 0; count < 3 && IS("call-thrice"); count++) call(argv[2], 0);

    /* The parent spawns the scene that its second argument names, and may then wait for ever. */
    if (IS("wait-for") || IS("leave")) {
        MPI_Comm children = spawn(WORLD, argv[2], argc > 3 ? atoi(argv[3]) : 1, MPI_INFO_NULL);
        if (IS("wait-for")) MPI_Recv(NULL, 0, MPI_INT, 0, 0, children, MPI_STATUS_IGNORE);
        OK(MPI_Comm_disconnect(&children));
    }
    if (IS("universe")) {
        int *universe, known;
        OK(MPI_Comm_get_attr(WORLD, MPI_UNIVERSE_SIZE, &universe, &known));
        CHECK((known ? *universe : 0) == atoi(argv[2]));
    }
    if (IS("fail")) exit(7);
    if (IS("hang")) {
        printf("%d\n", getpid());
        fflush(stdout);
        pause();
    }
    if (IS("linger") || IS("tell-host")) {
        char host[MPI_MAX_PROCESSOR_NAME];
        OK(MPI_Comm_disconnect(&parents));
        OK(MPI_Get_processor_name(host, &(int){0}));
        if (IS("linger")) sleep(2);
        puts(IS("linger") ? "late" : host);
    }
    CHECK(is_known);
    rank += is_child;
    return end();
}
