#include <gmock/gmock.h>
#include <mxnet-cpp/MxNetCpp.h>

namespace mxnet::cpp {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Floats = std::vector<float>;

constexpr const char* kSymbol = R"({"heads": [[10, 0]], "nodes": [
  {"op": "null", "name": "data", "inputs": []},
  {"op": "null", "name": "fc_weight", "inputs": []},
  {"op": "FullyConnected", "name": "fc", "inputs": [[0, 0], [1, 0]],
   "attrs": {"num_hidden": "2", "no_bias": "True"}},
  {"op": "null", "name": "bn_gamma", "inputs": []},
  {"op": "null", "name": "bn_beta", "inputs": []},
  {"op": "null", "name": "bn_moving_mean", "inputs": []},
  {"op": "null", "name": "bn_moving_var", "inputs": []},
  {"op": "BatchNorm", "name": "bn", "inputs": [[2, 0], [3, 0], [4, 0], [5, 0], [6, 0]],
   "attrs": {"eps": "0"}},
  {"op": "null", "name": "out_label", "inputs": []},
  {"op": "Flatten", "name": "flat", "inputs": [[8, 0]]},
  {"op": "LinearRegressionOutput", "name": "out", "inputs": [[7, 0], [9, 0]]}]})";

Floats values_of(const NDArray& array) {
  Floats values;
  array.SyncCopyToCPU(&values);
  return values;
}

auto refused(const char* text) { return ThrowsMessage<dmlc::Error>(HasSubstr(text)); }

/// out = (data * diag(1, 2)) / 2 + 10
struct CppPackage : testing::Test {
  std::unique_ptr<Executor> bind(const Symbol& chosen) {
    return std::unique_ptr<Executor>(chosen.SimpleBind(cpu, arguments, {}, {}, auxiliaries));
  }

  Context cpu = Context::cpu();
  Symbol symbol = Symbol::LoadJSON(kSymbol);
  std::map<std::string, NDArray> arguments = {
      {"data", NDArray(Shape(1, 2), cpu, false)},
      {"fc_weight", NDArray(Floats{1, 0, 0, 2}, Shape(2, 2), cpu)},
      {"bn_beta", NDArray(Floats{10, 10})}};
  std::map<std::string, NDArray> auxiliaries = {{"bn_moving_mean", NDArray(Floats{0, 0})},
                                                {"bn_moving_var", NDArray(Floats{4, 4})}};
};

TEST_F(CppPackage, SymbolListsItsVariablesAndOutputs) {
  EXPECT_THAT(symbol.ListArguments(),
              ElementsAre("data", "fc_weight", "bn_gamma", "bn_beta", "out_label"));
  EXPECT_THAT(symbol.ListAuxiliaryStates(), ElementsAre("bn_moving_mean", "bn_moving_var"));
  EXPECT_THAT(symbol.ListOutputs(), ElementsAre("out_output"));
  EXPECT_THAT(symbol.GetInternals()["fc_output"].ListArguments(), ElementsAre("data", "fc_weight"));
}

TEST_F(CppPackage, BindTakesArraysInTheOrderOfTheLists) {
  std::vector<NDArray> in_order, gradients, states;
  std::vector<OpReqType> requests;
  symbol.InferExecutorArrays(cpu, &in_order, &gradients, &requests, &states, arguments, {}, {},
                             auxiliaries);
  const std::unique_ptr<Executor> executor(symbol.Bind(cpu, in_order, gradients, requests, states));
  arguments["data"].SyncCopyFromCPU(Floats{2, 3});
  executor->Forward(false);
  EXPECT_THAT(values_of(executor->outputs[0]),
              ElementsAre(testing::FloatNear(11, 1e-3), testing::FloatNear(13, 1e-3)));
}

TEST_F(CppPackage, ExecutorSeesWhatIsWrittenAfterBindingAndKeepsItsOutputsInPlace) {
  const auto executor = bind(symbol);
  const float* output = executor->outputs[0].GetData();
  EXPECT_THAT(executor->outputs[0].GetShape(), ElementsAre(1, 2));

  arguments["data"].SyncCopyFromCPU(Floats{2, 4});
  executor->Forward(false);
  EXPECT_THAT(Floats(output, output + 2), ElementsAre(11, 14));

  executor->arg_dict()["fc_weight"].Slice(1, 2) *= 2;
  executor->aux_dict()["bn_moving_mean"] = 2;
  executor->Forward(false);
  EXPECT_THAT(Floats(output, output + 2), ElementsAre(10, 17));
}

TEST_F(CppPackage, InnerOutputsBindThroughTheConstructor) {
  const Symbol group = Symbol::Group({symbol.GetInternals()["fc_output"], symbol[0]});
  std::vector<NDArray> argument_list, gradients, auxiliary_list;
  std::vector<OpReqType> requests;
  group.InferArgsMap(cpu, &arguments, arguments);
  group.InferExecutorArrays(cpu, &argument_list, &gradients, &requests, &auxiliary_list, arguments,
                            {}, {}, auxiliaries);
  Executor executor(group, cpu, argument_list, gradients, requests, auxiliary_list);
  NDArray(Floats{2, 4}, Shape(1, 2), cpu).CopyTo(&executor.arg_arrays[0]);
  executor.Forward(false);
  EXPECT_THAT(values_of(executor.outputs[0]), ElementsAre(2, 8));
  EXPECT_THAT(values_of(executor.outputs[1]), ElementsAre(11, 14));
}

TEST_F(CppPackage, TrainingAndMissingWeightsAreRefused) {
  const auto executor = bind(symbol);
  EXPECT_THAT([&] { executor->Forward(true); }, refused("is for training"));
  EXPECT_THAT([&] { executor->Backward(); }, refused("is for training"));
  EXPECT_THAT([&] { OptimizerRegistry::Find("sgd"); }, refused("is for training"));
  arguments.erase("fc_weight");
  EXPECT_THAT([&] { bind(symbol); }, refused("\"fc_weight\" is missing"));
  EXPECT_THAT([&] { Symbol::Load("absent.json"); }, refused("absent.json"));
  EXPECT_THAT([&] { NDArray::LoadFromBufferToMap("\x12\x01", 2); }, refused("at offset 0"));
  EXPECT_THAT([&] { CHECK_EQ(arguments.size(), 0U) << "left"; }, refused("left"));
}

TEST_F(CppPackage, ArraysShareTheirElementsAndCopiesDoNot) {
  NDArray array(Floats{1, 5, 3, 9, 2, 4}, Shape(2, 3), cpu);
  const NDArray copy = array.Copy(cpu);
  array.Reshape(Shape(3, 2)).Slice(2, 3) -= NDArray(Floats{1, 2});
  EXPECT_THAT(values_of(array), ElementsAre(1, 5, 3, 9, 1, 2));
  EXPECT_THAT(values_of((copy + array) / 2), ElementsAre(1, 5, 3, 9, 1.5, 3));
  EXPECT_THAT(values_of(copy.ArgmaxChannel()), ElementsAre(1, 0));
  EXPECT_EQ(copy.At(1, 2), 4);
  EXPECT_EQ(NDArray(Shape(2), cpu, false, 4).GetData(), nullptr);
  EXPECT_THAT([&] { array.At(2, 0); }, refused("no element 6"));
  EXPECT_THAT([&] { array.SyncCopyFromCPU(Floats{1}); }, refused("has 6 elements"));
}

}  // namespace
}  // namespace mxnet::cpp
