#include "engine/ssh/doctor.h"

#include <string.h>
#include <sys/utsname.h>

#include "base/pool.h"
#include "base/tool.h"
#include "base/units.h"
#include "engine/ssh/command.h"
#include "record/run.h"

#define MARK "howdah-doctor|"
/* Prints the platform, the C library, the path of tar, the tasks' disk, and its free KiB. */
#define SCRIPT                                                                                     \
    "t=${TMPDIR:-/var/tmp}; echo \"" MARK "$(uname -sm)|$(getconf GNU_LIBC_VERSION)|"              \
    "$(command -v tar)|$t|$(df -Pk \"$t\" | tail -n 1 | tr -s \" \" | cut -d \" \" -f 4)\""

/* Less than one environment with PyTorch takes. */
#define LITTLE_ROOM (2 * HD_GIB)

enum { LOGINS_AT_ONCE = 8, LIMIT_S = 60 };

typedef struct {
    char *answer;
    hd_error *problem;
} finding;

/* hd_doctor_try gives a check no context. */
static struct {
    hd_ssh_hosts hosts;
    finding *findings;
    int next;
} survey;

static int check_hosts(hd_doctor *doctor, const hd_job *job, hd_error *err)
{
    if (hd_ssh_hosts_of(job, &survey.hosts, err) < 0 || hd_ssh_check_command(job, err) < 0)
        return -1;
    hd_doctor_pass(doctor, "%d named, and ssh is on PATH", survey.hosts.count);
    return 0;
}

static int ask_host(void *job, size_t index, hd_error *err)
{
    const hd_ssh_host *host = &survey.hosts.items[index];
    finding *found = &survey.findings[index];
    HD_AUTO(strings) hd_strings words = {0};
    HD_AUTO(env) hd_env env = {0};
    hd_ssh_command(job, host, SCRIPT, false, &words, &env);
    HD_AUTO(memory) char **envp = hd_env_list(&env);
    found->answer = hd_tool_ask_on(&(hd_tool_terms){envp, LIMIT_S},
                                   (const char *const *)words.items, NULL, err);
    if (!found->answer || !strstr(found->answer, MARK))
        hd_ssh_explain(host, found->answer ?: err->text, found->problem = HD_NEW(hd_error));
    return 0;
}

static int check_host(hd_doctor *doctor, const hd_job *job, hd_error *err)
{
    (void)job;
    const char *label = survey.hosts.items[survey.next].label;
    const finding *found = &survey.findings[survey.next];
    if (found->problem) {
        *err = *found->problem;
        return -1;
    }
    char *rest = strstr(found->answer, MARK) + strlen(MARK);
    const char *fields[5];
    for (size_t i = 0; i < HD_COUNT(fields); i++)
        fields[i] = strsep(&rest, "|\n") ?: "";
    const char *platform = fields[0], *libc = fields[1], *tar = fields[2], *disk = fields[3];
    struct utsname own;
    uname(&own);
    HD_AUTO(text) char *wanted = hd_format("%s %s", own.sysname, own.machine);
    if (!hd_equal(platform, wanted))
        return hd_fail(err, 0, "start the run from a machine of the hosts' kind",
                       "%s is %s, and this machine's programs are for %s", label, platform, wanted);
    if (!hd_starts_with(libc, "glibc ") || strverscmp(libc, "glibc 2.28") < 0)
        return hd_fail(err, 0, "use a host with glibc 2.28 or later", "%s has %s", label,
                       *libc ? libc : "no glibc");
    if (!*tar)
        return hd_fail(err, 0, "install it there", "%s has no tar to unpack Howdah with", label);
    int64_t room = HD_MIN(HD_MAX(strtoll(fields[4], NULL, 10), 0), INT64_MAX / HD_KIB) * HD_KIB;
    if (room < LITTLE_ROOM)
        hd_doctor_warn(doctor, "give runs another disk with -e TMPDIR=DIR",
                       "%s has only %s free in %s", label, hd_show_size(room).text, disk);
    else
        hd_doctor_pass(doctor, "%s: %s, %s, with %s free in %s", label, platform, libc,
                       hd_show_size(room).text, disk);
    return 0;
}

static int check_store(hd_doctor *doctor, const hd_job *job, hd_error *err)
{
    HD_AUTO(text) char *store = hd_store_url(job->store, err);
    return store ? hd_doctor_check_store(doctor, store, err) : -1;
}

static void examine(hd_doctor *doctor, const hd_job *job)
{
    hd_doctor_try(doctor, "store", check_store, job);
    if (hd_doctor_try(doctor, "hosts", check_hosts, job)) {
        survey.findings = hd_alloc(survey.hosts.count, sizeof(finding));
        hd_error ignored; /* each host has its own */
        hd_pool_run(survey.hosts.count, LOGINS_AT_ONCE, ask_host, (void *)job, &ignored);
        for (survey.next = 0; survey.next < survey.hosts.count; survey.next++) {
            hd_doctor_try(doctor, "host", check_host, job);
            free(survey.findings[survey.next].answer);
            free(survey.findings[survey.next].problem);
        }
        free(survey.findings);
    }
    hd_drop_ssh_hosts(&survey.hosts);
}

const hd_doctor_ops hd_ssh_doctor = {examine};
