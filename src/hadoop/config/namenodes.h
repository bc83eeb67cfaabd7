#ifndef HD_HADOOP_CONFIG_NAMENODES_H
#define HD_HADOOP_CONFIG_NAMENODES_H
#include "hadoop/config/config.h"

/* The NameNodes behind the authority of an hdfs, webhdfs or swebhdfs URL. */
typedef struct {
    hd_strings webs; /* "http://host:port" of each, or https */
    /* Every name that a delegation token for them may carry as its service, except that a host
     * may also appear there as its IP address. */
    hd_strings services;
    hd_strings rpcs; /* "host:port" of each one's RPC, where that is known */
    bool logical;    /* the authority is a name service with failover */
    bool guessed;    /* a web port is only Hadoop's default */
} hd_namenodes;

/* The authority is a name service, or a host with or without a port. */
int hd_namenodes_find(const hd_hadoop_config *config, const char *scheme, const char *authority,
                      hd_namenodes *found, hd_error *err);
void hd_drop_namenodes(hd_namenodes *namenodes);

/* The host of "host:port", "host" or "[::1]:port". The caller frees. */
char *hd_address_host(const char *address);
/* Borrowed from the address, unless it has none. */
const char *hd_address_port(const char *address, const char *otherwise);

#endif
