/* Modes, errors, pointers, far offsets and data representations of files. */
#include <unistd.h>

#include "api.h"

#define NEW (MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE)
#define NO_INFO MPI_INFO_NULL
#define IGNORE MPI_STATUS_IGNORE

static MPI_File opened(const char *name, int mode) {
    MPI_File file;
    OK(MPI_File_open(WORLD, name, mode, NO_INFO, &file));
    return file;
}

static MPI_Offset size_of(MPI_File file) {
    MPI_Offset bytes;
    OK(MPI_File_sync(file));
    OK(MPI_File_get_size(file, &bytes));
    OK(MPI_Barrier(WORLD));
    return bytes;
}

/* Every `size`-th item of `etype`, from this rank's on. */
static void deal(MPI_File file, MPI_Offset start, MPI_Datatype etype, const char *representation) {
    MPI_Datatype dealt;
    OK(MPI_Type_create_subarray(1, &size, (int[]){1}, &rank, MPI_ORDER_C, etype, &dealt));
    OK(MPI_Type_commit(&dealt));
    OK(MPI_File_set_view(file, start, etype, dealt, representation, NO_INFO));
    OK(MPI_Type_free(&dealt));
}

static void modes(void) {
    MPI_File file;
    MPI_Offset position;
    int value = 5, mode;
    FAILS(MPI_File_open(WORLD, "absent", MPI_MODE_RDONLY, NO_INFO, &file), MPI_ERR_NO_SUCH_FILE, "`absent`");
    FAILS(MPI_File_delete("absent", NO_INFO), MPI_ERR_NO_SUCH_FILE, "`absent`");
    FAILS(MPI_File_open(WORLD, ".", MPI_MODE_RDONLY, NO_INFO, &file), MPI_ERR_BAD_FILE, "directory");
    FAILS(MPI_File_open(WORLD, "x", MPI_MODE_RDONLY | MPI_MODE_CREATE, NO_INFO, &file), MPI_ERR_AMODE, "amode");

    file = opened("kept", MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY);
    FAILS(MPI_File_read(file, &value, 1, MPI_INT, IGNORE), MPI_ERR_ACCESS, "`kept`");
    OK(MPI_File_preallocate(file, 100));
    OK(MPI_File_preallocate(file, 10));
    CHECK(size_of(file) == 100);
    OK(MPI_File_close(&file));
    FAILS(MPI_File_open(WORLD, "kept", NEW | MPI_MODE_EXCL, NO_INFO, &file), MPI_ERR_FILE_EXISTS, "`kept`");

    file = opened("kept", MPI_MODE_RDONLY | MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE);
    OK(MPI_File_get_amode(file, &mode));
    CHECK(mode == (MPI_MODE_RDONLY | MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE));
    OK(MPI_File_get_position(file, &position));
    CHECK(position == 100);
    OK(MPI_File_get_position_shared(file, &position));
    CHECK(position == 100);
    FAILS(MPI_File_write(file, &value, 1, MPI_INT, IGNORE), MPI_ERR_READ_ONLY, "`kept`");
    FAILS(MPI_File_seek(file, -101, MPI_SEEK_END), MPI_ERR_ARG, "-101");
    FAILS(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", NO_INFO), MPI_ERR_TYPE, "multiple");
    FAILS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "ebcdic", NO_INFO), MPI_ERR_UNSUPPORTED_DATAREP, "ebcdic");
    /* One rank's bad offset leaves the others' reads alone. */
    int code = MPI_File_read_at_all(file, rank == 0 ? -1 : 0, &value, 1, MPI_INT, IGNORE);
    if (rank == 0) FAILS(code, MPI_ERR_ARG, "offset is -1");
    else CHECK(code == MPI_SUCCESS && value == 0);
    OK(MPI_File_close(&file));
    CHECK(file == MPI_FILE_NULL && fopen("kept", "r") == NULL);
}

static void shared_pointer(void) {
    enum { EACH = 200 };
    MPI_File file = opened("log", NEW);
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", NO_INFO));
    for (int i = 0; i < EACH; i++) OK(MPI_File_write_shared(file, &(int){rank * EACH + i}, 1, MPI_INT, IGNORE));
    CHECK(size_of(file) == size * EACH * 4);
    int *all = malloc(size * EACH * 4), *next = calloc(size, sizeof *next);
    OK(MPI_File_read_at(file, 0, all, size * EACH, MPI_INT, IGNORE));
    for (int i = 0; i < size * EACH; i++) CHECK(all[i] % EACH == next[all[i] / EACH]++);
    int last = -1;
    OK(MPI_File_seek_shared(file, -size, MPI_SEEK_END));
    OK(MPI_File_read_ordered_begin(file, &last, 1, MPI_INT));
    OK(MPI_File_read_ordered_end(file, &last, IGNORE));
    CHECK(last == all[size * EACH - size + rank]);
    OK(MPI_File_close(&file));
    free(all), free(next);
}

/* Data past 4 GiB, with a gap of 5 GiB inside one collective call. */
static void far_offsets(void) {
    const MPI_Offset far = 5LL << 30;
    MPI_File file = opened("sparse", NEW);
    MPI_Datatype spaced;
    MPI_Offset offset;
    long long out[3] = {rank + 1, rank + 100, rank + 10000}, in[3] = {0};
    OK(MPI_Type_create_resized(MPI_LONG_LONG, 0, far, &spaced));
    OK(MPI_Type_commit(&spaced));
    OK(MPI_File_set_view(file, 8 * rank, MPI_LONG_LONG, spaced, "native", NO_INFO));
    OK(MPI_File_write_all(file, out, 3, MPI_LONG_LONG, IGNORE));
    CHECK(size_of(file) == 2 * far + 8 * size);
    OK(MPI_File_get_byte_offset(file, 2, &offset));
    CHECK(offset == 2 * far + 8 * rank);
    OK(MPI_File_read_at_all(file, 0, in, 3, MPI_LONG_LONG, IGNORE));
    CHECK(memcmp(in, out, sizeof in) == 0);
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", NO_INFO));
    OK(MPI_File_read_at(file, far + 8 * right, in, 1, MPI_LONG_LONG, IGNORE));
    CHECK(in[0] == right + 100);
    OK(MPI_File_close(&file));
    OK(MPI_Type_free(&spaced));
}

/* A long has four bytes there. Ranks need different numbers of pieces to convert their data. */
static void external32(void) {
    int count = rank == 0 ? 600000 : 1000, got;
    long *out = malloc(count * sizeof *out), *in = calloc(count, sizeof *in);
    unsigned char bytes[4];
    MPI_Aint extent;
    MPI_Status status;
    MPI_File file = opened("portable", NEW);
    for (int i = 0; i < count; i++) out[i] = -2 - rank - 3 * i;
    deal(file, 0, MPI_LONG, "external32");
    OK(MPI_File_get_type_extent(file, MPI_LONG, &extent));
    CHECK(extent == 4);
    OK(MPI_File_write_all(file, out, count, MPI_LONG, IGNORE));
    CHECK(size_of(file) == (600000 - 1) * 4 * size + 4);
    OK(MPI_File_read_at_all(file, 0, in, count, MPI_LONG, &status));
    OK(MPI_Get_count(&status, MPI_LONG, &got));
    CHECK(got == count && memcmp(in, out, count * sizeof *in) == 0);
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", NO_INFO));
    OK(MPI_File_read_at(file, 4 * rank, bytes, 4, MPI_BYTE, IGNORE));
    CHECK(memcmp(bytes, (unsigned char[]){255, 255, 255, 254 - rank}, 4) == 0);
    OK(MPI_File_close(&file));
    free(out), free(in);
}

/* A representation that keeps each int as one letter. */
static int one_byte(MPI_Datatype type, MPI_Aint *extent, void *state) {
    *extent = 1;
    return type == MPI_INT && state == &rank ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int to_letters(void *memory, MPI_Datatype type, int count, void *file, MPI_Offset position, void *state) {
    for (int i = 0; i < count; i++) {
        if (((int *)memory)[position + i] > 25) return MPI_ERR_OTHER;
        ((char *)file)[i] = 'a' + ((int *)memory)[position + i];
    }
    return MPI_SUCCESS;
}

static int from_letters(void *memory, MPI_Datatype type, int count, void *file, MPI_Offset position, void *state) {
    for (int i = 0; i < count; i++) ((int *)memory)[position + i] = ((char *)file)[i] - 'a';
    return MPI_SUCCESS;
}

static void own_representation(void) {
    int in[3] = {0}, got;
    char letter;
    MPI_Status status;
    OK(MPI_Register_datarep("letters", from_letters, to_letters, one_byte, &rank));
    FAILS(MPI_Register_datarep("letters", NULL, NULL, one_byte, NULL), MPI_ERR_DUP_DATAREP, "letters");
    MPI_File file = opened("letters", NEW);
    deal(file, 0, MPI_INT, "letters");
    OK(MPI_File_write_all(file, (int[]){rank, 25}, 2, MPI_INT, IGNORE));
    FAILS(MPI_File_write_all(file, (int[]){26}, 1, MPI_INT, IGNORE), MPI_ERR_CONVERSION, "`letters`");
    CHECK(size_of(file) == 2 * size);
    OK(MPI_File_read_at(file, 0, in, 3, MPI_INT, &status));
    OK(MPI_Get_count(&status, MPI_INT, &got));
    CHECK(got == 2 && in[0] == rank && in[1] == 25);
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", NO_INFO));
    OK(MPI_File_read_at(file, right, &letter, 1, MPI_BYTE, IGNORE));
    CHECK(letter == 'a' + right);
    OK(MPI_File_close(&file));
}

static MPI_File heard_of;
static void hear(MPI_File *file, int *code, ...) { heard_of = *file; }

static void handlers_and_hints(void) {
    MPI_Errhandler handler;
    MPI_Request request;
    MPI_Info info;
    MPI_File file;
    char value[64];
    int length = sizeof value, found;
    OK(MPI_File_create_errhandler(hear, &handler));
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, handler));
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "io_ompio_bytes_per_agg", "1MiB"));
    OK(MPI_File_open(WORLD, "hinted", NEW, info, &file));
    OK(MPI_File_iread_at_all(file, -1, value, 1, MPI_BYTE, &request));
    FAILS(MPI_Wait(&request, IGNORE), MPI_ERR_ARG, "offset is -1");
    CHECK(heard_of == file);
    OK(MPI_Info_free(&info));
    OK(MPI_File_get_info(file, &info));
    OK(MPI_Info_get_string(info, "cb_buffer_size", &length, value, &found));
    CHECK(found && strcmp(value, "1048576") == 0);
    OK(MPI_File_close(&file));
    OK(MPI_Info_set(info, "io", "^ompio"));
    FAILS(MPI_File_open(WORLD, "hinted", NEW, info, &file), MPI_ERR_IO, "ompio");
}

/* The other ranks enter the read before the last one has written. */
static void a_late_writer_reads_its_own_data(void) {
    MPI_File file = opened("late", NEW);
    int written[4] = {1, 2, 3, 4}, found[4] = {0};
    deal(file, 0, MPI_INT, "native");
    if (rank == size - 1) usleep(50000);
    OK(MPI_File_write_at(file, 0, written, 4, MPI_INT, IGNORE));
    OK(MPI_File_read_at_all(file, 0, found, 4, MPI_INT, IGNORE));
    CHECK(memcmp(written, found, sizeof found) == 0);
    OK(MPI_File_close(&file));
}

/* Ranks have data to convert in different calls. */
static void converted_collectives_keep_their_order(void) {
    MPI_File file = opened("two", NEW);
    MPI_Request requests[2];
    int values[4] = {0};
    deal(file, 0, MPI_INT, "external32");
    for (int round = 0; round < 20; round++) {
        for (int call = 0; call < 2; call++) {
            int count = rank % 2 == call ? 4 : 0;
            OK(MPI_File_iwrite_at_all(file, 4 * call, values, count, MPI_INT, &requests[call]));
        }
        OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    }
    OK(MPI_File_close(&file));
}

int main(void) {
    begin(MPI_THREAD_SINGLE);
    modes();
    shared_pointer();
    far_offsets();
    external32();
    converted_collectives_keep_their_order();
    a_late_writer_reads_its_own_data();
    own_representation();
    handlers_and_hints();
    return end();
}
