/* It uses no vectors, but leans on BMI2's shifts. Names and rules are those of ITU-T T.81, F.2.2.
 */
#include "worker/engine/image/codecs/huffman.h"

#include <endian.h>
#include <string.h>

/* Debian ships this private header, but upstream does not install it. */
#if __has_include(<jpegint.h>)
#include <jpegint.h>

#define INLINED static inline __attribute__((always_inline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

enum {
    WINDOW_BITS = 10,
    WINDOWS = 1 << WINDOW_BITS,
    CODE_BITS_MAX = 16,
    LAST = DCTSIZE2 - 1,
    SIXTEEN_ZEROS = 0xf0,
    /* A coefficient takes under four bytes, so the end need be looked for only once in an MCU. */
    PADDING_BYTES = D_MAX_BLOCKS_IN_MCU * DCTSIZE2 * 4 + 16,
    /* With less, making the tables takes longer than they save. */
    SCAN_BYTES_LEAST = 4096,
};

/* What a window of bits begins with: a symbol, and a second if its code is in the window too. A
 * symbol is a code and then a value's bits. A lone one is given twice, advancing only once. */
struct entry {
    uint8_t bits; /* of both; 0 if the first code is longer than the window */
    uint8_t first_bits;
    uint8_t first_advance, second_advance; /* in zigzag order */
    uint16_t first_mask, second_mask;      /* a one for each bit of the value */
};

struct table {
    struct entry entries[WINDOWS];
    /* By length: the first code that is not in use, and what to add to one to find its symbol. */
    int32_t code_end[CODE_BITS_MAX + 1], symbol_offset[CODE_BITS_MAX + 1];
    const uint8_t *symbols;
};

struct bit_reader {
    uint64_t bits; /* from the top */
    uint64_t count;
    const uint8_t *next;
};

struct huffman {
    struct bit_reader reader;
    bool gave_up;
    uint32_t column, first_column, end_column;
    uint32_t until_restart, restarts;
    uint32_t dc[MAX_COMPS_IN_SCAN];
    const struct table *dc_tables[MAX_COMPS_IN_SCAN], *ac_tables[MAX_COMPS_IN_SCAN];
    const uint8_t *file_next, *file_end; /* past the marker that ended this interval */
    uint8_t *interval, *interval_end;    /* without the bytes that the file stuffs in */
    uint8_t natural_order[3 * DCTSIZE2]; /* by zigzag position; LAST for those past the end */
};

static struct entry lone_entry(unsigned code_bits, unsigned symbol)
{
    unsigned value_bits = symbol & 15;
    bool ends_block = value_bits == 0 && symbol != SIXTEEN_ZEROS;
    uint8_t bits = (uint8_t)(code_bits + value_bits);
    uint16_t mask = (uint16_t)((1u << value_bits) - 1);
    return (struct entry){bits, bits, (uint8_t)(ends_block ? LAST : symbol / 16 + 1),
                          0,    mask, mask};
}

/* libjpeg has checked that the codes fit their lengths. */
static void fill_table(struct table *table, const JHUFF_TBL *source)
{
    int32_t code = 0, symbol = 0;
    struct entry *entry = table->entries;
    table->symbols = source->huffval;
    for (unsigned length = 1; length <= CODE_BITS_MAX; length++, code *= 2) {
        table->symbol_offset[length] = symbol - code;
        for (unsigned i = 0; i < source->bits[length]; i++, code++, symbol++) {
            struct entry lone = lone_entry(length, source->huffval[symbol]);
            for (unsigned copies = WINDOWS >> length; copies > 0; copies--)
                *entry++ = lone;
        }
        table->code_end[length] = code;
    }
    memset(entry, 0, (size_t)(table->entries + WINDOWS - entry) * sizeof *entry);
}

static void add_second_symbols(struct table *table)
{
    for (unsigned window = 0; window < WINDOWS && table->entries[window].bits; window++) {
        struct entry *entry = &table->entries[window];
        const struct entry *second =
            &table->entries[((uint64_t)window << entry->first_bits) % WINDOWS];
        int code_bits = second->first_bits - __builtin_popcount(second->first_mask);
        if (code_bits == 0 || entry->first_bits + code_bits > WINDOW_BITS)
            continue;
        entry->bits = (uint8_t)(entry->first_bits + second->first_bits);
        entry->second_advance = second->first_advance;
        entry->second_mask = second->first_mask;
    }
}

/* Leaves at least 56 bits. An entry takes at most 31, so a window is there even before this. */
INLINED void refill(struct bit_reader *reader)
{
    uint64_t word;
    memcpy(&word, reader->next, sizeof word);
    reader->bits |= be64toh(word) >> reader->count;
    reader->next += (63 - reader->count) / 8;
    reader->count |= 56;
}

INLINED void consume(struct bit_reader *reader, unsigned count)
{
    reader->bits <<= count;
    reader->count -= count;
}

/* A code that is not in the table ends the block. */
static const struct entry *long_entry(const struct table *table, uint64_t bits, struct entry *entry,
                                      bool *gave_up)
{
    for (unsigned length = WINDOW_BITS + 1; length <= CODE_BITS_MAX; length++) {
        int32_t code = (int32_t)(bits >> (64 - length));
        if (code < table->code_end[length]) {
            *entry = lone_entry(length, table->symbols[code + table->symbol_offset[length]]);
            return entry;
        }
    }
    *gave_up = true;
    *entry = lone_entry(1, 0);
    return entry;
}

INLINED const struct entry *next_entry(struct huffman *self, struct bit_reader *reader,
                                       const struct table *table, struct entry *scratch)
{
    const struct entry *entry = &table->entries[reader->bits >> (64 - WINDOW_BITS)];
    refill(reader);
    return RARELY(entry->bits == 0) ? long_entry(table, reader->bits, scratch, &self->gave_up)
                                    : entry;
}

/* The value that ends `end` bits in. One whose first bit is 0 is negative. */
INLINED int32_t value_at(const struct bit_reader *reader, unsigned end, int32_t mask)
{
    int32_t value = (int32_t)(reader->bits >> (-end % 64) & (uint32_t)mask);
    return value - (mask & (2 * value - mask) >> 31);
}

/* The block is all zeros, or NULL. A symbol with no value stores a 0 over a 0, to save a branch. */
INLINED void read_ac(struct huffman *self, struct bit_reader *reader, const struct table *table,
                     JCOEF *block)
{
    for (size_t at = 0;;) {
        struct entry scratch;
        const struct entry *entry = next_entry(self, reader, table, &scratch);
        unsigned bits = entry->bits, first_bits = entry->first_bits;
        size_t first_at = at + entry->first_advance;
        at = first_at + entry->second_advance;
        if (block) {
            /* If the first symbol ends the block, the second is no symbol, and is overwritten. */
            block[self->natural_order[at]] = (JCOEF)value_at(reader, bits, entry->second_mask);
            block[self->natural_order[first_at]] =
                (JCOEF)value_at(reader, first_bits, entry->first_mask);
        }
        if (at >= LAST) {
            consume(reader, first_at >= LAST ? first_bits : bits);
            return;
        }
        consume(reader, bits);
    }
}

/* Returns false if no marker ends it. */
static bool load_interval(struct huffman *self)
{
    const uint8_t *from = self->file_next;
    uint8_t *to = self->interval;
    for (;;) {
        const uint8_t *marker = memchr(from, 0xff, (size_t)(self->file_end - from));
        if (!marker || marker + 1 == self->file_end)
            return false;
        to = mempcpy(to, from, (size_t)(marker - from));
        from = marker + 2;
        if (marker[1] != 0)
            break;
        *to++ = 0xff;
    }
    memset(to, 0, PADDING_BYTES);
    memset(self->dc, 0, sizeof self->dc);
    self->file_next = from;
    self->interval_end = to;
    self->reader = (struct bit_reader){.next = self->interval};
    refill(&self->reader);
    return true;
}

static bool restart_if_due(struct huffman *self, unsigned interval)
{
    if (interval == 0 || self->until_restart-- > 0)
        return true;
    self->until_restart = interval - 1;
    return self->file_next[-1] == JPEG_RST0 + self->restarts++ % 8 && load_interval(self);
}

/* libjpeg passes no blocks for the rows that it skips. */
static boolean decode_mcu(j_decompress_ptr jpeg, JBLOCKROW *blocks)
{
    struct huffman *self = jpeg->client_data;
    if (RARELY(self->gave_up || !restart_if_due(self, jpeg->restart_interval))) {
        self->gave_up = true;
        return TRUE;
    }
    bool is_wanted =
        blocks && self->column >= self->first_column && self->column < self->end_column;
    self->column = self->column + 1 < jpeg->MCUs_per_row ? self->column + 1 : 0;

    struct bit_reader reader = self->reader;
    for (int i = 0; i < jpeg->blocks_in_MCU; i++) {
        int component = jpeg->MCU_membership[i];
        struct entry scratch;
        const struct entry *entry = next_entry(self, &reader, self->dc_tables[component], &scratch);
        self->dc[component] += (uint32_t)value_at(&reader, entry->bits, entry->first_mask);
        consume(&reader, entry->bits);
        if (is_wanted) {
            JCOEF *block = blocks[i][0];
            block[0] = (JCOEF)self->dc[component];
            read_ac(self, &reader, self->ac_tables[component], block);
        } else {
            read_ac(self, &reader, self->ac_tables[component], NULL);
        }
    }
    self->reader = reader;
    self->gave_up |= reader.next - reader.count / 8 > self->interval_end;
    return TRUE;
}

static void *allocate(j_decompress_ptr jpeg, size_t size)
{
    return jpeg->mem->alloc_large((j_common_ptr)jpeg, JPOOL_IMAGE, size);
}

static void make_tables(j_decompress_ptr jpeg, struct huffman *self)
{
    struct table *dc[NUM_HUFF_TBLS] = {0}, *ac[NUM_HUFF_TBLS] = {0};
    for (int i = 0; i < jpeg->comps_in_scan; i++) {
        int dc_number = jpeg->cur_comp_info[i]->dc_tbl_no;
        int ac_number = jpeg->cur_comp_info[i]->ac_tbl_no;
        if (!dc[dc_number]) {
            dc[dc_number] = allocate(jpeg, sizeof(struct table));
            fill_table(dc[dc_number], jpeg->dc_huff_tbl_ptrs[dc_number]);
        }
        if (!ac[ac_number]) {
            ac[ac_number] = allocate(jpeg, sizeof(struct table));
            fill_table(ac[ac_number], jpeg->ac_huff_tbl_ptrs[ac_number]);
            add_second_symbols(ac[ac_number]);
        }
        self->dc_tables[i] = dc[dc_number];
        self->ac_tables[i] = ac[ac_number];
    }
}

/* The zigzag runs down the odd diagonals of a block, and up the even ones. */
static void list_natural_order(struct huffman *self)
{
    uint8_t *next = memset(self->natural_order, LAST, sizeof self->natural_order);
    for (int diagonal = 0; diagonal < 2 * DCTSIZE - 1; diagonal++) {
        for (int i = 0; i <= diagonal; i++) {
            int row = diagonal % 2 ? i : diagonal - i, column = diagonal - row;
            if (row < DCTSIZE && column < DCTSIZE)
                *next++ = (uint8_t)(row * DCTSIZE + column);
        }
    }
}

/* A lossless scan, which libjpeg-turbo 3 reads, has no last coefficient and no tables for them. */
static bool is_sequential(j_decompress_ptr jpeg)
{
    return !jpeg->arith_code && jpeg->Se == LAST && !jpeg_has_multiple_scans(jpeg);
}

void huffman_take_over_avx2(struct jpeg_decompress_struct *jpeg, uint32_t first, uint32_t end)
{
    size_t size = jpeg->src->bytes_in_buffer;
    if (size < SCAN_BYTES_LEAST || !is_sequential(jpeg) || !huffman_suits_library_avx2())
        return;
    struct huffman *self = allocate(jpeg, sizeof *self);
    *self = (struct huffman){.first_column = first,
                             .end_column = end,
                             .until_restart = jpeg->restart_interval,
                             .file_next = jpeg->src->next_input_byte,
                             .file_end = jpeg->src->next_input_byte + size,
                             .interval = allocate(jpeg, size + PADDING_BYTES)};
    if (!load_interval(self))
        return;
    make_tables(jpeg, self);
    list_natural_order(self);
    jpeg->client_data = self;
    jpeg->entropy->decode_mcu = decode_mcu;
}

bool huffman_gave_up_avx2(const struct jpeg_decompress_struct *jpeg)
{
    const struct huffman *self = jpeg->client_data;
    return self && self->gave_up;
}
#else
void huffman_take_over_avx2(struct jpeg_decompress_struct *jpeg, uint32_t first, uint32_t end)
{
    (void)jpeg;
    (void)first;
    (void)end;
}

bool huffman_gave_up_avx2(const struct jpeg_decompress_struct *jpeg)
{
    (void)jpeg;
    return false;
}
#endif
