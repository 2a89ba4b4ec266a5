#include "tools/hdf5/driver.h"

#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/format/hdf5/channel.h"

/* The library finds a source by putting its name after the folder of the file that names it. This
 * stands for the folder of the file in question, which may be in a store. */
#define FOLDER "/\x01/"
#define FILE_IN_QUESTION FOLDER "."

struct open_file {
    H5FD_t base;
    struct hdf5_opened opened;
    haddr_t end_of_addresses;
};

/* The library's callbacks have no context of ours. */
static struct {
    int channel;
    hid_t access;
    uint64_t size;
    struct hdf5_chunk *sought;
    struct bytes reply;
    char refusal[512]; /* the parent's first, since this was emptied */
} source;

static bool ask_to_open(const char *name, struct hdf5_opened *opened)
{
    if (name[0] != '/') /* the working directory is not the user's */
        return false;
    name += strncmp(name, FOLDER, strlen(FOLDER)) == 0 ? strlen(FOLDER) : 0;
    enum hdf5_message kind;
    if (!hdf5_channel_send(source.channel, HDF5_OPEN, name, strlen(name)) ||
        !hdf5_channel_receive(source.channel, &kind, &source.reply))
        return false;
    if (kind == HDF5_OPENED)
        memcpy(opened, source.reply.data, sizeof *opened);
    else if (!source.refusal[0])
        snprintf(source.refusal, sizeof source.refusal, "%.*s", (int)source.reply.size,
                 source.reply.data);
    return kind == HDF5_OPENED;
}

static H5FD_t *open_file(const char *name, unsigned flags, hid_t access, haddr_t address_max)
{
    (void)flags, (void)access, (void)address_max;
    struct open_file file = {.opened.size = source.size};
    if (strcmp(name, FILE_IN_QUESTION) != 0 && !ask_to_open(name, &file.opened))
        return NULL;
    return alloc_copy(&file, sizeof file);
}

static herr_t close_file(H5FD_t *file)
{
    free(file);
    return 0;
}

static haddr_t get_end_of_addresses(const H5FD_t *file, H5FD_mem_t type)
{
    (void)type;
    return ((const struct open_file *)file)->end_of_addresses;
}

static herr_t set_end_of_addresses(H5FD_t *file, H5FD_mem_t type, haddr_t address)
{
    (void)type;
    ((struct open_file *)file)->end_of_addresses = address;
    return 0;
}

static haddr_t get_end_of_file(const H5FD_t *file, H5FD_mem_t type)
{
    (void)type;
    return ((const struct open_file *)file)->opened.size;
}

/* Past the end of the file, the library expects zeros. */
static herr_t read_file(H5FD_t *file, H5FD_mem_t type, hid_t transfer, haddr_t address, size_t size,
                        void *buffer)
{
    (void)transfer;
    const struct hdf5_opened opened = ((const struct open_file *)file)->opened;
    if (source.sought && type == H5FD_MEM_DRAW) {
        *source.sought = (struct hdf5_chunk){.address = address, .size = (uint32_t)size};
        return 0;
    }
    memset(buffer, 0, size);
    if (address >= opened.size || size == 0)
        return 0;
    const struct hdf5_need need = {opened.file, address, min_u64(size, opened.size - address)};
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
    .fc_degree = H5F_CLOSE_WEAK,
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
    if (!source.access) {
        source.access = H5Pcreate(H5P_FILE_ACCESS);
        H5Pset_driver(source.access, H5FDregister(&driver), NULL);
    }
    source.channel = channel;
    source.size = file_size;
    return H5Fopen(FILE_IN_QUESTION, H5F_ACC_RDONLY, source.access);
}

/* An absolute path that leads nowhere is tried once more as its last name, beside the file. */
hid_t driver_open_source(hid_t file, const char *name, const char **cause)
{
    source.refusal[0] = '\0';
    *cause = source.refusal;
    if (strcmp(name, ".") == 0)
        return H5Freopen(file);
    hid_t opened = name[0] == '/' ? H5Fopen(name, H5F_ACC_RDONLY, source.access) : H5I_INVALID_HID;
    char own[PATH_MAX];
    if (opened >= 0 || H5Fget_name(file, own, sizeof own) < 0)
        return opened;
    char *path = alloc_format("%.*s%s", (int)(basename(own) - own), own,
                              name[0] == '/' ? basename(name) : name);
    opened = H5Fopen(path, H5F_ACC_RDONLY, source.access);
    free(path);
    return opened;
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
