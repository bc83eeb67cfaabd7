#include "cli/commands/fs/modules.h"

static const char errors_source[] = {
#include "_errors.inc"
    0};
static const char files_source[] = {
#include "_files.inc"
    0};
static const char hdfs_source[] = {
#include "_hdfs.inc"
    0};
static const char program_source[] = {
#include "_program.inc"
    0};
static const char server_source[] = {
#include "_server.inc"
    0};
static const char filesystem_source[] = {
#include "filesystem.inc"
    0};

json_t *hd_fs_python_modules(void)
{
    return hd_must(json_pack("{ss ss ss ss ss ss}", "_errors", errors_source, "_files",
                             files_source, "_hdfs", hdfs_source, "_program", program_source,
                             "_server", server_source, "filesystem", filesystem_source));
}
