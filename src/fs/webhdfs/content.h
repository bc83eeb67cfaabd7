#ifndef HD_FS_WEBHDFS_CONTENT_H
#define HD_FS_WEBHDFS_CONTENT_H
#include "fs/driver.h"
#include "fs/http/request.h"

/* The driver's operations on the content of files. */
int hd_webhdfs_read(const hd_url *url, const hd_fs_reading *reading, hd_error *err);
int hd_webhdfs_write(const hd_url *url, hd_body *body, int mode, hd_error *err);
int hd_webhdfs_append(const hd_url *url, const void *bytes, size_t len, hd_error *err);

#endif
