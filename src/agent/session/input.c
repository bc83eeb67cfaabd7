#include "agent/session/input.h"

#include <fcntl.h>

#include "agent/session/tunnel.h"
#include "agent/uplink/uplink.h"

/* How long the input may be without its client, which may be looking for a new coordinator. */
enum { PATIENCE_MS = 5 * 60 * 1000 };

struct hd_task_input {
    const hd_agent_context *agent;
    int fd;
    hd_tunnel *tunnel; /* NULL on the client's machine */
    struct event *deadline;
    int64_t session; /* 0 for none */
    bool is_typed, is_complete;
};

static void on_send(void *context, hd_message *message)
{
    const hd_task_input *input = context;
    message->session.id = input->session;
    if (input->session)
        hd_uplink_send(input->agent->uplink, message);
}

/* An end of file would pass a part of the data off as the whole. A terminal has no more to give. */
HD_CALLBACK(on_deadline)
{
    hd_task_input *input = context;
    if (input->is_typed) {
        hd_tunnel_receive(input->tunnel, HD_MESSAGE(HD_MSG_SESSION_DATA, .session.ended = true));
        return;
    }
    hd_uplink_send_durable(
        input->agent->uplink,
        HD_MESSAGE(HD_MSG_FAULT,
                   .fault = {.kind = HD_FAULT_SETUP,
                             .message = "lacks the rest of its input: the client has gone, or "
                                        "cannot reach the coordinator",
                             .hint = "keep `howdah run --stdin` going until its input has ended, "
                                     "or send the data with --file"}));
    hd_loop_after(input->deadline, PATIENCE_MS);
}

hd_task_input *hd_task_input_new(const hd_agent_context *agent, int *fd, int *proc)
{
    const hd_agent_node *node = agent->node;
    bool is_piped = node->remote && !node->remote->is_started_by_hand;
    int slot, ends[2] = {hd_process_kept_input(), -1};
    if (!node->job->stdin_task ||
        !hd_job_find_process(node->job, node->job->stdin_task, &slot, proc) ||
        slot != agent->run_slot || (is_piped && pipe2(ends, O_CLOEXEC) < 0))
        return NULL;
    hd_task_input *input = HD_NEW(hd_task_input);
    *input = (hd_task_input){agent, ends[0]};
    *fd = HD_MAX(ends[0], 0);
    if (!is_piped)
        return input;
    input->tunnel = hd_tunnel_new(node->loop, &(hd_tunnel_owner){input, on_send}, ends[1], -1, -1);
    input->deadline = hd_loop_timer(node->loop, on_deadline, input);
    hd_loop_after(input->deadline, PATIENCE_MS);
    return input;
}

void hd_task_input_free(hd_task_input *input)
{
    if (input && input->tunnel) {
        hd_tunnel_free(input->tunnel);
        event_free(input->deadline);
        close(input->fd);
    }
    free(input);
}

bool hd_task_input_is_typed(const hd_task_input *input, int proc)
{
    return input && hd_agent_stdin(input->agent, proc) && input->is_typed;
}

bool hd_task_input_open(hd_task_input *input, const hd_session_message *request)
{
    if (!input || !input->tunnel)
        return false;
    input->session = request->id;
    input->is_typed = request->has_terminal;
    event_del(input->deadline);
    hd_tunnel_resume(input->tunnel, request->offset);
    return true;
}

void hd_task_input_disconnect(hd_task_input *input)
{
    if (!input || !input->session)
        return;
    input->session = 0;
    if (!input->is_complete)
        hd_loop_after(input->deadline, PATIENCE_MS);
}

void hd_task_input_receive(hd_task_input *input, const hd_message *message)
{
    if (!input || !input->session || message->session.id != input->session)
        return;
    if (message->kind == HD_MSG_SESSION_CLOSE) {
        hd_task_input_disconnect(input);
        return;
    }
    input->is_complete = input->is_complete || message->session.ended;
    hd_tunnel_receive(input->tunnel, message);
}
