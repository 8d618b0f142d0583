/* Nonblocking reads and writes go on while the program stays outside MPI, and none is lost. */
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "api.h"

enum { LEN = 1 << 22, PIECE = 64, MANY = 2000 };
static char out[LEN], in[LEN];

#define OUTSIDE_MPI_UNTIL(condition) while (!(condition)) usleep(200)

/* Two functions stand in for the C library's, to see on which thread the writes run, and to hold them up. */
static _Atomic int by_others, is_held;
static void note_write(void) {
    if (syscall(SYS_gettid) != getpid()) {
        by_others++;
        OUTSIDE_MPI_UNTIL(!is_held);
    }
}

ssize_t pwrite(int fd, const void *data, size_t len, off_t offset) {
    note_write();
    return syscall(SYS_pwrite64, fd, data, len, offset);
}

ssize_t pwritev(int fd, const struct iovec *pieces, int count, off_t offset) {
    note_write();
    return syscall(SYS_pwritev, fd, pieces, count, offset, 0);
}

static int file_has(int fd, off_t offset, char value) {
    char byte = 0;
    return pread(fd, &byte, 1, offset) == 1 && byte == value;
}

static void blocking_calls_use_no_thread(MPI_File file) {
    memset(out, 'a', LEN);
    OK(MPI_File_write_at(file, rank * LEN, out, LEN, MPI_BYTE, MPI_STATUS_IGNORE));
    OK(MPI_File_write_at_all(file, rank * LEN, out, LEN, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK(by_others == 0);
}

static void writes_return_first_and_go_on(MPI_File file, int fd) {
    for (int form = 0, flag, count; form < 3; form++) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Status status;
        memset(out, 'b' + form, LEN);
        is_held = 1;
        if (form == 0) OK(MPI_File_iwrite_at(file, rank * LEN, out, LEN, MPI_BYTE, &request));
        if (form == 1) OK(MPI_File_iwrite_at_all(file, rank * LEN, out, LEN, MPI_BYTE, &request));
        if (form == 2) OK(MPI_File_write_at_all_begin(file, rank * LEN, out, LEN, MPI_BYTE));
        if (form == 0) CHECK(MPI_Test(&request, &flag, &status) == MPI_SUCCESS && !flag);
        CHECK(file_has(fd, rank * LEN, 'a' + form));
        is_held = 0;
        OUTSIDE_MPI_UNTIL(file_has(fd, rank * LEN + LEN - 1, 'b' + form));
        OK(form == 2 ? MPI_File_write_at_all_end(file, out, &status) : MPI_Wait(&request, &status));
        CHECK(MPI_Get_count(&status, MPI_BYTE, &count) == MPI_SUCCESS && count == LEN);
    }
}

static void a_read_goes_on_and_stops_at_the_end(MPI_File file) {
    MPI_Request request;
    MPI_Status status;
    int count;
    OK(MPI_Barrier(WORLD) || MPI_File_iread_at(file, size * LEN - LEN / 2, in, LEN, MPI_BYTE, &request));
    OUTSIDE_MPI_UNTIL(((volatile char *)in)[LEN / 2 - 1] == 'd');
    OK(MPI_Wait(&request, &status) || MPI_Get_count(&status, MPI_BYTE, &count) || MPI_Barrier(WORLD));
    CHECK(count == LEN / 2 && in[0] == 'd' && in[LEN / 2] == 0);
}

/* Rank 0 writes one large piece alone, while the others' small pieces are aggregated behind it. */
static void large_and_small_pieces_in_one_call(MPI_File file, int fd) {
    MPI_Datatype dealt;
    MPI_Request request;
    MPI_Status status;
    int others = size > 1 ? size - 1 : 1, count, len = rank ? LEN / others / PIECE * PIECE : LEN;
    OK(MPI_Type_vector(len / PIECE, PIECE, rank ? others * PIECE : PIECE, MPI_BYTE, &dealt) || MPI_Type_commit(&dealt));
    OK(MPI_File_set_view(file, rank ? LEN + (rank - 1) * PIECE : 0, MPI_BYTE, dealt, "native", MPI_INFO_NULL));
    OK(MPI_Type_free(&dealt));
    for (int together = 0; together < 2; together++) {
        memset(out, 'k' + 8 * together + rank, LEN);
        OK((together ? MPI_File_iwrite_at_all : MPI_File_iwrite_at)(file, 0, out, len, MPI_BYTE, &request));
        OK(MPI_Wait(&request, &status) || MPI_Get_count(&status, MPI_BYTE, &count) || MPI_File_sync(file));
        CHECK(count == len && file_has(fd, LEN - 1, 'k' + 8 * together));
        for (int other = 1; other < size; other++) CHECK(file_has(fd, LEN + (other - 1) * PIECE, 'k' + 8 * together + other));
        OK((together ? MPI_File_iread_at_all : MPI_File_iread_at)(file, 0, in, len, MPI_BYTE, &request));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE) || MPI_Barrier(WORLD));
        CHECK(!memcmp(in, out, len));
    }
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
}

/* Small writes keep their place behind a large one, and closing waits for requests that were freed. */
static void freed_requests_keep_their_order(MPI_File file, int fd) {
    MPI_Request request;
    memset(out, 'y', LEN);
    is_held = 1;
    OK(MPI_File_iwrite_at(file, rank * LEN, out, LEN, MPI_BYTE, &request) || MPI_Request_free(&request));
    for (int i = 0; i < MANY; i++) OK(MPI_File_iwrite_at(file, rank * LEN + i, "z", 1, MPI_BYTE, &request) || MPI_Request_free(&request));
    is_held = 0;
    OK(MPI_File_close(&file));
    for (int i = 0; i <= MANY; i++) CHECK(file_has(fd, rank * LEN + i, i < MANY ? 'z' : 'y'));
}

static void an_error_reaches_the_wait(void) {
    MPI_File file;
    MPI_Request request;
    OK(MPI_File_open(MPI_COMM_SELF, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    OK(MPI_File_iwrite_at(file, 0, out, LEN, MPI_BYTE, &request));
    FAILS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE, "`/dev/full`");
    OK(MPI_File_close(&file));
}

int main(void) {
    MPI_File file;
    begin(MPI_THREAD_SINGLE);
    OK(MPI_File_open(WORLD, "overlap", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    int fd = open("overlap", O_RDONLY);
    blocking_calls_use_no_thread(file);
    writes_return_first_and_go_on(file, fd);
    a_read_goes_on_and_stops_at_the_end(file);
    large_and_small_pieces_in_one_call(file, fd);
    freed_requests_keep_their_order(file, fd);
    an_error_reaches_the_wait();
    return end();
}
