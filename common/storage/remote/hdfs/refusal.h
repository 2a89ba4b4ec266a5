/* refusal.h: what a WebHDFS server's failure means. HTTP codes say little, since nearly every
 * Java exception is a 403, so this goes by the RemoteException in the body. */
#pragma once

#include "common/storage/remote/http.h"

#define WEBHDFS_TOKEN_FILE "MILLRACE_HDFS_TOKEN_FILE"

enum hdfs_refusal {
    HDFS_REFUSAL_OF_REQUEST,
    HDFS_REFUSAL_STANDBY,     /* another name node may accept it */
    HDFS_REFUSAL_NOT_WEBHDFS, /* the address is some other server's */
};

/* Fills *err with the status and the cause, leaving out `token`, which may be NULL. */
enum hdfs_refusal hdfs_refusal_explain(const struct http_reply *reply, const char *token,
                                       struct error *err);
