#ifndef HD_FS_S3_EXPORT_H
#define HD_FS_S3_EXPORT_H
#include <stdbool.h>

#include "base/error.h"

/* The chosen AWS profile, and no other, as a config file for a machine that lacks this one's files.
 * A role goes with the keys that assume it, so that it can be renewed there. Keys that only a
 * command or a file of this machine can give go as they are now.
 *
 * The text is empty if there is no profile. *is_temporary says whether its keys will expire. The
 * caller frees. */
char *hd_aws_profile_export(bool with_keys, bool *is_temporary, hd_error *err);

#endif
