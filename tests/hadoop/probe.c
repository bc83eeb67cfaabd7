/* Lets the tests call Hadoop's daemons through src/hadoop, with messages that they encode.
 *
 * Each line of input is a JSON object with "do", and is answered by one that has the result or
 * "error", "hint" and "cause". Bytes are in base64. */
#include "base/crypto.h"
#include "base/file.h"
#include "base/json.h"
#include "fs/hdfs/home.h"
#include "fs/hdfs/tokens.h"
#include "fs/range.h"
#include "hadoop/config/config.h"
#include "hadoop/rpc/manager.h"
#include "hadoop/security/kerberos.h"

static void start_any(ProtobufCMessage *message);

/* It has no fields, so protobuf-c keeps all that it is given as unknown ones. */
static const ProtobufCMessageDescriptor any = {
    .magic = PROTOBUF_C__MESSAGE_DESCRIPTOR_MAGIC,
    .name = "Any",
    .sizeof_message = sizeof(ProtobufCMessage),
    .message_init = start_any,
};

static void start_any(ProtobufCMessage *message)
{
    *message = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&any);
}

static hd_manager *manager;
static hd_rpc *rpc;

static json_t *take_text(char *text)
{
    json_t *value = text ? json_string(text) : NULL;
    free(text);
    return value;
}

static hd_token *token_of(const json_t *order, hd_error *err)
{
    const char *text = hd_json_text(order, "token", NULL);
    return text ? hd_token_from_url(text, err) : NULL;
}

static json_t *do_manager(const json_t *order, hd_error *err)
{
    hd_manager_free(manager);
    bool scheduler = hd_json_flag(order, "scheduler");
    if (!(manager = hd_manager_new(scheduler ? HD_MANAGER_SCHEDULER : HD_MANAGER_CLIENTS, err)))
        return NULL;
    HD_AUTO(memory) hd_token *token = token_of(order, err);
    if (token)
        hd_manager_set_token(manager, token);
    return json_string(hd_manager_address(manager));
}

static json_t *do_connect(const json_t *order, hd_error *err)
{
    hd_manager_free(HD_TAKE(manager));
    hd_rpc_free(rpc);
    HD_AUTO(memory) hd_token *token = token_of(order, err);
    hd_rpc_target target = {hd_json_text(order, "address", ""), hd_json_text(order, "protocol", ""),
                            token, hd_json_text(order, "principal_key", NULL),
                            (int)hd_json_int(order, "timeout_ms", 60000)};
    return (rpc = hd_rpc_connect(&target, err)) ? json_true() : NULL;
}

static json_t *do_call(const json_t *order, hd_error *err)
{
    size_t len;
    HD_AUTO(memory) uint8_t *bytes = hd_base64_decode(hd_json_text(order, "request", ""), &len);
    HD_AUTO(proto) ProtobufCMessage *request = protobuf_c_message_unpack(&any, NULL, len, bytes);
    const char *method = hd_json_text(order, "method", "");
    int64_t patience_ms = hd_json_int(order, "patience_ms", 0);
    HD_AUTO(proto)
    ProtobufCMessage *reply =
        manager ? hd_manager_call(manager, method, request, &any, patience_ms, err)
                : hd_rpc_call(rpc, method, request, &any, err);
    if (!reply)
        return NULL;
    HD_AUTO(memory) uint8_t *packed = hd_alloc(protobuf_c_message_get_packed_size(reply) + 1, 1);
    return take_text(hd_base64(packed, protobuf_c_message_pack(reply, packed)));
}

static json_t *do_threw(const json_t *order, hd_error *err)
{
    (void)err;
    const char *name = hd_json_text(order, "name", "");
    return json_boolean(manager ? hd_manager_threw(manager, name) : hd_rpc_threw(rpc, name));
}

static json_t *do_log_in(const json_t *order, hd_error *err)
{
    const char *path = hd_json_text(order, "path", NULL);
    if (path && hd_kerberos_use_keytab(path, hd_json_text(order, "principal", NULL), err) < 0)
        return NULL;
    return take_text(hd_kerberos_identity(NULL, err));
}

static json_t *do_tokens(const json_t *order, hd_error *err)
{
    HD_AUTO(credentials) hd_credentials *tokens = hd_credentials_new();
    HD_AUTO(text)
    char *renewer = hd_copy(hd_json_text(order, "renewer", NULL)) ?: hd_manager_principal(err);
    if (!renewer || hd_hdfs_add_token(hd_json_text(order, "url", ""), renewer, tokens, err) < 0)
        return NULL;
    size_t len;
    HD_AUTO(memory) void *file = hd_credentials_format(tokens, &len);
    json_t *list = json_array();
    const hd_token *token;
    for (size_t i = 0; (token = hd_credentials_token_at(tokens, i)); i++) {
        int64_t issued_ms = 0, max_ms = 0;
        hd_token_life(token, &issued_ms, &max_ms);
        json_array_append_new(list, json_pack("{so so so sI}", "kind",
                                              take_text(hd_bytes_copy(token->kind)), "service",
                                              take_text(hd_bytes_copy(token->service)), "text",
                                              take_text(hd_token_for_url(token, err)), "life_ms",
                                              (json_int_t)(max_ms - issued_ms)));
    }
    return json_pack("{so so}", "file", take_text(hd_base64(file, len)), "tokens", list);
}

static json_t *do_home(const json_t *order, hd_error *err)
{
    (void)order;
    return take_text(hd_hdfs_home(err));
}

static json_t *do_export(const json_t *order, hd_error *err)
{
    (void)order;
    return take_text(hd_hadoop_config_export(err));
}

static json_t *do_append(const json_t *order, hd_error *err)
{
    size_t len;
    HD_AUTO(text)
    char *bytes = hd_file_read(hd_json_text(order, "path", ""), SIZE_MAX / 2, &len, err);
    return bytes && hd_fs_append(hd_json_text(order, "url", ""), bytes, len, err) == 0 ? json_true()
                                                                                       : NULL;
}

static json_t *obey(const json_t *order, hd_error *err)
{
    static const struct {
        const char *name;
        json_t *(*run)(const json_t *order, hd_error *err);
    } orders[] = {
        {"manager", do_manager}, {"connect", do_connect}, {"call", do_call},
        {"threw", do_threw},     {"log_in", do_log_in},   {"tokens", do_tokens},
        {"home", do_home},       {"export", do_export},   {"append", do_append},
    };
    for (size_t i = 0; i < HD_COUNT(orders); i++)
        if (hd_equal(orders[i].name, hd_json_text(order, "do", "")))
            return orders[i].run(order, err);
    abort();
}

int main(void)
{
    hd_error err = {0};
    if (hd_crypto_load(&err) < 0)
        return hd_error_print(&err);
    HD_AUTO(text) char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        HD_AUTO(json) json_t *order = json_loads(line, 0, NULL);
        json_t *result = obey(order, &err);
        HD_AUTO(json)
        json_t *answer = result ? json_pack("{so}", "result", result)
                                : json_pack("{so ss si}", "error", hd_json_string(err.text), "hint",
                                            err.hint, "cause", err.cause);
        json_dumpf(answer, stdout, JSON_COMPACT);
        puts("");
        fflush(stdout);
    }
    hd_manager_free(manager);
    hd_rpc_free(rpc);
    return 0;
}
