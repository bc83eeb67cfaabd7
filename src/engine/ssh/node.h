#ifndef HD_ENGINE_SSH_NODE_H
#define HD_ENGINE_SSH_NODE_H
#include "engine/node.h"

/* `howdah node ssh` is the coordinator, a slot, or the command of an ssh session. */
extern const hd_node_ops hd_ssh_node;

#endif
