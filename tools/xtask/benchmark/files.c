/* Accesses to one file. Nothing is synced, so they time the library and the page cache. */
#include "harness.h"

#define ALL_SIZES SIZES(960, 57600, 2400000)
#define OUT at.out, at.count, MPI_DOUBLE
#define IN at.in, at.count, MPI_DOUBLE

/* Doubles in each of the pieces that alternate between the ranks. */
enum { PIECE = 40 };

static void open_file(void) {
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &at.file);
    MPI_File_set_errhandler(at.file, MPI_ERRORS_ARE_FATAL);
}

static void view_block(void) {
    open_file();
    MPI_File_set_view(at.file, 8L * rank * at.count, MPI_DOUBLE, MPI_DOUBLE, "native", MPI_INFO_NULL);
}

static void view_pieces(void) {
    open_file();
    MPI_Type_vector(at.count / PIECE, PIECE, PIECE * ranks, MPI_DOUBLE, &at.type);
    MPI_Type_commit(&at.type);
    MPI_File_set_view(at.file, 8L * rank * PIECE, MPI_DOUBLE, at.type, "native", MPI_INFO_NULL);
}

static void write_alone(void) { MPI_File_write_at(at.file, 0, OUT, MPI_STATUS_IGNORE); }
static void write_together(void) { MPI_File_write_at_all(at.file, 0, OUT, MPI_STATUS_IGNORE); }
static void read_alone(void) { MPI_File_read_at(at.file, 0, IN, MPI_STATUS_IGNORE); }
static void read_together(void) { MPI_File_read_at_all(at.file, 0, IN, MPI_STATUS_IGNORE); }

static void write_shared(void) { MPI_File_write_shared(at.file, OUT, MPI_STATUS_IGNORE); }
static void write_ordered(void) { MPI_File_write_ordered(at.file, OUT, MPI_STATUS_IGNORE); }

static void has_grown(void) {
    MPI_Offset size;
    MPI_File_get_size(at.file, &size);
    expect(size, 8.0 * at.count * ranks * at.steps);
}

static void write_by_request(void) {
    MPI_File_iwrite_at(at.file, 0, OUT, at.requests);
    MPI_Wait(at.requests, MPI_STATUS_IGNORE);
}

static void open_and_close(void) {
    open_file();
    MPI_File_close(&at.file);
}

static void fill_block(void) { view_block(), write_together(); }
static void fill_pieces(void) { view_pieces(), write_together(); }

static void was_read(void) { expect_pattern(at.in, at.count, rank, 0); }
static void was_written(void) { read_together(), was_read(); }

const struct kind files[] = {
    {"write", view_block, write_alone, was_written, ALL_SIZES},
    {"read", fill_block, read_alone, was_read, ALL_SIZES},
    {"iwrite", view_block, write_by_request, was_written, ALL_SIZES},
    {"write_all", view_block, write_together, was_written, ALL_SIZES},
    {"read_all", fill_block, read_together, was_read, ALL_SIZES},
    {"write_pieces", view_pieces, write_alone, was_written, ALL_SIZES},
    {"read_pieces", fill_pieces, read_alone, was_read, ALL_SIZES},
    {"write_all_pieces", view_pieces, write_together, was_written, ALL_SIZES},
    {"read_all_pieces", fill_pieces, read_together, was_read, ALL_SIZES},
    {"write_shared", open_file, write_shared, has_grown, SIZES(960)},
    {"write_ordered", open_file, write_ordered, has_grown, SIZES(960)},
    {"file_open", NULL, open_and_close, NULL, NO_SIZE},
    {0},
};
