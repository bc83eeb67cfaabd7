#include "fs/hdfs/lease.h"

#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "fs/driver.h"
#include "fs/hdfs/namenode.h"

#define HOLDER_PREFIX "howdah_"
/* After this long without a renewal, another client may take the file. */
enum { SOFT_LIMIT_MS = 60000, LONGEST_PAUSE_MS = 200 };

hd_hdfs_lease hd_hdfs_lease_for(hd_hdfs *hdfs, const char *path)
{
    hd_hdfs_lease lease = {hdfs, path, HOLDER_PREFIX, hd_clock_steady_ms()};
    hd_random_name(lease.holder + strlen(HOLDER_PREFIX),
                   sizeof lease.holder - strlen(HOLDER_PREFIX));
    return lease;
}

int hd_hdfs_lease_period_ms(const hd_hdfs_lease *lease)
{
    return HD_MIN(lease->hdfs->socket_timeout_ms, SOFT_LIMIT_MS) / 4 + 1;
}

void hd_hdfs_lease_keep(hd_hdfs_lease *lease)
{
    if (hd_clock_steady_ms() - lease->renewed_ms < hd_hdfs_lease_period_ms(lease))
        return;
    Hd__Namenode__Name request = HD__NAMENODE__NAME__INIT;
    request.name = lease->holder;
    hd_error ignored;
    hd_namenode_do(lease->hdfs, "renewLease", &request.base, HD_CALL_TIDYING, &ignored);
    lease->renewed_ms = hd_clock_steady_ms();
}

int hd_hdfs_lease_complete(hd_hdfs_lease *lease, Hd__Hdfs__Block *last, hd_error *err)
{
    Hd__Namenode__Complete request = HD__NAMENODE__COMPLETE__INIT;
    request.path = (char *)lease->path;
    request.holder = lease->holder;
    request.last = last;
    request.file_id = lease->file_id;
    int64_t began_ms = hd_clock_steady_ms();
    /* The NameNode says no until a DataNode has reported the last block, which is mostly at once.
     */
    for (int64_t waited_ms = 0; waited_ms < lease->hdfs->patience_ms;
         waited_ms = hd_clock_steady_ms() - began_ms) {
        HD_AUTO(proto)
        Hd__Namenode__Result *result = hd_namenode_call(lease->hdfs, "complete", &request.base,
                                                        &hd__namenode__result__descriptor, 0, err);
        if (!result || result->is_done)
            return result ? 0 : -1;
        hd_clock_sleep_ms(HD_MIN(waited_ms / 2 + 1, LONGEST_PAUSE_MS));
        hd_hdfs_lease_keep(lease);
    }
    return hd_fs_fail_as(err, EAGAIN,
                         "try again later, or allow more time with HOWDAH_FS_TIMEOUT=5m",
                         "its DataNodes have not reported the last block to the NameNode");
}

void hd_hdfs_lease_abandon(hd_hdfs_lease *lease)
{
    Hd__Namenode__Lease request = HD__NAMENODE__LEASE__INIT;
    request.path = (char *)lease->path;
    request.holder = lease->holder;
    hd_error ignored;
    hd_namenode_do(lease->hdfs, "recoverLease", &request.base, HD_CALL_TIDYING, &ignored);
}
