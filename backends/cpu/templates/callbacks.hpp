// What a callback gets: its arguments, and then the places for its results. It returns 0 unless it has failed.
// `type` is that of a number, "object" or "string". `layout` has each dimension's extent and stride, in elements.
typedef struct sdfg_operand {
  const char* type;
  const void* data;
  int64_t rank;
  const int64_t* layout;
} sdfg_operand;
typedef int sdfg_callback(int arguments, int results, const sdfg_operand* operands);
