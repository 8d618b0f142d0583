/* Random views, written and read in every way, against a plain array. usage: file_views SEED ROUNDS */
#include "api.h"

enum { MOST_CELLS = 600, MOST_TILES = 40, MOST_WIDTH = 12, HOLE = -1, LEAD = 64 };
enum { MOST_BYTES = LEAD + MOST_CELLS * MOST_TILES * MOST_WIDTH };
enum way { AT, AT_ALL, POINTER, ALL, NONBLOCKING, NONBLOCKING_ALL, SPLIT, WAYS };

static unsigned long long state;
static unsigned char model[MOST_BYTES], image[MOST_BYTES + 1];
static long model_size;

/* Every rank draws the same numbers. */
static int below(int limit) {
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (int)((state >> 33) % limit);
}

/* A tile of cells, each one etype, and the rank that sees each. */
static int cells, owner[MOST_CELLS];

static MPI_Datatype subarray(MPI_Datatype etype) {
    int rows = 1 + below(8), share = 1 + below(6), margin = below(3), columns = size * share + margin;
    MPI_Datatype type;
    cells = (rows + 1) * columns;
    for (int i = 0; i < cells; i++)
        owner[i] = i < columns || i % columns < margin ? HOLE : (i % columns - margin) / share;
    OK(MPI_Type_create_subarray(2, (int[]){rows + 1, columns}, (int[]){rows, share},
                                (int[]){1, margin + rank * share}, MPI_ORDER_C, etype, &type));
    return type;
}

static MPI_Datatype darray(MPI_Datatype etype) {
    int rows = 1 + below(6), columns = 1 + below(60), block = 1 + below(7);
    MPI_Datatype type;
    cells = rows * columns;
    for (int i = 0; i < cells; i++) owner[i] = i % columns / block % size;
    OK(MPI_Type_create_darray(size, rank, 2, (int[]){rows, columns},
                              (int[]){MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_CYCLIC},
                              (int[]){MPI_DISTRIBUTE_DFLT_DARG, block}, (int[]){1, size}, MPI_ORDER_C, etype, &type));
    return type;
}

static MPI_Datatype ragged(MPI_Datatype etype) {
    int places[MOST_CELLS], count = 0, longest = 1 + below(40);
    MPI_Datatype listed, type;
    cells = 1 + below(MOST_CELLS);
    for (int i = 0; i < cells;)
        for (int who = below(size + 1) - 1, run = 1 + below(longest); run-- && i < cells; i++) {
            owner[i] = who;
            if (who == rank) places[count++] = i;
        }
    MPI_Aint lower, width;
    OK(MPI_Type_get_extent(etype, &lower, &width));
    OK(MPI_Type_create_indexed_block(count, 1, places, etype, &listed));
    OK(MPI_Type_create_resized(listed, 0, cells * width, &type));
    OK(MPI_Type_free(&listed));
    return type;
}

static int cells_of(int who) {
    int count = 0;
    for (int i = 0; i < cells; i++) count += owner[i] == who;
    return count;
}

/* The cell, counted over all tiles, of a rank's etype number `position`. */
static long cell_at(int who, int position) {
    int per_tile = cells_of(who), skip = position % per_tile, i = 0;
    while (owner[i] != who || skip--) i++;
    return (long)(position / per_tile) * cells + i;
}

static int move(MPI_File file, enum way way, int writes, int start, void *data, int count, MPI_Datatype type) {
    MPI_Status status;
    MPI_Request request;
    OK(MPI_File_seek(file, start, MPI_SEEK_SET));
#define EITHER(write, read, ...) OK(writes ? write(file, __VA_ARGS__) : read(file, __VA_ARGS__))
    if (way == AT) EITHER(MPI_File_write_at, MPI_File_read_at, start, data, count, type, &status);
    if (way == AT_ALL) EITHER(MPI_File_write_at_all, MPI_File_read_at_all, start, data, count, type, &status);
    if (way == POINTER) EITHER(MPI_File_write, MPI_File_read, data, count, type, &status);
    if (way == ALL) EITHER(MPI_File_write_all, MPI_File_read_all, data, count, type, &status);
    if (way == NONBLOCKING) EITHER(MPI_File_iwrite, MPI_File_iread, data, count, type, &request);
    if (way == NONBLOCKING_ALL) EITHER(MPI_File_iwrite_all, MPI_File_iread_all, data, count, type, &request);
    if (way == NONBLOCKING || way == NONBLOCKING_ALL) OK(MPI_Wait(&request, &status));
    if (way == SPLIT) EITHER(MPI_File_write_all_begin, MPI_File_read_all_begin, data, count, type);
    if (way == SPLIT) EITHER(MPI_File_write_all_end, MPI_File_read_all_end, data, &status);
    int bytes;
    OK(MPI_Get_elements(&status, MPI_BYTE, &bytes));
    return bytes;
}

/* Each rank moves a random range of its view, with `gap` bytes between etypes in memory. */
static void transfer(MPI_File file, int writes, int displacement, int width, MPI_Datatype etype) {
    int gap = below(2) * below(5), salt = below(256), way = below(WAYS), own_start = 0, own_count = 0, present = 0;
    unsigned char *data = calloc(MOST_CELLS * MOST_TILES, width + gap), *wanted = calloc(MOST_CELLS * MOST_TILES, width + gap);
    for (int who = 0; who < size; who++) {
        int visible = cells_of(who) * MOST_TILES, start = below(visible / 2 + 1), count = below(visible - start + 1);
        if (who == rank) own_start = start, own_count = count;
        for (int i = 0; i < count && (writes || who == rank); i++) {
            long cell = displacement + cell_at(who, start + i) * width;
            for (long at = cell; at < cell + width; at++) {
                if (writes) model[at] = salt + 7 * at + who;
                if (writes && at >= model_size) model_size = at + 1;
                if (who != rank || at >= model_size) continue;
                (writes ? data : wanted)[i * (width + gap) + at - cell] = model[at];
                present++;
            }
        }
    }
    MPI_Datatype spaced;
    OK(MPI_Type_create_resized(etype, 0, width + gap, &spaced));
    OK(MPI_Type_commit(&spaced));
    CHECK(move(file, way, writes, own_start, data, own_count, spaced) == present);
    CHECK(writes || memcmp(data, wanted, own_count * (width + gap)) == 0);
    OK(MPI_Type_free(&spaced));
    free(data), free(wanted);
}

/* Each rank appends some etypes through the shared pointer, in rank order. */
static void write_ordered(MPI_File file) {
    unsigned char data[256];
    int start = below(LEAD), count = 0;
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    OK(MPI_File_seek_shared(file, start, MPI_SEEK_SET));
    for (int who = 0; who < size; who++)
        for (int i = 0, bytes = below(sizeof data); i < bytes; i++, start++) {
            model[start] = below(256);
            if (start >= model_size) model_size = start + 1;
            if (who == rank) data[count++] = model[start];
        }
    MPI_Offset position;
    OK(MPI_File_write_ordered(file, data, count, MPI_BYTE, MPI_STATUS_IGNORE));
    OK(MPI_File_get_position_shared(file, &position));
    CHECK(position == start);
}

static void compare_with_model(void) {
    OK(MPI_Barrier(WORLD));
    FILE *plain = fopen("views.dat", "rb");
    CHECK((long)fread(image, 1, sizeof image, plain) == model_size && memcmp(image, model, model_size) == 0);
    fclose(plain);
    OK(MPI_Barrier(WORLD));
}

static MPI_File open_with_random_hints(void) {
    char room[16], aggregators[16];
    MPI_Info hints;
    MPI_File file;
    snprintf(room, sizeof room, "%d", 200 + below(1 << (6 + below(12))));
    snprintf(aggregators, sizeof aggregators, "%d", 1 + below(size));
    OK(MPI_Info_create(&hints));
    OK(MPI_Info_set(hints, "cb_buffer_size", room));
    OK(MPI_Info_set(hints, "cb_nodes", aggregators));
    OK(MPI_File_open(WORLD, "views.dat", MPI_MODE_CREATE | MPI_MODE_RDWR, hints, &file));
    OK(MPI_File_set_atomicity(file, below(8) == 0));
    OK(MPI_Info_free(&hints));
    return file;
}

int main(int argc, char **argv) {
    MPI_Datatype (*const makers[])(MPI_Datatype) = {subarray, darray, ragged};
    begin(MPI_THREAD_SINGLE);
    CHECK(argc == 3);
    state = atoi(argv[1]);
    for (int round = 0; round < atoi(argv[2]); round++) {
        MPI_File file = open_with_random_hints();
        if (below(3) == 0) {
            long kept = below(model_size + 1);
            OK(MPI_File_set_size(file, kept));
            memset(model + kept, 0, model_size - kept);
            model_size = kept;
        }
        for (int views = 0; views < 2; views++) {
            int width = 1 + below(MOST_WIDTH), displacement = below(LEAD);
            MPI_Datatype etype, filetype;
            OK(MPI_Type_contiguous(width, MPI_BYTE, &etype));
            filetype = makers[below(3)](etype);
            OK(MPI_Type_commit(&etype));
            OK(MPI_Type_commit(&filetype));
            OK(MPI_File_set_view(file, displacement, etype, filetype, "native", MPI_INFO_NULL));
            OK(MPI_Type_free(&filetype));
            for (int step = 0; step < 3; step++) {
                transfer(file, step == 1, displacement, width, etype);
                compare_with_model();
            }
            OK(MPI_Type_free(&etype));
        }
        write_ordered(file);
        OK(MPI_File_close(&file));
        compare_with_model();
    }
    return end();
}
