#include "base/os/cpu_budget.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

namespace smalti {
namespace {

namespace fs = std::filesystem;

class CgroupQuota : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root_); }

  void write(const fs::path& file, const std::string& text) const {
    fs::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text;
  }

  fs::path root_ = testing::TempDir() + "cgroup-" + std::to_string(getpid());
};

TEST_F(CgroupQuota, IsTheTightestOfAllAncestors) {
  write("proc/self/cgroup", "0::/pod/container\n");
  write("sys/fs/cgroup/pod/container/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_quota(root_), std::nullopt);
  write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  write("sys/fs/cgroup/pod/cpu.max", "350000 100000\n");
  EXPECT_EQ(cgroup_quota(root_), 3);
}

TEST_F(CgroupQuota, ReadsVersionOneAndLeavesAtLeastOneCpu) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cgroup_quota(root_), std::nullopt);
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "20000\n");
  EXPECT_EQ(cgroup_quota(root_), 1);
}

}  // namespace
}  // namespace smalti
