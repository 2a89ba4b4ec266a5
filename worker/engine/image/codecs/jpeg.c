/* JPEG, through libjpeg-turbo. Rows below the window are never read, and blocks above it or beside
 * it go through no more than the entropy decoder. */
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include "common/base/minmax.h"
#include "worker/engine/image/codecs/codec.h"
#include "worker/engine/image/codecs/huffman.h"

enum {
    /* Each costs a pass over the image, however few its bytes. Encoders write about ten. */
    SCANS_MAX = 100,
    ROWS_AT_ONCE = 16,
};

/* One for each image, since libjpeg would let an image that lacks a table use the last one's. */
struct reader {
    struct jpeg_decompress_struct jpeg; /* first, so that callbacks can find the rest */
    struct jpeg_error_mgr errors;
    struct jpeg_source_mgr source;
    struct jpeg_progress_mgr progress;
    const struct decoding *decoding;
    bool tries_own_huffman;
    bool ran_out;
    struct error *err;
    jmp_buf on_failure;
};

static _Noreturn void refuse(struct reader *reader, const char *why)
{
    error_format(reader->err, STATUS_BAD_DATA, "broken JPEG: %s", why);
    longjmp(reader->on_failure, 1);
}

static _Noreturn void refuse_truncated(struct reader *reader)
{
    refuse(reader, "it is cut short");
}

static void on_error(j_common_ptr jpeg)
{
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    refuse((struct reader *)jpeg, message);
}

/* Real collections are full of harmless flaws, which TensorFlow and Pillow pass over too. */
static void on_warning(j_common_ptr jpeg, int level)
{
    (void)jpeg;
    (void)level;
}

static void on_progress(j_common_ptr jpeg)
{
    struct reader *reader = (struct reader *)jpeg;
    if (reader->jpeg.input_scan_number <= SCANS_MAX)
        return;
    error_format(reader->err, STATUS_LIMIT, "this JPEG is over the limit of %d scans", SCANS_MAX);
    longjmp(reader->on_failure, 1);
}

static boolean on_end_of_input(j_decompress_ptr jpeg)
{
    static const JOCTET end_of_image[] = {0xff, JPEG_EOI};
    struct reader *reader = (struct reader *)jpeg;
    const struct decode_options *options = reader->decoding->options;
    if (!options->allow_truncated || reader->ran_out ||
        (float)jpeg->output_scanline < options->least_fraction * (float)jpeg->output_height)
        refuse_truncated(reader);
    reader->ran_out = true;
    reader->source.next_input_byte = end_of_image;
    reader->source.bytes_in_buffer = sizeof end_of_image;
    return TRUE;
}

static void skip_input(j_decompress_ptr jpeg, long count)
{
    size_t skipped = min_u64((uint64_t)max_i64(count, 0), jpeg->src->bytes_in_buffer);
    jpeg->src->next_input_byte += skipped;
    jpeg->src->bytes_in_buffer -= skipped;
}

static void do_nothing(j_decompress_ptr jpeg)
{
    (void)jpeg;
}

static void open_reader(struct reader *reader)
{
    reader->jpeg.err = jpeg_std_error(&reader->errors);
    reader->errors.error_exit = on_error;
    reader->errors.emit_message = on_warning;
    jpeg_create_decompress(&reader->jpeg);
    reader->progress.progress_monitor = on_progress;
    reader->jpeg.progress = &reader->progress;
    reader->source = (struct jpeg_source_mgr){
        .next_input_byte = reader->decoding->encoded.data,
        .bytes_in_buffer = reader->decoding->encoded.size,
        .init_source = do_nothing,
        .fill_input_buffer = on_end_of_input,
        .skip_input_data = skip_input,
        .resync_to_restart = jpeg_resync_to_restart,
        .term_source = do_nothing,
    };
    reader->jpeg.src = &reader->source;
}

/* Searches from the back, where it nearly always is, and stops short of any thumbnail's. */
static bool has_end_marker(const struct jpeg_source_mgr *rest)
{
    for (size_t end = rest->bytes_in_buffer; end >= 2; end--)
        if (rest->next_input_byte[end - 1] == JPEG_EOI && rest->next_input_byte[end - 2] == 0xff)
            return true;
    return false;
}

static void read_header(struct reader *reader)
{
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    const struct image_header *header = &reader->decoding->header;
    const struct decode_options *options = reader->decoding->options;

    jpeg_read_header(jpeg, TRUE);
    if (jpeg->image_height != header->height || jpeg->image_width != header->width ||
        (uint32_t)jpeg->num_components != header->stored_channels)
        refuse(reader, "it gives two sizes");
    /* So that whether a file is broken does not depend on where a random crop falls. */
    if (!options->allow_truncated && !options->bare_crop && !has_end_marker(&reader->source))
        refuse_truncated(reader);

    jpeg->out_color_space = jpeg->num_components == 4         ? JCS_CMYK
                            : reader->decoding->channels == 1 ? JCS_GRAYSCALE
                                                              : JCS_RGB;
    jpeg->dct_method = options->fast_dct ? JDCT_IFAST : JDCT_ISLOW;
    jpeg->do_fancy_upsampling = !options->plain_upsampling;
    jpeg->scale_num = 1;
    jpeg->scale_denom = reader->decoding->ratio;
}

/* Returns the first column that will be decoded. */
static uint32_t choose_columns(struct reader *reader)
{
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    struct image_window window = reader->decoding->window;
    /* Smooth upsampling blends each chroma sample with the one beside it. */
    bool blends = jpeg->do_fancy_upsampling && jpeg->max_h_samp_factor > 1;
    uint32_t margin = blends && !reader->decoding->options->bare_crop ? 2 : 0;

    JDIMENSION left = window.left - (uint32_t)min_u64(window.left, margin);
    JDIMENSION width =
        (uint32_t)min_u64(window.left + window.width + margin, jpeg->output_width) - left;
    jpeg_crop_scanline(jpeg, &left, &width);
    return left;
}

#ifdef __x86_64__
static void use_own_huffman(struct reader *reader, uint32_t left)
{
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    uint32_t blocks_across = jpeg->num_components == 1 ? 1 : (uint32_t)jpeg->max_h_samp_factor;
    uint32_t mcu_width = blocks_across * DCTSIZE / reader->decoding->ratio;
    huffman_take_over_avx2(jpeg, left / mcu_width, (left + jpeg->output_width - 1) / mcu_width + 1);
}

static bool own_huffman_gave_up(const struct reader *reader)
{
    return huffman_gave_up_avx2(&reader->jpeg);
}
#else
#define use_own_huffman(reader, left) ((void)0)
#define own_huffman_gave_up(reader) false
#endif

static void read_rows(struct reader *reader, const struct image *canvas)
{
    for (uint32_t y = 0; y < canvas->height;) {
        JSAMPROW rows[ROWS_AT_ONCE];
        uint32_t count = (uint32_t)min_u64(ROWS_AT_ONCE, canvas->height - y);
        for (uint32_t i = 0; i < count; i++)
            rows[i] = image_row(canvas, y + i);
        count = jpeg_read_scanlines(&reader->jpeg, rows, count);
        if (count == 0)
            refuse_truncated(reader);
        y += count;
    }
}

/* In place, and with no colour profile. Adobe's programs store the inks inverted. */
static void cmyk_to_rgb(struct image *image, bool inverted)
{
    unsigned flip = inverted ? 0 : 255;
    for (size_t y = 0; y < image->height; y++) {
        uint8_t *row = image_row(image, y);
        for (size_t x = 0; x < image->width; x++) {
            unsigned light = row[4 * x + 3] ^ flip;
            for (size_t c = 0; c < 3; c++)
                row[3 * x + c] = (uint8_t)((row[4 * x + c] ^ flip) * light / 255);
        }
    }
    image->channels = 3;
}

static enum status read_window(struct reader *reader, struct image *out)
{
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    struct image_window window = reader->decoding->window;
    if (setjmp(reader->on_failure))
        return error_status(reader->err);

    open_reader(reader);
    read_header(reader);
    bool checks_only = reader->decoding->options->checks_only;
    if (checks_only && jpeg_has_multiple_scans(jpeg))
        return error_set(reader->err, STATUS_UNSUPPORTED, "this JPEG has several scans");
    jpeg_start_decompress(jpeg);
    if (checks_only)
        return STATUS_OK;
    uint32_t left = choose_columns(reader);
    if (reader->tries_own_huffman)
        use_own_huffman(reader, left);
    if (window.top > 0 && jpeg_skip_scanlines(jpeg, window.top) != window.top)
        refuse_truncated(reader);

    struct image canvas = decoding_canvas(reader->decoding, window.height, jpeg->output_width,
                                          (uint32_t)jpeg->output_components, DTYPE_UINT8);
    read_rows(reader, &canvas);
    if (jpeg->out_color_space == JCS_CMYK)
        cmyk_to_rgb(&canvas, jpeg->saw_Adobe_marker);
    *out = image_view(&canvas,
                      (struct image_window){0, window.left - left, window.height, window.width});
    return STATUS_OK;
}

enum status decode_jpeg(const struct decoding *decoding, struct image *out, struct error *err)
{
    struct reader reader = {
        .decoding = decoding, .tries_own_huffman = decoding->level >= CPU_AVX2, .err = err};
    enum status st = read_window(&reader, out);
    if (st == STATUS_OK && own_huffman_gave_up(&reader)) {
        jpeg_destroy_decompress(&reader.jpeg);
        reader = (struct reader){.decoding = decoding, .err = err};
        st = read_window(&reader, out);
    }
    jpeg_destroy_decompress(&reader.jpeg);
    return st;
}
