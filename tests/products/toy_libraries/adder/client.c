#include <adder.h>
#include <stdio.h>

int main(void) {
  int sum = adder_add(2, 3);
  if (sum == 5) puts("passed: sum");
  else printf("failed: sum: 2 + 3 gave %d\n", sum);
  return sum != 5;
}
