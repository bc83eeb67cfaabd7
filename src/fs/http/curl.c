#include "fs/http/curl.h"

#include "base/lock.h"
#include "base/memory.h"
#include "base/text.h"

HD_LATE_DEFINE(curl, HD_CURL_SYMBOLS, "libcurl.so.4")

typedef struct idle_handle {
    CURL *handle;
    pid_t owner;
    struct idle_handle *next;
} idle_handle;

typedef struct known_host {
    char *host;
    struct known_host *next;
} known_host;

static hd_lock lock;
static idle_handle *idle;
static known_host *reached;

CURL *hd_curl_borrow(hd_error *err)
{
    static bool ready;
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    if (!ready && hd_curl_load(err) < 0)
        return NULL;
    if (!ready && hd_curl.curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        hd_fail(err, 0, NULL, "libcurl could not start");
        return NULL;
    }
    ready = true;
    /* A parent's handles stay at the bottom of the stack for good: to use one would mix two
     * processes' requests, and to close one would end the parent's TLS session. */
    if (!idle || idle->owner != getpid())
        return hd_must(hd_curl.curl_easy_init());
    HD_AUTO(memory) idle_handle *top = idle;
    idle = top->next;
    return top->handle;
}

void hd_curl_return(CURL *handle)
{
    hd_curl.curl_easy_reset(handle);
    idle_handle *top = HD_NEW(idle_handle);
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    *top = (idle_handle){handle, getpid(), idle};
    idle = top;
}

static bool is_known(const char *host)
{
    const known_host *at = reached;
    while (at && !hd_equal(at->host, host))
        at = at->next;
    return at != NULL;
}

bool hd_curl_has_reached(const char *host)
{
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    return is_known(host);
}

void hd_curl_note_reached(const char *host)
{
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    if (is_known(host))
        return;
    known_host *first = HD_NEW(known_host);
    *first = (known_host){hd_copy(host), reached};
    reached = first;
}

const char *hd_curl_authorities(void)
{
    /* Debian's, Red Hat's and SUSE's. A bundled libcurl was built for none of them. */
    static const char *const files[] = {"/etc/ssl/certs/ca-certificates.crt",
                                        "/etc/pki/tls/certs/ca-bundle.crt",
                                        "/etc/ssl/ca-bundle.pem"};
    for (size_t i = 0; HD_BUNDLED && i < HD_COUNT(files); i++)
        if (access(files[i], R_OK) == 0)
            return files[i];
    return NULL;
}
