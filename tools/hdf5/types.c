#include "tools/hdf5/types.h"

#include <string.h>

#include "common/base/alloc.h"
#include "tools/hdf5/refusal.h"

static bool is_half(hid_t type)
{
    size_t sign, exponent, exponent_bits, mantissa, mantissa_bits;
    return H5Tget_size(type) == 2 && H5Tget_ebias(type) == 15 &&
           H5Tget_fields(type, &sign, &exponent, &exponent_bits, &mantissa, &mantissa_bits) >= 0 &&
           sign == 15 && exponent == 10 && exponent_bits == 5 && mantissa == 0 &&
           mantissa_bits == 10;
}

/* Whether its bytes are those of a C type, in either order. */
static bool is_plain(hid_t type)
{
    size_t size = H5Tget_size(type);
    if (H5Tget_class(type) != H5T_FLOAT)
        return (size == 1 || size == 2 || size == 4 || size == 8) &&
               H5Tget_precision(type) == 8 * size;
    return is_half(type) || H5Tequal(type, H5T_IEEE_F32LE) > 0 ||
           H5Tequal(type, H5T_IEEE_F32BE) > 0 || H5Tequal(type, H5T_IEEE_F64LE) > 0 ||
           H5Tequal(type, H5T_IEEE_F64BE) > 0;
}

static bool is_number(hid_t type)
{
    H5T_class_t class = H5Tget_class(type);
    return class == H5T_INTEGER || class == H5T_FLOAT || class == H5T_BITFIELD || class == H5T_ENUM;
}

/* These give the type to read `stored` as, which the caller closes. It is negative after a refusal,
 * and for a member that is not there. */

static hid_t number_type(struct hdf5_dataset *dataset, hid_t stored)
{
    const hid_t widest[] = {[STORED_UNSIGNED] = H5T_STD_U64LE,
                            [STORED_SIGNED] = H5T_STD_I64LE,
                            [STORED_FLOAT] = H5T_IEEE_F64LE};
    hid_t type = H5Tget_class(stored) == H5T_ENUM ? H5Tget_super(stored) : H5Tcopy(stored);
    H5T_class_t class = H5Tget_class(type);
    enum stored_kind kind = class == H5T_FLOAT ? STORED_FLOAT
                            : class == H5T_INTEGER && H5Tget_sign(type) == H5T_SGN_2
                                ? STORED_SIGNED
                                : STORED_UNSIGNED;
    if (is_plain(type)) {
        dataset->type = (struct stored_type){kind, (uint8_t)H5Tget_size(type),
                                             H5Tget_order(type) == H5T_ORDER_BE};
    } else {
        dataset->type = (struct stored_type){kind, sizeof(uint64_t), false};
        dataset->access = HDF5_BY_LIBRARY;
        stored = widest[kind];
    }
    H5Tclose(type);
    return H5Tcopy(stored);
}

static hid_t string_type(struct hdf5_dataset *dataset, hid_t stored)
{
    dataset->type = (struct stored_type){STORED_STRING, 1, false};
    hid_t type = H5Tcopy(stored);
    if (H5Tget_class(type) == H5T_STRING && H5Tis_variable_str(type) == 0)
        H5Tset_strpad(type, H5T_STR_NULLPAD);
    return type;
}

static hid_t list_type(struct hdf5_dataset *dataset, hid_t stored)
{
    hid_t item = H5Tget_super(stored), type = H5I_INVALID_HID;
    if (is_number(item) && dataset->rank == 1) {
        hid_t number = number_type(dataset, item);
        type = H5Tvlen_create(number);
        H5Tclose(number);
        dataset->is_ragged = true;
    } else {
        refusal_set(dataset, COLUMN_NOT_ROWS,
                    "holds lists of varying length, but not one list of numbers in each row");
    }
    H5Tclose(item);
    return type;
}

static hid_t leaf_type(struct hdf5_dataset *dataset, hid_t stored)
{
    H5T_class_t class = H5Tget_class(stored);
    if (is_number(stored))
        return number_type(dataset, stored);
    if (class == H5T_STRING || class == H5T_OPAQUE)
        return string_type(dataset, stored);
    if (class == H5T_VLEN)
        return list_type(dataset, stored);
    refusal_set(dataset, COLUMN_NOT_ROWS, "holds %s, not numbers or strings",
                class == H5T_REFERENCE ? "references to other objects"
                                       : "values of an unknown type");
    return H5I_INVALID_HID;
}

/* NOLINTBEGIN(misc-no-recursion): types nest, and libhdf5 has recursed as deep to read them */

static hid_t value_type(struct described *described, hid_t stored, const char *member);

static hid_t array_type(struct described *described, hid_t stored, const char *member)
{
    struct hdf5_dataset *dataset = &described->dataset;
    hsize_t sizes[H5S_MAX_RANK];
    int rank = H5Tget_array_dims2(stored, sizes);
    if (rank < 1 || dataset->rank + (uint32_t)rank > HDF5_RANK_MAX) {
        refusal_set(dataset, COLUMN_NOT_ROWS, "has more than %d dimensions", HDF5_RANK_MAX);
        return H5I_INVALID_HID;
    }
    for (int i = 0; i < rank; i++)
        dataset->shape[dataset->rank++] = sizes[i];
    hid_t stored_item = H5Tget_super(stored), item = value_type(described, stored_item, member);
    hid_t type = H5Tarray_create2(item, (unsigned)rank, sizes);
    H5Tclose(item);
    H5Tclose(stored_item);
    return type;
}

/* libhdf5 matches members by name, so a compound of just one picks that one out. */
static hid_t member_type(struct described *described, hid_t stored, const char *member)
{
    hid_t type = H5I_INVALID_HID;
    for (int i = 0; i < H5Tget_nmembers(stored) && type < 0; i++) {
        char *name = H5Tget_member_name(stored, (unsigned)i);
        size_t size = strlen(name);
        if (!*member) {
            refusal_set(&described->dataset, COLUMN_NOT_ROWS,
                        "is a table; name its columns, such as '%s/%s'", described->dataset.name,
                        name);
        } else if (strncmp(member, name, size) == 0 && (!member[size] || member[size] == '/')) {
            hid_t stored_item = H5Tget_member_type(stored, (unsigned)i);
            hid_t item = value_type(described, stored_item, member + size + (member[size] == '/'));
            type = item < 0 ? item : H5Tcreate(H5T_COMPOUND, H5Tget_size(item));
            H5Tinsert(type, name, 0, item);
            H5Tclose(item);
            H5Tclose(stored_item);
        }
        H5free_memory(name);
    }
    return type;
}

static hid_t value_type(struct described *described, hid_t stored, const char *member)
{
    if (!is_number(stored))
        described->dataset.access = HDF5_BY_LIBRARY;
    if (H5Tget_class(stored) == H5T_ARRAY)
        return array_type(described, stored, member);
    if (H5Tget_class(stored) == H5T_COMPOUND)
        return member_type(described, stored, member);
    if (*member)
        return H5I_INVALID_HID;
    described->leaf_type = leaf_type(&described->dataset, stored);
    return H5Tcopy(described->leaf_type);
}

bool types_describe(struct described *described)
{
    hid_t stored = H5Dget_type(described->id);
    described->value_type = value_type(described, stored, described->member);
    H5Tclose(stored);
    if (described->value_type < 0 && !*described->member)
        refusal_from_library(&described->dataset);
    return described->value_type >= 0 || described->dataset.refusal[0];
}

/* Closes the type. */
static void list_members(hid_t type, const char *name, struct string_list *names)
{
    H5T_class_t class = H5Tget_class(type);
    if (class == H5T_ARRAY)
        list_members(H5Tget_super(type), name, names);
    else if (class != H5T_COMPOUND)
        string_list_add(names, name);
    for (int i = 0; class == H5T_COMPOUND && i < H5Tget_nmembers(type); i++) {
        char *member = H5Tget_member_name(type, (unsigned)i),
             *path = alloc_format("%s/%s", name, member);
        list_members(H5Tget_member_type(type, (unsigned)i), path, names);
        free(path);
        H5free_memory(member);
    }
    H5Tclose(type);
}

/* NOLINTEND(misc-no-recursion) */

void types_list_members(hid_t dataset, const char *name, struct string_list *names)
{
    list_members(H5Dget_type(dataset), name, names);
}
