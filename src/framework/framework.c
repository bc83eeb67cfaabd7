#include "framework/framework.h"

extern const hd_framework hd_torch, hd_xgboost;
static const hd_framework none = {"none"};
static const hd_framework *const frameworks[] = {&hd_torch, &hd_xgboost, &none};

const hd_framework *hd_framework_find(const char *name, hd_error *err)
{
    HD_AUTO(strings) hd_strings names = {0};
    for (size_t i = 0; i < HD_COUNT(frameworks); i++) {
        if (hd_equal(frameworks[i]->name, name))
            return frameworks[i];
        hd_strings_add(&names, frameworks[i]->name);
    }
    hd_refuse_unknown(err, "framework", name, &names);
    return NULL;
}
