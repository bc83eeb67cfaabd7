#include "fs/hdfs/exception.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "fs/driver.h"

#define OWNER_HINT                                                                                 \
    "check the owner and mode with `howdah fs ls`; you act as HADOOP_USER_NAME, or as your "       \
    "Kerberos principal"

/* The first that fits counts. Some exceptions arrive wrapped, and only the message tells. */
static const struct {
    const char *exception, *in_message;
    int cause;
    const char *hint;
} meanings[] = {
    {"StandbyException", NULL, EAGAIN,
     "no NameNode is active: see `hdfs haadmin -getAllServiceState`"},
    {"SecurityException", "StandbyException", EAGAIN},
    {"ObserverRetryOnActiveException", NULL, EAGAIN},
    {"RetriableException", NULL, EAGAIN},
    {"SafeModeException", NULL, EAGAIN},
    {"IOException", "in startup mode", EAGAIN},
    {"IOException", "Failed to find datanode", EAGAIN},
    {"IOException", "could only be written to", EAGAIN,
     "no DataNode could take it: see `hdfs dfsadmin -report`"},
    {"NotReplicatedYetException", NULL, EAGAIN},
    {"FileNotFoundException", "is not a file", EISDIR},
    {"FileNotFoundException", NULL, ENOENT},
    {"ParentNotDirectoryException", NULL, ENOTDIR},
    {"AccessControlException", "is not a directory", ENOTDIR},
    {"AccessControlException", NULL, EACCES, OWNER_HINT},
    {"InvalidToken", NULL, EACCES, HD_HDFS_TOKEN_HINT},
    {"SecurityException", "InvalidToken", EACCES, HD_HDFS_TOKEN_HINT},
    {"SecurityException", NULL, EACCES},
    {"AuthorizationException", NULL, EACCES},
    {"FileAlreadyExistsException", NULL, EEXIST},
    {"IOException", "must both be directories", EISDIR},
    {"IOException", "can't be moved", EXDEV, "copy it with get and put, then rm it"},
    {"IOException", "no eligible destination", EXDEV, "copy it with get and put, then rm it"},
    {"UnsupportedOperationException", NULL, ENOTSUP},
    {"RpcNoSuchMethodException", NULL, ENOSYS},
    {"NoNamenodesAvailableException", NULL, EAGAIN},
    {"RouterResolveException", NULL, ENOENT},
    {"PathIsNotEmptyDirectoryException", NULL, ENOTEMPTY},
    {"DSQuotaExceededException", NULL, EDQUOT, "free some space, or ask for a larger quota"},
    {"NSQuotaExceededException", NULL, EDQUOT, "remove some files, or ask for a larger quota"},
    {"InvalidPathException", NULL, EINVAL},
    {"IllegalArgumentException", NULL, EINVAL},
    {"PathComponentTooLongException", NULL, ENAMETOOLONG},
};

void hd_hdfs_explain(const char *exception, const char *message, int otherwise, hd_error *err)
{
    int cause = otherwise;
    const char *hint = NULL;
    for (size_t i = 0; i < HD_COUNT(meanings); i++) {
        if (hd_equal(meanings[i].exception, exception) &&
            (!meanings[i].in_message || strstr(message, meanings[i].in_message))) {
            cause = meanings[i].cause;
            hint = meanings[i].hint;
            break;
        }
    }
    /* A Java stack may follow the first line. */
    hd_fs_fail_as(err, cause, hint, "%.*s (%s)", (int)strcspn(message, "\n"), message, exception);
}
