#include "fixtures.h"

int main(void)
{
    use_plugin(&test_plugin);
    return RUN_CASES("core", config_tests(), feature_tests(), file_tests(), sorted_read_tests(),
                     order_tests(), rank_tests(), read_policy_tests(), state_tests(),
                     executor_tests(), scale_tests(), storage_tests(), writer_tests());
}
