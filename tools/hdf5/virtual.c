#include "tools/hdf5/virtual.h"

#include <string.h>

#include "common/base/alloc.h"
#include "tools/hdf5/cpu_limit.h"
#include "tools/hdf5/driver.h"
#include "tools/hdf5/refusal.h"

enum {
    DEPTH_MAX = 8
};

/* One part of a virtual dataset, and where it comes from. */
struct mapping {
    char file[PATH_MAX], dataset[HDF5_NAME_BYTES_MAX + 1];
    hid_t part, selection;
};

static void check_sources(hid_t file, struct described *described, uint64_t first_row,
                          uint64_t rows, int depth);

/* A name has "%%" for "%". */
static void unescape(char *name)
{
    for (char *at = name; (at = strstr(at, "%%")); at++)
        memmove(at, at + 1, strlen(at));
}

static bool has_selection(hid_t source, const struct mapping *mapping)
{
    hid_t space = H5Dget_space(source);
    hsize_t sizes[H5S_MAX_RANK], low[H5S_MAX_RANK], high[H5S_MAX_RANK];
    int rank = H5Sget_simple_extent_dims(space, sizes, NULL);
    hssize_t values = H5Sget_simple_extent_npoints(space);
    H5Sclose(space);
    if (H5Sget_select_type(mapping->selection) == H5S_SEL_ALL)
        return values == H5Sget_select_npoints(mapping->part);
    bool fits = rank == H5Sget_simple_extent_ndims(mapping->selection) &&
                H5Sget_select_bounds(mapping->selection, low, high) >= 0;
    for (int i = 0; fits && i < rank; i++)
        fits = high[i] < sizes[i];
    return fits;
}

/* NOLINTBEGIN(misc-no-recursion): a source may be virtual too, down to DEPTH_MAX */

/* These give the fault, or NULL. The caller frees it. */

static char *dataset_fault(hid_t file, const struct mapping *mapping, const char *member, int depth)
{
    char *name = alloc_format("%s%s%s", mapping->dataset, *member ? "/" : "", member),
         *fault = NULL;
    struct described source;
    if (describe(file, name, &source)) {
        check_sources(file, &source, 0, UINT64_MAX, depth + 1);
        if (source.dataset.refusal[0])
            fault = alloc_string(source.dataset.refusal);
        else if (!has_selection(source.id, mapping))
            fault = alloc_string("no longer has the shape that it had");
        describe_close(&source);
    } else {
        fault = alloc_string("is not in that file");
    }
    free(name);
    return fault;
}

static char *source_fault(hid_t file, const struct mapping *mapping, const char *member, int depth)
{
    if (depth == DEPTH_MAX)
        return alloc_string("leads through too many others");
    const char *cause;
    hid_t source = driver_open_source(file, mapping->file, &cause);
    if (source < 0)
        return alloc_format("cannot be opened: %s", *cause ? cause : refusal_library_cause());
    char *fault = dataset_fault(source, mapping, member, depth);
    H5Fclose(source);
    return fault;
}

static bool has_rows(hid_t part, uint32_t axis, uint64_t first_row, uint64_t rows)
{
    hsize_t low[H5S_MAX_RANK], high[H5S_MAX_RANK];
    return H5Sget_select_npoints(part) > 0 && H5Sget_select_bounds(part, low, high) >= 0 &&
           high[axis] >= first_row && low[axis] < first_row + rows;
}

static void check_mapping(hid_t file, struct described *described, hid_t creation, size_t index,
                          hid_t part, int depth)
{
    struct mapping mapping = {.part = part, .selection = H5Pget_virtual_srcspace(creation, index)};
    H5Pget_virtual_filename(creation, index, mapping.file, sizeof mapping.file - 1);
    H5Pget_virtual_dsetname(creation, index, mapping.dataset, sizeof mapping.dataset - 1);
    unescape(mapping.file);
    unescape(mapping.dataset);
    char *fault = source_fault(file, &mapping, described->member, depth);
    if (fault)
        refusal_set(&described->dataset, COLUMN_UNAVAILABLE, "is a view of '%s' in %s, which %s",
                    mapping.dataset, mapping.file, fault);
    free(fault);
    H5Sclose(mapping.selection);
}

static void check_sources(hid_t file, struct described *described, uint64_t first_row,
                          uint64_t rows, int depth)
{
    if (described->dataset.refusal[0])
        return;
    hid_t creation = H5Dget_create_plist(described->id);
    size_t count = 0;
    if (H5Pget_layout(creation) == H5D_VIRTUAL)
        H5Pget_virtual_count(creation, &count);
    for (size_t i = 0; i < count && !described->dataset.refusal[0]; i++) {
        if (depth == 0)
            cpu_limit_set(STEP_CPU_SECONDS);
        hid_t part = H5Pget_virtual_vspace(creation, i);
        if (has_rows(part, described->stored_axis[0], first_row, rows))
            check_mapping(file, described, creation, i, part, depth);
        H5Sclose(part);
    }
    H5Pclose(creation);
}

/* NOLINTEND(misc-no-recursion) */

void virtual_check(hid_t file, struct described *described, uint64_t first_row, uint64_t rows)
{
    check_sources(file, described, first_row, rows, 0);
}
