#include "gpu/share.h"

#include "unit.h"

enum { DEVICES = 6, CLAIMS = 4 };

static json_t *devices_in(unsigned set)
{
    json_t *devices = json_array();
    for (int i = 0; i < DEVICES; i++)
        if (set >> i & 1)
            json_array_append_new(
                devices, json_pack("{so si}", "uuid", json_sprintf("GPU-%d", i), "bit", 1 << i));
    return devices;
}

/* Hall's condition: no set of claims wants more than it sees. */
static bool is_possible(const hd_gpu_claim *claims, const unsigned *sets)
{
    for (unsigned some = 1; some < 1U << CLAIMS; some++) {
        unsigned seen = 0;
        int wanted = 0;
        for (int i = 0; i < CLAIMS; i++) {
            seen |= some >> i & 1 ? sets[i] : 0;
            wanted += some >> i & 1 ? claims[i].wanted : 0;
        }
        if (wanted > __builtin_popcount(seen))
            return false;
    }
    return true;
}

TEST(devices_are_shared_out_whenever_that_is_possible)
{
    unsigned seed = 1, met = 0;
    for (int round = 0; round < 5000; round++) {
        hd_gpu_claim claims[CLAIMS];
        unsigned sets[CLAIMS], taken = 0;
        for (int i = 0; i < CLAIMS; i++) {
            sets[i] = rand_r(&seed) % (1U << DEVICES);
            claims[i] = (hd_gpu_claim){i % 2 ? "a" : "b", rand_r(&seed) % 3, devices_in(sets[i])};
        }
        int unmet;
        HD_AUTO(json) json_t *shares = hd_gpu_share(claims, CLAIMS, &unmet);
        assert_int_equal(shares != NULL, is_possible(claims, sets));
        met += shares != NULL;
        for (int i = 0; i < CLAIMS; i++) {
            const json_t *share = json_array_get(shares, i), *device;
            assert_int_equal(json_array_size(share), shares ? claims[i].wanted : 0);
            size_t index;
            json_array_foreach (share, index, device) {
                unsigned bit = hd_json_int(device, "bit", 0);
                assert_true(bit & sets[i] & ~taken);
                taken |= bit;
            }
            json_decref(claims[i].visible);
        }
    }
    assert_in_range(met, 1000, 4000);
}

TEST(an_index_is_the_same_device_only_on_the_same_host)
{
    HD_AUTO(json) json_t *first = json_pack("[{ss}]", "id", "0");
    hd_gpu_claim claims[] = {{"a", 1, first}, {"b", 1, first}, {"a", 1, first}};
    int unmet;
    HD_AUTO(json) json_t *shares = hd_gpu_share(claims, 2, &unmet);
    assert_non_null(shares);
    assert_null(hd_gpu_share(claims, 3, &unmet));
    assert_int_equal(unmet, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(devices_are_shared_out_whenever_that_is_possible),
        cmocka_unit_test(an_index_is_the_same_device_only_on_the_same_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
