/* channel.h: the messages between a program and its millrace-hdf5 process, over a socket.
 *
 * The program sends a QUESTION. The other sends any number of NEEDs, each met with BYTES, and of
 * OPENs, each met with OPENED or a FAILURE, and then an ANSWER or a FAILURE. Both ends are on one
 * host, so structs travel as they are. */
#pragma once

#include "common/base/bytes.h"
#include "common/format/hdf5/dataset.h"

enum {
    HDF5_CHANNEL_VERSION = 2, /* raise it with any change here or in dataset.h */
    HDF5_MESSAGE_BYTES_MAX = INT32_MAX,
};

enum hdf5_message {
    HDF5_QUESTION, /* a struct hdf5_question */
    HDF5_NEED,     /* a struct hdf5_need */
    HDF5_BYTES,
    HDF5_OPEN,   /* a source file's path, absolute or from the folder of the file in question */
    HDF5_OPENED, /* a struct hdf5_opened */
    HDF5_ANSWER,
    HDF5_FAILURE, /* the cause, as text */
};

enum hdf5_topic {
    HDF5_LIST,   /* answered with each dataset */
    HDF5_LOCATE, /* with the dataset and then its chunks, or with nothing if there is none */
    HDF5_DECODE, /* with the values of some rows; if those vary, each has its size before it */
};

struct hdf5_question {
    uint32_t version, topic;
    uint64_t file_size;
    uint64_t first_row, rows;
    char name[HDF5_NAME_BYTES_MAX + 1];
};

/* The file in question has the number 0. */
struct hdf5_opened {
    uint64_t file, size;
};

struct hdf5_need {
    uint64_t file, offset, size;
};

/* These are false once the other end has gone. *body is replaced. */
bool hdf5_channel_send(int fd, enum hdf5_message kind, const void *body, size_t size);
bool hdf5_channel_receive(int fd, enum hdf5_message *kind, struct bytes *body);
