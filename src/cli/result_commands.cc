// `search`, `duplicates` and `report`.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/interruption.h"
#include "base/os/terminal.h"
#include "cli/commands.h"
#include "cli/report.h"

namespace smalti::cli {
namespace {

/// Prints the figures as JSON if that is asked for, and otherwise has `print` say them.
void answer(const Arguments& arguments, Json (*ask)(const results::Query&),
            void (*print)(const Json&)) {
  results::Query query = arguments.query;
  query.threads = arguments.threads.front();
  query.dataset = arguments.dataset;
  query.dataset_options = arguments.dataset_options;
  query.model = arguments.model;
  query.tokenize = arguments.services.tokenize;
  if (!arguments.labels.empty()) query.labels = read_labels(arguments.labels);
  const InterruptScope interrupts;
  const Interruption stop([&] { return interrupts.interrupted(); });
  const Json figures = results::checked(ask, query);
  arguments.json ? print_json(figures) : print(figures);
  if (const auto pictures = figures.find("pictures");
      pictures != figures.end() && (*pictures)["missing"] > 0) {
    const std::string reason = (*pictures)["reason"];
    fmt::print(stderr, "the page lacks {}: {}; --dataset says where they are\n",
               counted((*pictures)["missing"], "picture"),
               reason.empty() ? "their images are gone or changed" : shown(reason));
  }
}

void print_hit(const Json& hit) {
  fmt::print(
      "{:.3f}  {}\n", hit["score"].get<double>(),
      hit["path"].is_null() ? "row " + hit["row"].dump() : shown(hit["path"].get<std::string>()));
}

void print_skipped(const Json& figures) {
  if (figures["without_vector"] > 0)
    fmt::print(stderr, "left out: {} with no vector\n", counted(figures["without_vector"], "row"));
}

}  // namespace

void run_search(const Arguments& arguments) {
  answer(arguments, results::search, [](const Json& figures) {
    std::ranges::for_each(figures["results"], print_hit);
    print_skipped(figures);
  });
}

void run_duplicates(const Arguments& arguments) {
  answer(arguments, results::duplicates, [](const Json& figures) {
    for (const Json& group : figures["groups"]) {
      std::ranges::for_each(group, print_hit);
      fmt::print("\n");
    }
    fmt::print(stderr, "{} with {} of {}, at cosines of {} or more\n",
               counted(figures["group_count"], "group"), figures["rows_in_groups"].dump(),
               counted(figures["rows"], "row"), figures["threshold"].dump());
    print_skipped(figures);
  });
}

void run_report(const Arguments& arguments) {
  answer(arguments, results::report, [](const Json& figures) {
    fmt::print("{}, {} failed\n", counted(figures["rows"], "row"), figures["failed"].dump());
    if (!figures.contains("accuracy")) return;
    const Json& accuracy = figures["accuracy"];
    fmt::print("top-1 accuracy {}{}, on {}\n", percent(accuracy["top1"], 1),
               accuracy["top5"].is_null() ? "" : ", top-5 " + percent(accuracy["top5"], 1),
               counted(accuracy["rows"], "row"));
  });
}

}  // namespace smalti::cli
