// Streams records from standard input to the port `inputs`, one a cycle, and writes
// the port `outputs` to standard output after each rising edge.
#include <cstdio>

#include "Vtop.h"

int main() {
  Vtop top;
  while (std::fread(&top.inputs, sizeof top.inputs, 1, stdin)) {
    top.clk = 0;
    top.eval();
    top.clk = 1;
    top.eval();
    std::fwrite(&top.outputs, sizeof top.outputs, 1, stdout);
  }
}
