#ifndef HD_ENGINE_KUBERNETES_MANIFEST_H
#define HD_ENGINE_KUBERNETES_MANIFEST_H
#include "base/json.h"

/* Kubernetes' objects as JSON. */

/* Reads a file of YAML or JSON that holds one object. Plain scalars get their types as they do in
 * kubectl. The cause is ENOENT for a missing file, and ENODATA for an empty one. */
json_t *hd_kube_load(const char *path, hd_error *err);

/* The member at a path such as "metadata.name", borrowed; NULL if it is absent. */
json_t *hd_kube_at(const json_t *object, const char *path);

/* The same for text. Empty text counts as absent. */
const char *hd_kube_text(const json_t *object, const char *path);

/* The first item of the list whose member `key` is this text, borrowed; or NULL. */
json_t *hd_kube_find(const json_t *list, const char *key, const char *text);

/* Lays `changes` over `base`. Objects are merged, and null removes a member. Lists of objects are
 * joined, where an item replaces an earlier one of the same name. */
void hd_kube_merge(json_t *base, const json_t *changes);

#define HD_EACH_ITEM(list, item)                                                                   \
    for (size_t item##_index = 0; ((item) = json_array_get(list, item##_index)); item##_index++)

#endif
