// A program as it would be written for MXNet's C++ package. It classifies a grey square.
// docs/mxnet.md shows how to compile it.

#include <mxnet-cpp/MxNetCpp.h>

#include <cstdlib>
#include <iostream>
#include <memory>
#include <string>

using namespace mxnet::cpp;

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "usage: mxnet_classify SYMBOL PARAMS IMAGE_SIZE\n";
    return 2;
  }
  const Context context = Context::cpu();
  std::map<std::string, NDArray> arguments;
  std::map<std::string, NDArray> auxiliaries;
  for (const auto& stored : NDArray::LoadToMap(argv[2])) {
    auto& kind = stored.first.substr(0, 4) == "aux:" ? auxiliaries : arguments;
    kind[stored.first.substr(4)] = stored.second.Copy(context);
  }
  const int size = std::stoi(argv[3]);
  arguments["data"] = NDArray(Shape(1, 3, size, size), context, false);
  const std::unique_ptr<Executor> executor(
      Symbol::Load(argv[1]).SimpleBind(context, arguments, {}, {}, auxiliaries));

  arguments["data"].SyncCopyFromCPU(std::vector<float>(arguments["data"].Size(), 0.5F));
  executor->Forward(false);
  NDArray::WaitAll();

  std::cout << "class " << executor->outputs[0].ArgmaxChannel().At(0) << '\n';
  MXNotifyShutdown();
} catch (const dmlc::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
