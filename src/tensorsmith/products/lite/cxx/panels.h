// Runs XNNPACK's large matrix products one panel of columns at a time. Included by its operator-run.c.
//
// XNNPACK takes a few rows through all the weights, then the next few. Weights that do not fit the level 2 cache are
// thus fetched again for every few rows. Here all rows go through one panel of weights, which stays in that cache,
// before the next panel. The same kernels see the same tiles, so results do not change.
#pragma once

#include <stdbool.h>
#include <unistd.h>

// Asked once, as older C libraries ask the processor each time, which is slow in a virtual machine.
static size_t level_2_bytes(void) {
  static long known;
  long bytes = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (bytes == 0) {
#ifdef _SC_LEVEL2_CACHE_SIZE
    bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    if (bytes <= 0) bytes = 512 * 1024;
    __atomic_store_n(&known, bytes, __ATOMIC_RELAXED);
  }
  return bytes;
}

struct panel_product {
  pthreadpool_task_2d_tile_2d_t task;
  void* context;
};

static void compute_panel_tile(void* argument, size_t column, size_t row, size_t columns, size_t rows) {
  const struct panel_product* product = argument;
  product->task(product->context, row, column, rows, columns);
}

// Returns false, having done nothing, unless `compute` is a product that gains from panels.
static bool run_in_panels(xnn_operator_t op, const struct compute_parameters* compute, pthreadpool_t pool,
                          uint32_t flags) {
  typedef pthreadpool_task_2d_tile_2d_t Task;
  struct panel_product product = {compute->task_2d_tile_2d, (char*)&op->context + compute->context_offset};
  size_t column_bytes, kernel_columns;
  if (product.task == (Task)xnn_compute_gemm || product.task == (Task)xnn_compute_dqgemm) {
    const struct gemm_context* context = product.context;
    column_bytes = context->w_stride;
    kernel_columns = context->cn_stride >> context->log2_csize;
  } else if (product.task == (Task)xnn_compute_igemm || product.task == (Task)xnn_compute_dqigemm) {
    const struct igemm_context* context = product.context;
    column_bytes = context->w_stride;
    kernel_columns = context->cn_stride >> context->log2_csize;
  } else {
    return false;
  }
  const size_t rows = compute->range[0], columns = compute->range[1], kernel_rows = compute->tile[0];
  if (rows <= kernel_rows || columns * column_bytes <= level_2_bytes() / 2) return false;
  const size_t panel = max(level_2_bytes() / 4 / (column_bytes * kernel_columns), 1) * kernel_columns;
  pthreadpool_parallelize_2d_tile_2d(pool, compute_panel_tile, &product, columns, rows, panel, kernel_rows, flags);
  return true;
}
