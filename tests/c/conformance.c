/* Corners of the standard: hints, misuse on one rank, and choices that programs have come to expect. */
#include "api.h"

#define NEW (MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE)
#define NO_INFO MPI_INFO_NULL
#define IGNORE MPI_STATUS_IGNORE

static MPI_Info hint(const char *key, const char *value) {
    MPI_Info info;
    OK(MPI_Info_create(&info) || MPI_Info_set(info, key, value) || MPI_Info_set(info, "colour", "blue"));
    return info;
}

/* It holds `key` with that value, and not the hint that nothing knows. */
static int reports(MPI_Info info, const char *key, const char *value) {
    char text[64];
    int found, echoed, length;
    OK(MPI_Info_get(info, key, 63, text, &found) || MPI_Info_get_valuelen(info, "colour", &length, &echoed));
    return found && !echoed && strcmp(text, value) == 0;
}

static void only_hints_in_force_are_reported(void) {
    MPI_Comm comm;
    MPI_Win win;
    MPI_File file;
    MPI_Info info;
    char *base;
    OK(MPI_Comm_dup_with_info(WORLD, rank ? NO_INFO : hint("mpi_assert_no_any_tag", "true"), &comm));
    OK(MPI_Comm_get_info(comm, &info));
    CHECK(reports(info, "mpi_assert_no_any_tag", rank ? "false" : "true"));
    /* That only one rank gave hints must not put the ranks' later communicators out of step. */
    OK(MPI_Win_allocate(8, 1, hint("mpi_minimum_memory_alignment", "2097152"), comm, &base, &win));
    OK(MPI_Win_get_info(win, &info) || MPI_Win_free(&win));
    CHECK((size_t)base % 2097152 == 0 && reports(info, "mpi_minimum_memory_alignment", "2097152"));
    OK(MPI_File_open(comm, "hinted", NEW, hint("cb_buffer_size", "65536"), &file));
    OK(MPI_File_get_info(file, &info) || MPI_File_close(&file));
    CHECK(reports(info, "cb_buffer_size", "65536"));
}

static void ranks_must_agree_on_components(void) {
    MPI_Info info = rank == size - 1 ? hint("coll", "^tuned") : NO_INFO;
    MPI_Comm comm, half, inter, node;
    MPI_Request request;
    int neighbours;
    OK(MPI_Comm_idup_with_info(WORLD, info, &comm, &request));
    FAILS(MPI_Wait(&request, IGNORE), MPI_ERR_NOT_SAME, "disagree about `coll`");
    OK(MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, NO_INFO, &node) || MPI_Comm_size(node, &neighbours));
    if (neighbours == size)
        FAILS(MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, info, &comm), MPI_ERR_NOT_SAME, "`coll`");
    OK(MPI_Comm_split(WORLD, rank > 0, 0, &half) || MPI_Intercomm_create(half, 0, WORLD, rank == 0, 0, &inter));
    FAILS(MPI_Comm_dup_with_info(inter, info, &comm), MPI_ERR_NOT_SAME, "");
    CHECK(comm == MPI_COMM_NULL);
    OK(MPI_Comm_dup_with_info(inter, hint("coll", "^tuned"), &comm) || MPI_Barrier(comm));
}

static void one_bad_argument_hangs_no_file(void) {
    MPI_File file;
    MPI_Datatype twice;
    int odd = rank == 1, value = rank, class = odd ? MPI_ERR_COUNT : MPI_SUCCESS;
    FAILS(MPI_File_open(WORLD, odd ? NULL : "shared", NEW, NO_INFO, &file), MPI_ERR_ARG, "filename");
    OK(MPI_File_open(WORLD, "shared", NEW, NO_INFO, &file));
    FAILS(MPI_File_set_view(file, 0, odd ? MPI_DATATYPE_NULL : MPI_INT, MPI_INT, "native", NO_INFO), MPI_ERR_TYPE, "etype");
    FAILS(MPI_File_seek_shared(file, 0, odd ? -7 : MPI_SEEK_SET), MPI_ERR_ARG, "whence");
    FAILS(MPI_File_write_at_all(file, 4 * rank, &value, odd ? -1 : 1, MPI_INT, IGNORE), class, "");
    FAILS(MPI_File_read_ordered(file, &value, odd ? -1 : 1, MPI_INT, IGNORE), class, "");
    OK(MPI_Type_create_hvector(2, 1, 0, MPI_INT, &twice) || MPI_Type_commit(&twice));
    FAILS(MPI_File_set_view(file, 0, MPI_INT, twice, "native", NO_INFO), MPI_ERR_IO, "overlap");
    OK(MPI_File_close(&file));
}

static void forgive(MPI_Comm *comm, int *code, ...) { *code = *comm == MPI_COMM_SELF ? MPI_SUCCESS : *code; }

static void misuse_is_noticed(void) {
    int all[64] = {0}, dims[3] = {0};
    MPI_Datatype spaced;
    MPI_Request request;
    MPI_Errhandler handler;
    FAILS(MPI_Allgather(&all[rank], 1, MPI_INT, all, 1, MPI_INT, WORLD), MPI_ERR_BUFFER, "own block");
    FAILS(MPI_Reduce_scatter_block(all, all, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "other buffer");
    FAILS(MPI_Exscan(all, all, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "other buffer");
    OK(MPI_Type_vector(2, 1, 2, MPI_INT, &spaced) || MPI_Type_commit(&spaced));
    OK(MPI_Irecv(all, 1, spaced, rank, 0, WORLD, &request) || MPI_Send(dims, 5, MPI_BYTE, rank, 0, WORLD));
    FAILS(MPI_Wait(&request, IGNORE), MPI_ERR_TYPE, "inside an element");
    OK(MPI_Comm_create_errhandler(forgive, &handler) || MPI_Comm_set_errhandler(MPI_COMM_SELF, handler));
    OK(MPI_Send(all, 1, MPI_INT, 5, 0, MPI_COMM_SELF));
}

static void choices(void) {
    int dims[3] = {0}, length;
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Aint bytes;
    MPI_Win win;
    void *base;
    /* 20 x 18 x 14 has the same spread. */
    OK(MPI_Dims_create(5040, 3, dims));
    CHECK(dims[0] == 21 && dims[1] == 16 && dims[2] == 15);
    OK(MPI_Type_get_name(MPI_LONG_LONG, name, &length));
    CHECK(strcmp(name, "MPI_LONG_LONG_INT") == 0);
    OK(MPI_Win_allocate_shared(0, 1, hint("alloc_shared_noncontig", "true"), MPI_COMM_SELF, &base, &win));
    OK(MPI_Win_shared_query(win, 0, &bytes, &length, &base) || MPI_Win_free(&win));
    CHECK(bytes == 0 && base == NULL);
}

static int session_errors;
static void count_session_error(MPI_Session *session, int *code, ...) {
    (void)session;
    session_errors += *code == MPI_ERR_OTHER;
}

static void small_calls(void) {
    MPI_Status status;
    int source, tag, error, found, key, length, word = 7, yes, no;
    OK(MPI_Status_set_source(&status, 3) || MPI_Status_set_tag(&status, 4) || MPI_Status_set_error(&status, MPI_ERR_TAG));
    OK(MPI_Status_get_source(&status, &source) || MPI_Status_get_tag(&status, &tag) || MPI_Status_get_error(&status, &error));
    CHECK(source == 3 && tag == 4 && error == MPI_ERR_TAG && status.MPI_TAG == 4);

    char room[MPI_BSEND_OVERHEAD + sizeof word], name[MPI_MAX_OBJECT_NAME];
    void *address;
    OK(MPI_Comm_attach_buffer(WORLD, room, sizeof room) || MPI_Bsend(&word, 1, MPI_INT, right, 0, WORLD));
    OK(MPI_Recv(&found, 1, MPI_INT, left, 0, WORLD, &status) || MPI_Comm_flush_buffer(WORLD));
    OK(MPI_Comm_detach_buffer(WORLD, &address, &length));
    CHECK(found == word && address == room && length == sizeof room);

    MPI_Win win;
    OK(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &win));
    OK(MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, MPI_WIN_NULL_DELETE_FN, &key, NULL));
    OK(MPI_Win_set_attr(win, key, &word) || MPI_Win_get_attr(win, key, &address, &found));
    OK(MPI_Win_set_name(win, "pane") || MPI_Win_get_name(win, name, &length));
    CHECK(found && address == &word && strcmp(name, "pane") == 0);
    OK(MPI_Win_free(&win) || MPI_Win_free_keyval(&key));

    MPI_Session session;
    MPI_Errhandler handler;
    OK(MPI_Session_create_errhandler(count_session_error, &handler) || MPI_Session_init(MPI_INFO_NULL, handler, &session));
    OK(MPI_Session_call_errhandler(session, MPI_ERR_OTHER) || MPI_Session_finalize(&session) || MPI_Errhandler_free(&handler));
    CHECK(session_errors == 1);

    OK(MPI_Abi_get_fortran_booleans(sizeof yes, &yes, &no, &found));
    CHECK(found && yes == 1 && no == 0);
}

int main(void) {
    MPI_Info before, after;
    int keys[2];
    MPI_Info_create_env(0, NULL, &before);
    begin(MPI_THREAD_SINGLE);
    OK(MPI_Info_create_env(0, NULL, &after) || MPI_Info_get_nkeys(before, keys) || MPI_Info_get_nkeys(after, keys + 1));
    CHECK(keys[0] == keys[1]);
    only_hints_in_force_are_reported();
    ranks_must_agree_on_components();
    one_bad_argument_hangs_no_file();
    choices();
    small_calls();
    misuse_is_noticed();
    return end();
}
