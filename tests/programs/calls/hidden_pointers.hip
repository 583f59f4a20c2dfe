// Each kernel adds 5 to the integers 0 to 63, which it reaches by another route.
#include "../program.h"

constexpr int kCount = 64;

struct View {
  int count;
  char flag;
  int *values;
};

struct Nested {
  double scale;
  View views[2];
};

struct Node {
  Node *next;
  int *values;
};

struct Counting {
  int values[kCount] = {};
  constexpr Counting() {
    for (int i = 0; i < kCount; ++i) values[i] = i;
  }
};

__device__ View stored_view;
__device__ Counting stored_values;  // No op touches it before the kernel does.
__managed__ int managed_values[kCount], tabled_managed_values[kCount];

__device__ void bump(int *values) { values[threadIdx.x] += 5; }

__global__ void in_struct(int unused, View view) { bump(view.values); }
__global__ void in_nested_struct(Nested nested) { bump(nested.views[1].values); }
__global__ void in_integer(uintptr_t address) { bump((int *)address); }
__global__ void in_table(int **table) { bump(table[3]); }
__global__ void in_table_of_structs(View *views) { bump(views[3].values); }
__global__ void in_table_of_tables(int ***tables) { bump(tables[1][2]); }
__global__ void in_pinned_table(int **table) { bump(table[1]); }
__global__ void in_symbol() { bump(stored_view.values); }
__global__ void in_cycle(Node *node) { bump(node->next->values); }
__global__ void fill_table(int **table, int *values) { table[2] = values; }
__global__ void in_table_from_device(int **table) { bump(table[2]); }
__global__ void in_managed_variable() { bump(managed_values); }
__global__ void in_table_of_symbols(int **table) { bump(table[0]); }
__global__ void in_table_of_managed(int **table) { bump(table[0]); }
__global__ void up_to_end(int *begin, int *end) { bump(begin); }
__global__ void back_from_end(int *end) { bump(end - kCount); }
__global__ void beside_strays(void *null, void *host, void *freed, int *values) { bump(values); }

template <class Function>
__global__ void in_lambda(Function function) {
  function();
}

__global__ void at_end_of_chain(Node *node) {
  while (node->next) node = node->next;
  bump(node->values);
}

int main() {
  std::vector<int *> targets;
  auto target = [&] { return targets.emplace_back(upload(sequence<int>(kCount))); };
  in_struct<<<1, kCount>>>(0, {kCount, 1, target()});
  in_nested_struct<<<1, kCount>>>({1, {{}, {kCount, 1, target()}}});
  in_integer<<<1, kCount>>>(uintptr_t(target()));
  in_lambda<<<1, kCount>>>(
      [scale = 1.0, values = target()] __device__() { values[threadIdx.x] += 5 * scale; });
  in_table<<<1, kCount>>>(upload<int *>({nullptr, nullptr, nullptr, target()}));
  in_table_of_structs<<<1, kCount>>>(upload<View>({{}, {}, {}, {kCount, 1, target()}}));
  in_table_of_tables<<<1, kCount>>>(upload<int **>({nullptr, upload<int *>({nullptr, nullptr, target()})}));

  int **pinned;
  HIP(hipHostMalloc(&pinned, 2 * sizeof(int *)));
  pinned[0] = nullptr;
  pinned[1] = target();
  in_pinned_table<<<1, kCount>>>(pinned);

  View view{kCount, 1, target()};
  HIP(hipMemcpyToSymbol(stored_view, &view, sizeof view));
  in_symbol<<<1, kCount>>>();

  Node *first = fresh<Node>(1), head{upload<Node>({{first, target()}}), nullptr};
  HIP(hipMemcpy(first, &head, sizeof head, hipMemcpyHostToDevice));
  in_cycle<<<1, kCount>>>(first);

  int **table = zeros<int *>(4);
  fill_table<<<1, 1>>>(table, target());
  in_table_from_device<<<1, kCount>>>(table);

  for (int *variable : {managed_values, tabled_managed_values}) std::iota(variable, variable + kCount, 0);
  in_managed_variable<<<1, kCount>>>();
  in_table_of_managed<<<1, kCount>>>(upload<int *>({tabled_managed_values}));

  int *stored;
  HIP(hipGetSymbolAddress((void **)&stored, HIP_SYMBOL(stored_values)));
  in_table_of_symbols<<<1, kCount>>>(upload<int *>({stored}));

  int *begin = target();
  up_to_end<<<1, kCount>>>(begin, begin + kCount);
  back_from_end<<<1, kCount>>>(target() + kCount);

  Node *chain = upload<Node>({{nullptr, target()}});
  for (int link = 0; link < 40; ++link) chain = upload<Node>({{chain, nullptr}});
  at_end_of_chain<<<1, kCount>>>(chain);

  int *values = target(), *freed = fresh<int>(kCount);
  HIP(hipFree(freed));
  beside_strays<<<1, kCount>>>(nullptr, &view, freed, values);
  for (int *result : targets) EXPECT(download(result, kCount) == sequence(kCount, 5));
}
