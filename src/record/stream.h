#ifndef HD_RECORD_STREAM_H
#define HD_RECORD_STREAM_H
#include <stdint.h>
#include <sys/types.h>

#include "record/run.h"

/* Reads a file of a run that grows: a log, or the events. On local disk it is a plain file. In
 * a remote store it is a directory of segments, each named by the offset of its first byte. */
typedef struct hd_stream hd_stream;

#define HD_SEGMENT_NAME "%016" PRId64

/* Borrows the run. `name` is relative to its directory, and need not exist yet. */
hd_stream *hd_stream_new(const hd_run *run, const char *name);
void hd_stream_free(hd_stream *stream);
HD_DEFINE_DROP(stream, hd_stream, hd_stream_free)

/* Up to len bytes from the offset; 0 if there are none yet. */
ssize_t hd_stream_read(hd_stream *stream, int64_t offset, char *bytes, size_t len, hd_error *err);

/* The next whole line, without its newline, borrowed until the next call. Returns 1, or 0 if
 * there is none yet: a line that is still being written is not a line. */
int hd_stream_next_line(hd_stream *stream, char **line, size_t *len, hd_error *err);

/* Goes back to the first line, and forgets what the store was seen to hold. */
void hd_stream_rewind(hd_stream *stream);

/* How many bytes the lines so far had. */
int64_t hd_stream_position(const hd_stream *stream);

/* How many bytes the segments at a URL hold; 0 if there are none. */
int64_t hd_segments_size(const char *url, hd_error *err);

#endif
