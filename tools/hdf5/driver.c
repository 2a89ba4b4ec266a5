#include "tools/hdf5/driver.h"

#include <string.h>

#include "common/base/alloc.h"
#include "common/format/hdf5/channel.h"

/* The library's callbacks have no context of ours. */
static struct {
    int channel;
    uint64_t size;
    haddr_t end_of_addresses;
    bool is_open;
    struct hdf5_chunk *sought;
    struct bytes reply;
} source;

/* While the file is open, any other that a link names is refused. */
static H5FD_t *open_file(const char *name, unsigned flags, hid_t access, haddr_t address_max)
{
    (void)name, (void)flags, (void)access, (void)address_max;
    if (source.is_open)
        return NULL;
    source.is_open = true;
    source.end_of_addresses = 0;
    return ALLOC(H5FD_t);
}

static herr_t close_file(H5FD_t *file)
{
    source.is_open = false;
    free(file);
    return 0;
}

static haddr_t get_end_of_addresses(const H5FD_t *file, H5FD_mem_t type)
{
    (void)file, (void)type;
    return source.end_of_addresses;
}

static herr_t set_end_of_addresses(H5FD_t *file, H5FD_mem_t type, haddr_t address)
{
    (void)file, (void)type;
    source.end_of_addresses = address;
    return 0;
}

static haddr_t get_end_of_file(const H5FD_t *file, H5FD_mem_t type)
{
    (void)file, (void)type;
    return source.size;
}

/* Past the end of the file, the library expects zeros. */
static herr_t read_file(H5FD_t *file, H5FD_mem_t type, hid_t transfer, haddr_t address, size_t size,
                        void *buffer)
{
    (void)file, (void)transfer;
    if (source.sought && type == H5FD_MEM_DRAW) {
        *source.sought = (struct hdf5_chunk){.address = address, .size = (uint32_t)size};
        return 0;
    }
    memset(buffer, 0, size);
    if (address >= source.size || size == 0)
        return 0;
    const struct hdf5_need need = {address,
                                   size < source.size - address ? size : source.size - address};
    enum hdf5_message kind;
    if (!hdf5_channel_send(source.channel, HDF5_NEED, &need, sizeof need) ||
        !hdf5_channel_receive(source.channel, &kind, &source.reply) ||
        source.reply.size != need.size)
        return -1;
    memcpy(buffer, source.reply.data, need.size);
    return 0;
}

static herr_t refuse_write(H5FD_t *file, H5FD_mem_t type, hid_t transfer, haddr_t address,
                           size_t size, const void *buffer)
{
    (void)file, (void)type, (void)transfer, (void)address, (void)size, (void)buffer;
    return -1;
}

static const H5FD_class_t driver = {
#ifdef H5FD_CLASS_VERSION
    .version = H5FD_CLASS_VERSION,
    .value = H5_VFD_RESERVED, /* the first that is free for private use */
#endif
    .name = "millrace",
    .maxaddr = INT64_MAX,
    .fc_degree = H5F_CLOSE_STRONG,
    .open = open_file,
    .close = close_file,
    .get_eoa = get_end_of_addresses,
    .set_eoa = set_end_of_addresses,
    .get_eof = get_end_of_file,
    .read = read_file,
    .write = refuse_write,
    .fl_map = H5FD_FLMAP_DICHOTOMY,
};

hid_t driver_open(int channel, uint64_t file_size)
{
    static hid_t access;
    if (!access) {
        access = H5Pcreate(H5P_FILE_ACCESS);
        H5Pset_driver(access, H5FDregister(&driver), NULL);
    }
    source.channel = channel;
    source.size = file_size;
    return H5Fopen("data", H5F_ACC_RDONLY, access);
}

/* H5Dget_chunk_info_by_coord walks the whole index on each call. Reading a chunk looks it up
 * directly, and then tells the driver where it is. */
bool driver_find_chunk(hid_t dataset, const hsize_t *origin, struct hdf5_chunk *chunk)
{
    uint32_t skipped = 0;
    char untouched;
    *chunk = (struct hdf5_chunk){0};
    source.sought = chunk;
#if H5_VERSION_GE(2, 0, 0)
    herr_t result = H5Dread_chunk1(dataset, H5P_DEFAULT, origin, &skipped, &untouched);
#else
    herr_t result = H5Dread_chunk(dataset, H5P_DEFAULT, origin, &skipped, &untouched);
#endif
    source.sought = NULL;
    chunk->skipped = skipped;
    return result >= 0 && chunk->size > 0;
}
