#include "unit.h"

#include <netinet/in.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/text.h"
#include "fs/fs.h"

/* Answers every request on the Nth connection with the digit N. */
static void serve(int listener)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int number = 1, fd; (fd = accept(listener, NULL, NULL)) >= 0; number++) {
        if (fork() != 0)
            continue;
        for (char request[4096]; read(fd, request, sizeof request) > 0;)
            dprintf(fd, "HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n%d", number);
        break;
    }
    _exit(0);
}

static int connection_used(const char *url)
{
    hd_error err;
    HD_AUTO(text) char *body = hd_fs_load(url, 1, NULL, &err);
    return body ? *body - '0' : 0;
}

TEST(a_child_opens_its_own_connection_and_the_parent_keeps_its)
{
    HD_AUTO(fd) int listener = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    assert_int_equal(bind(listener, (struct sockaddr *)&address, size), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &size), 0);
    assert_int_equal(listen(listener, 4), 0);
    if (fork() == 0)
        serve(listener);
    setenv("no_proxy", "*", 1);
    HD_AUTO(text) char *url = hd_format("http://127.0.0.1:%d/", ntohs(address.sin_port));

    assert_int_equal(connection_used(url), 1);
    pid_t child = fork();
    if (child == 0)
        _exit(connection_used(url));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WEXITSTATUS(status), 2);
    assert_int_equal(connection_used(url), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_opens_its_own_connection_and_the_parent_keeps_its),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
