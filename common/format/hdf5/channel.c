#include "common/format/hdf5/channel.h"

#include <errno.h>
#include <sys/socket.h>

struct header {
    uint32_t kind, size;
};

static bool send_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = send(fd, (const char *)data + done, size - done, MSG_NOSIGNAL);
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

static bool receive_all(int fd, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = recv(fd, (char *)data + done, size - done, 0);
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return false;
    }
    return true;
}

bool hdf5_channel_send(int fd, enum hdf5_message kind, const void *body, size_t size)
{
    const struct header header = {kind, (uint32_t)size};
    return size <= HDF5_MESSAGE_BYTES_MAX && send_all(fd, &header, sizeof header) &&
           send_all(fd, body, size);
}

bool hdf5_channel_receive(int fd, enum hdf5_message *kind, struct bytes *body)
{
    struct header header;
    if (!receive_all(fd, &header, sizeof header) || header.kind > HDF5_FAILURE ||
        header.size > HDF5_MESSAGE_BYTES_MAX)
        return false;
    *kind = (enum hdf5_message)header.kind;
    body->size = 0;
    return header.size == 0 || receive_all(fd, bytes_extend(body, header.size), header.size);
}
