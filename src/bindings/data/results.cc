// The figures cross as JSON.
#include "bindings/data/results.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <nlohmann/json.hpp>

#include "bindings/common/gil.h"
#include "results/queries.h"

namespace smalti::bindings {

void bind_results(nanobind::module_& module) {
  using results::Query;
  nanobind::class_<Query>(module, "Query")
      .def(nanobind::init())
      .def_rw("results", &Query::results)
      .def_rw("column", &Query::column)
      .def_rw("threads", &Query::threads)
      .def_rw("output", &Query::output)
      .def_rw("overwrite", &Query::overwrite)
      .def_rw("dataset", &Query::dataset)
      .def_rw("opened", &Query::opened)
      .def_rw("like", &Query::like)
      .def("set_image",
           [](Query& self, const nanobind::bytes& file) {
             self.like_bytes.emplace(file.c_str(), file.size());
           })
      .def_rw("text", &Query::text)
      .def_rw("tokenize", &Query::tokenize)
      .def_rw("model", &Query::model)
      .def_rw("top_k", &Query::top_k)
      .def_rw("threshold", &Query::threshold)
      .def_rw("truth", &Query::truth)
      .def_rw("labels", &Query::labels);
  for (const auto& [name, ask] :
       {std::pair("search", &results::search), std::pair("duplicates", &results::duplicates),
        std::pair("report", &results::report)}) {
    module.def(name, [ask = ask](const Query& query) {
      std::string figures;
      interruptibly([&] {
        figures = results::checked(ask, query)
                      .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
      });
      return figures;
    });
  }
}

}  // namespace smalti::bindings
