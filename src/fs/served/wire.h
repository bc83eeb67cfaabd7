#ifndef HD_FS_SERVED_WIRE_H
#define HD_FS_SERVED_WIRE_H
#include "base/json.h"
#include "fs/fs.h"

/* One call takes one connection, on which both ends are the same build. Each sends chunks: a length
 * of four bytes, and that many bytes. An empty chunk ends a file's content.
 *
 *     the driver:  the request in JSON; to write or append, the content
 *     the server:  the content, which is empty unless a file is read; the reply in JSON
 *
 * Paths and names are percent-encoded, since they need not be UTF-8. */

enum { HD_SERVED_CHUNK = 256 << 10 };

/* All of these block. If the other end has gone, the cause is EAGAIN. */

int hd_served_send(int socket, const void *bytes, size_t len, hd_error *err);
int hd_served_send_json(int socket, const json_t *value, hd_error *err);

/* Gives the sink each chunk, up to the empty one. */
int hd_served_receive_content(int socket, hd_fs_sink *sink, void *context, hd_error *err);
json_t *hd_served_receive_json(int socket, hd_error *err);

json_t *hd_served_entry_to_json(const hd_fs_entry *entry);
hd_fs_entry hd_served_entry_from_json(const json_t *json);

#endif
