#include "bindings/data/capsules.h"

namespace smalti::bindings {
namespace {

/// It keeps `exported` alive.
nb::object capsule_of(std::shared_ptr<void> exported, const char* name) {
  nb::object capsule = nb::steal(PyCapsule_New(exported.get(), name, [](PyObject* self) {
    delete static_cast<std::shared_ptr<void>*>(PyCapsule_GetContext(self));
  }));
  if (!capsule.is_valid()) throw nb::python_error();
  PyCapsule_SetContext(capsule.ptr(), new std::shared_ptr<void>(std::move(exported)));
  return capsule;
}

void* pointer_in(const nb::object& capsule, const char* name) {
  void* pointer = PyCapsule_GetPointer(capsule.ptr(), name);
  if (pointer == nullptr) throw nb::python_error();
  return pointer;
}

}  // namespace

nb::object to_capsules(const ArrowBatch& batch) {
  return nb::make_tuple(capsule_of(batch.schema, "arrow_schema"),
                        capsule_of(batch.array, "arrow_array"));
}

ArrowExport::ArrowExport(nb::handle object)
    : capsules(object.attr("__arrow_c_array__")()),
      schema(static_cast<ArrowSchema*>(pointer_in(capsules[0], "arrow_schema"))),
      array(static_cast<ArrowArray*>(pointer_in(capsules[1], "arrow_array"))) {}

}  // namespace smalti::bindings
