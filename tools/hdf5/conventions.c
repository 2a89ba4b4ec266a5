#include "tools/hdf5/conventions.h"

#include <inttypes.h>
#include <math.h>
#include <regex.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "tools/hdf5/refusal.h"

#define RECORD_AXIS "record_axis"
#define LABEL_NAMES "label|lbl|target|class|^gnd|^[yt]$|^y_?(tr|te|val)|(train|test|val|valid|_)y$"
#define STATISTIC_NAMES                                                                            \
    "mean|avg|average|median|std|sigma|scale|mask|weight|feat|(^|_)(mu|var|min|max)|(mu|var|min|"  \
    "max)$"

enum {
    CLASS_BYTES = 64,
    ONE_HOT_RECORDS = 16, /* that are looked at */
    ONE_HOT_CLASSES_MAX = 1 << 16,
    LABELS_SAMPLED = 1024,
    CLASS_RECORDS_MIN = 4, /* on average, for numbers to pass for classes */
};

/* False unless the object has the attribute, and it is a short string. */
static bool read_class(hid_t place, const char *path, const char *name, char class[CLASS_BYTES])
{
    memset(class, 0, CLASS_BYTES);
    if (H5Aexists_by_name(place, path, name, H5P_DEFAULT) <= 0)
        return false;
    hid_t attribute = H5Aopen_by_name(place, path, name, H5P_DEFAULT, H5P_DEFAULT);
    hid_t type = H5Aget_type(attribute);
    bool found = H5Tget_class(type) == H5T_STRING && H5Tis_variable_str(type) == 0 &&
                 H5Aget_storage_size(attribute) < CLASS_BYTES &&
                 H5Aread(attribute, type, class) >= 0;
    H5Tclose(type);
    H5Aclose(attribute);
    return found;
}

bool conventions_hide(hid_t file, const char *path)
{
    if (strncmp(path, "#refs#/", strlen("#refs#/")) == 0 ||
        strncmp(path, "#subsystem#/", strlen("#subsystem#/")) == 0)
        return true;
    bool is_index = false;
    for (const char *at = path; !is_index && (at = strstr(at, "_i_")) && strchr(at, '/'); at++) {
        char class[CLASS_BYTES], *group = alloc_format("%.*s", (int)(strchr(at, '/') - path), path);
        is_index = read_class(file, group, "CLASS", class) && strcmp(class, "TINDEX") == 0;
        free(group);
    }
    return is_index;
}

static bool holds_numbers(hid_t variable, const char *class)
{
    return H5Aexists(variable, "MATLAB_empty") == 0 &&
           (strcmp(class, "double") == 0 || strcmp(class, "single") == 0 ||
            strcmp(class, "logical") == 0 ||
            strncmp(class + (class[0] == 'u'), "int", strlen("int")) == 0);
}

static bool is_vector(const hsize_t *sizes, int rank)
{
    int long_axes = 0;
    for (int i = 0; i < rank; i++)
        long_axes += sizes[i] > 1;
    return long_axes <= 1;
}

/* Whether a matrix begins with a single 1 in each line across its longer axis. */
static bool is_one_hot(hid_t variable, hid_t space, const hsize_t *sizes)
{
    int along = sizes[1] > sizes[0];
    hsize_t part[] = {sizes[0], sizes[1]}, classes = sizes[!along];
    if (classes > ONE_HOT_CLASSES_MAX)
        return false;
    part[along] = min_u64(part[along], ONE_HOT_RECORDS);
    hid_t memory = H5Screate_simple(2, part, NULL);
    double *values = ALLOC_ARRAY(double, part[0] * part[1]);
    hsize_t ones[ONE_HOT_RECORDS] = {0};
    bool is_so =
        H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){0, 0}, NULL, part, NULL) >= 0 &&
        H5Dread(variable, H5T_NATIVE_DOUBLE, memory, space, H5P_DEFAULT, values) >= 0;
    for (hsize_t i = 0; is_so && i < part[0] * part[1]; i++) {
        is_so = values[i] == 0 || values[i] == 1;
        ones[along ? i % part[1] : i / part[1]] += values[i] == 1;
    }
    for (hsize_t i = 0; i < part[along]; i++)
        is_so &= ones[i] == 1;
    free(values);
    H5Sclose(memory);
    return is_so;
}

static bool name_matches(const char *name, const char *pattern)
{
    regex_t regex;
    int failure = regcomp(&regex, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB);
    ASSERT(failure == 0);
    bool matches = regexec(&regex, name, 0, NULL, 0) == 0;
    regfree(&regex);
    return matches;
}

/* Whether a vector has whole numbers from a small range. They may be sorted, so all of it is
 * sampled. */
static bool holds_classes(hid_t variable, hid_t space, const hsize_t *sizes)
{
    int along = sizes[1] > sizes[0];
    hsize_t stride[] = {1, 1}, part[] = {1, 1};
    stride[along] = (sizes[along] + LABELS_SAMPLED - 1) / LABELS_SAMPLED;
    part[along] = sizes[along] / stride[along];
    hid_t memory = H5Screate_simple(2, part, NULL);
    double values[LABELS_SAMPLED], low = INFINITY, high = -INFINITY;
    bool is_so =
        H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){0, 0}, stride, part, NULL) >= 0 &&
        H5Dread(variable, H5T_NATIVE_DOUBLE, memory, space, H5P_DEFAULT, values) >= 0;
    for (hsize_t i = 0; is_so && i < part[along]; i++) {
        is_so = values[i] == floor(values[i]);
        low = fmin(low, values[i]);
        high = fmax(high, values[i]);
    }
    H5Sclose(memory);
    return is_so && high > low && (high - low + 1) * CLASS_RECORDS_MIN <= (double)sizes[along];
}

/* By its shape alone, a vector may as well have a value for each feature, as a mean has. */
static bool is_label_vector(const char *name, hid_t variable, hid_t space, const hsize_t *sizes)
{
    return is_vector(sizes, 2) && !name_matches(name, STATISTIC_NAMES) &&
           (name_matches(name, LABEL_NAMES) || holds_classes(variable, space, sizes));
}

/* A variable's first and last sizes in MATLAB's order, and whether labels beside it count as many.
 * Other arrays prove nothing: a training set and a test set share the size of a record. */
struct ends {
    hsize_t first, last;
    bool seeks_one_hot; /* or else vectors */
    bool first_is_matched, last_is_matched;
};

static herr_t match_labels(hid_t group, const char *name, const H5L_info_t *link, void *context)
{
    struct ends *ends = context;
    char class[CLASS_BYTES];
    if (link->type != H5L_TYPE_HARD || !read_class(group, name, "MATLAB_class", class))
        return 0;
    hid_t variable = H5Dopen2(group, name, H5P_DEFAULT), space = H5Dget_space(variable);
    hsize_t sizes[H5S_MAX_RANK];
    bool is_matrix =
        H5Sget_simple_extent_dims(space, sizes, NULL) == 2 && holds_numbers(variable, class);
    hsize_t count = is_matrix ? max_u64(sizes[0], sizes[1]) : 0;
    if (count > 1 && (count == ends->first || count == ends->last) &&
        (ends->seeks_one_hot ? is_one_hot(variable, space, sizes)
                             : is_label_vector(name, variable, space, sizes))) {
        ends->first_is_matched |= count == ends->first;
        ends->last_is_matched |= count == ends->last;
    }
    H5Sclose(space);
    H5Dclose(variable);
    return 0;
}

/* These count from 1, as MATLAB does, and give 0 if there is no answer. */

static uint32_t stated_axis(const struct described *described)
{
    hid_t attribute = H5Aopen(described->id, RECORD_AXIS, H5P_DEFAULT);
    hid_t space = H5Aget_space(attribute);
    uint32_t axis = 0;
    bool is_read = H5Sget_simple_extent_npoints(space) == 1 &&
                   H5Aread(attribute, H5T_NATIVE_UINT32, &axis) >= 0;
    H5Sclose(space);
    H5Aclose(attribute);
    return is_read && axis <= described->stored_rank ? axis : 0;
}

/* Tables have a row for each record, but images are usually 28x28x1xN. */
static uint32_t evident_axis(hid_t file, const struct described *described, const hsize_t *sizes)
{
    uint32_t rank = described->stored_rank;
    struct ends ends = {.first = sizes[rank - 1], .last = sizes[0]};
    if (is_vector(sizes, (int)rank))
        return ends.last > ends.first ? rank : 1;
    char path[HDF5_NAME_BYTES_MAX + 2] = "/";
    H5Iget_name(described->id, path, sizeof path);
    *basename(path) = '\0';
    for (int pass = 0; pass < 2 && !ends.first_is_matched && !ends.last_is_matched; pass++) {
        ends.seeks_one_hot = pass == 1;
        H5Literate_by_name(file, path, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, match_labels, &ends,
                           H5P_DEFAULT);
    }
    if (ends.first_is_matched == ends.last_is_matched)
        return 0;
    return ends.first_is_matched ? 1 : rank;
}

/* MATLAB's first axis is the one that the file has last. */
void conventions_order_axes(hid_t file, struct described *described, const hsize_t *sizes)
{
    char class[CLASS_BYTES];
    if (!read_class(described->id, ".", "MATLAB_class", class))
        return;
    if (!holds_numbers(described->id, class)) {
        refusal_set(&described->dataset, COLUMN_NOT_ROWS,
                    "is a MATLAB %s that holds no numbers; save it as a numeric array", class);
        return;
    }
    uint32_t rank = described->stored_rank;
    uint32_t axis = H5Aexists(described->id, RECORD_AXIS) > 0
                        ? stated_axis(described)
                        : evident_axis(file, described, sizes);
    if (axis == 0) {
        refusal_set(&described->dataset, COLUMN_NOT_ROWS,
                    "is a MATLAB array that may hold %" PRIu64 " records or %" PRIu64
                    "; set its attribute '" RECORD_AXIS "' to 1 or %u, with h5writeatt or h5py",
                    (uint64_t)sizes[rank - 1], (uint64_t)sizes[0], rank);
        return;
    }
    described->stored_axis[0] = rank - axis;
    for (uint32_t i = 1; i < rank; i++)
        described->stored_axis[i] = rank - i - (i >= axis);
}
