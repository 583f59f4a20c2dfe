// Needs no headers, so that any clang can build it.
#define KERNEL __attribute__((global))
#define DEVICE __attribute__((device))

struct Body {
  double mass;
  const float *weights;
  int cells[2][3];
  Body *next;
};
struct Base {
  unsigned char tag;
};
struct Derived : Base {
  bool alive;
  _Float16 level;
  unsigned flags : 3;
  static int instances;
};
typedef const Body *BodyList;

DEVICE int counter;
DEVICE float table[64] = {1};
DEVICE float untouched[8];
DEVICE float hidden[4];
DEVICE float *to_hidden = hidden;
__attribute__((constant)) float factors[16];
DEVICE float (*callback)(float);

DEVICE __attribute__((noinline)) float look_up(int i) { return table[i]; }

KERNEL void scale(float *__restrict__ out, const float *__restrict__ in, float by, int n) {
  out[n] = in[n] * by;
}
KERNEL void bodies(char pad, Body body, BodyList list, Derived *derived) {
  derived->tag = pad + body.mass + list->mass;
}
KERNEL void no_arguments() { counter += factors[counter]; }
KERNEL void calls(float *out, int i) { *out = look_up(i); }
KERNEL void through_pointer(float *out) { *out = *to_hidden; }
KERNEL void calls_back(float *out) { *out = callback(*out); }
KERNEL void one_based(float *out, int i) { *out = (untouched - 1)[i]; }

namespace ns {
template <class T>
KERNEL void fill(T *out, T value) {
  *out = value;
}
template KERNEL void fill<double>(double *, double);
}  // namespace ns

#ifdef WIDE
extern "C" KERNEL void plain(long wide, int *out) { *out = wide; }
#else
extern "C" KERNEL void plain(int *out) { *out = 1; }
#endif
