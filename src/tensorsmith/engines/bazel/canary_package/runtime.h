#ifndef TENSORSMITH_CANARY_RUNTIME_H_
#define TENSORSMITH_CANARY_RUNTIME_H_

// Returns the sum of i * i for i below `count`, worked out the long way round.
long long SumOfSquares(int count);

#endif
