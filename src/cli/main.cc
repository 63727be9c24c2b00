// The native `smalti` command. The Python package has an entry point to the same function.
#include "cli/cli.h"

int main(int count, char** arguments) {
  return smalti::cli::main({arguments + (count > 0 ? 1 : 0), arguments + count});
}
