#ifndef HD_HADOOP_DELEGATION_H
#define HD_HADOOP_DELEGATION_H
#include "hadoop/namenodes.h"

/* Looks in the file that HADOOP_TOKEN_FILE_LOCATION names for these NameNodes' token, and gives
 * it as WebHDFS takes it, or NULL if there is none. The file is read at every call, so a renewed
 * one takes effect. The caller frees. */
int hd_delegation_find(const hd_namenodes *namenodes, char **token, hd_error *err);

#endif
